//! Passes our signals on to the child of `mpiq run`, and notices its exit. SIGTERM waits a moment for a last diagnosis.

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::Thread;
use std::time::Duration;

const FORWARDED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
/// A job may need its SIGTERM to write a checkpoint in time.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A signal that has ended the child may still be on its way to us.
const SIGNAL_LAG: Duration = Duration::from_millis(20);

static CHILD: AtomicI32 = AtomicI32::new(0);
/// Set by the handler itself, since the child may have had the same signal and be gone at once.
static HAS_SEEN_TERMINATION: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static IS_HOLDING_TERMINATION: AtomicBool = AtomicBool::new(false);

/// The calling thread is unparked when a SIGTERM is held.
pub fn forward_to(child: u32) -> io::Result<()> {
    CHILD.store(child as i32, Ordering::Relaxed);
    let signals = SignalsInfo::<WithRawSiginfo>::new(FORWARDED)?;
    signal_hook::flag::register(SIGTERM, HAS_SEEN_TERMINATION.clone())?;
    let caller = std::thread::current();
    std::thread::spawn(move || forward(signals, &caller));
    Ok(())
}

/// Unparks this thread once the child has exited, and leaves its status to be collected.
pub fn unpark_at_exit(child: u32) {
    let (child, caller) = (Pid::from_raw(child as i32), std::thread::current());
    std::thread::spawn(move || {
        loop {
            // This also returns while a look has the child stopped.
            let change = waitid(Id::Pid(child), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
            std::thread::sleep(SIGNAL_LAG);
            caller.unpark();
            if matches!(change, Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(Errno::ECHILD)) {
                return;
            }
        }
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
    if IS_HOLDING_TERMINATION.swap(false, Ordering::Relaxed) {
        send_to_child(SIGTERM);
    }
}

fn forward(mut signals: SignalsInfo<WithRawSiginfo>, main: &Thread) {
    let mut has_held_one = false;
    for signal in &mut signals {
        // A key pressed at the terminal has reached the child already, and a second Ctrl-C would mean more to it.
        let is_key = signal.si_code == libc::SI_KERNEL && signal.si_signo != SIGHUP;
        match signal.si_signo {
            SIGTERM if !has_held_one => {
                has_held_one = true;
                hold_termination();
                main.unpark();
            }
            SIGTERM => {
                IS_HOLDING_TERMINATION.store(false, Ordering::Relaxed);
                send_to_child(SIGTERM);
            }
            _ if is_key => {}
            other => send_to_child(other),
        }
    }
}

fn hold_termination() {
    IS_HOLDING_TERMINATION.store(true, Ordering::Relaxed);
    // The main thread may be waiting for a node that does not answer.
    std::thread::spawn(|| {
        std::thread::sleep(LONGEST_DELAY);
        pass_termination_on();
    });
}

fn send_to_child(signal: c_int) {
    let child = CHILD.load(Ordering::Relaxed);
    if child > 0 {
        let _ = Signal::try_from(signal).and_then(|signal| kill(Pid::from_raw(child), signal));
    }
}
