//! Making, naming and freeing communicators, windows and files.

use super::array::Result;
use super::groups::Description;
use super::lineages::Lineage;
use super::map::mix;
use super::scopes::ScopeId;
use super::state::Book;
use super::threads::Thread;
use crate::table::{gap, purpose};

impl Book {
    /// What all members of a parent know of the collective that it is about to begin.
    pub fn next_lineage(&self, parent: ScopeId) -> Lineage {
        let parent = &self.scopes[parent];
        Lineage::Fixed(mix(parent.shown().identity, parent.history.count() + 1))
    }

    /// Adds a scope that has no handle yet.
    pub fn add_scope(
        &mut self,
        description: Description,
        lineage: Lineage,
        purpose: u32,
        name: &[u8],
    ) -> Result<ScopeId> {
        let identity = self.lineages.identity(&description, lineage)?;
        let id = self.scopes.add(description, identity, purpose)?;
        self.scopes[id].set_name(name);
        Ok(id)
    }

    /// Makes a scope the object that the program has this handle for. `maker` is the thread whose call has made it.
    pub fn bind(&mut self, id: ScopeId, handle: usize, maker: Option<&Thread>) -> Result {
        // MPI has given out this handle again, so whatever had it was freed behind our back.
        self.scope_of(handle).map_or(Ok(()), |earlier| self.free_scope(earlier))?;
        let call = maker.map(|thread| thread.call());
        let (function, site) = call.map_or((0, 0), |call| (call.current().function, call.site()));
        self.scopes[id].become_object(handle as u64, function, site);
        self.scopes.register(id)
    }

    /// Notes the end of a call that began at some count of progress, and has made a communicator of this lineage.
    pub fn end_making(&mut self, id: ScopeId, lineage: Lineage, began_at: u64) -> Result {
        let Lineage::Counted { label } = lineage else { return Ok(()) };
        self.advance();
        if self.lineages.end_making(self.scopes[id].description(), label, began_at, self.table.header.progress)? {
            self.note_gap(gap::CONFUSABLE_COMMUNICATORS);
        }
        Ok(())
    }

    pub fn rename(&mut self, id: ScopeId, name: &[u8]) {
        self.scopes[id].set_name(name);
    }

    /// A scope that goes with a communicator, for what is matched apart from its own messages and collectives.
    pub(super) fn add_companion(&mut self, parent: ScopeId, lineage: Lineage, purpose: u32) -> Result<ScopeId> {
        let name = self.scopes[parent].shown().name;
        self.add_scope(self.scopes[parent].description().clone(), lineage, purpose, &name)
    }

    pub fn hints_of(&mut self, parent: ScopeId) -> Result<ScopeId> {
        if let Some(hints) = self.scopes[parent].hints {
            return Ok(hints);
        }
        let lineage = Lineage::Fixed(mix(self.scopes[parent].shown().identity, 0));
        let hints = self.add_companion(parent, lineage, purpose::HINTS)?;
        Ok(*self.scopes[parent].hints.insert(hints))
    }

    /// The scope stays for as long as operations name it.
    pub fn free_scope(&mut self, id: ScopeId) -> Result {
        // So that no thread's last probe is shown any more.
        self.advance();
        let scope = &mut self.scopes[id];
        scope.epochs.end_all();
        self.has_lost_buffered |= scope.buffered.forget();
        scope.hints.take().map_or(Ok(()), |hints| self.scopes.free(hints))?;
        self.scopes.free(id)
    }
}
