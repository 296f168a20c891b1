//! Scopes that go with a communicator, for what is matched apart from its own messages and collectives.

use super::groups::mix;
use super::operations::Posting;
use super::records::{OperationId, ScopeId, ThreadId};
use super::scopes::Lineage;
use super::state::Book;
use crate::table::{flag, operation, purpose, scope};

impl Book {
    fn add_companion(&mut self, parent: ScopeId, lineage: Lineage, purpose: u32) -> Option<ScopeId> {
        let scope = self.add_scope(self.description(parent), lineage, purpose)?;
        self.scopes[scope].shown.name = self.scopes[parent].shown.name;
        Some(scope)
    }

    /// A request that ends for good takes its own scope with it.
    pub(super) fn release_companion(&mut self, scope: ScopeId) {
        let shown = &self.scopes[scope].shown;
        if [purpose::PERSISTENT_COLLECTIVE, purpose::PARTITIONED].contains(&shown.purpose) && shown.freed == 0 {
            self.free_scope(scope);
        }
    }

    pub fn hints_of(&mut self, parent: ScopeId) -> Option<ScopeId> {
        if self.scopes[parent].hints.is_none() {
            let lineage = Lineage::Fixed(mix(self.identity(parent), 0));
            self.scopes[parent].hints = self.add_companion(parent, lineage, purpose::HINTS);
        }
        self.scopes[parent].hints
    }

    pub fn add_persistent_collective(
        &mut self,
        thread: ThreadId,
        parent: ScopeId,
        lineage: Lineage,
        root: i32,
    ) -> Option<OperationId> {
        let scope = self.add_companion(parent, lineage, purpose::PERSISTENT_COLLECTIVE)?;
        let flags = flag::PERSISTENT | flag::INACTIVE;
        self.post(thread, scope, Posting { kind: operation::COLLECTIVE, flags, peer: root, ..Posting::default() })
    }

    /// A partitioned send and receive with one envelope pair up in the order in which they were made.
    pub fn add_partitioned(
        &mut self,
        thread: ThreadId,
        parent: ScopeId,
        posting: Posting,
        partitions: usize,
    ) -> Option<OperationId> {
        let (own, peer) = (self.scopes[parent].shown.rank as u64, posting.peer as u64);
        let is_send = posting.kind == operation::SEND;
        let route = if is_send { mix(own, peer) } else { mix(peer, own) };
        let envelope = mix(mix(self.identity(parent), route), posting.tag as u64);
        // A rank may send to itself, so each direction is counted by itself.
        let number = self.count_made(mix(envelope, is_send.into()))?;
        let lineage = Lineage::Fixed(mix(envelope, number));
        let scope = self.add_companion(parent, lineage, purpose::PARTITIONED)?;
        if own == peer && self.scopes[parent].shown.kind == scope::INTRA {
            // Its two ends are in two scopes with one identity.
            self.lose_count(scope);
        }
        if is_send {
            let room = self.scopes[scope].ready.try_reserve_exact(partitions).ok();
            self.allocated(room)?;
            self.scopes[scope].ready.resize(partitions, false);
        }
        let partitioned = if is_send && partitions > 0 { flag::PARTITIONED } else { 0 };
        self.post(thread, scope, Posting { flags: posting.flags | partitioned, ..posting })
    }

    /// Returns the send's serial number, which it does not have yet.
    #[cold]
    pub(super) fn start_partitions(&mut self, scope: ScopeId) -> u64 {
        let scope = &mut self.scopes[scope];
        scope.ready.fill(false);
        (scope.shown.unready_count, scope.shown.first_unready) = (scope.ready.len() as u32, 0);
        u64::MAX
    }

    pub fn mark_ready(&mut self, handle: usize, partitions: impl Iterator<Item = i32>) {
        self.advance();
        let Some(id) = self.find_even_if_awaited(handle) else { return };
        let send = self.operations[id];
        let scope = &mut self.scopes[send.scope()];
        let was_unready = scope.shown.unready_count > 0;
        for partition in partitions {
            if let Some(is_ready @ false) = scope.ready.get_mut(partition as usize).filter(|_| was_unready) {
                *is_ready = true;
                scope.shown.unready_count -= 1;
            }
        }
        while scope.ready.get(scope.shown.first_unready as usize) == Some(&true) {
            scope.shown.first_unready += 1;
        }
        if was_unready && scope.shown.unready_count == 0 {
            let serial = self.count_send(send.scope(), send.shown.peer, send.shown.tag, send.shown.bytes);
            self.operations[id].shown.serial = serial;
        }
    }
}
