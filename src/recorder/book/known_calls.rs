//! Collectives that have been made before. One that is like another is noted as a repeat of it.

use super::pool::{Pool, address, in_order};
use super::records::{Scope, ScopeId};
use crate::hash::spread;
use crate::mpi::abi::Abi;
use crate::table::{Data, Given, LaneCall, PATTERNS, Pattern, Span};

/// The index of a [`Pattern`].
pub type Slot = u32;

/// All that decides a collective's arguments in the history, but for its counts.
///
/// `None` stands for what makes no difference to the function, and so costs nothing to compare.
/// Handles are as the program has passed them, with whatever is in the rest of the register.
#[derive(Clone, Copy)]
pub struct Likeness {
    pub function: u16,
    pub site: u64,
    pub communicator: u64,
    pub sent_datatype: Option<u64>,
    pub received_datatype: Option<u64>,
    pub operator: Option<u64>,
    pub root: Option<i32>,
    pub is_in_place: Option<bool>,
}

impl Likeness {
    #[inline(always)]
    pub fn slot(&self) -> Slot {
        let data = self.sent_datatype.unwrap_or(0).wrapping_add(self.operator.unwrap_or(0));
        let place = self.site.wrapping_add(self.communicator).wrapping_add(self.root.unwrap_or(0) as u64);
        spread(place.wrapping_add(data), PATTERNS.ilog2()) as Slot
    }
}

#[inline(always)]
fn agrees<T: PartialEq>(argument: Option<T>, known: T) -> bool {
    match argument {
        Some(argument) => argument == known,
        None => true,
    }
}

/// The rest of a narrow handle's register is mostly 0.
#[inline(always)]
fn is_handle(argument: Option<u64>, known: &u64, abi: &Abi) -> bool {
    let Some(word) = argument.filter(|word| word != known) else { return true };
    std::hint::cold_path();
    // Fetched again, the known one needs no register.
    in_order();
    word & abi.handle_mask as u64 == *known
}

fn bits_of(datatypes: &[u64]) -> u64 {
    datatypes.iter().fold(0, |bits, &datatype| bits | 1 << spread(datatype, u64::BITS.ilog2()))
}

/// Its alignment makes its size a power of two, and so its slot quicker to find.
#[derive(Clone, Copy)]
#[repr(C, align(128))]
pub struct KnownCall {
    /// Its call is 0 while the slot is free.
    pub shown: Pattern,
    pub slot: Slot,
    pub scope: ScopeId,
    /// How many peers it has a count for, in what it sends and in what it receives.
    pub list_lengths: [u32; 2],
    pub is_in_place: bool,
    root: i32,
    communicator: u64,
    datatypes: [u64; 2],
    operator: u64,
}

const NO_DATA: Data = Data { count: 0, size: 0, datatype: 0, form: 0 };
const UNUSED: KnownCall = KnownCall {
    shown: Pattern { call: LaneCall::NONE, given: Given { site: 0, operator: 0, sent: NO_DATA, received: NO_DATA } },
    slot: 0,
    scope: ScopeId::FIRST,
    list_lengths: [0; 2],
    is_in_place: false,
    root: 0,
    communicator: 0,
    datatypes: [0; 2],
    operator: 0,
};

impl KnownCall {
    /// `given` is what the call was given, whose site is not filled in.
    pub fn new(call: &Likeness, abi: &Abi, scope: ScopeId, given: Given, list_lengths: [u32; 2]) -> Self {
        let handle = |argument: Option<u64>| argument.unwrap_or_default() & abi.handle_mask as u64;
        let Likeness { function, site, .. } = *call;
        let in_lane = LaneCall { site, call: function, awaited: Span::EMPTY, scope: scope.number() };
        Self {
            shown: Pattern { call: in_lane, given: Given { site, ..given } },
            slot: call.slot(),
            scope,
            list_lengths,
            is_in_place: call.is_in_place.unwrap_or_default(),
            root: call.root.unwrap_or_default(),
            communicator: handle(Some(call.communicator)),
            datatypes: [call.sent_datatype, call.received_datatype].map(handle),
            operator: handle(call.operator),
        }
    }

    fn is_used(&self) -> bool {
        self.shown.call.call != 0
    }
}

pub struct KnownCalls {
    slots: [KnownCall; PATTERNS],
    /// Has the bit of each datatype in the slots, so that most others are freed without a search.
    datatype_bits: u64,
}

impl KnownCalls {
    pub const fn new() -> Self {
        Self { slots: [UNUSED; PATTERNS], datatype_bits: 0 }
    }

    /// That of the first pattern, and the distance between two.
    pub fn shown_address(&self) -> (u64, u32) {
        (address(&self.slots), size_of::<KnownCall>() as u32)
    }

    #[inline(always)]
    pub fn at(&self, slot: Slot) -> &KnownCall {
        &self.slots[slot as usize % PATTERNS]
    }

    #[inline(always)]
    pub fn find(&self, call: &Likeness, abi: &Abi) -> Option<&KnownCall> {
        let known = self.at(call.slot());
        let is_same = known.shown.call.site == call.site
            && known.shown.call.call == call.function
            && is_handle(Some(call.communicator), &known.communicator, abi)
            && is_handle(call.sent_datatype, &known.datatypes[0], abi)
            && is_handle(call.received_datatype, &known.datatypes[1], abi)
            && is_handle(call.operator, &known.operator, abi)
            && agrees(call.root, known.root)
            && agrees(call.is_in_place, known.is_in_place);
        is_same.then_some(known)
    }

    /// Every change to a slot goes through here, since repeats may still name it.
    fn replace(&mut self, slot: Slot, known: KnownCall, scopes: &mut Pool<Scope>) {
        let earlier = self.at(slot);
        if earlier.is_used() {
            scopes[earlier.scope].settle_repeats(self);
        }
        self.slots[slot as usize] = known;
    }

    pub fn insert(&mut self, known: KnownCall, scopes: &mut Pool<Scope>) {
        self.replace(known.slot, known, scopes);
        self.datatype_bits |= bits_of(&known.datatypes);
    }

    pub fn forget(&mut self, scopes: &mut Pool<Scope>, is_outdated: impl Fn(&KnownCall) -> bool) {
        self.datatype_bits = 0;
        for slot in 0..PATTERNS as Slot {
            match self.at(slot) {
                known if !known.is_used() => {}
                known if is_outdated(known) => self.replace(slot, UNUSED, scopes),
                known => self.datatype_bits |= bits_of(&known.datatypes),
            }
        }
    }

    pub fn forget_communicator(&mut self, scopes: &mut Pool<Scope>, handle: u64) {
        self.forget(scopes, |known| known.communicator == handle);
    }

    pub fn forget_datatype(&mut self, scopes: &mut Pool<Scope>, handle: u64) {
        if self.datatype_bits & bits_of(&[handle]) != 0 {
            self.forget(scopes, |known| known.datatypes.contains(&handle));
        }
    }
}
