//! The counts of all messages exchanged with each peer.

use crate::state::{Scope, State};
use crate::store::{Array, Ref, in_order};
use crate::table;

impl State {
    /// `None` for a wildcard, or a rank that MPI will refuse.
    #[inline(always)]
    pub fn peer(&mut self, scope: Ref<Scope>, rank: i32) -> Option<Ref<table::Peer>> {
        scope.peers.get(rank as usize).copied().flatten().or_else(|| self.add_peer(scope, rank))
    }

    #[inline(always)]
    fn class<'a>(&mut self, scope: Ref<Scope>, peer: i32, tag: i32) -> Option<&'a mut table::Class> {
        let tag = tag.try_into().ok()?;
        Some(class_of(self.peer(scope, peer)?, tag))
    }

    #[cold]
    fn add_peer(&mut self, mut scope: Ref<Scope>, peer: i32) -> Option<Ref<table::Peer>> {
        let size = if scope.shown.kind == table::scope::INTER {
            scope.shown.remote_group.size
        } else {
            scope.shown.group.size
        };
        if peer as u32 >= size {
            return None;
        }
        if scope.peers.is_empty() {
            scope.peers = self.allocated(Array::new(size as usize))?;
        }
        let record = self.private.peers.take(&mut self.table.peers);
        let mut record = self.allocated(record)?;
        (record.rank, record.classes) = (peer, Default::default());
        in_order();
        record.scope = scope.address();
        scope.peers[peer as usize] = Some(record);
        Some(record)
    }

    /// Counts a message as sent, and returns its number within its class of tags.
    #[inline(always)]
    pub fn count_send(&mut self, scope: Ref<Scope>, peer: i32, tag: i32, bytes: u64) -> u64 {
        self.class(scope, peer, tag).map_or(0, |class| class.count_send(tag, bytes))
    }

    pub fn uncount_send(&mut self, scope: Ref<Scope>, peer: i32, tag: i32) {
        if let Some(class) = self.class(scope, peer, tag) {
            class.sent.add(tag, u64::MAX);
            class.last_tag = table::ANY;
        }
    }

    #[inline(always)]
    pub fn count_receive(&mut self, scope: Ref<Scope>, peer: i32, tag: i32) {
        if let Some(class) = self.class(scope, peer, tag) {
            class.received.add(tag, 1);
        }
    }

    pub fn uncount_receive(&mut self, scope: Ref<Scope>, peer: i32, tag: i32) {
        if let Some(class) = self.class(scope, peer, tag) {
            class.received.add(tag, u64::MAX);
        }
    }
}

#[inline(always)]
pub fn class_of<'a>(mut peer: Ref<table::Peer>, tag: u32) -> &'a mut table::Class {
    // SAFETY: records are never freed, and the caller drops this while it has the state.
    unsafe { &mut *std::ptr::from_mut(&mut peer.classes[(tag % table::TAG_CLASSES as u32) as usize]) }
}
