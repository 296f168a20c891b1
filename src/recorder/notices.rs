//! What the recorder tells the command beside its table.

/// Four native 64-bit words.
pub const SYMBOL: &str = "mpiq_recorder_notices";
/// The offset of a word that is not 0 once the program has called MPI through its library's handle.
pub const BY_HANDLE: u64 = 0;
/// The offset of the words for `ITIMER_REAL`, `ITIMER_VIRTUAL` and `ITIMER_PROF`. Each is 0 if its timer is not
/// armed, and `u64::MAX` if that is periodic or counts processor time. Otherwise it is the second of
/// `CLOCK_MONOTONIC`, rounded up, at which the timer fires, and it stays when that has passed.
pub const TIMERS: u64 = 8;
