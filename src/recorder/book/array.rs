//! An array that a debugger can read at any instant. All of the book's memory is in these, under one cap.

use crate::table::{List, Operation};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

const CAP: usize = 256 << 20;

static BYTES_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// There is no room for a record, so the recorder must stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exhausted {
    Memory,
    Cap,
}

pub type Result<T = ()> = std::result::Result<T, Exhausted>;

/// Keeps the stores before it ahead of those after it, for a debugger that stops us between them.
pub fn in_order() {
    compiler_fence(SeqCst);
}

/// Fills in a record that is free.
pub fn show(record: &mut Operation, operation: Operation) {
    *record = Operation { kind: 0, ..operation };
    in_order();
    record.kind = operation.kind;
}

pub fn address<T>(item: *const T) -> u64 {
    item.expose_provenance() as u64
}

#[repr(C)]
pub struct Array<T> {
    shown: List,
    items: Vec<T>,
}

impl<T> Array<T> {
    pub const fn new() -> Self {
        Self { shown: List { address: 0, length: 0, item_size: size_of::<T>() as u64 }, items: Vec::new() }
    }

    pub fn of(items: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let mut array = Self::new();
        array.extend(items)?;
        Ok(array)
    }

    /// Shows all of the new items at once.
    pub fn extend(&mut self, items: impl ExactSizeIterator<Item = T>) -> Result {
        if items.len() > self.items.capacity() - self.items.len() {
            self.grow(items.len())?;
        }
        self.items.extend(items);
        in_order();
        self.shown.length = self.items.len() as u64;
        Ok(())
    }

    /// Returns its index.
    pub fn push(&mut self, item: T) -> Result<u32> {
        self.extend([item].into_iter())?;
        Ok(self.items.len() as u32 - 1)
    }

    pub fn truncate(&mut self, length: usize) {
        self.shown.length = length.min(self.items.len()) as u64;
        in_order();
        self.items.truncate(length);
    }

    pub fn pop(&mut self) -> Option<T> {
        self.shown.length = self.shown.length.saturating_sub(1);
        in_order();
        self.items.pop()
    }

    /// For one instruction, only the start of the new one is shown.
    pub fn replace_with_longer(&mut self, mut longer: Self) {
        self.shown.address = longer.shown.address;
        in_order();
        self.shown.length = longer.shown.length;
        in_order();
        std::mem::swap(&mut self.items, &mut longer.items);
    }

    /// The old items are freed only once the new ones are shown.
    #[cold]
    fn grow(&mut self, more: usize) -> Result {
        let capacity = self.items.len().saturating_add(more).max(2 * self.items.capacity());
        if capacity.saturating_mul(size_of::<T>()) > CAP.saturating_sub(BYTES_IN_USE.load(Relaxed)) {
            return Err(Exhausted::Cap);
        }
        let mut larger = Vec::new();
        larger.try_reserve_exact(capacity).map_err(|_| Exhausted::Memory)?;
        BYTES_IN_USE.fetch_add((larger.capacity() - self.items.capacity()) * size_of::<T>(), Relaxed);
        larger.append(&mut self.items);
        in_order();
        self.shown.address = address(larger.as_ptr());
        in_order();
        self.items = larger;
        Ok(())
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        if self.items.capacity() > 0 {
            BYTES_IN_USE.fetch_sub(self.items.capacity() * size_of::<T>(), Relaxed);
        }
    }
}

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_follows_the_items() {
        let mut array = Array::of(0..3u16).unwrap();
        array.extend(3..100).unwrap();
        assert_eq!(array.pop(), Some(99));
        assert_eq!((array.shown.address, array.shown.length, array.shown.item_size), (address(array.as_ptr()), 99, 2));
    }

    #[test]
    fn it_does_not_grow_past_the_cap() {
        let mut array = Array::of(0..3u8).unwrap();
        assert_eq!(array.extend(std::iter::repeat_n(0, CAP)), Err(Exhausted::Cap));
        assert_eq!(*array, [0, 1, 2]);
    }
}
