//! Spreads handles and addresses over the slots of a small cache.

/// A number of so many bits, which depends on all of the key's lower 32.
pub fn spread(key: u64, bits: u32) -> usize {
    /// The smaller of the two, which fits in an instruction and so takes up no register.
    const GOLDEN_SECTION: u32 = 0x61c8_8647;
    ((key as u32).wrapping_mul(GOLDEN_SECTION) >> (u32::BITS - bits)) as usize
}
