//! Collective calls: each has a number within its scope.

use super::operations::Posting;
use super::pool::in_order;
use super::records::{OperationId, Scope, ScopeId, ThreadId};
use super::state::Book;
use crate::table::{Debut, Given, HISTORY, NOBODY, ThreadRecord, flag, operation};

/// How a blocking collective has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Finished,
    /// MPI did not accept its arguments, so no other member has seen it.
    Refused,
    Failed,
}

impl Scope {
    /// Fills in an entry of the history. Readers pass over it, as its number is not settled yet.
    #[inline(always)]
    pub(super) fn draft_collective(&mut self, number: u64, call: u16, root: i32, given: Given) {
        let slot = number as usize % HISTORY;
        self.shown.history[slot].number = number;
        in_order();
        self.shown.history[slot].root = root;
        self.shown.history[slot].call = call.into();
        self.shown.given[slot] = given;
    }

    /// Of one of the last collectives.
    #[inline(always)]
    pub fn given(&mut self, number: u64) -> &mut Given {
        &mut self.shown.given[number as usize % HISTORY]
    }
}

impl Book {
    /// Returns its number.
    #[inline(always)]
    pub(super) fn count_collective(&mut self, id: ScopeId, call: u16, root: i32, site: u64) -> u64 {
        let scope = &mut self.scopes[id];
        scope.settle_repeats(&self.known_calls);
        let number = scope.shown.collective_count + 1;
        scope.draft_collective(number, call, root, Given { site, ..Given::default() });
        in_order();
        scope.shown.settled_count = number;
        in_order();
        scope.shown.collective_count = number;
        self.note_debut(id, Debut { number, site, root, call: call.into() });
        number
    }

    /// Shows the thread's current call as the scope's next collective.
    #[inline(always)]
    pub fn enter_collective(&mut self, thread: ThreadId, scope: ScopeId, root: i32, flags: u16) -> Option<OperationId> {
        let ThreadRecord { call, site, tid, .. } = self.threads[thread].shown;
        let number = self.count_collective(scope, call, root, site);
        self.note_overlap(scope, tid, number);
        let id = self.show_collective(thread, scope, number, Posting { flags, peer: root, ..Posting::default() });
        self.scopes[scope].last_blocking = id.filter(|_| flags & flag::IN_CALL != 0);
        id
    }

    /// Shows a scope's last collective, which the first thread has begun in the lane, as the general way would.
    pub(super) fn adopt_collective(&mut self, scope: ScopeId) -> Option<OperationId> {
        self.scopes[scope].settle_repeats(&self.known_calls);
        let shown = &self.scopes[scope].shown;
        let number = shown.collective_count;
        let root = shown.history[number as usize % HISTORY].root;
        let posting = Posting { flags: flag::AWAITED | flag::IN_CALL, peer: root, ..Posting::default() };
        let id = self.show_collective(ThreadId::FIRST, scope, number, posting);
        self.scopes[scope].last_blocking = id;
        id
    }

    /// MPI forbids two threads to be in collectives on one communicator at once.
    #[inline(always)]
    fn note_overlap(&mut self, scope: ScopeId, tid: i32, number: u64) {
        let is_in_other_thread = |id: OperationId| {
            let record = &self.operations[id];
            let is_same = record.shown.kind == operation::COLLECTIVE && record.scope() == scope;
            is_same && record.has(flag::IN_CALL) && record.shown.waiter != tid && record.shown.request == 0
        };
        if self.scopes[scope].last_blocking.is_some_and(is_in_other_thread) && self.scopes[scope].shown.overlap == 0 {
            self.scopes[scope].shown.overlap = number;
        }
    }

    #[inline(always)]
    fn show_collective(
        &mut self,
        thread: ThreadId,
        scope: ScopeId,
        number: u64,
        posting: Posting,
    ) -> Option<OperationId> {
        let hidden = Posting { kind: operation::COLLECTIVE, flags: flag::INACTIVE, ..posting };
        let id = self.post(thread, scope, hidden)?;
        self.operations[id].shown.serial = number;
        in_order();
        self.operations[id].shown.flags = posting.flags;
        Some(id)
    }

    #[inline(always)]
    pub fn leave_collective(&mut self, id: OperationId, fate: Fate) {
        let (scope, number) = (self.operations[id].scope(), self.operations[id].shown.serial);
        let scope = &mut self.scopes[scope].shown;
        match fate {
            Fate::Finished => {}
            Fate::Refused if scope.collective_count == number => {
                scope.collective_count -= 1;
                in_order();
                scope.settled_count = scope.collective_count;
                // The next collective has the same number.
                scope
                    .peer_counts
                    .iter_mut()
                    .filter(|counts| counts.number == number)
                    .for_each(|counts| counts.number = 0);
            }
            Fate::Refused | Fate::Failed => scope.last_failed_collective = number,
        }
        self.retire(id);
    }

    /// Notes that a file's last collective is one whose `_end` call is yet to come.
    pub fn note_split_collective(&mut self, file: ScopeId, function: u16) {
        let file = &mut self.scopes[file];
        file.split_collective = Some((file.shown.collective_count, function));
    }

    /// Shows a wait for the collective that a `_begin` call has counted.
    pub fn resume_split_collective(&mut self, thread: ThreadId, file: ScopeId, flags: u16) -> Option<OperationId> {
        let (number, function) = self.scopes[file].split_collective.take()?;
        let posting = Posting { flags: flag::INACTIVE, peer: NOBODY, ..Posting::default() };
        let id = self.show_collective(thread, file, number, posting)?;
        self.operations[id].shown.call = function;
        in_order();
        self.operations[id].shown.flags = flags;
        Some(id)
    }
}
