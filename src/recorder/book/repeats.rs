//! Collectives that are like an earlier one. The first thread's go straight into the history, in the lane.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::known_calls::{KnownCall, Likeness, Slot};
use super::lane_state::LANE_STATE;
use super::pool::in_order;
use super::records::{OperationId, Scope};
use super::state::Book;
use super::threads::CallSite;
use crate::mpi::arguments::Arguments;
use crate::mpi::side::{Implied, RECEIVED, SENT, Side};
use crate::mpi::{abi, datatypes};
use crate::system::Frame;
use crate::table::{Data, Given, Span, form, lane_state, operation};

/// Whether a later call can copy this and put in its own counts. An empty one has not asked for the size of an item.
/// With a datatype for each peer there is no such size, but a list without peers would not be refilled.
fn is_pattern(data: &Data, likeness: &Likeness, peers: usize) -> bool {
    let has_one_datatype = likeness.sent_datatype.is_some() || likeness.received_datatype.is_some();
    data.form == form::NONE || if has_one_datatype { data.size > 0 } else { peers > 0 }
}

#[inline(always)]
fn put_count(data: &mut Data, call: &Arguments, side: &Side) {
    if call.has(side.count) {
        data.count = call.signed_count(side.count) as u64;
    }
}

/// `None` if MPI would have to be asked.
#[inline(always)]
fn size_for_peer(call: &Arguments, side: &Side, peers: usize, peer: usize) -> Option<u32> {
    datatypes::known_size(call.datatype_at(abi::get()?, side.datatypes, peers, peer)).map(u32::from)
}

/// `None` if the list has another length than `peers`, which is 0 if the call makes no use of that side.
#[inline(always)]
fn refill(amounts: &mut [u64], peers: u32, item: &Data, call: &Arguments, side: &Side) -> Option<()> {
    if !call.has(side.counts) || peers == 0 {
        return Some(());
    }
    (amounts.len() == peers as usize).then_some(())?;
    let length = amounts.len();
    for peer in 0..length {
        let count = call.signed_count_at(side.counts, length, peer)?;
        let has_own_datatype = call.has(side.datatypes) && count > 0;
        let size = if has_own_datatype { size_for_peer(call, side, length, peer)? } else { item.size };
        *amounts.get_mut(peer)? = count.wrapping_mul(size.into()) as u64;
        // A vector loop takes longer to set up than a short list does to copy.
        in_order();
    }
    Some(())
}

impl Scope {
    /// Returns its number.
    #[inline(always)]
    fn add_repeat(&mut self, root: i32, known: &KnownCall, call: &Arguments) -> Option<u64> {
        let number = self.draft_collective(call.signature.number, root);
        self.repeat(number, known, call)?;
        self.show_collective();
        Some(number)
    }

    #[inline(always)]
    fn repeat(&mut self, number: u64, known: &KnownCall, call: &Arguments) -> Option<()> {
        let Some(implied) = call.implied_sending(known.is_in_place) else {
            return self.copy(number, known, call, &SENT);
        };
        self.copy(number, known, call, &RECEIVED)?;
        if implied == Implied::OwnShare {
            let (rank, size) = (self.shown.rank as usize, self.shown.group.size as usize);
            self.given(number).sent.count = call.signed_count_at(RECEIVED.counts, size, rank)? as u64;
        }
        Some(())
    }

    /// `sending` has the counts of what is sent.
    #[inline(always)]
    fn copy(&mut self, number: u64, known: &KnownCall, call: &Arguments, sending: &Side) -> Option<()> {
        let given = self.given(number);
        *given = known.given;
        put_count(&mut given.sent, call, sending);
        put_count(&mut given.received, call, &RECEIVED);
        if call.has_lists() {
            let ([sent, received], [destinations, sources]) = (self.spare_amounts(), known.list_lengths);
            refill(sent, destinations, &known.given.sent, call, sending)?;
            refill(received, sources, &known.given.received, call, &RECEIVED)?;
            self.show_refilled_amounts(number);
        }
        Some(())
    }
}

impl Book {
    /// Lets later calls of this likeness copy what a collective was given. `peers` are the lengths of its lists.
    pub fn learn_collective(&mut self, collective: OperationId, likeness: Likeness, given: Given, peers: [usize; 2]) {
        let Some(id) = self.operations.get(collective).map(|record| record.scope()) else { return };
        let is_intra = self.scopes.get(id).is_some_and(|scope| scope.seat().is_some());
        let [destinations, sources] = peers;
        let are_patterns =
            is_pattern(&given.sent, &likeness, destinations) && is_pattern(&given.received, &likeness, sources);
        if is_intra && are_patterns {
            let length = |data: Data, peers| if data.form == form::PER_PEER { peers as u32 } else { 0 };
            let lengths = [length(given.sent, destinations), length(given.received, sources)];
            self.known_calls.insert(&likeness, id, given, lengths);
        }
    }

    #[inline(always)]
    pub fn begin_collective(&mut self, site: CallSite, root: i32, likeness: &Likeness, call: &Arguments) -> Option<()> {
        let known = self.known_calls.find(likeness)?;
        self.table.lane_call.draft(site, Span::EMPTY, Some(known.scope));
        self.scopes.get(known.scope)?.add_repeat(root, known, call)?;
        self.show_lane_call(Frame::own(), lane_state::IN_CALL);
        Some(())
    }

    /// A non-blocking one. It enters the history once MPI has accepted it, while its messages are on their way.
    #[inline(always)]
    pub fn begin_collective_request(
        &mut self,
        site: CallSite,
        root: i32,
        likeness: &Likeness,
        location: usize,
    ) -> Option<Slot> {
        self.known_calls.find(likeness)?;
        let (place, draft) = self.request_draft()?;
        (draft.kind, draft.flags, draft.call) = (operation::COLLECTIVE, 0, site.function);
        (draft.peer, draft.tag, draft.communicator) = (0, 0, likeness.communicator);
        (draft.bytes, draft.site, draft.location) = (root as u64, likeness.site, location as u64);
        self.begin_request(site, place);
        Some(likeness.slot())
    }

    /// The slot is unchanged, since the lane has stayed open.
    #[inline(always)]
    pub fn show_collective_request(&mut self, slot: Slot, root: i32, call: &Arguments, handle: usize) -> Option<()> {
        let (known, place) = (self.known_calls.at(slot), self.lane.end - 1);
        self.recent(place).serial = self.scopes.get(known.scope)?.add_repeat(root, known, call)?;
        LANE_STATE.set_request(place, handle);
        if self.lane.counted == place {
            self.lane.counted += 1;
        }
        Some(())
    }

    /// For one that has been entered the general way. `None` if its arguments are still to be noted.
    #[inline(always)]
    pub fn recall_given(&mut self, collective: OperationId, likeness: &Likeness, call: &Arguments) -> Option<()> {
        let (known, number) = (self.known_calls.find(likeness)?, self.operations.get(collective)?.shown.serial);
        self.scopes.get(known.scope)?.repeat(number, known, call)
    }
}
