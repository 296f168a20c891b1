//! What a scope keeps of its collectives.

use super::LaneCall;

pub const HISTORY: usize = 16;
/// More than the history holds, so that the next [`Repeat`] is filled in where no reader looks.
pub const REPEATS: usize = 2 * HISTORY;
pub const PATTERNS: usize = 256;
/// How many of a scope's last collectives with a count for each peer keep those counts.
pub const PEER_COUNTS: usize = 4;
pub const DEBUTS: usize = 8;

#[repr(C)]
#[derive(Default)]
pub struct Collective {
    /// Counted from 1. While it is rewritten, it is 0 or beyond one of its scope's counts.
    pub number: u64,
    pub root: i32,
    pub call: u32,
}

/// Where a collective was called, and what with.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Given {
    pub site: u64,
    /// A handle, or 0.
    pub operator: u64,
    /// Or the only data that the call has.
    pub sent: Data,
    pub received: Data,
}

/// The numbers of those of a scope's last [`HISTORY`] collectives that are [`Repeat`]s.
pub fn unsettled(settled_count: u64, collective_count: u64) -> impl Iterator<Item = u64> {
    let forgotten_count = collective_count.saturating_sub(HISTORY as u64);
    (settled_count.max(forgotten_count)..collective_count).map(|earlier| earlier + 1)
}

/// What the collectives of one line have in common. It stays the same for as long as a [`Repeat`] names it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pattern {
    pub call: LaneCall,
    pub given: Given,
}

/// A collective that differs from its [`Pattern`] only in this.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Repeat {
    /// Its index.
    pub pattern: u32,
    pub root: i32,
    /// Each is the count of its [`Data`], if that is uniform.
    pub sent: i32,
    pub received: i32,
}

impl Repeat {
    /// From what its pattern was given.
    #[inline(always)]
    pub fn given(&self, pattern: Given) -> Given {
        let counted = |data, count| Data { count: i64::from(count) as u64, ..data };
        Given { sent: counted(pattern.sent, self.sent), received: counted(pattern.received, self.received), ..pattern }
    }
}

pub mod form {
    /// The call has no such data, ignores it in this rank, or it is not known.
    pub const NONE: u16 = 0;
    /// The same for every peer.
    pub const UNIFORM: u16 = 1;
    /// See [`super::PeerCounts`].
    pub const PER_PEER: u16 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Data {
    /// Of a uniform one. This and the bytes for a peer may be negative, which MPI will refuse.
    pub count: u64,
    /// The bytes of one item, or 0 if they differ. This and `datatype` may be 0 if there is no item.
    pub size: u32,
    /// The basic types that it is made of, or 0 if they are not known.
    pub datatype: u16,
    pub form: u16,
}

/// The bytes of one collective for each member, or for each neighbour.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PeerCounts {
    /// 0 while it is rewritten.
    pub number: u64,
    pub sent: List,
    pub received: List,
}

/// Of 64-bit items. It is not there if its address is 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct List {
    pub address: u64,
    pub length: u64,
}

/// The first collective that one place in the program called.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Debut {
    /// 0 while it is rewritten.
    pub number: u64,
    pub site: u64,
    pub root: i32,
    pub call: u32,
}
