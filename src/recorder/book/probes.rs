//! Probes, and the messages that a probe has matched.

use super::operations::Posting;
use super::records::{OperationId, ThreadId};
use super::state::Book;
use crate::table::{ANY, flag};

impl Book {
    /// A matched probe takes its message out of the matching, so the message counts as received.
    pub fn claim_message(&mut self, id: OperationId, handle: usize, location: usize) {
        self.count_received(id, None);
        self.file(id, handle, location);
    }

    /// Takes a claimed message, which the thread's call begins to receive.
    pub fn begin_claimed(
        &mut self,
        thread: ThreadId,
        handle: usize,
        location: usize,
        into: Posting,
    ) -> Option<OperationId> {
        self.advance();
        let id = self.take_request(handle, location)?;
        let shown = &mut self.operations[id].shown;
        (shown.bytes, shown.buffer, shown.waiter) = (into.bytes, into.buffer as u64, self.threads[thread].shown.tid);
        shown.flags |= into.flags;
        Some(id)
    }

    /// Keeps one record for a thread's polling. Probes that differ make it wider.
    pub fn remember_probe(&mut self, thread: ThreadId, communicator: usize, probe: Posting) -> Option<()> {
        self.count_poll(thread);
        let (scope, progress) = (self.scope(communicator).filter(|_| probe.peer >= ANY)?, self.progress());
        let current = self.threads[thread].probe.filter(|&last| self.operations[last].shown.polled_at == progress);
        match current.map(|last| &mut self.operations[last]) {
            Some(last) if last.scope() == scope => {
                last.shown.peer = if last.shown.peer == probe.peer { probe.peer } else { ANY };
                last.shown.tag = if last.shown.tag == probe.tag { probe.tag } else { ANY };
            }
            // One record cannot stand for two communicators.
            Some(last) => last.shown.flags |= flag::DETACHED,
            None => {
                self.threads[thread].probe.take().into_iter().for_each(|last| self.retire(last));
                let id = self.post(thread, scope, probe)?;
                (self.table.header.progress, self.operations[id].shown.polled_at) = (progress, progress);
                self.threads[thread].probe = Some(id);
            }
        }
        Some(())
    }
}
