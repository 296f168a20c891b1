//! The lane's share of the counts of traffic. It is done where a rank would idle: before a wait or a
//! receive blocks, and after a blocking send has gone. `None` means that a peer is not known to the lane.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::lane::Place;
use super::pool::in_order;
use super::state::Book;
use crate::table::{Class, NOBODY, Recent, Taken, operation};

/// Those of [`peer_and_tag`]. A wildcard sets one.
pub const SIGN_BITS: u64 = 1 << 63 | 1 << 31;

/// In one word, which takes one instruction to compare.
#[inline(always)]
pub fn peer_and_tag(record: &Recent) -> u64 {
    u64::from(record.peer as u32) | u64::from(record.tag as u32) << 32
}

#[inline(always)]
fn is_alike(one: &Recent, other: &Recent) -> bool {
    peer_and_tag(one) == peer_and_tag(other) && one.communicator == other.communicator && one.kind == other.kind
}

impl Book {
    #[inline(always)]
    pub(super) fn class_of(&mut self, communicator: u64, peer: i32, tag: i32) -> Option<&mut Class> {
        self.peers.class(self.known_peers.entry(communicator, peer)?, tag)
    }

    /// Counts requests in their order, which gives the sends their numbers.
    #[inline(always)]
    pub(super) fn count_requests(&mut self) -> Option<()> {
        match self.lane.end.wrapping_sub(self.lane.counted) {
            0 => Some(()),
            1 => self.count_alike(1),
            _ => {
                std::hint::cold_path();
                self.count_many()
            }
        }
    }

    /// Earlier sends must get their numbers before a blocking one. A lone receive is left to its wait.
    #[inline(always)]
    pub(super) fn count_earlier_sends(&mut self) -> Option<()> {
        let uncounted = self.lane.end.wrapping_sub(self.lane.counted);
        let is_lone_receive = uncounted == 1 && self.recent(self.lane.counted).kind == operation::RECEIVE;
        if uncounted == 0 || is_lone_receive {
            return Some(());
        }
        std::hint::cold_path();
        self.count_many()
    }

    #[inline(never)]
    fn count_many(&mut self) -> Option<()> {
        while let [first, rest @ ..] = self.lane.records.get(self.lane.counted as usize..self.lane.end as usize)? {
            let count = 1 + rest.iter().take_while(|record| is_alike(record, first)).count();
            self.count_alike(count)?;
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn count_alike(&mut self, count: usize) -> Option<()> {
        let alike = self.lane.records.get_mut(self.lane.counted as usize..)?.get_mut(..count)?;
        let last @ Recent { kind, communicator, peer, tag, bytes, .. } = *alike.last()?;
        if !last.has_wildcard() && kind != operation::COLLECTIVE {
            let class = self.peers.class(self.known_peers.entry(communicator, peer)?, tag)?;
            if kind == operation::SEND {
                (class.sent.count + 1..).zip(alike).for_each(|(serial, send)| send.serial = serial);
                class.count_sends(tag, count as u64, bytes);
            } else {
                class.received.add(tag, count as u64);
            }
        }
        self.lane.counted += count as u32;
        Some(())
    }

    /// Counts what the last wildcard has taken, to make room for what this one will.
    #[inline(always)]
    pub(super) fn prepare_wildcard(&mut self, place: Place) -> Option<()> {
        if let Taken { communicator, peer: peer @ 0.., tag } = self.lane.taken {
            self.class_of(communicator, peer, tag)?.received.add(tag, 1);
            self.lane.taken.peer = NOBODY;
        }
        in_order();
        self.lane.taken.communicator = self.recent(place).communicator;
        Some(())
    }
}
