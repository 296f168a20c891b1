//! Passes our signals on to the child of `mpiq run`. SIGTERM waits a moment for a last diagnosis.

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::unistd::Pid;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

const FORWARDED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];
/// A job may need its SIGTERM to write a checkpoint in time.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

static CHILD: AtomicI32 = AtomicI32::new(0);
static HAS_SEEN_TERMINATION: AtomicBool = AtomicBool::new(false);
static IS_HOLDING_TERMINATION: AtomicBool = AtomicBool::new(false);

pub fn forward_to(child: u32) {
    CHILD.store(child as i32, Ordering::Relaxed);
    let action = SigAction::new(SigHandler::SigAction(forward), SaFlags::SA_RESTART, SigSet::empty());
    for signal in FORWARDED {
        // SAFETY: the handler uses only atomics and `kill`, which are safe in a signal handler.
        let _ = unsafe { sigaction(signal, &action) };
    }
    // The main thread may be waiting for a node that does not answer.
    std::thread::spawn(|| {
        while !is_terminating() {
            std::thread::sleep(Duration::from_millis(200));
        }
        std::thread::sleep(LONGEST_DELAY);
        pass_termination_on();
    });
}

/// Call once the child has been waited for, when its pid may become another process's.
pub fn stop_forwarding() {
    CHILD.store(0, Ordering::Relaxed);
}

pub fn is_terminating() -> bool {
    HAS_SEEN_TERMINATION.load(Ordering::Relaxed)
}

/// Whether a SIGTERM has come that the child has not been given.
pub fn is_holding_termination() -> bool {
    IS_HOLDING_TERMINATION.load(Ordering::Relaxed)
}

pub fn pass_termination_on() {
    let child = CHILD.load(Ordering::Relaxed);
    if IS_HOLDING_TERMINATION.swap(false, Ordering::Relaxed) && child > 0 {
        let _ = kill(Pid::from_raw(child), Signal::SIGTERM);
    }
}

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    if signal == libc::SIGTERM {
        let is_first = !HAS_SEEN_TERMINATION.swap(true, Ordering::Relaxed);
        IS_HOLDING_TERMINATION.store(is_first, Ordering::Relaxed);
        if is_first {
            return;
        }
    }
    let child = CHILD.load(Ordering::Relaxed);
    // SAFETY: the kernel passes a valid `info`. A key pressed at the terminal has reached the child
    // already, and a second Ctrl-C would mean more to it than the first.
    unsafe {
        if child > 0 && ((*info).si_code != libc::SI_KERNEL || signal == libc::SIGHUP) {
            libc::kill(child, signal);
        }
    }
}
