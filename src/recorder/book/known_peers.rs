//! Where the lane counts its messages, found in one step from a communicator's handle and a rank.

use crate::hash::spread;

const SLOTS: usize = 256;

#[derive(Clone, Copy)]
struct Slot {
    communicator: u64,
    peer: i32,
    /// As in a scope's `peers`.
    entry: u32,
}

const UNUSED: Slot = Slot { communicator: 0, peer: -1, entry: 0 };

pub struct KnownPeers {
    slots: [Slot; SLOTS],
    /// What was last asked for in vain.
    pub missed: Option<(u64, i32)>,
}

#[inline(always)]
fn index(communicator: u64, peer: i32) -> usize {
    spread(communicator.wrapping_add(peer as u64), SLOTS.ilog2())
}

impl KnownPeers {
    pub const fn new() -> Self {
        Self { slots: [UNUSED; SLOTS], missed: None }
    }

    #[inline(always)]
    pub fn entry(&mut self, communicator: u64, peer: i32) -> Option<u32> {
        let slot = self.slots.get(index(communicator, peer))?;
        if slot.communicator == communicator && slot.peer == peer {
            return Some(slot.entry);
        }
        std::hint::cold_path();
        self.missed = Some((communicator, peer));
        None
    }

    pub fn insert(&mut self, communicator: u64, peer: i32, entry: u32) {
        self.slots[index(communicator, peer)] = Slot { communicator, peer, entry };
    }

    pub fn forget(&mut self, communicator: u64) {
        self.slots.iter_mut().filter(|slot| slot.communicator == communicator).for_each(|slot| *slot = UNUSED);
    }
}
