//! The members of a scope, in world ranks.

use super::array::{Array, Result, address};
use super::map::mix;
use crate::table::{self, scope};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Members {
    shown: table::Group,
    /// What `shown.list` points to.
    list: Option<Arc<Array<i32>>>,
    hash: u64,
}

impl Members {
    pub fn strided(first: i32, size: u32, stride: i32) -> Self {
        let shown = table::Group { first, size, stride, ..table::Group::default() };
        Self { shown, list: None, hash: mix(mix(first as u64, size.into()), stride as u64) }
    }

    /// The list is not empty.
    pub fn listed(ranks: &[i32]) -> Result<Self> {
        let (first, size) = (ranks[0], ranks.len() as u32);
        let stride = ranks.get(1).map_or(0, |second| second - first);
        if ranks.iter().all(|&rank| rank >= 0) && ranks.windows(2).all(|pair| pair[1] - pair[0] == stride) {
            return Ok(Self::strided(first, size, stride));
        }
        let (list, hash) =
            (Array::of(ranks.iter().copied())?, ranks.iter().fold(1, |hash, &rank| mix(hash, rank as u64)));
        let shown = table::Group { list: address(list.as_ptr()), size, ..table::Group::default() };
        Ok(Self { shown, list: Some(Arc::new(list)), hash })
    }

    pub fn shown(&self) -> table::Group {
        self.shown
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
}
