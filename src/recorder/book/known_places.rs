//! The places whose collectives may take the lane: each has made one on that communicator before.

use super::records::ScopeId;

const SLOTS: usize = 256;

#[derive(Clone, Copy)]
struct Slot {
    place: u64,
    communicator: u64,
    scope: Option<ScopeId>,
}

const UNUSED: Slot = Slot { place: 0, communicator: 0, scope: None };

pub struct KnownPlaces([Slot; SLOTS]);

/// A return address and the function that was called there, in one word.
#[inline(always)]
pub fn place(site: u64, function: u16) -> u64 {
    site ^ u64::from(function) << 48
}

#[inline(always)]
fn index(place: u64, communicator: u64) -> usize {
    ((place as u32 ^ communicator as u32).wrapping_mul(0x9e37_79b9) >> (u32::BITS - SLOTS.ilog2())) as usize
}

impl KnownPlaces {
    pub const fn new() -> Self {
        Self([UNUSED; SLOTS])
    }

    #[inline(always)]
    pub fn scope(&self, place: u64, communicator: u64) -> Option<ScopeId> {
        let slot = self.0.get(index(place, communicator))?;
        slot.scope.filter(|_| slot.place == place && slot.communicator == communicator)
    }

    #[inline(always)]
    pub fn insert(&mut self, place: u64, communicator: u64, scope: ScopeId) {
        self.0[index(place, communicator)] = Slot { place, communicator, scope: Some(scope) };
    }

    pub fn forget(&mut self, communicator: u64) {
        self.0.iter_mut().filter(|slot| slot.communicator == communicator).for_each(|slot| *slot = UNUSED);
    }
}
