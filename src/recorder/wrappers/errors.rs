//! The last error that MPI has returned. Programs often ignore one, and hang later because of it.

use crate::mpi::{abi, datatypes, queries};
use crate::shared::with_thread;
use crate::system::{Frame, callers};
use crate::table::LastError;

/// Passes on what a wrapper is about to return. This must be inlined into the wrapper.
#[inline(always)]
pub fn noted(function: u16, result: i32) -> i32 {
    // A wrapper that could end in a jump would first copy the arguments that are on its stack.
    if result == 0 { 0 } else { std::hint::black_box(note(function, result, Frame::own())) }
}

#[cold]
#[inline(never)]
fn note(function: u16, code: i32, frame: Frame) -> i32 {
    if let Some(abi) = abi::get().filter(|_| !datatypes::has_mpi_ended()) {
        let text = queries::error_text(abi, code).first_chunk().copied().unwrap_or([0; _]);
        let site = callers::programs_site(frame) as u64;
        with_thread(|book, thread| book.note_error(thread, LastError { call: function.into(), code, site, text }));
    }
    // Otherwise the caller would keep it in a register of its own, which it would save on every call.
    std::hint::black_box(code)
}
