//! The process's three interval timers.

use std::ffi::c_int;

const ITIMER_REAL: c_int = 0;
const CLOCK_MONOTONIC: c_int = 1;

unsafe extern "C" {
    /// Gives the period and what is left, each in seconds and microseconds.
    safe fn getitimer(which: c_int, timer: &mut [[u64; 2]; 2]) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
}

/// In the terms of [`crate::notices::TIMERS`].
pub fn due(which: c_int) -> u64 {
    let (mut timer, mut now) = ([[0; 2]; 2], [0; 2]);
    getitimer(which, &mut timer);
    // A periodic timer shows no time left between firing and the delivery of its signal.
    match timer {
        [[0, 0], [0, 0]] => 0,
        [[0, 0], [seconds, microseconds]] if which == ITIMER_REAL && clock_gettime(CLOCK_MONOTONIC, &mut now) == 0 => {
            now[0].saturating_add(seconds).saturating_add((now[1] + 1000 * microseconds).div_ceil(1_000_000_000))
        }
        _ => u64::MAX,
    }
}
