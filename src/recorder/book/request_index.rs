//! Operations by the handle of their request or matched message, chained through the records.
//!
//! A handle may be there many times, the newest first: requests that finish at once share one, and
//! another thread may be given one that MPI has freed before we have seen its request end.

use super::pool::Pool;
use super::records::{Operation, OperationId};

pub struct RequestIndex {
    buckets: Vec<Option<OperationId>>,
    count: usize,
}

/// A request as the program names it.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub handle: usize,
    pub location: usize,
    /// The count of progress when it did.
    pub named_at: u64,
}

/// An operation, and the one before it in its chain.
type Link = (OperationId, Option<OperationId>);

impl RequestIndex {
    pub const fn new() -> Self {
        Self { buckets: Vec::new(), count: 0 }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    #[inline(always)]
    fn bucket(&self, handle: u64) -> usize {
        (handle.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize & self.buckets.len().wrapping_sub(1)
    }

    /// `None` only if there is no memory even for the first buckets.
    #[inline(always)]
    pub fn insert(&mut self, pool: &mut Pool<Operation>, id: OperationId) -> Option<()> {
        if 2 * self.count >= self.buckets.len() {
            self.grow(pool);
        }
        let record = &mut pool[id];
        let bucket = self.bucket(record.shown.request);
        record.next = self.buckets.get_mut(bucket)?.replace(id);
        self.count += 1;
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, pool: &mut Pool<Operation>) {
        let (mut larger, size) = (Vec::new(), (2 * self.buckets.len()).max(256));
        if larger.try_reserve_exact(size).is_err() {
            return;
        }
        larger.resize(size, None);
        for mut chain in std::mem::replace(&mut self.buckets, larger) {
            // Twice reversed, so that records of one handle keep their order.
            let mut reversed = None;
            while let Some(id) = chain {
                chain = std::mem::replace(&mut pool[id].next, reversed.replace(id));
            }
            while let Some(id) = reversed {
                let bucket = self.bucket(pool[id].shown.request);
                reversed = std::mem::replace(&mut pool[id].next, self.buckets[bucket].replace(id));
            }
        }
    }

    /// Of the newest few with the handle, the one at the location, or else the newest.
    #[inline(always)]
    fn search(&self, pool: &Pool<Operation>, wanted: Wanted) -> Option<Link> {
        const MAX_TRIED: usize = 32;
        let mut current = *self.buckets.get(self.bucket(wanted.handle as u64))?;
        let (mut previous, mut newest, mut tried) = (None, None, 0);
        while let Some(id) = current.filter(|_| tried < MAX_TRIED) {
            let record = &pool[id];
            if record.shown.request == wanted.handle as u64 && record.shown.order <= wanted.named_at {
                if record.location == wanted.location {
                    return Some((id, previous));
                }
                newest = newest.or(Some((id, previous)));
                tried += 1;
            }
            (previous, current) = (current, record.next);
        }
        newest
    }

    #[inline(always)]
    pub fn find(&self, pool: &Pool<Operation>, handle: usize) -> Option<OperationId> {
        let first = *self.buckets.get(self.bucket(handle as u64))?;
        std::iter::successors(first, |&id| pool[id].next).find(|&id| pool[id].shown.request == handle as u64)
    }

    #[inline(always)]
    pub fn remove(&mut self, pool: &mut Pool<Operation>, wanted: Wanted) -> Option<OperationId> {
        let (id, previous) = self.search(pool, wanted)?;
        let (next, bucket) = (pool[id].next, self.bucket(wanted.handle as u64));
        match previous {
            Some(previous) => pool[previous].next = next,
            None => self.buckets[bucket] = next,
        }
        self.count -= 1;
        Some(id)
    }
}
