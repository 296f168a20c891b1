//! The quick way for the first thread's plain sends and receives: no pool, and no index of requests.
//!
//! They are appended to an array, and a wait for a run at either end of it drops that run.
//! Each `None` below leaves the call to the general way. Nothing here may panic.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::lane_counts::{SIGN_BITS, peer_and_tag};
use super::lane_state::LANE_STATE;
use super::pool::{address, in_order};
use super::records::ScopeId;
use super::request_lists::handle_at;
use super::state::Book;
use super::threads::CallSite;
use crate::system::Frame;
use crate::table::lane_state::{IN_CALL, posting};
use crate::table::{LANE_LENGTH, LaneCall, Recent, Span, operation};
use std::sync::atomic::Ordering::Relaxed;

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

/// Requests that finish at once may share a handle. So each must also be where MPI put it, unless
/// a wait is for all the requests there are.
#[derive(Clone, Copy, PartialEq)]
enum Sameness {
    Handle,
    HandleAndLocation,
}

impl LaneCall {
    /// It is not shown yet.
    #[inline(always)]
    pub(super) fn draft(&mut self, call: CallSite, awaited: Span, collectives_scope: Option<ScopeId>) {
        self.site = call.frame.return_address as u64;
        (self.call, self.awaited, self.scope) = (call.function, awaited, collectives_scope.map_or(0, ScopeId::number));
    }
}

impl Book {
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "a remainder is in range")]
    pub(super) fn recent(&mut self, place: Place) -> &mut Recent {
        &mut self.lane.records[(place % LANE_LENGTH) as usize]
    }

    #[inline(always)]
    fn enter_lane(&mut self, call: CallSite, awaited: Span, state: u64) {
        self.table.lane_call.draft(call, awaited, None);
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

    /// The records from `start` on, if they have the handles of an array of requests.
    #[inline(always)]
    fn run_at(&self, start: Place, count: u32, handles: &[u8], handle_size: usize, sameness: Sameness) -> Option<Run> {
        let records = self.lane.records.get(start as usize..start as usize + count as usize)?;
        let handles = handles.get(..records.len() * handle_size)?;
        let mut all_bits = 0;
        let known_handles = LANE_STATE.requests.get(start as usize..start as usize + count as usize)?;
        for ((record, known), handle) in records.iter().zip(known_handles).zip(handles.chunks_exact(handle_size)) {
            let is_in_place = sameness == Sameness::Handle || record.location == address(handle.as_ptr());
            if handle_at(handle, handle_size, 0)? != known.load(Relaxed) as usize || !is_in_place {
                return None;
            }
            all_bits |= peer_and_tag(record);
        }
        Some(Run { start, count, has_wildcard: all_bits & SIGN_BITS != 0 })
    }

    /// The records of an array of requests, if they are the newest or the oldest.
    #[inline(always)]
    pub fn find_run(&self, count: u32, handles: &[u8], handle_size: usize) -> Option<Run> {
        let (oldest, newest) = (self.lane.start, self.lane.end.checked_sub(count)?);
        if count == 0 || newest < oldest {
            return None;
        }
        if let Some(run) = self.run_at(newest, count, handles, handle_size, Sameness::HandleAndLocation) {
            return Some(run);
        }
        std::hint::cold_path();
        let are_all = newest == oldest && self.requests.is_empty();
        let sameness = if are_all { Sameness::Handle } else { Sameness::HandleAndLocation };
        self.run_at(oldest, count, handles, handle_size, sameness)
    }

    /// `MPI_Wait` and `MPI_Waitall`.
    #[inline(always)]
    pub fn begin_wait(&mut self, call: CallSite, Run { start, count, has_wildcard }: Run) -> Option<()> {
        self.count_requests()?;
        if has_wildcard {
            self.prepare_wildcard(start)?;
        }
        self.enter_lane(call, Span { start: start as u8, count: count as u8 }, IN_CALL);
        if count == self.lane.end - self.lane.start {
            self.rewind_lane();
        } else if start == self.lane.start {
            self.lane.start += count;
        } else {
            (self.lane.end, self.lane.counted) = (start, start);
        }
        Some(())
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

    #[inline(always)]
    pub fn end_blocking_send(&mut self) -> Option<()> {
        self.count_earlier_sends()?;
        let Recent { communicator, peer, tag, bytes, .. } = *self.recent(BLOCKING);
        self.class_of(communicator, peer, tag)?.count_sends(tag, 1, bytes);
        Some(())
    }
}
