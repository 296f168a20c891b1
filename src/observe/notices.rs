//! What the recorder has noticed of a live rank beside its calls.

use super::MpiProcess;
use crate::recorder_notices as notices;
use crate::target::signals::{self, Handlers};
use crate::target::{AddressSpace, Inferior};
use nix::time::ClockId;

/// In the recorder's order.
const TIMER_SIGNALS: [i32; 3] = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF];

fn word(process: &MpiProcess, offset: u64) -> Option<u64> {
    process.uint(process.symbol(notices::SYMBOL)? + offset, 8)
}

pub fn calls_by_handle(process: &MpiProcess) -> bool {
    word(process, notices::BY_HANDLE).is_some_and(|word| word != 0)
}

/// Whether a timer may yet run a handler. Only the recorder can tell that an alarm is not set.
pub fn may_have_timer(process: &MpiProcess, pid: u32) -> bool {
    let (handlers, now) = (Handlers::of(pid), ClockId::CLOCK_MONOTONIC.now().map_or(0, |now| now.tv_sec() as u64));
    let may_be_armed = |index: u64| word(process, notices::TIMERS + 8 * index).is_none_or(|due| due >= now);
    let of_alarms = TIMER_SIGNALS.into_iter().zip(0..).filter(|&(_, index)| may_be_armed(index));
    let others = signals::of_timers(pid).into_iter().chain(signals::of_cpu_limit(pid));
    of_alarms.map(|(signal, _)| signal).chain(others).any(|signal| handlers.has(signal))
}
