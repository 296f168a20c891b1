//! A map from 64-bit keys. The standard one takes four times the instructions, and its memory cannot be capped.

use super::array::{Array, Result};

const GOLDEN_SECTION: u64 = 0x9e37_79b9_7f4a_7c15;

/// One number that stands for two.
pub fn mix(one: u64, other: u64) -> u64 {
    let mixed = (one ^ other.rotate_left(31)).wrapping_mul(GOLDEN_SECTION).wrapping_add(other);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// Where a key belongs among so many slots, which is a power of two.
pub fn home(key: u64, slots: usize) -> usize {
    (key.wrapping_mul(GOLDEN_SECTION) >> 32) as usize & slots.wrapping_sub(1)
}

/// The key of a free slot. It is no handle, rank or site.
const FREE: u64 = 0x5555_5555_5555_5555;

/// Each entry is in the first free slot from its home on. At least half of the slots are free.
#[derive(Default)]
pub struct Map<Value> {
    slots: Array<(u64, Value)>,
    count: usize,
}

impl<Value: Copy + Default> Map<Value> {
    pub const fn new() -> Self {
        Self { slots: Array::new(), count: 0 }
    }

    fn after(&self, index: usize) -> usize {
        (index + 1) & (self.slots.len() - 1)
    }

    /// The key's slot, or else the one that it would get.
    fn search(&self, key: u64) -> usize {
        let mut index = home(key, self.slots.len());
        while self.slots.get(index).is_some_and(|&(found, _)| found != key && found != FREE) {
            index = self.after(index);
        }
        index
    }

    #[inline(always)]
    pub fn get(&self, key: u64) -> Option<Value> {
        match self.slots.get(home(key, self.slots.len())) {
            Some(&(found, value)) if found == key => Some(value),
            _ => self.get_away_from_home(key),
        }
    }

    #[cold]
    fn get_away_from_home(&self, key: u64) -> Option<Value> {
        self.slots.get(self.search(key)).filter(|(found, _)| *found == key).map(|&(_, value)| value)
    }

    pub fn insert(&mut self, key: u64, value: Value) -> Result {
        if 2 * self.count >= self.slots.len() {
            let larger = Array::of(std::iter::repeat_n((FREE, Value::default()), (2 * self.slots.len()).max(8)))?;
            let smaller = std::mem::replace(&mut self.slots, larger);
            smaller.iter().filter(|(key, _)| *key != FREE).for_each(|&entry| _ = self.put(entry));
        }
        self.count += usize::from(self.put((key, value)) == FREE);
        Ok(())
    }

    /// Returns the key that its slot had.
    fn put(&mut self, entry: (u64, Value)) -> u64 {
        let index = self.search(entry.0);
        std::mem::replace(&mut self.slots[index], entry).0
    }

    pub fn remove(&mut self, key: u64) {
        if self.get(key).is_none() {
            return;
        }
        let mut index = self.search(key);
        (self.slots[index].0, self.count) = (FREE, self.count - 1);
        // Those that follow may have passed over its slot.
        loop {
            index = self.after(index);
            match std::mem::replace(&mut self.slots[index], (FREE, Value::default())) {
                (FREE, _) => return,
                entry => self.put(entry),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map() {
        let (mut map, mut standard) = (Map::new(), std::collections::HashMap::new());
        for step in 0..20_000 {
            let key = mix(step, 1) % 300;
            assert_eq!(map.get(key), standard.get(&key).copied());
            if mix(step, 2).is_multiple_of(3) {
                map.remove(key);
                standard.remove(&key);
            } else {
                map.insert(key, step).unwrap();
                standard.insert(key, step);
            }
        }
    }
}
