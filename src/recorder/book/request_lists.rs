//! Calls that are given an array of requests.
//!
//! Such a call only copies the handles, for the reader to look up, and afterwards looks up those
//! that have ended. So it costs little even if the array is long and few requests end.

use super::pool::{address, in_order, try_assign};
use super::records::{OperationId, ThreadId};
use super::request_index::Wanted;
use super::requests::{Outcome, Patience};
use super::state::Book;
use crate::table::RequestList;

/// Each request of an array up to this long is marked when a poll finds nothing, since a loop may
/// poll several. Of longer arrays, only a thread's last is known.
const MAX_MARKED: u32 = 64;

#[inline(always)]
pub(super) fn handle_at(handles: &[u8], handle_size: usize, index: usize) -> Option<usize> {
    if handle_size == 4 {
        handles.as_chunks().0.get(index).map(|&bytes| u32::from_ne_bytes(bytes) as usize)
    } else {
        handles.as_chunks().0.get(index).map(|&bytes| usize::from_ne_bytes(bytes))
    }
}

#[inline(always)]
pub fn each_handle(handles: &[u8], handle_size: usize) -> impl Iterator<Item = usize> {
    (0..).map_while(move |index| handle_at(handles, handle_size, index))
}

impl Book {
    #[inline(always)]
    pub fn show_list(&mut self, thread: ThreadId, handles: &[u8], patience: Patience) {
        if patience == Patience::Wait {
            self.advance();
        }
        let (progress, location) = (self.progress(), handles.as_ptr().addr());
        let count = if self.table.handle_size == 4 { handles.len() / 4 } else { handles.len() / 8 };
        let caller = &mut self.threads[thread];
        let last = caller.shown.list;
        if last.count > MAX_MARKED && last.given_at == progress && caller.handles_location != location {
            caller.shown.untracked_poll_at = progress;
        }
        // A loop of polls must show its requests at every instant.
        if caller.handles.len() != handles.len() {
            caller.shown.list.count = 0;
            in_order();
        }
        if try_assign(&mut caller.handles, handles).is_none() {
            self.allocated(None::<()>);
            return;
        }
        (caller.handles_location, caller.is_list_of_call) = (location, true);
        let (handles, awaited) = (address(caller.handles.as_ptr()), (patience == Patience::Wait).into());
        caller.shown.list = RequestList { handles, given_at: progress, awaited, ..caller.shown.list };
        in_order();
        caller.shown.list.count = count as u32;
    }

    #[inline(always)]
    fn listed(&self, thread: ThreadId, index: usize) -> Option<Wanted> {
        let (caller, size) = (&self.threads[thread], self.table.handle_size as usize);
        let handle =
            handle_at(&caller.handles, size, index).filter(|&handle| handle as u64 != self.table.null_request)?;
        Some(Wanted { handle, location: caller.handles_location + index * size, named_at: caller.shown.list.given_at })
    }

    /// Takes a request of the thread's array out of the index.
    #[inline(always)]
    pub fn take_listed(&mut self, thread: ThreadId, index: usize) -> Option<OperationId> {
        let wanted = self.listed(thread, index)?;
        let found = self.requests.remove(&mut self.operations, wanted);
        // That a request which was not recorded has ended is progress too.
        if found.is_none() && self.may_be_open(wanted.handle) {
            self.advance();
        }
        found
    }

    #[inline(always)]
    pub fn end_listed(&mut self, thread: ThreadId, index: usize, outcome: impl FnOnce() -> Outcome) {
        if let Some(id) = self.take_listed(thread, index) {
            let outcome = if self.needs_status(id) { outcome() } else { Outcome::default() };
            self.end_request(id, outcome);
        }
    }

    #[inline(always)]
    pub fn end_list(&mut self, thread: ThreadId, patience: Patience) {
        self.threads[thread].is_list_of_call = false;
        let list = self.threads[thread].shown.list;
        let has_found_nothing = list.given_at == self.progress();
        match patience {
            Patience::Wait => {
                self.threads[thread].shown.list.count = 0;
                // A loop of polls may also wait for requests that are all null.
                self.table.header.progress -= u64::from(has_found_nothing);
            }
            Patience::Poll => {
                self.count_poll(thread);
                if has_found_nothing && list.count <= MAX_MARKED {
                    self.mark_listed(thread);
                }
            }
        }
    }

    fn mark_listed(&mut self, thread: ThreadId) {
        for index in 0..self.threads[thread].shown.list.count as usize {
            if let Some(wanted) = self.listed(thread, index) {
                self.mark_polled(thread, wanted.handle);
            }
        }
    }

    /// Lends the thread's room for statuses, so that a callback which waits in turn finds none in use.
    pub fn take_statuses(&mut self, thread: ThreadId, count: usize) -> Option<Vec<[u64; 4]>> {
        let mut room = std::mem::take(&mut self.threads[thread].statuses);
        let missing = count.saturating_sub(room.len());
        self.allocated(room.try_reserve(missing).ok())?;
        room.resize(room.len() + missing, [0; 4]);
        Some(room)
    }

    pub fn keep_statuses(&mut self, thread: ThreadId, room: Vec<[u64; 4]>) {
        self.threads[thread].statuses = room;
    }
}
