//! Puts off our own suspension, as by Ctrl-Z, for as long as we hold another process still.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

/// The last of the signals to have come, or 0.
static LAST: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: c_int) {
    LAST.store(signal, SeqCst);
}

/// We are suspended when this is dropped, if that was asked for meanwhile and not taken back.
pub struct Deferral(Vec<(Signal, SigAction)>);

impl Deferral {
    pub fn begin() -> Self {
        let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler only stores a word.
        let replace = |signal| Some((signal, unsafe { sigaction(signal, &action) }.ok()?));
        Self([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGCONT].into_iter().filter_map(replace).collect())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        for (signal, earlier) in &self.0 {
            // SAFETY: this is the action that was there before.
            let _ = unsafe { sigaction(*signal, earlier) };
        }
        let _ = Signal::try_from(LAST.swap(0, SeqCst)).and_then(raise);
    }
}
