//! From the lane into the pool. Whatever else uses the book begins with this, and so need not know the lane.

use super::lane::Place;
use super::lane_state::LANE_STATE;
use super::operations::{Origin, Posting};
use super::pool::{in_order, try_push};
use super::records::{OperationId, ScopeId, ThreadId};
use super::request_lists::handle_at;
use super::requests::Outcome;
use super::state::Book;
use super::threads::CallSite;
use crate::system::Frame;
use crate::table::lane_state::{CLOSED, ENDED, IN_CALL, OPEN, posted_record};
use crate::table::{LaneCall, NOBODY, Recent, Taken, flag, operation};
use std::ops::Range;

/// Whether the counts of traffic include a record of the lane.
#[derive(Clone, Copy, PartialEq)]
enum Counting {
    Done,
    Due,
}

fn posting_of(recent: &Recent) -> Posting {
    let (Recent { kind, flags, tag, .. }, (peer, bytes)) = (*recent, recent.peer_and_bytes());
    Posting { kind, flags, peer, tag, bytes, buffer: recent.buffer as usize }
}

impl Book {
    /// The first thread opens it again when it ends a call.
    #[inline(always)]
    pub fn close_lane(&mut self) {
        let state = LANE_STATE.get();
        if state > CLOSED || self.lane.end != 0 || self.lane.taken.peer >= 0 || self.known_peers.missed.is_some() {
            self.leave_lane_behind(state);
        }
        LANE_STATE.set(CLOSED);
    }

    #[inline(never)]
    fn leave_lane_behind(&mut self, state: u64) {
        let mut awaited = 0..0;
        if state >= IN_CALL {
            awaited = self.table.lane_call.awaited.indices();
            self.lane.end = posted_record(state).unwrap_or(self.lane.end);
            self.adopt_call();
        } else if state == ENDED {
            self.advance();
            LANE_STATE.set(OPEN);
        }
        if let Taken { communicator, peer: peer @ 0.., tag } = self.lane.taken {
            self.used_scope(communicator as usize).into_iter().for_each(|scope| self.count_receive(scope, peer, tag));
            self.lane.taken.peer = NOBODY;
        }
        self.move_to_pool(awaited);
        if let Some((communicator, peer)) = self.known_peers.missed.take()
            && let Some(entry) = self.scope(communicator as usize).and_then(|scope| self.peer_entry(scope, peer))
        {
            self.known_peers.insert(communicator, peer, entry);
        }
    }

    /// The lane is open only while the thread's record shows no call.
    fn adopt_call(&mut self) {
        let LaneCall { site, call, scope, .. } = self.table.lane_call;
        let shown = Frame { address: LANE_STATE.take_call(), return_address: site as usize };
        let frame = self.credited.true_frame(shown);
        if self.begin_call(ThreadId::FIRST, CallSite { function: call, frame }).is_ok() {
            self.credit_to_caller(ThreadId::FIRST, shown.return_address);
        }
        self.draft = self.lane.end;
        if let Some(scope) = ScopeId::from_number(scope) {
            let adopted = self.adopt_collective(scope);
            self.note_interrupted(adopted);
        }
    }

    fn move_to_pool(&mut self, mut awaited: Range<Place>) {
        let is_oldest_awaited = awaited.start < self.lane.start;
        if is_oldest_awaited {
            self.move_awaited(std::mem::take(&mut awaited));
        }
        for place in self.lane.start..self.lane.end {
            let recent = self.with_request(place);
            let moved = self.move_recent(recent, self.counting_of(place));
            in_order();
            self.lane.start += 1;
            moved.into_iter().for_each(|id| self.file(id, recent.request as usize, recent.location as usize));
        }
        self.rewind_lane();
        self.move_awaited(awaited);
    }

    fn with_request(&mut self, place: Place) -> Recent {
        Recent { request: LANE_STATE.request(place), ..*self.recent(place) }
    }

    fn counting_of(&self, request: Place) -> Counting {
        if request < self.lane.counted { Counting::Done } else { Counting::Due }
    }

    /// In the pool a send is counted from its start, and a receive only at its end.
    #[inline(always)]
    fn move_recent(&mut self, recent: Recent, counting: Counting) -> Option<OperationId> {
        let Recent { kind, call, peer, tag, bytes, site, request, .. } = recent;
        let scope = self.used_scope(recent.communicator as usize)?;
        let serial = match (kind, counting) {
            (operation::SEND, Counting::Done) | (operation::COLLECTIVE, _) => recent.serial,
            (operation::SEND, Counting::Due) => self.count_send(scope, peer, tag, bytes),
            _ => 0,
        };
        if kind == operation::RECEIVE && counting == Counting::Done && !recent.has_wildcard() {
            self.uncount_receive(scope, peer, tag);
        }
        self.show(scope, posting_of(&recent), Origin { call, site, tid: self.lane.tid, serial, request })
    }

    #[inline(always)]
    fn move_awaited(&mut self, awaited: Range<Place>) {
        for place in awaited {
            let moved = self.claim_recent(place);
            self.note_interrupted(moved);
        }
        in_order();
        self.table.lane_call.awaited.count = 0;
    }

    fn note_interrupted(&mut self, moved: Option<OperationId>) {
        let pushed = try_push(&mut self.interrupted, moved);
        self.allocated(pushed);
    }

    /// Leaves an awaited operation as the general way would have it during the call.
    #[cold]
    fn claim_recent(&mut self, place: Place) -> Option<OperationId> {
        let mut recent = self.with_request(place);
        let is_blocking = recent.flags & flag::AWAITED != 0;
        let counting = if is_blocking && recent.kind == operation::SEND { Counting::Due } else { Counting::Done };
        if is_blocking {
            (recent.request, recent.site) = (0, self.table.lane_call.site);
        }
        recent.flags |= flag::AWAITED | flag::IN_CALL;
        let id = self.move_recent(recent, counting)?;
        self.operations[id].location = recent.location as usize;
        self.wildcard_requests += usize::from(!is_blocking && recent.has_wildcard());
        Some(id)
    }

    /// Files a request that was begun in the lane, but could not be shown there.
    pub fn file_draft(&mut self, handle: usize, location: usize) {
        let recent = *self.recent(self.draft);
        let posted = self.post_on(ThreadId::FIRST, recent.communicator as usize, posting_of(&recent));
        posted.into_iter().for_each(|id| self.file(id, handle, location));
    }

    /// The collective that a call has begun in the lane, now that it has been moved out.
    pub fn take_interrupted_collective(&mut self) -> Option<OperationId> {
        self.interrupted.pop().flatten()
    }

    /// Ends what a call has waited for, if that was moved out of the lane. `handles` is its array as it is now.
    pub fn end_interrupted(&mut self, result: i32, envelope: Option<(i32, i32)>, handles: &[u8]) {
        for (index, moved) in std::mem::take(&mut self.interrupted).into_iter().enumerate() {
            let Some(id) = moved else { continue };
            let is_send = self.operations[id].shown.kind == operation::SEND;
            match (handle_at(handles, self.table.handle_size as usize, index), result) {
                (None, 0) if is_send => self.end_send(id),
                (None, 0) => self.end_receive(id, envelope),
                (None, _) => self.end_failed(id),
                (Some(_), 0) => self.end_request(id, Outcome { envelope, was_cancelled: None }),
                (Some(handle_now), _) => self.settle_after_error(id, handle_now),
            }
        }
    }
}
