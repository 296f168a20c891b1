//! A scope's lists with a number for each peer.

use super::array::{Array, Result, in_order};
use crate::table;

/// How many of a scope's last collectives with a count for each peer keep those counts.
const KEPT: usize = 4;

#[repr(C)]
#[derive(Default)]
pub struct PeerLists(table::PeerLists<Array<u64>>);

impl PeerLists {
    fn take(&mut self) -> Array<u64> {
        self.0.number = 0;
        in_order();
        std::mem::take(&mut self.0.items)
    }

    /// The first list has `split` of the items.
    pub fn show(&mut self, number: u64, split: usize, items: Array<u64>) {
        self.take();
        (self.0.split, self.0.items) = (split as u64, items);
        in_order();
        self.0.number = number;
    }

    pub fn lengths(&self) -> Option<[usize; 2]> {
        let split = self.0.split as usize;
        (self.0.number != 0).then(|| [split, self.0.items.len() - split])
    }
}

/// The bytes for each peer in the last collectives that have a count for each.
#[repr(C)]
#[derive(Default)]
pub struct Amounts {
    kept: Array<PeerLists>,
    shown_count: usize,
}

impl Amounts {
    /// The oldest's room, to be filled anew.
    pub fn lend(&mut self) -> Array<u64> {
        let mut room = self.kept.get_mut(self.shown_count % KEPT).map(PeerLists::take).unwrap_or_default();
        room.truncate(0);
        room
    }

    pub fn show(&mut self, number: u64, split: usize, items: Array<u64>) -> Result {
        if self.kept.len() < KEPT {
            self.kept.push(PeerLists::default())?;
        }
        self.kept[self.shown_count % KEPT].show(number, split, items);
        self.shown_count += 1;
        Ok(())
    }

    /// For a collective that MPI has refused, whose number the next one gets.
    pub fn withdraw(&mut self, number: u64) {
        self.kept.iter_mut().filter(|lists| lists.0.number == number).for_each(|lists| lists.0.number = 0);
    }
}
