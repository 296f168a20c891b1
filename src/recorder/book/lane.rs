//! The quick way for the first thread's plain sends and receives: no pool, and no index of requests.
//!
//! They are appended to an array. Each `None` below leaves the call to the general way. Nothing here may panic.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::lane_state::LANE_STATE;
use super::pool::in_order;
use super::state::Book;
use super::threads::CallSite;
use crate::system::Frame;
use crate::table::lane_state::{IN_CALL, posting};
use crate::table::{LANE_LENGTH, LaneCall, Recent, Span, operation};

/// A record's index.
pub type Place = u32;

/// A blocking call has the last record, so that its address is a constant.
const BLOCKING: Place = LANE_LENGTH - 1;

impl Book {
    /// Must be true before a call is begun.
    #[inline(always)]
    pub fn is_lane_open(&self) -> bool {
        LANE_STATE.is_open() && !self.is_lane_barred
    }

    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "a remainder is in range")]
    pub(super) fn recent(&mut self, place: Place) -> &mut Recent {
        &mut self.lane.records[(place % LANE_LENGTH) as usize]
    }

    #[inline(always)]
    pub(super) fn enter_lane(&mut self, call: CallSite, awaited: Span, state: u64) {
        let site = call.frame.return_address as u64;
        self.table.lane_call = LaneCall { site, call: call.function, awaited, scope: 0 };
        self.show_lane_call(call.frame, state);
    }

    #[inline(always)]
    pub(super) fn show_lane_call(&mut self, frame: Frame, state: u64) {
        // The end of the call before, and the beginning of this one.
        self.table.header.progress += 2;
        LANE_STATE.begin_call(frame, state);
    }

    /// The record for a blocking call to fill in. It is not shown yet.
    #[inline(always)]
    pub fn blocking_draft(&mut self) -> &mut Recent {
        self.recent(BLOCKING)
    }

    /// The same for a new request, if there is room.
    #[inline(always)]
    pub fn request_draft(&mut self) -> Option<(Place, &mut Recent)> {
        let place = self.lane.end;
        Some((place, self.lane.records.get_mut(..BLOCKING as usize)?.get_mut(place as usize)?))
    }

    /// `MPI_Send` and `MPI_Recv`.
    #[inline(always)]
    pub fn begin_blocking(&mut self, call: CallSite, kind: u32) -> Option<()> {
        let draft @ Recent { communicator, peer, tag, .. } = *self.recent(BLOCKING);
        if kind == operation::RECEIVE && draft.has_wildcard() {
            self.prepare_wildcard(BLOCKING)?;
        } else if kind == operation::RECEIVE {
            self.class_of(communicator, peer, tag)?.received.add(tag, 1);
        }
        self.enter_lane(call, Span { start: BLOCKING as u8, count: 1 }, IN_CALL);
        Some(())
    }

    /// `MPI_Isend` and `MPI_Irecv`. The draft is a request once the call has ended, and this place has its handle.
    #[inline(always)]
    pub fn begin_request(&mut self, call: CallSite, place: Place) {
        self.enter_lane(call, Span::EMPTY, posting(place));
        self.lane.end = place + 1;
    }

    #[inline(always)]
    pub(super) fn rewind_lane(&mut self) {
        self.lane.end = 0;
        in_order();
        (self.lane.start, self.lane.counted) = (0, 0);
    }

    #[inline(always)]
    pub fn end_wildcard_wait(&mut self, (peer, tag): (i32, i32)) -> Option<()> {
        self.lane.taken.tag = tag;
        in_order();
        self.lane.taken.peer = peer;
        Some(())
    }

    /// Inlined, it would have the wrapper save registers before the message has gone.
    #[inline(never)]
    pub fn end_blocking_send(&mut self) -> Option<()> {
        self.count_earlier_sends()?;
        let Recent { communicator, peer, tag, bytes, .. } = *self.recent(BLOCKING);
        self.class_of(communicator, peer, tag)?.count_sends(tag, 1, bytes);
        Some(())
    }
}
