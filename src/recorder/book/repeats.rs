//! Collectives that are like an earlier one. The first thread's take the lane, and are noted only as repeats.

#![deny(clippy::indexing_slicing, clippy::unwrap_used)]

use super::known_calls::{KnownCall, KnownCalls, Likeness, Slot};
use super::lane_state::LANE_STATE;
use super::pool::in_order;
use super::records::{OperationId, Scope};
use super::state::Book;
use super::threads::CallSite;
use crate::mpi::abi::Abi;
use crate::mpi::arguments::Arguments;
use crate::mpi::side::{Implied, RECEIVED, SENT, Side};
use crate::mpi::signature::Role;
use crate::system::Frame;
use crate::table::{Data, Given, REPEATS, Repeat, form, lane_state, operation, unsettled};

/// Whether a later call can copy this and put in its own counts. An empty one has not asked for the size of an item.
/// With a datatype for each peer there is no such size, but a list without peers would not be refilled.
fn is_pattern(data: &Data, likeness: &Likeness, peers: usize) -> bool {
    let has_one_datatype = likeness.sent_datatype.is_some() || likeness.received_datatype.is_some();
    data.form == form::NONE || if has_one_datatype { data.size > 0 } else { peers > 0 }
}

/// `None` if it does not fit.
#[inline(always)]
fn put_count(count: &mut i32, call: &Arguments, side: &Side) -> Option<()> {
    if call.has(side.count) {
        *count = call.signed_count(side.count).try_into().ok()?;
    }
    Some(())
}

#[inline(always)]
fn put_counts(repeat: &mut Repeat, known: &KnownCall, rank: i32, call: &Arguments) -> Option<()> {
    match call.implied_sending(known.is_in_place) {
        None => put_count(&mut repeat.sent, call, &SENT)?,
        Some(Implied::AsReceived) => put_count(&mut repeat.sent, call, &RECEIVED)?,
        Some(Implied::OwnShare) => {
            let sources = known.list_lengths[1] as usize;
            repeat.sent = call.count_at(RECEIVED.counts, sources, rank as usize).try_into().ok()?;
        }
    }
    put_count(&mut repeat.received, call, &RECEIVED)
}

impl Scope {
    #[inline(always)]
    #[expect(clippy::indexing_slicing, reason = "a remainder is in range")]
    fn repeat(&mut self, number: u64) -> &mut Repeat {
        &mut self.shown.repeats[number as usize % REPEATS]
    }

    /// Returns its number.
    #[inline(always)]
    fn add_repeat(&mut self, known: &KnownCall, abi: &Abi, call: &Arguments) -> Option<u64> {
        let (number, rank) = (self.shown.collective_count + 1, self.shown.rank);
        let repeat = self.repeat(number);
        (repeat.root, repeat.pattern) = (call.root(abi), known.slot);
        put_counts(repeat, known, rank, call)?;
        self.refill_amounts(number, known, abi, call)?;
        in_order();
        self.shown.collective_count += 1;
        Some(number)
    }

    /// Writes its repeats into the history. Whatever else reads or extends that begins with this.
    #[inline(always)]
    pub(super) fn settle_repeats(&mut self, known_calls: &KnownCalls) {
        if self.shown.settled_count != self.shown.collective_count {
            self.spell_out_repeats(known_calls);
        }
    }

    #[inline(never)]
    fn spell_out_repeats(&mut self, known_calls: &KnownCalls) {
        for number in unsettled(self.shown.settled_count, self.shown.collective_count) {
            let repeat = *self.repeat(number);
            let pattern = &known_calls.at(repeat.pattern).shown;
            self.draft_collective(number, pattern.call.call, repeat.root, repeat.given(pattern.given));
        }
        in_order();
        self.shown.settled_count = self.shown.collective_count;
        in_order();
    }
}

impl Book {
    /// Lets later calls of this likeness repeat what a collective was given. `peers` are the lengths of its lists.
    pub fn learn_collective(
        &mut self,
        collective: OperationId,
        likeness: &Likeness,
        abi: &Abi,
        given: Given,
        peers: [usize; 2],
    ) {
        let Some(id) = self.operations.get(collective).map(|record| record.scope()) else { return };
        let [destinations, sources] = peers;
        let are_patterns =
            is_pattern(&given.sent, likeness, destinations) && is_pattern(&given.received, likeness, sources);
        if are_patterns {
            let length = |data: Data, peers| if data.form == form::PER_PEER { peers as u32 } else { 0 };
            let lengths = [length(given.sent, destinations), length(given.received, sources)];
            self.known_calls.insert(KnownCall::new(likeness, abi, id, given, lengths), &mut self.scopes);
        }
    }

    #[inline(always)]
    pub fn begin_collective(&mut self, likeness: &Likeness, abi: &Abi, call: &Arguments) -> Option<()> {
        let known = self.known_calls.find(likeness, abi)?;
        self.table.lane_call = known.shown.call;
        self.scopes.get(known.scope)?.add_repeat(known, abi, call)?;
        self.show_lane_call(Frame::own(), lane_state::IN_CALL);
        Some(())
    }

    /// A non-blocking one. It is noted once MPI has accepted it, while its messages are on their way.
    #[inline(always)]
    pub fn begin_collective_request(&mut self, likeness: &Likeness, abi: &Abi, call: &Arguments) -> Option<Slot> {
        self.known_calls.find(likeness, abi)?;
        let (place, draft) = self.request_draft()?;
        (draft.kind, draft.flags, draft.call) = (operation::COLLECTIVE, 0, likeness.function);
        (draft.peer, draft.tag, draft.communicator) = (0, 0, call.handle_of(abi, Role::Comm) as u64);
        (draft.bytes, draft.site) = (call.root(abi) as u64, likeness.site);
        draft.location = call.word(Role::Request) as u64;
        let frame = Frame { return_address: likeness.site as usize, ..Frame::own() };
        self.begin_request(CallSite { function: likeness.function, frame }, place);
        Some(likeness.slot())
    }

    /// The slot is unchanged, since the lane has stayed open.
    #[inline(always)]
    pub fn show_collective_request(&mut self, slot: Slot, abi: &Abi, call: &Arguments) -> Option<()> {
        let (known, place) = (self.known_calls.at(slot), self.lane.end - 1);
        self.recent(place).serial = self.scopes.get(known.scope)?.add_repeat(known, abi, call)?;
        LANE_STATE.set_request(place, call.handle_in(abi, Role::Request));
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
        let (known, number) = (self.known_calls.find(likeness, abi)?, self.operations.get(collective)?.shown.serial);
        let (scope, mut repeat) = (self.scopes.get(known.scope)?, Repeat::default());
        put_counts(&mut repeat, known, scope.shown.rank, call)?;
        scope.refill_amounts(number, known, abi, call)?;
        *scope.given(number) = repeat.given(known.shown.given);
        Some(())
    }
}
