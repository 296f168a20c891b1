//! The signals that a process has handlers for, and the timers that send them.

use super::procfs;
use ::procfs::process::{LimitValue, Process};
use std::ffi::c_int;

/// The C library keeps the signals from here up to `SIGRTMIN` for its own threads.
const FIRST_RESERVED: c_int = 32;

#[derive(Clone, Copy)]
pub struct Handlers(u64);

impl Handlers {
    pub fn of(pid: u32) -> Self {
        Self(procfs::live_thread(pid).and_then(|tid| procfs::status(pid, tid)).map_or(0, |status| status.sigcgt))
    }

    pub fn has(self, signal: c_int) -> bool {
        let is_reserved = (FIRST_RESERVED..libc::SIGRTMIN()).contains(&signal);
        !is_reserved && (1..=64).contains(&signal) && self.0 >> (signal - 1) & 1 != 0
    }
}

/// The warning that it gets when it has used up a soft limit on processor time.
pub fn of_cpu_limit(pid: u32) -> Option<c_int> {
    let limit = Process::new(pid as i32).ok()?.limits().ok()?.max_cpu_time;
    match (limit.soft_limit, limit.hard_limit) {
        (LimitValue::Unlimited, _) => None,
        (LimitValue::Value(soft), LimitValue::Value(hard)) if soft == hard => None,
        _ => Some(libc::SIGXCPU),
    }
}

/// Those of the timers that it has made with `timer_create`. The kernel does not say which are armed.
pub fn of_timers(pid: u32) -> Vec<c_int> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/timers")).unwrap_or_default();
    let signal = |line: &str| line.strip_prefix("signal: ")?.split('/').next()?.parse().ok();
    text.split("ID:")
        .filter(|timer| !timer.contains("notify: none"))
        .filter_map(|timer| timer.lines().find_map(signal))
        .collect()
}
