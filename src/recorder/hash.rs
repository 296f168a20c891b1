//! Spreads handles and addresses over the slots of a small cache.

/// A number of so many bits, which depends on all of the key's lower 32.
#[inline(always)]
pub fn spread(key: u64, bits: u32) -> usize {
    const GOLDEN_RATIO: u32 = 0x9e37_79b9;
    ((key as u32).wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - bits)) as usize
}
