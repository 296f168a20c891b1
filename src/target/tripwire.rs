//! Has a running thread stop at an instruction of its own, and never inside the kernel.
//!
//! A stop that is asked for at any other time may cut short a call that moves data. So a timer that counts only
//! outside the kernel sends the thread one signal, which its tracer takes away again. The signal is one that the
//! process ignores, so it is harmless if the tracer is gone by then.

use super::perf::{self, bindings};
use super::procfs;
use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;
use std::time::Duration;

const PERIOD: Duration = Duration::from_micros(20);
const IGNORED_BY_DEFAULT: [c_int; 2] = [libc::SIGURG, libc::SIGWINCH];

/// From Linux's `fcntl.h` and `siginfo.h`.
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const POLL_CODES: std::ops::RangeInclusive<c_int> = 1..=6;

pub struct Tripwire {
    timer: File,
    signal: c_int,
}

fn timer(tid: u32) -> Option<File> {
    let mut event = bindings::perf_event_attr::default();
    (event.type_, event.config) = (bindings::PERF_TYPE_SOFTWARE, bindings::PERF_COUNT_SW_TASK_CLOCK.into());
    event.sample_period = PERIOD.as_nanos() as u64;
    event.set_disabled(1);
    perf::open(tid, event).ok()
}

/// One that the thread does not block, and that has no handler.
fn harmless_signal(pid: u32, tid: u32) -> Option<c_int> {
    static HAS_TIMERS: LazyLock<bool> = LazyLock::new(|| timer(0).is_some());
    let status = procfs::status(pid, tid).filter(|_| *HAS_TIMERS)?;
    IGNORED_BY_DEFAULT.into_iter().find(|signal| (status.sigblk | status.sigcgt) >> (signal - 1) & 1 == 0)
}

pub fn is_possible(pid: u32, tid: u32) -> bool {
    harmless_signal(pid, tid).is_some()
}

impl Tripwire {
    /// The thread is being traced.
    pub fn set(pid: u32, tid: u32) -> Option<Self> {
        let (signal, timer) = (harmless_signal(pid, tid)?, timer(tid)?);
        let (descriptor, owner) = (timer.as_raw_fd(), [F_OWNER_TID, tid as c_int]);
        // SAFETY: the descriptor is open, and `owner` is laid out as `struct f_owner_ex`.
        let is_set = unsafe {
            libc::fcntl(descriptor, F_SETOWN_EX, &owner) == 0
                && libc::fcntl(descriptor, F_SETSIG, signal) == 0
                && libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC) == 0
                && perf_event_open_sys::ioctls::REFRESH(descriptor, 1) == 0
        };
        is_set.then_some(Self { timer, signal })
    }

    pub fn has_sent(&self, signal: &libc::siginfo_t) -> bool {
        signal.si_signo == self.signal && POLL_CODES.contains(&signal.si_code)
    }

    /// How long the thread has run without tripping it.
    pub fn time_in_kernel(&self) -> Duration {
        Duration::from_nanos(perf::count(&self.timer).unwrap_or(0))
    }
}
