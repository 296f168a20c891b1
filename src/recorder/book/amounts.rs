//! The bytes for each peer, which a scope keeps for its last few collectives that have a count for each.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::known_calls::KnownCall;
use super::pool::{address, in_order};
use super::records::Scope;
use crate::mpi::abi::Abi;
use crate::mpi::arguments::{Arguments, Numbers};
use crate::mpi::datatypes;
use crate::mpi::side::{Implied, RECEIVED, SENT, Side};
use crate::table::{Data, List, PEER_COUNTS, PeerCounts};

/// The bytes for each peer that a collective sends, and those that it receives.
pub type Amounts = [Vec<u64>; 2];

pub(super) fn shown(items: &[u64]) -> List {
    List { address: address(items.as_ptr()), length: items.len() as u64 }
}

/// `None` if MPI would have to be asked for a size.
#[inline(always)]
fn bytes_of(count: i64, datatype: u64) -> Option<i64> {
    let Some(size) = datatypes::known_size(datatype as usize) else {
        std::hint::cold_path();
        return (count == 0).then_some(0);
    };
    Some(count.wrapping_mul(size.into()))
}

#[inline(always)]
fn fill(amounts: &mut [u64], bytes_for_peer: impl Fn(usize) -> Option<i64>) -> Option<()> {
    for peer in 0..amounts.len() {
        *amounts.get_mut(peer)? = bytes_for_peer(peer)? as u64;
        // A vector loop takes longer to set up than a short list does to copy.
        in_order();
    }
    Some(())
}

/// `None` if the list has another length than `peers`.
#[inline(always)]
fn refill(amounts: &mut [u64], peers: u32, item: &Data, abi: &Abi, call: &Arguments, side: &Side) -> Option<()> {
    if !call.has(side.counts) {
        return Some(());
    }
    (amounts.len() == peers as usize).then_some(())?;
    let counts = call.counts(side.counts, amounts.len())?;
    if !call.has(side.datatypes) {
        let size = item.size.into();
        return fill(amounts, |peer| Some(counts.get(peer)?.wrapping_mul(size)));
    }
    match call.datatypes(abi, side.datatypes, amounts.len())? {
        Numbers::Narrow(handles) => fill(amounts, |peer| bytes_of(counts.get(peer)?, (*handles.get(peer)?).into())),
        Numbers::Wide(handles) => fill(amounts, |peer| bytes_of(counts.get(peer)?, *handles.get(peer)?)),
    }
}

impl Scope {
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "a remainder is in range")]
    fn oldest_amounts(&mut self) -> (&mut PeerCounts, &mut Amounts) {
        let slot = self.amounts_count % PEER_COUNTS;
        (&mut self.shown.peer_counts[slot], &mut self.amounts[slot])
    }

    /// The oldest lists, to be filled anew.
    pub fn take_amounts(&mut self) -> Amounts {
        let (counts, amounts) = self.oldest_amounts();
        counts.number = 0;
        in_order();
        std::mem::take(amounts)
    }

    /// Shows them as those of the collective with this number.
    pub fn show_amounts(&mut self, number: u64, filled: Amounts) {
        let (counts, amounts) = self.oldest_amounts();
        counts.number = 0;
        in_order();
        *amounts = filled;
        [counts.sent, counts.received] = amounts.each_ref().map(|list| shown(list));
        in_order();
        counts.number = number;
        self.amounts_count += 1;
    }

    /// Puts a call's amounts in the oldest lists, if those have the right lengths.
    /// Readers pass over them until the history says that the collective has any.
    #[inline(always)]
    pub(super) fn refill_amounts(&mut self, number: u64, known: &KnownCall, abi: &Abi, call: &Arguments) -> Option<()> {
        if !call.has_lists() || known.list_lengths == [0; 2] {
            return Some(());
        }
        let (counts, [sent, received]) = self.oldest_amounts();
        counts.number = number;
        in_order();
        if call.implied_sending(known.is_in_place) == Some(Implied::AsReceived) {
            refill(sent, known.list_lengths[0], &known.shown.given.sent, abi, call, &RECEIVED)?;
        } else {
            refill(sent, known.list_lengths[0], &known.shown.given.sent, abi, call, &SENT)?;
        }
        refill(received, known.list_lengths[1], &known.shown.given.received, abi, call, &RECEIVED)?;
        self.amounts_count += 1;
        Some(())
    }
}
