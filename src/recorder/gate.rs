//! How `mpiq check` and a rank's added waits speak to each other.

/// Two 32-bit words. The rank sets the kinds of wait that it is held in, as bits of the first.
/// mpiq puts one kind in the second, with the number of the round above it, to end such a wait.
/// A 64-bit word follows, with the rank's `progress` in the diagnosis. Others that give way first may free
/// the rank, and the order is not for its next wait.
pub const SYMBOL: &str = "mpiq_check_gate";
pub const SENDS: u32 = 1;
pub const COLLECTIVES: u32 = 2;
pub const ROUND_SHIFT: u32 = 2;
/// The environment variable that switches the checks on. It names the folder for the ranks' notes.
pub const FOLDER_VARIABLE: &str = "MPIQ_CHECK";
