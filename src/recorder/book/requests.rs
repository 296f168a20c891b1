//! Requests, and every way in which one ends.
//!
//! A call for one request takes it out of the index before it enters MPI: once MPI has freed a
//! handle, another thread may be given it.

use super::records::{Operation, OperationId, ThreadId};
use super::request_index::Wanted;
use super::state::Book;
use crate::table::{flag, operation};

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    Wait,
    Poll,
}

/// What a request's status says, as far as that is needed and known.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub envelope: Option<(i32, i32)>,
    pub was_cancelled: Option<bool>,
}

impl Book {
    /// Files an operation under the handle that MPI has put at `location`.
    #[inline(always)]
    pub fn file(&mut self, id: OperationId, handle: usize, location: usize) {
        let record = &mut self.operations[id];
        (record.shown.request, record.location) = (handle as u64, location);
        self.wildcard_requests += usize::from(record.is_wildcard_receive());
        self.index(id);
    }

    /// Has one request stand for a send as well as its receive.
    pub fn pair(&mut self, receive: OperationId, send: OperationId, handle: usize) {
        self.operations[receive].partner = Some(send);
        self.operations[send].shown.request = handle as u64;
    }

    #[inline(always)]
    pub(super) fn index(&mut self, id: OperationId) {
        let inserted = self.requests.insert(&mut self.operations, id);
        self.allocated(inserted);
    }

    #[inline(always)]
    pub fn take_request(&mut self, handle: usize, location: usize) -> Option<OperationId> {
        self.requests.remove(&mut self.operations, Wanted { handle, location, named_at: u64::MAX })
    }

    #[inline(always)]
    fn each_part(&mut self, id: OperationId, mut change: impl FnMut(&mut Operation)) {
        let record = &mut self.operations[id];
        change(record);
        if let Some(partner) = record.partner {
            change(&mut self.operations[partner]);
        }
    }

    /// Whether a handle stands for something that may not have ended.
    #[inline(always)]
    pub(super) fn may_be_open(&self, handle: usize) -> bool {
        let header = &self.table.header;
        handle as u64 != self.table.null_request && handle as u64 & header.finished_mask != header.finished_value
    }

    /// Takes the request of `MPI_Wait` or `MPI_Test`, and marks it as awaited or polled.
    #[inline(always)]
    pub fn claim(
        &mut self,
        thread: ThreadId,
        handle: usize,
        location: usize,
        patience: Patience,
    ) -> Option<OperationId> {
        let Some(id) = self.take_request(handle, location) else {
            if self.may_be_open(handle) {
                self.note_untracked(thread, patience);
            }
            return None;
        };
        // A wait counts as progress, so that what was polled before it no longer is.
        if patience == Patience::Wait && !self.operations[id].has(flag::INACTIVE) {
            self.advance();
        }
        let (tid, progress) = (self.threads[thread].shown.tid, self.progress());
        self.each_part(id, |part| {
            part.shown.waiter = tid;
            match patience {
                Patience::Wait => part.shown.flags |= flag::AWAITED,
                Patience::Poll => part.shown.polled_at = progress,
            }
        });
        self.operations[id].shown.flags |= flag::IN_CALL;
        Some(id)
    }

    #[cold]
    fn note_untracked(&mut self, thread: ThreadId, patience: Patience) {
        self.threads[thread].shown.untracked = 1;
        match patience {
            Patience::Wait => self.advance(),
            Patience::Poll => self.threads[thread].shown.untracked_poll_at = self.progress(),
        }
    }

    /// That a request which was not recorded has ended is progress too.
    #[inline(always)]
    pub fn end_unclaimed(&mut self, thread: ThreadId) {
        if self.threads[thread].shown.untracked != 0 {
            self.advance();
        }
    }

    #[inline(always)]
    pub fn put_back(&mut self, id: OperationId) {
        self.each_part(id, |part| part.shown.flags &= !(flag::AWAITED | flag::IN_CALL));
        self.index(id);
    }

    /// Whether its status must be asked if it was cancelled.
    #[inline(always)]
    pub fn is_detached(&self, id: OperationId) -> bool {
        self.operations[id].has(flag::DETACHED)
    }

    #[inline(always)]
    pub fn needs_status(&self, id: OperationId) -> bool {
        self.is_detached(id) || self.operations[id].is_wildcard_receive()
    }

    #[inline(always)]
    pub fn has_detached_requests(&self) -> bool {
        self.detached_requests != 0
    }

    #[inline(always)]
    pub fn any_needs_status(&self) -> bool {
        self.wildcard_requests | self.detached_requests != 0
    }

    fn detach(&mut self, id: OperationId) {
        self.detached_requests += usize::from(!self.is_detached(id));
        self.operations[id].shown.flags |= flag::DETACHED;
    }

    /// Ends a request that is not in the index.
    #[inline(always)]
    pub fn end_request(&mut self, id: OperationId, outcome: Outcome) {
        const UNUSUAL: u16 = flag::PERSISTENT | flag::DETACHED | flag::CLAIMED | flag::BUFFERED;
        let record = &self.operations[id];
        if record.has(UNUSUAL) || record.partner.is_some() {
            return self.end_unusual_request(id, outcome);
        }
        if record.shown.kind == operation::RECEIVE {
            self.wildcard_requests -= usize::from(record.is_wildcard_receive());
            self.count_received(id, outcome.envelope);
        }
        self.advance();
        self.retire(id);
    }

    #[inline(never)]
    fn end_unusual_request(&mut self, id: OperationId, outcome: Outcome) {
        let record = self.operations[id];
        let was_cancelled = if record.has(flag::DETACHED) { outcome.was_cancelled } else { Some(false) };
        self.detached_requests -= usize::from(record.has(flag::DETACHED));
        self.operations[id].shown.flags &= !flag::DETACHED;
        if !record.has(flag::INACTIVE) {
            self.advance();
        }
        match (record.shown.kind, was_cancelled) {
            _ if record.has(flag::INACTIVE | flag::CLAIMED) => {}
            (_, None) => self.lose_count(record.scope()),
            // Not every MPI fills in the status of an `MPI_Isendrecv`.
            (operation::RECEIVE, Some(false)) => {
                self.count_received(id, outcome.envelope.filter(|_| record.partner.is_none()))
            }
            (operation::SEND, Some(true)) => self.uncount_send(record.scope(), record.shown.peer, record.shown.tag),
            (operation::SEND, Some(false)) if record.has(flag::BUFFERED) => self.keep_as_buffered(id),
            _ => {}
        }
        if record.has(flag::PERSISTENT) {
            self.operations[id].shown.flags |= flag::INACTIVE;
            return self.put_back(id);
        }
        self.wildcard_requests -= usize::from(record.is_wildcard_receive());
        record.partner.into_iter().for_each(|send| self.retire(send));
        self.release_companion(record.scope());
        self.retire(id);
    }

    /// After an error, only the handle tells whether a request has ended, and a persistent one's does not.
    #[cold]
    pub fn settle_after_error(&mut self, id: OperationId, handle_now: usize) {
        self.lose_count(self.operations[id].scope());
        if handle_now as u64 == self.table.null_request {
            self.end_request(id, Outcome::default());
        } else {
            self.detach(id);
            self.put_back(id);
        }
    }

    /// Nothing tells whether MPI has freed it. If not, a later wait for it is one that cannot be seen.
    pub(super) fn abandon_request(&mut self, id: OperationId) {
        self.detach(id);
        if self.operations[id].has(flag::PERSISTENT) {
            self.lose_count(self.operations[id].scope());
            self.put_back(id);
        } else {
            self.end_request(id, Outcome::default());
        }
    }

    /// Another thread may be waiting for the request, and so have taken it out of the index.
    pub(super) fn find_even_if_awaited(&self, handle: usize) -> Option<OperationId> {
        let is_awaited = |&id: &OperationId| {
            let record = &self.operations[id];
            record.shown.kind != 0 && record.has(flag::IN_CALL) && record.shown.request == handle as u64
        };
        self.requests.find(&self.operations, handle).or_else(|| self.operations.ids().find(is_awaited))
    }

    pub fn cancel(&mut self, handle: usize) {
        self.find_even_if_awaited(handle).into_iter().for_each(|id| self.detach(id));
        self.advance();
    }

    /// `MPI_Request_free`. An operation under way goes on unseen.
    pub fn free_request(&mut self, id: OperationId) {
        let record = &mut self.operations[id];
        record.shown.flags &= !flag::PERSISTENT;
        // A receive will take a message at a time that we cannot know.
        if record.shown.kind == operation::RECEIVE && !record.has(flag::INACTIVE | flag::CLAIMED) {
            let scope = record.scope();
            self.lose_count(scope);
        }
        self.end_unusual_request(id, Outcome::default());
    }

    /// Notes a poll that ends nothing.
    pub fn mark_polled(&mut self, thread: ThreadId, handle: usize) {
        let (tid, progress) = (self.threads[thread].shown.tid, self.progress());
        match self.requests.find(&self.operations, handle) {
            Some(id) => self.each_part(id, |part| (part.shown.waiter, part.shown.polled_at) = (tid, progress)),
            None if self.may_be_open(handle) => self.note_untracked(thread, Patience::Poll),
            None => {}
        }
    }
}
