pub const SYMBOL: &str = "mpiq_recorder_notices";
pub const BY_HANDLE: u64 = 0;
pub const TIMERS: u64 = 8;
