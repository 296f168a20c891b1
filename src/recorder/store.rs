//! Records that never move, and finding them by handle. Memory grows with what is alive at once,
//! and running out of it is an answer, not an abort.

use crate::table::{self, CHUNKS, FIRST_CHUNK};
use std::alloc::{Layout, alloc_zeroed};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

/// Keeps the stores before it ahead of those after it, for a debugger that stops us between them.
#[inline(always)]
pub fn in_order() {
    compiler_fence(Ordering::SeqCst);
}

/// A type for which all zeroes is a valid, free record.
///
/// # Safety
///
/// Just that.
pub unsafe trait Zeroed {}

/// The part that the table shows comes first.
#[repr(C)]
pub struct Slot<T> {
    value: T,
    /// In the free list, or in a bucket of a [`Map`].
    next: Option<Ref<T>>,
    key: usize,
}

/// A record. Its memory is never freed, and it is touched only under `state::with`, or by the one
/// thread that owns it, for one statement at a time.
pub struct Ref<T>(NonNull<Slot<T>>);

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<T> {}

impl<T> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Ref<T> {
    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }

    #[inline(always)]
    fn slot<'a>(mut self) -> &'a mut Slot<T> {
        // SAFETY: see the type.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;
    #[inline(always)]
    fn deref(&self) -> &T {
        &self.slot().value
    }
}

impl<T> DerefMut for Ref<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.slot().value
    }
}

pub struct Pool<T>(Option<Ref<T>>);

impl<T: Zeroed> Pool<T> {
    pub const EMPTY: Self = Self(None);

    /// A record that was given back still holds what its last user left in it.
    #[inline(always)]
    pub fn take(&mut self, shown: &mut table::Pool) -> Option<Ref<T>> {
        let Some(record) = self.0 else { return Self::take_new(shown) };
        self.0 = record.slot().next;
        Some(record)
    }

    #[cold]
    fn take_new(shown: &mut table::Pool) -> Option<Ref<T>> {
        let chunk = (shown.used / FIRST_CHUNK + 1).ilog2() as usize;
        if *shown.chunks.get(chunk)? == 0 {
            let layout = Layout::array::<Slot<T>>((FIRST_CHUNK << chunk) as usize).ok()?;
            // SAFETY: the layout is not empty.
            shown.chunks[chunk] = NonNull::new(unsafe { alloc_zeroed(layout) })?.as_ptr().expose_provenance() as u64;
        }
        let record = Self::at(shown, shown.used);
        in_order();
        shown.used += 1;
        record
    }

    fn at(shown: &table::Pool, index: u64) -> Option<Ref<T>> {
        let chunk = (index / FIRST_CHUNK + 1).ilog2();
        let offset = (index - FIRST_CHUNK * ((1 << chunk) - 1)) * size_of::<Slot<T>>() as u64;
        NonNull::new(std::ptr::with_exposed_provenance_mut((shown.chunks[chunk as usize] + offset) as usize)).map(Ref)
    }

    #[inline(always)]
    pub fn give_back(&mut self, record: Ref<T>) {
        record.slot().next = self.0.replace(record);
    }

    /// The free ones too.
    pub fn all(shown: &table::Pool) -> impl Iterator<Item = Ref<T>> {
        (0..shown.used).filter_map(|index| Self::at(shown, index))
    }
}

/// A pool's first chunk, at an address that the linker knows.
pub struct FirstChunk<T>(UnsafeCell<MaybeUninit<[Slot<T>; FIRST_CHUNK as usize]>>);

// SAFETY: it is reached only through `Ref`s.
unsafe impl<T> Sync for FirstChunk<T> {}

impl<T: Zeroed> FirstChunk<T> {
    #[allow(clippy::declare_interior_mutable_const)]
    pub const EMPTY: Self = Self(UnsafeCell::new(MaybeUninit::zeroed()));

    #[inline(always)]
    pub fn first(&'static self) -> Ref<T> {
        Ref(NonNull::from(&self.0).cast())
    }
}

pub const fn shown_pool<T>() -> table::Pool {
    table::Pool { record_size: size_of::<Slot<T>>() as u64, used: 0, chunks: [0; CHUNKS] }
}

/// Records by handle, chained through the records themselves. A handle may be there many times.
pub struct Map<T> {
    buckets: Vec<Option<Ref<T>>>,
    count: usize,
}

impl<T> Map<T> {
    pub const EMPTY: Self = Self { buckets: Vec::new(), count: 0 };

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline(always)]
    fn bucket(&self, key: usize) -> usize {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) & self.buckets.len().wrapping_sub(1)
    }

    /// `None` only if there is no memory even for the first buckets.
    #[inline(always)]
    pub fn insert(&mut self, key: usize, record: Ref<T>) -> Option<()> {
        if 2 * self.count >= self.buckets.len() {
            self.grow();
        }
        let bucket = self.bucket(key);
        let slot = record.slot();
        (slot.key, slot.next) = (key, self.buckets.get_mut(bucket)?.replace(record));
        self.count += 1;
        Some(())
    }

    #[cold]
    fn grow(&mut self) {
        let (mut larger, size) = (Vec::new(), (2 * self.buckets.len()).max(256));
        if larger.try_reserve_exact(size).is_err() {
            return;
        }
        larger.resize(size, None);
        for mut chain in std::mem::replace(&mut self.buckets, larger) {
            // Twice reversed, so that records of one handle keep their order.
            let mut reversed = None;
            while let Some(record) = chain {
                chain = std::mem::replace(&mut record.slot().next, reversed.replace(record));
            }
            while let Some(record) = reversed {
                let bucket = self.bucket(record.slot().key);
                reversed = std::mem::replace(&mut record.slot().next, self.buckets[bucket].replace(record));
            }
        }
    }

    #[inline(always)]
    pub fn find(&self, key: usize) -> Option<Ref<T>> {
        std::iter::successors(*self.buckets.get(self.bucket(key))?, |record| record.slot().next)
            .find(|record| record.slot().key == key)
    }

    /// Removes a record of this handle: one of the newest that `is_meant` accepts, or else the newest.
    #[inline(always)]
    pub fn remove(&mut self, key: usize, is_meant: impl Fn(&T) -> bool) -> Option<Ref<T>> {
        const MAX_TRIED: usize = 32;
        let bucket = self.bucket(key);
        let (mut previous, mut current, mut chosen, mut tried) = (None, *self.buckets.get(bucket)?, None, 0);
        while let Some(record) = current {
            if record.slot().key == key {
                if is_meant(&record) {
                    chosen = Some((previous, record));
                    break;
                }
                (chosen, tried) = (chosen.or(Some((previous, record))), tried + 1);
                if tried == MAX_TRIED {
                    break;
                }
            }
            (previous, current) = (current, record.slot().next);
        }
        let (previous, record) = chosen?;
        *previous.map_or(&mut self.buckets[bucket], |previous: Ref<T>| &mut previous.slot().next) = record.slot().next;
        self.count -= 1;
        Some(record)
    }
}

/// A zeroed array that its owner frees, or none.
pub struct Array<T> {
    items: *mut T,
    length: usize,
}

// SAFETY: no record is `None` as zeroes, and zero is an integer.
unsafe impl<T> Zeroed for Option<Ref<T>> {}
// SAFETY: as above.
unsafe impl Zeroed for i32 {}
// SAFETY: as above.
unsafe impl Zeroed for u64 {}

impl<T: Zeroed> Array<T> {
    pub const EMPTY: Self = Self { items: std::ptr::null_mut(), length: 0 };

    /// The system gives large zeroed blocks as pages that cost nothing until they are used.
    pub fn new(length: usize) -> Option<Self> {
        let layout = Layout::array::<T>(length.max(1)).ok()?;
        // SAFETY: the layout is not empty.
        Some(Self { items: NonNull::new(unsafe { alloc_zeroed(layout) })?.as_ptr().cast(), length: length.max(1) })
    }
}

impl<T> Deref for Array<T> {
    type Target = [T];
    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: `new` allocated this many, and zeroes are valid.
        if self.items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.items, self.length) } }
    }
}

impl<T> DerefMut for Array<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        if self.items.is_null() { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.items, self.length) } }
    }
}

impl<T> Drop for Array<T> {
    fn drop(&mut self) {
        if let (false, Ok(layout)) = (self.items.is_null(), Layout::array::<T>(self.length)) {
            // SAFETY: `new` allocated it with this layout.
            unsafe { std::alloc::dealloc(self.items.cast(), layout) };
        }
    }
}
