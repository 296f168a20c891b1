//! `MPI_Start` and `MPI_Startall`.

use super::pool::{in_order, try_assign};
use super::records::{Operation, ThreadId};
use super::request_lists::{each_handle, handle_at};
use super::state::Book;
use crate::table::{flag, operation};

impl Book {
    /// Open MPI gives a request a new handle if its last message is still on its way.
    #[inline(always)]
    pub fn begin_starting(&mut self, thread: ThreadId, handles: &[u8]) {
        let copied = try_assign(&mut self.threads[thread].starting, handles);
        self.allocated(copied);
    }

    #[inline(always)]
    pub fn end_starting(&mut self, thread: ThreadId, handles: &[u8]) {
        let size = self.table.handle_size as usize;
        for (index, handle) in each_handle(handles, size).enumerate() {
            if let Some(old) = handle_at(&self.threads[thread].starting, size, index).filter(|&old| old != handle) {
                self.replace_handle(old, handle, handles.as_ptr().addr() + index * size);
            }
            self.start(handle);
        }
    }

    #[cold]
    fn replace_handle(&mut self, old: usize, new: usize, location: usize) {
        if let Some(id) = self.take_request(old, location) {
            self.operations[id].shown.request = new as u64;
            self.index(id);
        }
    }

    #[inline(always)]
    fn start(&mut self, handle: usize) {
        self.advance();
        let Some(id) = self.requests.find(&self.operations, handle) else { return };
        let record @ Operation { shown, .. } = self.operations[id];
        let serial = match shown.kind {
            operation::SEND if record.has(flag::PARTITIONED) => self.start_partitions(record.scope()),
            operation::SEND => self.count_send(record.scope(), shown.peer, shown.tag, shown.bytes),
            operation::COLLECTIVE => self.count_collective(record.scope(), shown.call, shown.peer, shown.site),
            _ => 0,
        };
        self.detached_requests -= usize::from(record.has(flag::DETACHED));
        let order = self.progress();
        let shown = &mut self.operations[id].shown;
        (shown.serial, shown.order) = (serial, order);
        in_order();
        shown.flags &= !(flag::INACTIVE | flag::DETACHED | flag::UNSTARTED);
    }
}
