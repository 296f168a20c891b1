//! An operation's record, from its posting to its end.

use super::pool::in_order;
use super::records::{Operation, OperationId, ScopeId, ThreadId};
use super::state::Book;
use crate::table::{self, ANY, NOBODY, ThreadRecord, flag, operation};

/// What a call says of an operation.
#[derive(Clone, Copy, Default)]
pub struct Posting {
    pub kind: u32,
    pub flags: u16,
    pub peer: i32,
    pub tag: i32,
    pub bytes: u64,
    pub buffer: usize,
}

impl Posting {
    #[inline(always)]
    pub fn has_wildcard(&self) -> bool {
        self.peer == ANY || self.tag == ANY
    }
}

/// The rest of what an operation's record starts with.
pub(super) struct Origin {
    pub call: u16,
    pub site: u64,
    pub tid: i32,
    pub serial: u64,
    pub request: u64,
}

impl Book {
    /// Shows an operation of a thread's current call. A send that is active counts as sent from here on.
    #[inline(always)]
    pub fn post(&mut self, thread: ThreadId, scope: ScopeId, posting: Posting) -> Option<OperationId> {
        let is_sent = posting.kind == operation::SEND && posting.flags & flag::INACTIVE == 0;
        let serial = if is_sent { self.count_send(scope, posting.peer, posting.tag, posting.bytes) } else { 0 };
        let ThreadRecord { call, site, tid, .. } = self.threads[thread].shown;
        self.show(scope, posting, Origin { call, site, tid, serial, request: 0 })
    }

    /// Counts nothing.
    #[inline(always)]
    pub(super) fn show(&mut self, scope: ScopeId, posting: Posting, origin: Origin) -> Option<OperationId> {
        let Posting { kind, flags, peer, tag, bytes, buffer } = posting;
        let id = self.operations.take();
        let id = self.allocated(id)?;
        self.scopes[scope].users += 1;
        self.advance();
        let order = self.progress();
        let record = &mut self.operations[id];
        record.shown = table::Operation {
            kind: 0,
            flags,
            call: origin.call,
            peer,
            tag,
            scope: scope.number().into(),
            bytes,
            buffer: buffer as u64,
            site: origin.site,
            request: origin.request,
            order,
            polled_at: 0,
            serial: origin.serial,
            waiter: origin.tid,
            reserved: 0,
        };
        record.partner = None;
        in_order();
        record.shown.kind = if peer == NOBODY && kind != operation::COLLECTIVE { operation::NOTHING } else { kind };
        Some(id)
    }

    /// The same on the communicator with a handle.
    #[inline(always)]
    pub fn post_on(&mut self, thread: ThreadId, communicator: usize, posting: Posting) -> Option<OperationId> {
        let scope = self.used_scope(communicator)?;
        self.post(thread, scope, posting)
    }

    #[inline(always)]
    pub fn retire(&mut self, id: OperationId) {
        let record = &mut self.operations[id];
        record.shown.kind = 0;
        in_order();
        let scope = record.scope();
        self.operations.give_back(id);
        self.release_scope(scope);
    }

    #[inline(always)]
    pub(super) fn release_scope(&mut self, scope: ScopeId) {
        let record = &mut self.scopes[scope];
        record.users -= 1;
        if record.shown.freed != 0 && record.users == 0 {
            self.drop_scope(scope);
        }
    }

    /// Counts the message that a receive has taken. `envelope` is its source and tag, if a status gave them.
    #[inline(always)]
    pub(super) fn count_received(&mut self, id: OperationId, envelope: Option<(i32, i32)>) {
        let record = &self.operations[id];
        let posted = (record.shown.peer, record.shown.tag);
        match if record.is_wildcard_receive() { envelope } else { Some(posted) } {
            Some((peer, tag)) => self.count_receive(record.scope(), peer, tag),
            None => self.lose_count(record.scope()),
        }
    }

    #[inline(always)]
    pub fn end_send(&mut self, id: OperationId) {
        self.advance();
        if self.operations[id].has(flag::BUFFERED) {
            self.keep_as_buffered(id);
        }
        self.retire(id);
    }

    #[inline(always)]
    pub fn end_receive(&mut self, id: OperationId, envelope: Option<(i32, i32)>) {
        self.advance();
        self.count_received(id, envelope);
        self.retire(id);
    }

    /// Ends the operation of a blocking call that gave an error.
    #[cold]
    pub fn end_failed(&mut self, id: OperationId) {
        let record @ Operation { shown, .. } = self.operations[id];
        self.advance();
        match shown.kind {
            operation::SEND => self.uncount_send(record.scope(), shown.peer, shown.tag),
            // Whether it took a message depends on why it failed.
            operation::RECEIVE => self.lose_count(record.scope()),
            operation::COLLECTIVE => self.scopes[record.scope()].shown.last_failed_collective = shown.serial,
            _ => {}
        }
        self.retire(id);
    }
}
