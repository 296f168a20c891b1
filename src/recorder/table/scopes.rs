//! Communicators, windows, files and the like, and what they keep of their collectives.

use super::lasting::{Given, Group};

pub const HISTORY: usize = 16;

/// How far a scope is on its way out.
pub mod freeing {
    pub const NOT_FREED: u32 = 0;
    /// It is among the last that the program has freed. Other members may still be in its last collective.
    pub const LINGERING: u32 = 1;
    /// It matters only if an operation names it.
    pub const RELEASED: u32 = 2;
}

/// Whatever has a group, and its own messages and sequence of collectives.
#[repr(C)]
pub struct Scope {
    /// 0 while free.
    pub kind: u32,
    pub rank: i32,
    pub handle: u64,
    /// Derived alike by every member, without a message.
    pub identity: u64,
    /// Not 0: some receives are missing from its traffic.
    pub inexact: u32,
    pub freeing: u32,
    pub group: Group,
    pub remote_group: Group,
    pub purpose: u32,
    /// The function that made it, or 0, and that call's site.
    pub made_by: u32,
    pub made_at: u64,
    pub name: [u8; 128],
}

#[repr(C)]
#[derive(Default)]
pub struct History {
    pub count: u64,
    /// The number of the last collective that returned an error, or 0.
    pub last_failed: u64,
    /// The first collective that a thread began while another was in one, or 0.
    pub overlap: u64,
    /// Collective `n` is at `n % HISTORY`.
    pub newest: [Collective; HISTORY],
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Collective {
    /// Counted from 1. While it is rewritten, it is beyond its scope's count.
    pub number: u64,
    pub root: i32,
    pub function: u32,
    pub given: Given,
}

/// Two lists of 64-bit numbers in one, each with an item for every peer or none.
#[repr(C)]
#[derive(Default)]
pub struct PeerLists<Items = super::List> {
    /// That of the collective that they are of or from. 0 while they are not there.
    pub number: u64,
    /// The length of the first.
    pub split: u64,
    pub items: Items,
}

/// Of a partitioned send that has started: how many partitions are not ready, and the first.
#[repr(C)]
#[derive(Default)]
pub struct Unready {
    pub count: u32,
    pub first: u32,
}
