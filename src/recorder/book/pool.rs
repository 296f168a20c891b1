//! Arrays of records that a debugger can read at any instant. Memory grows with what is alive at
//! once, and running out of it is an answer, not an abort.

use crate::table;
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{Ordering, compiler_fence};

/// Keeps the stores before it ahead of those after it, for a debugger that stops us between them.
#[inline(always)]
pub fn in_order() {
    compiler_fence(Ordering::SeqCst);
}

pub fn address<T>(items: *const T) -> u64 {
    items.expose_provenance() as u64
}

/// A record's number in its pool.
pub struct Id<T>(NonZeroU32, PhantomData<fn() -> T>);

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Default for Id<T> {
    fn default() -> Self {
        Self::FIRST
    }
}

impl<T> Id<T> {
    pub const FIRST: Self = Self(NonZeroU32::MIN, PhantomData);

    #[inline(always)]
    pub fn from_number(number: u32) -> Option<Self> {
        Some(Self(NonZeroU32::new(number)?, PhantomData))
    }

    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0.get()
    }
}

/// What the table shows of a record comes first in it, and is free as the default.
pub struct Pool<T> {
    shown: table::Pool,
    records: Vec<T>,
    /// It always has room for all records.
    free: Vec<Id<T>>,
}

impl<T: Default> Pool<T> {
    pub const fn new() -> Self {
        let shown = table::Pool { record_size: size_of::<T>() as u64, used: 0, records: 0 };
        Self { shown, records: Vec::new(), free: Vec::new() }
    }

    pub fn shown_address(&self) -> u64 {
        address(&self.shown)
    }

    /// A record that was given back still holds what its last user left in it.
    #[inline(always)]
    pub fn take(&mut self) -> Option<Id<T>> {
        self.free.pop().or_else(|| self.take_new())
    }

    #[cold]
    #[inline(never)]
    fn take_new(&mut self) -> Option<Id<T>> {
        let id = Id::from_number((self.records.len() + 1).try_into().ok()?)?;
        if self.records.len() == self.records.capacity() {
            self.grow()?;
        }
        self.records.push(T::default());
        in_order();
        self.shown.used += 1;
        Some(id)
    }

    /// The old array is freed only once the table shows the new one.
    fn grow(&mut self) -> Option<()> {
        let mut larger = Vec::new();
        larger.try_reserve_exact((2 * self.records.len()).max(16)).ok()?;
        self.free.try_reserve_exact(larger.capacity()).ok()?;
        larger.append(&mut self.records);
        in_order();
        self.shown.records = address(larger.as_ptr());
        in_order();
        self.records = larger;
        Some(())
    }

    #[inline(always)]
    pub fn give_back(&mut self, id: Id<T>) {
        self.free.push(id);
    }

    #[inline(always)]
    pub fn get(&mut self, id: Id<T>) -> Option<&mut T> {
        self.records.get_mut(id.number() as usize - 1)
    }

    pub fn count_in_use(&self) -> usize {
        self.records.len() - self.free.len()
    }

    /// The free ones too.
    pub fn ids(&self) -> impl Iterator<Item = Id<T>> + use<T> {
        (1..=self.records.len() as u32).filter_map(Id::from_number)
    }
}

impl<T> Index<Id<T>> for Pool<T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, id: Id<T>) -> &T {
        &self.records[id.number() as usize - 1]
    }
}

impl<T> IndexMut<Id<T>> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.records[id.number() as usize - 1]
    }
}

/// `None` if there is no memory for it.
pub fn try_push<T>(list: &mut Vec<T>, item: T) -> Option<()> {
    list.try_reserve(1).ok()?;
    list.push(item);
    Some(())
}

/// `None` if there is no memory for them, which leaves the list empty.
#[inline(always)]
pub fn try_assign<T: Copy>(list: &mut Vec<T>, items: &[T]) -> Option<()> {
    list.clear();
    list.try_reserve(items.len()).ok()?;
    list.extend_from_slice(items);
    Some(())
}
