//! A wait for a run of requests at either end of the lane drops that run. `None` leaves it to the general way.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::lane::Place;
use super::lane_counts::{SIGN_BITS, peer_and_tag};
use super::lane_state::LANE_STATE;
use super::pool::address;
use super::request_lists::handle_at;
use super::state::Book;
use super::threads::CallSite;
use crate::table::Span;
use crate::table::lane_state::IN_CALL;
use std::sync::atomic::Ordering::Relaxed;

/// The peers and tags of what a call waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum Envelopes {
    Known,
    /// Only a status will tell.
    Wildcard,
}

impl Envelopes {
    /// From [`peer_and_tag`].
    #[inline(always)]
    fn of(bits: u64) -> Self {
        if bits & SIGN_BITS == 0 { Self::Known } else { Self::Wildcard }
    }
}

/// Records that follow each other.
#[derive(Clone, Copy)]
struct Run {
    start: Place,
    count: u32,
    envelopes: Envelopes,
}

/// Requests that finish at once may share a handle. So each must also be where MPI put it, unless
/// a wait is for all the requests there are.
#[derive(Clone, Copy, PartialEq)]
enum Sameness {
    Handle,
    HandleAndLocation,
}

impl Book {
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
        Some(Run { start, count, envelopes: Envelopes::of(all_bits) })
    }

    /// The records of an array of requests, if they are the newest or the oldest.
    #[inline(always)]
    fn find_run_of_size(&self, count: u32, handles: &[u8], handle_size: usize) -> Option<Run> {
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

    #[inline(always)]
    fn find_run(&self, count: u32, handles: &[u8]) -> Option<Run> {
        match self.table.handle_size {
            4 => self.find_run_of_size(count, handles, 4),
            8 => self.find_run_of_size(count, handles, 8),
            _ => None,
        }
    }

    /// `MPI_Wait`. `handles` holds `handle` alone.
    #[inline(always)]
    pub fn begin_wait(&mut self, call: CallSite, handle: usize, handles: &[u8]) -> Option<Envelopes> {
        let is_only_request = self.lane.end == 1
            && self.lane.start == 0
            && LANE_STATE.request(0) == handle as u64
            && self.recent(0).location == address(handles.as_ptr());
        if is_only_request { self.begin_wait_for_only(call) } else { self.begin_wait_for_one_of_many(call, handles) }
    }

    /// Its place is a constant, which halves the work.
    #[inline(always)]
    fn begin_wait_for_only(&mut self, call: CallSite) -> Option<Envelopes> {
        let envelopes = if self.recent(0).has_wildcard() { Envelopes::Wildcard } else { Envelopes::Known };
        if self.lane.counted == 0 {
            self.count_alike(1)?;
        }
        self.show_wait(call, Run { start: 0, count: 1, envelopes })?;
        self.rewind_lane();
        Some(envelopes)
    }

    #[inline(never)]
    fn begin_wait_for_one_of_many(&mut self, call: CallSite, handles: &[u8]) -> Option<Envelopes> {
        let run = self.find_run(1, handles)?;
        self.begin_wait_for_run(call, run)
    }

    /// `MPI_Waitall`, which would need an array of statuses for wildcards.
    #[inline(always)]
    pub fn begin_wait_for_all(&mut self, call: CallSite, count: u32, handles: &[u8]) -> Option<Envelopes> {
        let run = self.find_run(count, handles).filter(|run| run.envelopes == Envelopes::Known)?;
        self.begin_wait_for_run(call, run)
    }

    #[inline(always)]
    fn begin_wait_for_run(&mut self, call: CallSite, run @ Run { start, count, envelopes }: Run) -> Option<Envelopes> {
        self.count_requests()?;
        self.show_wait(call, run)?;
        if count == self.lane.end - self.lane.start {
            self.rewind_lane();
        } else if start == self.lane.start {
            self.lane.start += count;
        } else {
            (self.lane.end, self.lane.counted) = (start, start);
        }
        Some(envelopes)
    }

    #[inline(always)]
    fn show_wait(&mut self, call: CallSite, Run { start, count, envelopes }: Run) -> Option<()> {
        if envelopes == Envelopes::Wildcard {
            self.prepare_wildcard(start)?;
        }
        self.enter_lane(call, Span { start: start as u8, count: count as u8 }, IN_CALL);
        Some(())
    }
}
