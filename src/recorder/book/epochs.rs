//! A window's locks, and the synchronisations that it expects.

use super::array::{Array, Result, show};
use crate::table::{LOCKS, Operation};

#[repr(C)]
#[derive(Default)]
pub struct Epochs {
    records: Array<Operation>,
    /// None before this index is free.
    taken_count: usize,
}

impl Epochs {
    pub fn add(&mut self, epoch: Operation) -> Result {
        self.taken_count += self.records[self.taken_count..].iter().take_while(|record| record.kind != 0).count();
        match self.records.get_mut(self.taken_count) {
            Some(free) => show(free, epoch),
            None => _ = self.records.push(epoch)?,
        }
        Ok(())
    }

    /// See [`Operation::is_epoch_of`].
    pub fn named(&mut self, peer: i32, tag: i32) -> impl Iterator<Item = &mut Operation> {
        self.records.iter_mut().filter(move |epoch| epoch.is_epoch_of(peer, tag))
    }

    /// Adds to the locks on a target, and to what it has posted with this tag.
    pub fn add_access(&mut self, target: i32, tag: i32, bytes: u64) {
        let is_with_target =
            |epoch: &&mut Operation| epoch.is_epoch_of(target, LOCKS) || epoch.is_epoch_of(target, tag);
        for epoch in self.records.iter_mut().filter(is_with_target) {
            epoch.bytes = epoch.bytes.saturating_add(bytes);
        }
    }

    pub fn end(&mut self, peer: i32, tag: i32) {
        self.named(peer, tag).for_each(|epoch| epoch.kind = 0);
        self.keep_first(self.records.iter().rposition(|epoch| epoch.kind != 0).map_or(0, |last| last + 1));
    }

    pub fn end_all(&mut self) {
        self.keep_first(0);
    }

    fn keep_first(&mut self, count: usize) {
        self.records.truncate(count);
        self.taken_count = 0;
    }
}
