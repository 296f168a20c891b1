//! The members of a scope, in world ranks.

use super::pool::address;
use crate::table::{self, scope};
use std::sync::Arc;

pub fn mix(one: u64, other: u64) -> u64 {
    let mixed = (one ^ other.rotate_left(31)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(other);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

#[derive(Clone, Default)]
pub struct Members {
    pub shown: table::Group,
    /// What `shown.list` points to.
    list: Option<Arc<Vec<i32>>>,
    hash: u64,
}

impl Members {
    pub fn strided(first: i32, size: u32, stride: i32) -> Self {
        let shown = table::Group { first, size, stride, ..table::Group::default() };
        Self { shown, list: None, hash: mix(mix(first as u64, size.into()), stride as u64) }
    }

    /// The list is not empty.
    pub fn listed(list: Vec<i32>) -> Self {
        let (first, size) = (list[0], list.len() as u32);
        let stride = list.get(1).map_or(0, |second| second - first);
        if list.iter().all(|&rank| rank >= 0) && list.windows(2).all(|pair| pair[1] - pair[0] == stride) {
            return Self::strided(first, size, stride);
        }
        let hash = list.iter().fold(1, |hash, &rank| mix(hash, rank as u64));
        let shown = table::Group { list: address(list.as_ptr()), size, ..table::Group::default() };
        Self { shown, list: Some(Arc::new(list)), hash }
    }

    pub fn size(&self) -> usize {
        self.shown.size as usize
    }

    pub fn world_rank(&self, index: usize) -> Option<i32> {
        let strided = || self.shown.first + index as i32 * self.shown.stride;
        (index < self.size()).then(|| self.list.as_ref().map_or_else(strided, |list| list[index]))
    }

    pub fn has_other_jobs(&self) -> bool {
        self.list.iter().any(|list| list.iter().any(|&rank| rank < 0))
    }
}

#[derive(Clone, Default)]
pub struct Description {
    pub kind: u32,
    pub rank: i32,
    pub own: Members,
    /// Empty unless it is an intercommunicator.
    pub remote: Members,
}

impl Description {
    pub fn intra(rank: i32, own: Members) -> Self {
        Self { kind: scope::INTRA, rank, own, remote: Members::default() }
    }

    /// The same on both sides of an intercommunicator.
    pub fn hash(&self) -> u64 {
        mix(self.own.hash.min(self.remote.hash), self.own.hash.max(self.remote.hash))
    }

    /// The group that a peer's rank indexes.
    pub fn peers(&self) -> &Members {
        if self.kind == scope::INTER { &self.remote } else { &self.own }
    }

    pub fn peer_count(&self) -> u32 {
        self.peers().shown.size
    }
}
