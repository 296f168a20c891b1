//! Passes our signals on to the child of `mpiq run`, and notices its exit. SIGTERM waits a moment for a last diagnosis.

use super::group_signals::{FORWARDED, GroupSignals};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, getpgid, getpgrp};
use signal_hook::iterator::Signals;
use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// A job may need its SIGTERM to write a checkpoint in time.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// A signal that has ended the child may still be on its way to us.
const SIGNAL_LAG: Duration = Duration::from_millis(20);

static CHILD: AtomicI32 = AtomicI32::new(0);
/// Set by the handler itself, since the child may have had the same signal and be gone at once.
static HAS_SEEN_TERMINATION: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static IS_HOLDING_TERMINATION: AtomicBool = AtomicBool::new(false);
/// Whether the one that is held has yet to reach the child.
static OWES_TERMINATION: AtomicBool = AtomicBool::new(false);

/// The calling thread is unparked when a SIGTERM is held.
pub fn forward_to(child: u32) -> io::Result<()> {
    CHILD.store(child as i32, Ordering::Relaxed);
    let signals = Signals::new(FORWARDED.map(|signal| signal as c_int))?;
    signal_hook::flag::register(libc::SIGTERM, HAS_SEEN_TERMINATION.clone())?;
    let group =
        GroupSignals::watch().inspect_err(|error| log::debug!("signals to the group are not told apart: {error}"));
    let caller = std::thread::current();
    std::thread::spawn(move || forward(signals, group.ok(), &caller));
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

/// Whether a SIGTERM has come that waits for a last diagnosis.
pub fn is_holding_termination() -> bool {
    IS_HOLDING_TERMINATION.load(Ordering::Relaxed)
}

pub fn pass_termination_on() {
    IS_HOLDING_TERMINATION.store(false, Ordering::Relaxed);
    if OWES_TERMINATION.swap(false, Ordering::Relaxed) {
        send_to_child(Signal::SIGTERM);
    }
}

fn forward(mut signals: Signals, mut group: Option<GroupSignals>, main: &Thread) {
    let mut has_held_one = false;
    for signal in signals.forever().filter_map(|signal| Signal::try_from(signal).ok()) {
        // A second Ctrl-C would mean more to a launcher than the first.
        let was_for_group = group.as_mut().is_some_and(|group| group.has_reached_group(signal, Instant::now()));
        let has_reached_child =
            was_for_group && getpgid(Some(Pid::from_raw(CHILD.load(Ordering::Relaxed)))) == Ok(getpgrp());
        if signal == Signal::SIGTERM && !std::mem::replace(&mut has_held_one, true) {
            OWES_TERMINATION.store(!has_reached_child, Ordering::Relaxed);
            hold_termination();
            main.unpark();
            continue;
        } else if signal == Signal::SIGTERM {
            OWES_TERMINATION.store(false, Ordering::Relaxed);
            IS_HOLDING_TERMINATION.store(false, Ordering::Relaxed);
        }
        if !has_reached_child {
            send_to_child(signal);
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

fn send_to_child(signal: Signal) {
    let child = CHILD.load(Ordering::Relaxed);
    if child > 0 {
        let _ = kill(Pid::from_raw(child), signal);
    }
}
