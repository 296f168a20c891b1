//! Finds known values in the helper's own memory.

use super::{Error, Result};
use crate::target::AddressSpace;

/// An object, and what one of its fields must hold.
pub type Sample = (u64, u64);

/// Searches the first `limit` bytes of objects.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub memory: &'a dyn AddressSpace,
    pub limit: u64,
}

impl Fields<'_> {
    /// The first aligned offset that passes a test.
    pub fn find(self, what: &'static str, width: u64, fits: impl Fn(u64) -> bool) -> Result<u64> {
        (0..self.limit).step_by(width as usize).find(|&offset| fits(offset)).ok_or(Error::NotFound(what))
    }

    pub fn holds(self, width: u64, offset: u64, (object, value): Sample) -> bool {
        self.memory.uint(object.wrapping_add(offset), width) == Some(value & (u64::MAX >> (64 - 8 * width)))
    }

    pub fn with_width(self, what: &'static str, width: u64, samples: &[Sample]) -> Result<u64> {
        self.find(what, width, |offset| samples.iter().all(|&sample| self.holds(width, offset, sample)))
    }

    pub fn word(self, what: &'static str, samples: &[Sample]) -> Result<u64> {
        self.with_width(what, 8, samples)
    }

    pub fn int(self, what: &'static str, samples: &[Sample]) -> Result<u64> {
        self.with_width(what, 4, samples)
    }

    /// 0 where nothing can be read, which no search looks for.
    pub fn at(self, address: u64) -> u64 {
        self.memory.pointer(address).unwrap_or(0)
    }

    pub fn int_at(self, address: u64) -> u64 {
        self.memory.uint(address, 4).unwrap_or(0)
    }

    /// The first field of an object whose value passes a test.
    pub fn pointer(self, what: &'static str, object: u64, fits: impl Fn(u64) -> bool) -> Result<u64> {
        self.find(what, 8, |offset| {
            let value = self.at(object + offset);
            is_address(value) && fits(value)
        })
    }

    pub fn within(self, limit: u64) -> Self {
        Self { limit, ..self }
    }
}

pub fn is_address(word: u64) -> bool {
    (1 << 16..1 << 56).contains(&word)
}

pub fn require(what: &'static str, holds: bool) -> Result<()> {
    holds.then_some(()).ok_or(Error::NotFound(what))
}
