//! Which partitions of a send are ready.

use super::array::{Array, Result};
use crate::table::Unready;

#[repr(C)]
#[derive(Default)]
pub struct Partitions {
    shown: Unready,
    ready: Array<bool>,
}

impl Partitions {
    pub fn add(&mut self, count: usize) -> Result {
        self.ready.extend(std::iter::repeat_n(false, count))
    }

    pub fn start(&mut self) {
        self.ready.fill(false);
        self.shown = Unready { count: self.ready.len() as u32, first: 0 };
    }

    /// Returns whether these were the last.
    pub fn mark_ready(&mut self, partitions: impl Iterator<Item = i32>) -> bool {
        if self.shown.count == 0 {
            return false;
        }
        for partition in partitions {
            if let Some(is_ready @ false) = self.ready.get_mut(partition as usize) {
                (*is_ready, self.shown.count) = (true, self.shown.count - 1);
            }
        }
        while self.ready.get(self.shown.first as usize) == Some(&true) {
            self.shown.first += 1;
        }
        self.shown.count == 0
    }
}
