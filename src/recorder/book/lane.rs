//! The quick way for the first thread's plain sends, receives and collectives: no pool, and no index of requests.
//!
//! They are appended to an array, and a wait for a run at either end of it drops that run. Counting is
//! done where a rank would idle: after a send has gone, and before a receive blocks. Each `None` below
//! has changed nothing that is shown, and leaves the call to the general way. Nothing here may panic.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::known_places;
use super::pool::in_order;
use super::records::{Scope, ScopeId, ThreadId};
use super::request_lists::handle_at;
use super::state::Book;
use super::threads::CallSite;
use crate::system::Frame;
use crate::table::{Given, LANE_LENGTH, LaneCall, Recent, operation};

/// A record's index.
pub type Place = u32;

/// Records that follow each other.
#[derive(Clone, Copy)]
pub struct Run {
    start: Place,
    count: u32,
    pub has_wildcard: bool,
}

/// A blocking call has the last record, so that its address is a constant.
const BLOCKING: Place = LANE_LENGTH - 1;

impl Book {
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "a remainder is in range")]
    pub(super) fn recent(&mut self, place: Place) -> &mut Recent {
        &mut self.lane.records[(place % LANE_LENGTH) as usize]
    }

    /// Must be true before anything below is begun.
    #[inline(always)]
    pub fn is_lane_open(&self) -> bool {
        self.table.lane_call.frame == LaneCall::OPEN
    }

    /// False once the lane has been closed during the call. Must be true before anything below is ended.
    #[inline(always)]
    pub fn is_in_lane(&self, frame: Frame) -> bool {
        self.table.lane_call.frame == frame.address as u64
    }

    #[inline(always)]
    pub fn enter_lane(&mut self, call: CallSite) {
        self.show_lane_call(call, None);
    }

    #[inline(always)]
    fn show_lane_call(&mut self, call: CallSite, collectives_scope: Option<ScopeId>) {
        let shown = &mut self.table.lane_call;
        shown.site = call.frame.return_address as u64;
        (shown.call, shown.reserved, shown.scope) = (call.function, 0, collectives_scope.map_or(0, ScopeId::number));
        in_order();
        shown.frame = call.frame.address as u64;
    }

    /// Lets the next such collective take the lane, unless this one came through a binding or a tool.
    #[inline(always)]
    pub fn admit_to_lane(&mut self, thread: ThreadId, scope: ScopeId, call: CallSite) {
        let site = call.frame.return_address as u64;
        let is_programs = self.threads.get(thread).is_some_and(|thread| thread.shown.site == site);
        if is_programs && let Some(record) = self.scopes.get(scope) {
            self.known_places.insert(known_places::place(site, call.function), record.shown.handle, scope);
        }
    }

    /// A blocking one. `describe` gives its arguments, if that takes no question to MPI.
    #[inline(always)]
    pub fn begin_collective(
        &mut self,
        call: CallSite,
        communicator: usize,
        root: i32,
        describe: impl FnOnce(&mut Scope) -> Option<Given>,
    ) -> Option<()> {
        let site = call.frame.return_address as u64;
        let id = self.known_places.scope(known_places::place(site, call.function), communicator as u64)?;
        let scope = self.scopes.get(id)?;
        let given = describe(scope)?;
        scope.add_collective(call.function, root, Given { site, ..given });
        self.show_lane_call(call, Some(id));
        self.advance();
        Some(())
    }

    #[inline(always)]
    pub fn end_collective(&mut self) -> Option<()> {
        self.leave_lane();
        Some(())
    }

    #[inline(always)]
    fn leave_lane(&mut self) {
        self.table.lane_call.frame = LaneCall::OPEN;
        self.advance();
    }

    /// The record for a blocking call to fill in. It is not shown yet.
    #[inline(always)]
    pub fn blocking_draft(&mut self) -> &mut Recent {
        self.recent(BLOCKING)
    }

    /// The same for a new request, if there is room.
    #[inline(always)]
    pub fn request_draft(&mut self) -> Option<&mut Recent> {
        self.lane.records.get_mut(..BLOCKING as usize)?.get_mut(self.lane.end as usize)
    }

    #[inline(always)]
    fn await_run(&mut self, start: Place, count: u32) {
        self.lane.awaited_start = start;
        in_order();
        self.lane.awaited_count = count;
        in_order();
    }

    #[inline(always)]
    fn count_recent_receive(&mut self, entry: u32, tag: i32) {
        if let Some(class) = self.class_of(entry, tag) {
            class.received.add(tag, 1);
        }
    }

    #[inline(always)]
    fn count_recent_send(&mut self, entry: u32, place: Place) {
        let Recent { tag, bytes, .. } = *self.recent(place);
        self.recent(place).serial = self.class_of(entry, tag).map_or(0, |class| class.count_send(tag, bytes));
    }

    /// `MPI_Send` and `MPI_Recv`.
    #[inline(always)]
    pub fn begin_blocking(&mut self, call: CallSite, kind: u32) -> Option<()> {
        let draft @ Recent { communicator, peer, tag, .. } = *self.recent(BLOCKING);
        if kind == operation::RECEIVE && !draft.has_wildcard() {
            let entry = self.known_peers.entry(communicator, peer)?;
            self.count_recent_receive(entry, tag);
        }
        self.enter_lane(call);
        self.advance();
        self.await_run(BLOCKING, 1);
        Some(())
    }

    /// `MPI_Isend` and `MPI_Irecv`, once MPI has given the request.
    #[inline(always)]
    pub fn show_request(&mut self, kind: u32, handle: usize, location: usize) -> Option<()> {
        let place = self.lane.end;
        (self.recent(place).request, self.recent(place).location) = (handle as u64, location as u64);
        if kind == operation::SEND {
            let Recent { communicator, peer, .. } = *self.recent(place);
            let entry = self.known_peers.entry(communicator, peer)?;
            self.count_recent_send(entry, place);
        }
        in_order();
        self.lane.end = place + 1;
        self.leave_lane();
        Some(())
    }

    /// The records from `start` on, if they are those of an array of requests. Each receive notes where it
    /// is to be counted.
    ///
    /// Requests that finish at once may share a handle, so each must also be where MPI put it, unless
    /// these are all the requests there are.
    #[inline(always)]
    fn run_at(&mut self, start: Place, count: u32, handles: &[u8], handle_size: usize) -> Option<Run> {
        let records = self.lane.records.get_mut(start as usize..start as usize + count as usize)?;
        let mut has_wildcard = false;
        for (index, record) in records.iter_mut().enumerate() {
            if handle_at(handles, handle_size, index)? != record.request as usize {
                return None;
            }
            if record.location != (handles.as_ptr().addr() + index * handle_size) as u64 {
                std::hint::cold_path();
                (count == self.lane.end - self.lane.start && self.requests.is_empty()).then_some(())?;
            }
            if record.has_wildcard() {
                (has_wildcard, record.serial) = (true, 0);
            } else if record.kind == operation::RECEIVE {
                record.serial = self.known_peers.entry(record.communicator, record.peer)?.into();
            }
        }
        Some(Run { start, count, has_wildcard })
    }

    /// The records of an array of requests, if they are the newest or the oldest.
    #[inline(always)]
    pub fn find_run(&mut self, count: u32, handles: &[u8], handle_size: usize) -> Option<Run> {
        let (oldest, newest) = (self.lane.start, self.lane.end.checked_sub(count)?);
        if count == 0 || newest < oldest {
            return None;
        }
        match self.run_at(newest, count, handles, handle_size) {
            None => {
                std::hint::cold_path();
                self.run_at(oldest, count, handles, handle_size)
            }
            found => found,
        }
    }

    /// `MPI_Wait` and `MPI_Waitall`.
    #[inline(always)]
    pub fn begin_wait(&mut self, call: CallSite, Run { start, count, .. }: Run) {
        self.enter_lane(call);
        for place in start..start + count {
            let Recent { kind, tag, serial: entry, .. } = *self.recent(place);
            if kind == operation::RECEIVE {
                self.count_recent_receive(entry as u32, tag);
            }
        }
        self.await_run(start, count);
        if count == self.lane.end - self.lane.start {
            self.rewind_lane();
        } else if start == self.lane.start {
            self.lane.start += count;
        } else {
            self.lane.end = start;
        }
    }

    #[inline(always)]
    pub(super) fn rewind_lane(&mut self) {
        self.lane.end = 0;
        in_order();
        self.lane.start = 0;
    }

    /// After a receive or a wait has succeeded.
    #[inline(always)]
    pub fn end_wait(&mut self) -> Option<()> {
        self.lane.awaited_count = 0;
        self.leave_lane();
        Some(())
    }

    #[inline(always)]
    pub fn end_wildcard_wait(&mut self, (peer, tag): (i32, i32)) -> Option<()> {
        let communicator = self.recent(self.lane.awaited_start).communicator;
        let entry = self.known_peers.entry(communicator, peer)?;
        self.count_recent_receive(entry, tag);
        self.end_wait()
    }

    #[inline(always)]
    pub fn end_blocking_send(&mut self) -> Option<()> {
        let Recent { communicator, peer, .. } = *self.recent(BLOCKING);
        let entry = self.known_peers.entry(communicator, peer)?;
        self.count_recent_send(entry, BLOCKING);
        self.end_wait()
    }
}
