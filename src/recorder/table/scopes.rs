//! Communicators, windows, files and the like.

use super::{Collective, DEBUTS, Debut, Given, HISTORY, List, PEER_COUNTS, PeerCounts, REPEATS, Repeat};

pub mod scope {
    pub const INTRA: u32 = 1;
    pub const INTER: u32 = 2;
    pub const WINDOW: u32 = 3;
    pub const FILE: u32 = 4;
}

/// What a scope stands for. The program has handles only for the first kind.
pub mod purpose {
    pub const OBJECT: u32 = 0;
    /// A communicator that its own members are making.
    pub const FORMING: u32 = 1;
    /// The starts of one persistent collective, which have no order with other collectives.
    pub const PERSISTENT_COLLECTIVE: u32 = 2;
    /// One partitioned send and its receive, which match no other.
    pub const PARTITIONED: u32 = 3;
    /// Changes of hints, which many MPIs let a rank make alone.
    pub const HINTS: u32 = 4;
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
    /// Not 0: some receives are missing from its [`super::Peer`] records.
    pub inexact: u32,
    /// Not 0: the program has freed it, and operations still use it.
    pub freed: u32,
    pub group: Group,
    pub remote_group: Group,
    pub collective_count: u64,
    /// Collective `n` is at `n % HISTORY`, unless it is among the `repeats`.
    pub history: [Collective; HISTORY],
    pub name: [u8; 128],
    /// The number of the last collective that returned an error, or 0. Version 1 ends before this.
    pub last_failed_collective: u64,
    pub purpose: u32,
    /// For a partitioned send that has started: how many partitions are not ready, and the first.
    pub unready_count: u32,
    pub first_unready: u32,
    /// The call that made it, or 0, and that call's return address.
    pub made_by: u32,
    pub made_at: u64,
    /// Goes with `history`.
    pub given: [Given; HISTORY],
    pub peer_counts: [PeerCounts; PEER_COUNTS],
    /// How many different places have called collectives. Debut `n`, counted from 0, is at `n % DEBUTS`.
    pub debut_count: u64,
    pub debuts: [Debut; DEBUTS],
    /// The first collective that a thread began while another was in one, or 0.
    pub overlap: u64,
    /// Its ranks that this one receives from and sends to in neighbourhood collectives, once it has called one.
    pub sources: List,
    pub destinations: List,
    /// The collectives after this one are among the `repeats`. Version 6 ends before this.
    pub settled_count: u64,
    /// Collective `n` is at `n % REPEATS`.
    pub repeats: [Repeat; REPEATS],
}

impl Default for Scope {
    fn default() -> Self {
        let (group, history, given, peer_counts, debuts, sources, destinations, repeats) = Default::default();
        Self {
            kind: 0,
            rank: 0,
            handle: 0,
            identity: 0,
            inexact: 0,
            freed: 0,
            group,
            remote_group: group,
            collective_count: 0,
            history,
            name: [0; 128],
            last_failed_collective: 0,
            purpose: purpose::OBJECT,
            unready_count: 0,
            first_unready: 0,
            made_by: 0,
            made_at: 0,
            given,
            peer_counts,
            debut_count: 0,
            debuts,
            overlap: 0,
            sources,
            destinations,
            settled_count: 0,
            repeats,
        }
    }
}

/// World ranks: `size` 32-bit ones at `list` or, if that is 0, `first + index * stride`.
/// A negative one is a process of another job.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Group {
    pub list: u64,
    pub size: u32,
    pub first: i32,
    pub stride: i32,
    pub reserved: u32,
}
