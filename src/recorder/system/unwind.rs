//! This thread's own stack, by the unwind tables.

use super::memory::StackReader;
use std::ffi::{c_int, c_void};

const WORD: usize = size_of::<usize>();
/// How far below its caller's frame a function may keep its return address, in words.
const MAX_SEARCHED: usize = 1 << 12;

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

/// Gives each return address above a frame that is under way, and where the stack keeps it, for as long as `goes_on` says so.
pub fn each_return(frame: usize, mut goes_on: impl FnMut(usize, Option<usize>) -> bool) {
    let (mut stack, mut floor) = (StackReader::near(frame), frame);
    each_caller(|Caller { return_address, stack_pointer }| {
        if stack_pointer <= floor || return_address == 0 {
            return floor == frame;
        }
        // After a signal's frame or a fiber's first, the two ends may be on different stacks.
        let mut slots = (floor..stack_pointer).step_by(WORD).rev().take(MAX_SEARCHED);
        floor = stack_pointer;
        goes_on(return_address, slots.find(|&slot| stack.word(slot) == Some(return_address)))
    });
}
