//! Adding, naming and freeing scopes.
//!
//! All members give a new one the same identity without a message, from what they all know: its
//! groups, and either its parent's identity and count of collectives, or how many they made before.

use super::groups::{Description, mix};
use super::pool::in_order;
use super::records::{Scope, ScopeId, ThreadId};
use super::state::Book;
use crate::table::{self, FREED, gap, purpose};

/// What tells a scope from others with the same groups.
#[derive(Clone, Copy)]
pub enum Lineage {
    Fixed(u64),
    /// No parent's collective made it. Members make those with one label in the same order.
    Counted {
        label: u64,
    },
}

pub fn label_of(text: &[u8], number: u64) -> u64 {
    text.iter().fold(mix(1, number), |hash, &byte| mix(hash, byte.into()))
}

impl Book {
    #[inline(always)]
    pub fn scope(&mut self, handle: usize) -> Option<ScopeId> {
        match self.last_used_scope {
            Some((last, scope)) if last == handle => Some(scope),
            _ => self.look_up_scope(handle),
        }
    }

    #[inline(never)]
    fn look_up_scope(&mut self, handle: usize) -> Option<ScopeId> {
        let scope = *self.scopes_by_handle.get(&(handle as u64))?;
        self.last_used_scope = Some((handle, scope));
        Some(scope)
    }

    /// The scope of a handle that the program has used.
    #[inline(always)]
    pub fn used_scope(&mut self, handle: usize) -> Option<ScopeId> {
        let scope = self.scope(handle);
        if scope.is_none() && ![0, self.null_communicator].contains(&handle) {
            self.note_gap(gap::UNKNOWN_COMMUNICATOR);
            self.advance();
        }
        scope
    }

    pub fn identity(&self, scope: ScopeId) -> u64 {
        self.scopes[scope].shown.identity
    }

    pub fn description(&self, scope: ScopeId) -> Description {
        self.scopes[scope].description.clone()
    }

    pub fn name(&self, scope: ScopeId) -> &[u8] {
        self.scopes[scope].shown.name.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// What all members of a parent know of the collective that it is about to begin.
    pub fn next_lineage(&self, parent: ScopeId) -> Lineage {
        Lineage::Fixed(mix(self.identity(parent), self.scopes[parent].shown.collective_count + 1))
    }

    /// Returns how many times this has been called with the key.
    pub(super) fn count_made(&mut self, key: u64) -> Option<u64> {
        let room = self.made.try_reserve(1).ok();
        self.allocated(room)?;
        Some(*self.made.entry(key).and_modify(|count| *count += 1).or_insert(1))
    }

    /// Notes the end of a call that has made a communicator of a counted lineage, and that began at some `progress`.
    ///
    /// Members can count two such calls in different orders only if the two overlap in one of them.
    pub fn note_making(&mut self, handle: usize, label: u64, began_at: u64) -> Option<()> {
        let scope = self.scope(handle)?;
        let (key, room) = (mix(self.scopes[scope].description.hash(), label), self.last_made_at.try_reserve(1).ok());
        self.allocated(room)?;
        self.advance();
        if self.last_made_at.insert(key, self.progress())? > began_at {
            self.note_gap(gap::CONFUSABLE_COMMUNICATORS);
        }
        Some(())
    }

    /// Adds a scope that has no handle yet.
    pub fn add_scope(&mut self, description: Description, lineage: Lineage, purpose: u32) -> Option<ScopeId> {
        let lineage = match lineage {
            Lineage::Fixed(lineage) => lineage,
            Lineage::Counted { label } => mix(label, self.count_made(mix(description.hash(), label))?),
        };
        let id = self.scopes.take();
        let (id, kind) = (self.allocated(id)?, description.kind);
        let shown = table::Scope {
            rank: description.rank,
            identity: mix(description.hash(), lineage).max(1),
            group: description.own.shown,
            remote_group: description.remote.shown,
            purpose,
            ..table::Scope::default()
        };
        self.scopes[id] = Scope { shown, description, ..Scope::default() };
        in_order();
        self.scopes[id].shown.kind = kind;
        Some(id)
    }

    /// Makes a scope the object that the program has this handle for.
    pub fn bind(&mut self, scope: ScopeId, handle: usize, name: &[u8]) {
        // MPI has given out this handle again, so whatever had it was freed behind our back.
        self.scope(handle).into_iter().for_each(|earlier| self.free_scope(earlier));
        self.set_name(scope, name);
        let shown = &mut self.scopes[scope].shown;
        (shown.handle, shown.purpose) = (handle as u64, purpose::OBJECT);
        let room = self.scopes_by_handle.try_reserve(1).ok();
        self.allocated(room).inspect(|()| _ = self.scopes_by_handle.insert(handle as u64, scope));
    }

    pub fn add_object(&mut self, description: Description, lineage: Lineage, handle: usize, name: &[u8]) {
        if let Some(scope) = self.add_scope(description, lineage, purpose::FORMING) {
            self.bind(scope, handle, name);
        }
    }

    /// Notes that the thread's current call has made the object with this handle.
    pub fn note_maker(&mut self, thread: ThreadId, handle: usize) {
        let Some(scope) = self.scope(handle) else { return };
        let (maker, shown) = (&self.threads[thread].shown, &mut self.scopes[scope].shown);
        (shown.made_by, shown.made_at) = (maker.call.into(), maker.site);
    }

    /// The name ends at its first zero, if it has one.
    pub fn set_name(&mut self, scope: ScopeId, name: &[u8]) {
        let shown = &mut self.scopes[scope].shown.name;
        let length = name.len().min(shown.len() - 1);
        shown[length..].fill(0);
        shown[..length].copy_from_slice(&name[..length]);
    }

    /// The scope stays for as long as operations use it.
    pub fn free_scope(&mut self, scope: ScopeId) {
        let record = &mut self.scopes[scope];
        let (handle, epochs, hints) = (record.shown.handle, std::mem::take(&mut record.epochs), record.hints.take());
        if self.scope(handle as usize) == Some(scope) {
            self.scopes_by_handle.remove(&handle);
            self.last_used_scope = None;
            self.known_peers.forget(handle);
            self.known_calls.forget_communicator(&mut self.scopes, handle);
        }
        hints.into_iter().for_each(|hints| self.free_scope(hints));
        epochs.into_iter().for_each(|epoch| self.retire(epoch));
        self.forget_buffered(scope);
        for thread in self.threads.ids() {
            let probe = self.threads[thread].probe.take_if(|probe| self.operations[*probe].scope() == scope);
            probe.into_iter().for_each(|probe| self.retire(probe));
        }
        self.remember_freed(scope);
        let record = &mut self.scopes[scope];
        (record.shown.freed, record.users) = (1, record.users + 1);
        let shown = &record.shown;
        let is_worth_keeping =
            shown.kind == table::scope::INTRA && shown.purpose == purpose::OBJECT && shown.collective_count > 0;
        let released = if is_worth_keeping { self.linger(scope) } else { Some(scope) };
        released.into_iter().for_each(|released| self.release_scope(released));
    }

    /// Returns the scope that has made room for this one.
    fn linger(&mut self, scope: ScopeId) -> Option<ScopeId> {
        let oldest = self.lingering[0].replace(scope);
        self.lingering.rotate_left(1);
        oldest
    }

    /// Other members may still be in a collective that this one has finished.
    fn remember_freed(&mut self, scope: ScopeId) {
        let shown = &self.scopes[scope].shown;
        // A scope that is not listed has had no collective, so one without any need not be.
        if shown.collective_count == 0 {
            return;
        }
        let entry = &mut self.table.freed[self.table.freed_count as usize % FREED];
        self.table.freed_count += 1;
        entry.identity = 0;
        in_order();
        entry.collective_count = shown.collective_count;
        in_order();
        entry.identity = shown.identity;
        in_order();
    }

    #[cold]
    #[inline(never)]
    pub(super) fn drop_scope(&mut self, scope: ScopeId) {
        self.scopes[scope].shown.kind = 0;
        in_order();
        self.drop_peers(scope);
        self.scopes[scope] = Scope::default();
        self.scopes.give_back(scope);
    }
}
