//! Buffered sends, which a flush or a detach of their buffer waits for.

use super::operations::Posting;
use super::pool::in_order;
use super::records::{OperationId, ScopeId, ThreadId};
use super::state::Book;
use crate::table::{flag, operation};

const MAX_KEPT: usize = 4096;

impl Book {
    /// Keeps a copy of a buffered send that ends. Messages with one envelope leave in order, so the
    /// last stands for them all.
    #[cold]
    pub(super) fn keep_as_buffered(&mut self, send: OperationId) {
        let mut copy = self.operations[send];
        let (scope, kind) = (copy.scope(), std::mem::take(&mut copy.shown.kind));
        let key = [copy.shown.scope, copy.shown.peer as u64, copy.shown.tag as u64];
        if let Some(earlier) = self.buffered.remove(&key) {
            self.retire(earlier);
        }
        let has_room = self.buffered.len() < MAX_KEPT && self.buffered.try_reserve(1).is_ok();
        let Some(id) = has_room.then(|| self.operations.take()).flatten() else {
            self.has_lost_buffered = true;
            return;
        };
        (copy.shown.flags, copy.shown.request, copy.shown.polled_at) = (flag::IN_BUFFER, 0, 0);
        self.operations[id] = copy;
        self.scopes[scope].users += 1;
        in_order();
        self.operations[id].shown.kind = kind;
        self.buffered.insert(key, id);
    }

    pub(super) fn forget_buffered(&mut self, scope: ScopeId) {
        let is_on_scope = |key: &[u64; 3], _: &mut _| key[0] == u64::from(scope.number());
        for (_, id) in Vec::from_iter(self.buffered.extract_if(is_on_scope)) {
            self.has_lost_buffered = true;
            self.retire(id);
        }
    }

    /// `None` if some buffered sends are not known, so that the wait cannot be followed.
    pub fn post_flush(&mut self, thread: ThreadId, flags: u16) -> Option<OperationId> {
        self.advance();
        let posting = Posting { kind: operation::FLUSH, flags, ..Posting::default() };
        if self.has_lost_buffered { None } else { self.post(thread, ScopeId::FIRST, posting) }
    }
}
