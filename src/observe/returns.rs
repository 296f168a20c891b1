//! Watches, from one look to the next, whether blocked calls return.
//!
//! Without a count of operations, a call that is made over and over looks like one that hangs.

use crate::snapshot::Stay;
use crate::target::breakpoint::{Breakpoint, has_room_beside};
use std::collections::HashMap;

/// Where a thread goes on when its call returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ReturnPoint {
    pub address: u64,
    pub stack_pointer: u64,
}

/// By thread. Dropping this removes the breakpoints.
#[derive(Default)]
pub struct Returns(HashMap<u32, (ReturnPoint, Breakpoint)>);

impl Returns {
    /// Says what became of the thread's call since the last look, and watches the one that it is in now.
    pub fn look(&mut self, tid: u32, now: Option<ReturnPoint>) -> Stay {
        let watched = self.0.remove(&tid);
        let stay = match watched.as_ref().map(|(point, breakpoint)| (*point, breakpoint.was_hit())) {
            Some((_, Ok(true))) => Stay::Returned,
            Some((point, Ok(false))) if Some(point) == now => Stay::Stayed,
            _ => Stay::Unwatched,
        };
        let kept = watched.filter(|_| stay == Stay::Stayed);
        let has_room = has_room_beside(self.0.len());
        let next = kept.or_else(|| Some((now.filter(|_| has_room)?, Breakpoint::set(tid, now?.address)?)));
        self.0.extend(next.map(|next| (tid, next)));
        stay
    }
}
