//! Records that keep their indices, and whose places are used again.

use super::array::{Array, Result};
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub fn at(index: u32) -> Self {
        Self(index, PhantomData)
    }

    pub fn index(self) -> u32 {
        self.0
    }
}

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> Default for Id<T> {
    fn default() -> Self {
        Self::at(0)
    }
}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// A record is free as its default. Its owner hides it before giving it back.
#[repr(C)]
pub struct Pool<T> {
    records: Array<T>,
    free: Array<u32>,
}

impl<T: Default> Pool<T> {
    pub const fn new() -> Self {
        Self { records: Array::new(), free: Array::new() }
    }

    pub fn take(&mut self) -> Result<Id<T>> {
        self.free.pop().map_or_else(|| self.records.push(T::default()), Ok).map(Id::at)
    }

    pub fn give_back(&mut self, id: Id<T>) -> Result {
        self[id] = T::default();
        self.free.push(id.0).map(drop)
    }

    /// The free ones too.
    pub fn all(&self) -> &[T] {
        &self.records
    }
}

impl<T> Index<Id<T>> for Pool<T> {
    type Output = T;
    fn index(&self, id: Id<T>) -> &T {
        &self.records[id.0 as usize]
    }
}

impl<T> IndexMut<Id<T>> for Pool<T> {
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.records[id.0 as usize]
    }
}
