//! The counts of all messages exchanged with each peer.
//!
//! A scope's `peers` holds twice the number of each peer's record, plus 1 if that is a detailed one.

use super::pool::{Id, Pool, in_order};
use super::records::ScopeId;
use super::state::Book;
use crate::system;
use crate::table::{ANY, Class, Peer, TAG_CLASSES};

/// Further peers get one class of tags, so that a rank with very many needs little for each.
const MAX_DETAILED_PEERS: usize = 128;

fn add<const CLASSES: usize>(pool: &mut Pool<Peer<CLASSES>>, scope: ScopeId, rank: i32) -> Option<u32> {
    let id = pool.take()?;
    pool[id] = Peer { rank, ..Peer::default() };
    in_order();
    pool[id].scope = scope.number().into();
    id.number().checked_mul(2)
}

fn remove<const CLASSES: usize>(pool: &mut Pool<Peer<CLASSES>>, entry: u32) {
    if let Some(id) = Id::from_number(entry / 2) {
        pool[id].scope = 0;
        pool.give_back(id);
    }
}

impl Class {
    /// Returns the number of the last.
    #[inline(always)]
    pub(super) fn count_sends(&mut self, tag: i32, count: u64, last_bytes: u64) -> u64 {
        self.sent.add(tag, count);
        (self.last_tag, self.last_bytes) = (tag, last_bytes);
        self.sent.count
    }
}

pub struct Peers {
    pub detailed: Pool<Peer<TAG_CLASSES>>,
    pub brief: Pool<Peer<1>>,
}

impl Peers {
    pub const fn new() -> Self {
        Self { detailed: Pool::new(), brief: Pool::new() }
    }

    #[inline(always)]
    pub fn class(&mut self, entry: u32, tag: i32) -> Option<&mut Class> {
        let tag = u32::try_from(tag).ok()?;
        Some(if entry % 2 == 1 {
            &mut self.detailed.get(Id::from_number(entry / 2)?)?.classes[(tag % TAG_CLASSES as u32) as usize]
        } else {
            std::hint::cold_path();
            &mut self.brief.get(Id::from_number(entry / 2)?)?.classes[0]
        })
    }
}

impl Book {
    /// What the scope's `peers` holds for a rank. `None` for a wildcard, or a rank that MPI will refuse.
    #[inline(always)]
    pub(super) fn peer_entry(&mut self, scope: ScopeId, peer: i32) -> Option<u32> {
        match self.scopes[scope].peers.get(peer as usize) {
            None | Some(0) => self.add_peer(scope, peer),
            Some(&entry) => Some(entry),
        }
    }

    #[inline(always)]
    fn class(&mut self, scope: ScopeId, peer: i32, tag: i32) -> Option<&mut Class> {
        let entry = self.peer_entry(scope, peer)?;
        self.peers.class(entry, tag)
    }

    #[cold]
    #[inline(never)]
    fn add_peer(&mut self, scope: ScopeId, peer: i32) -> Option<u32> {
        let size = self.scopes[scope].description.peer_count();
        if peer as u32 >= size {
            return None;
        }
        if self.scopes[scope].peers.is_empty() {
            self.scopes[scope].peers = self.allocated(system::zeroes(size as usize))?;
        }
        let entry = if self.peers.detailed.count_in_use() < MAX_DETAILED_PEERS {
            add(&mut self.peers.detailed, scope, peer).map(|entry| entry + 1)
        } else {
            add(&mut self.peers.brief, scope, peer)
        };
        self.scopes[scope].peers[peer as usize] = self.allocated(entry)?;
        entry
    }

    pub(super) fn drop_peers(&mut self, scope: ScopeId) {
        for entry in std::mem::take(&mut self.scopes[scope].peers) {
            if entry % 2 == 1 { remove(&mut self.peers.detailed, entry) } else { remove(&mut self.peers.brief, entry) }
        }
    }

    /// Counts a message as sent, and returns its number within its class of tags.
    #[inline(always)]
    pub(super) fn count_send(&mut self, scope: ScopeId, peer: i32, tag: i32, bytes: u64) -> u64 {
        self.class(scope, peer, tag).map_or(0, |class| class.count_sends(tag, 1, bytes))
    }

    #[cold]
    pub(super) fn uncount_send(&mut self, scope: ScopeId, peer: i32, tag: i32) {
        if let Some(class) = self.class(scope, peer, tag) {
            class.sent.add(tag, u64::MAX);
            class.last_tag = ANY;
        }
    }

    #[inline(always)]
    pub(super) fn count_receive(&mut self, scope: ScopeId, peer: i32, tag: i32) {
        if let Some(class) = self.class(scope, peer, tag) {
            class.received.add(tag, 1);
        }
    }

    #[cold]
    pub(super) fn uncount_receive(&mut self, scope: ScopeId, peer: i32, tag: i32) {
        if let Some(class) = self.class(scope, peer, tag) {
            class.received.add(tag, u64::MAX);
        }
    }

    /// Some receive on the scope may or may not have taken a message.
    #[cold]
    pub(super) fn lose_count(&mut self, scope: ScopeId) {
        self.scopes[scope].shown.inexact = 1;
    }
}
