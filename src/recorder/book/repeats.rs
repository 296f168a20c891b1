//! Collectives that are like an earlier one. The first thread's go straight into the history, in the lane.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::known_calls::{KnownCall, Likeness, Slot};
use super::lane_state::LANE_STATE;
use super::records::{OperationId, Scope};
use super::state::Book;
use super::threads::CallSite;
use crate::mpi::abi::Abi;
use crate::mpi::arguments::Arguments;
use crate::mpi::side::{Implied, RECEIVED, SENT, Side};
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

impl Scope {
    /// Returns its number.
    #[inline(always)]
    fn add_repeat(&mut self, root: i32, known: &KnownCall, abi: &Abi, call: &Arguments) -> Option<u64> {
        self.refill_amounts(self.shown.collective_count + 1, known, abi, call)?;
        let number = self.draft_collective(call.signature.number, root);
        self.copy_given(number, known, call);
        self.show_collective();
        Some(number)
    }

    #[inline(always)]
    fn copy_given(&mut self, number: u64, known: &KnownCall, call: &Arguments) {
        let (rank, sources) = (self.shown.rank as usize, known.list_lengths[1] as usize);
        let given = self.given(number);
        *given = known.given;
        put_count(&mut given.received, call, &RECEIVED);
        match call.implied_sending(known.is_in_place) {
            None => put_count(&mut given.sent, call, &SENT),
            Some(Implied::AsReceived) => put_count(&mut given.sent, call, &RECEIVED),
            Some(Implied::OwnShare) => given.sent.count = call.count_at(RECEIVED.counts, sources, rank),
        }
    }
}

impl Book {
    /// Lets later calls of this likeness copy what a collective was given. `peers` are the lengths of its lists.
    pub fn learn_collective(&mut self, collective: OperationId, likeness: Likeness, given: Given, peers: [usize; 2]) {
        let Some(id) = self.operations.get(collective).map(|record| record.scope()) else { return };
        let [destinations, sources] = peers;
        let are_patterns =
            is_pattern(&given.sent, &likeness, destinations) && is_pattern(&given.received, &likeness, sources);
        if are_patterns {
            let length = |data: Data, peers| if data.form == form::PER_PEER { peers as u32 } else { 0 };
            let lengths = [length(given.sent, destinations), length(given.received, sources)];
            self.known_calls.insert(&likeness, id, given, lengths);
        }
    }

    #[inline(always)]
    pub fn begin_collective(
        &mut self,
        site: CallSite,
        root: i32,
        likeness: &Likeness,
        abi: &Abi,
        call: &Arguments,
    ) -> Option<()> {
        let known = self.known_calls.find(likeness)?;
        self.table.lane_call.draft(site, Span::EMPTY, Some(known.scope));
        self.scopes.get(known.scope)?.add_repeat(root, known, abi, call)?;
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
    pub fn show_collective_request(
        &mut self,
        slot: Slot,
        root: i32,
        abi: &Abi,
        call: &Arguments,
        handle: usize,
    ) -> Option<()> {
        let (known, place) = (self.known_calls.at(slot), self.lane.end - 1);
        self.recent(place).serial = self.scopes.get(known.scope)?.add_repeat(root, known, abi, call)?;
        LANE_STATE.set_request(place, handle);
        if self.lane.counted == place {
            self.lane.counted += 1;
        }
        Some(())
    }

    /// For one that has been entered the general way. `None` if its arguments are still to be noted.
    #[inline(always)]
    pub fn recall_given(
        &mut self,
        collective: OperationId,
        likeness: &Likeness,
        abi: &Abi,
        call: &Arguments,
    ) -> Option<()> {
        let (known, number) = (self.known_calls.find(likeness)?, self.operations.get(collective)?.shown.serial);
        let scope = self.scopes.get(known.scope)?;
        scope.refill_amounts(number, known, abi, call)?;
        scope.copy_given(number, known, call);
        Some(())
    }
}
