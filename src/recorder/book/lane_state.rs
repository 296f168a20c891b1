//! Whether the lane's thread is in a call. It is kept outside the book, so that a call can end without the lock.
//!
//! A call marks its end first, and then checks that nobody has moved it into the pool. Whoever closes the
//! lane reads the state once. So either the call is seen to have ended, or it learns that it must end there.

use super::lane::Place;
use super::pool::in_order;
use crate::system::Frame;
use crate::table::lane_state::{CLOSED, ENDED};
use crate::table::{LANE_LENGTH, LaneState};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub static LANE_STATE: LaneState<AtomicU64> =
    LaneState { state: AtomicU64::new(CLOSED), frame: AtomicU64::new(0), requests: [const { AtomicU64::new(0) }; _] };

impl LaneState<AtomicU64> {
    #[inline(always)]
    pub(super) fn get(&self) -> u64 {
        self.state.load(Acquire)
    }

    #[inline(always)]
    pub(super) fn set(&self, state: u64) {
        in_order();
        self.state.store(state, Relaxed);
        in_order();
    }

    #[inline(always)]
    pub(super) fn is_open(&self) -> bool {
        self.state.load(Relaxed).is_multiple_of(2)
    }

    #[inline(always)]
    pub(super) fn begin_call(&self, frame: Frame, state: u64) {
        self.frame.store(frame.address as u64, Relaxed);
        self.set(state);
    }

    #[inline(always)]
    pub fn end_call(&self) {
        self.state.store(ENDED, Release);
    }

    #[inline(always)]
    pub fn has_call(&self, frame: Frame) -> bool {
        self.frame.load(Relaxed) == frame.address as u64
    }

    /// Gives the address of its frame.
    pub(super) fn take_call(&self) -> usize {
        self.frame.swap(0, Relaxed) as usize
    }

    #[inline(always)]
    pub(super) fn request(&self, place: Place) -> u64 {
        self.requests[(place % LANE_LENGTH) as usize].load(Relaxed)
    }

    #[inline(always)]
    pub fn set_request(&self, place: Place, handle: usize) {
        self.requests[(place % LANE_LENGTH) as usize].store(handle as u64, Relaxed);
    }
}
