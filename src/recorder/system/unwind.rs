//! This thread's own stack, by the unwind tables.

use super::Frame;
use super::memory::StackReader;
use std::ffi::{c_int, c_void};

const WORD: usize = size_of::<usize>();
const MAX_FRAMES: usize = 32;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// A function at a call that it has made.
#[derive(Clone, Copy, PartialEq)]
pub struct Caller {
    pub return_address: usize,
    pub stack_pointer: usize,
}

/// From the innermost, for as long as `goes_on` says so.
pub fn each_caller(mut goes_on: impl FnMut(Caller) -> bool) {
    type Visitor<'a> = &'a mut dyn FnMut(Caller) -> bool;
    unsafe extern "C" fn visit(context: *mut c_void, visitor: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        // SAFETY: the unwinder passes a frame's context, and the visitor that it was given.
        let (visitor, return_address, stack_pointer) =
            unsafe { (&mut *visitor.cast::<Visitor>(), _Unwind_GetIP(context), _Unwind_GetCFA(context)) };
        if visitor(Caller { return_address, stack_pointer }) { GO_ON } else { STOP }
    }
    let mut visitor: Visitor = &mut goes_on;
    // SAFETY: `visit` treats the pointer as this visitor.
    unsafe { _Unwind_Backtrace(visit, (&raw mut visitor).cast()) };
}

/// The calls that have led to a frame, and where the stack keeps them, so that they can be known again without unwinding.
pub struct Trail {
    /// Innermost first.
    pub return_addresses: Vec<usize>,
    slots: Vec<(usize, usize)>,
}

impl Trail {
    /// `frame` is that of a call of this thread's that is under way.
    pub fn to(frame: Frame) -> Self {
        let (mut trail, mut floor) = (Self { return_addresses: Vec::new(), slots: Vec::new() }, frame.address);
        let mut stack = StackReader::near(frame.address);
        each_caller(|Caller { return_address, stack_pointer }| {
            if stack_pointer > floor && return_address != 0 {
                // After a signal's frame or a fiber's first, the two ends may be on different stacks.
                let holds_it = |&slot: &usize| stack.word(slot) == Some(return_address);
                let slot = (floor..stack_pointer).step_by(WORD).rev().take(1 << 12).find(holds_it);
                trail.slots.extend(slot.map(|slot| (slot, return_address)));
                trail.return_addresses.push(return_address);
                floor = stack_pointer;
            }
            trail.return_addresses.len() < MAX_FRAMES
        });
        trail
    }

    /// `frame` is that of a call that is under way, and equals the one that this was made from.
    pub fn is_current(&self, frame: Frame) -> bool {
        // A fiber with a shorter stack may have taken the place of the one that this was made on.
        let mut stack = StackReader::near(frame.address);
        self.slots.iter().all(|&(slot, return_address)| stack.word(slot) == Some(return_address))
    }
}
