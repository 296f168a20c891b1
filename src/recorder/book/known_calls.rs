//! Collectives that have been made before. One that is like another can copy what that was given.

use super::records::ScopeId;
use crate::hash::spread;
use crate::table::{Data, Given};

const SLOTS: usize = 256;

pub type Slot = usize;

/// All that decides a collective's arguments in the history, but for its counts.
///
/// `None` stands for what makes no difference to the function, and so costs nothing to compare.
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
        spread(place.wrapping_add(data), SLOTS.ilog2())
    }
}

#[inline(always)]
fn agrees<T: PartialEq>(argument: Option<T>, known: T) -> bool {
    match argument {
        Some(argument) => argument == known,
        None => true,
    }
}

fn bits_of(datatypes: &[u64]) -> u64 {
    datatypes.iter().fold(0, |bits, &datatype| bits | 1 << spread(datatype, u64::BITS.ilog2()))
}

/// Its alignment makes its size a power of two, and so its slot quicker to find.
#[derive(Clone, Copy)]
#[repr(align(128))]
pub struct KnownCall {
    pub given: Given,
    pub scope: ScopeId,
    /// How many peers it has a count for, in what it sends and in what it receives.
    pub list_lengths: [u32; 2],
    pub is_in_place: bool,
    /// 0 while the slot is free.
    function: u16,
    root: i32,
    communicator: u64,
    datatypes: [u64; 2],
    operator: u64,
}

const NO_DATA: Data = Data { count: 0, size: 0, datatype: 0, form: 0 };
const UNUSED: KnownCall = KnownCall {
    given: Given { site: 0, operator: 0, sent: NO_DATA, received: NO_DATA },
    scope: ScopeId::FIRST,
    list_lengths: [0; 2],
    function: 0,
    is_in_place: false,
    root: 0,
    communicator: 0,
    datatypes: [0; 2],
    operator: 0,
};

pub struct KnownCalls {
    slots: [KnownCall; SLOTS],
    /// Has the bit of each datatype in the slots, so that most others are freed without a search.
    datatype_bits: u64,
}

impl KnownCalls {
    pub const fn new() -> Self {
        Self { slots: [UNUSED; SLOTS], datatype_bits: 0 }
    }

    #[inline(always)]
    pub fn at(&self, slot: Slot) -> &KnownCall {
        &self.slots[slot % SLOTS]
    }

    #[inline(always)]
    pub fn find(&self, call: &Likeness) -> Option<&KnownCall> {
        let known = self.at(call.slot());
        let is_same = known.given.site == call.site
            && known.function == call.function
            && known.communicator == call.communicator
            && agrees(call.sent_datatype, known.datatypes[0])
            && agrees(call.received_datatype, known.datatypes[1])
            && agrees(call.operator, known.operator)
            && agrees(call.root, known.root)
            && agrees(call.is_in_place, known.is_in_place);
        is_same.then_some(known)
    }

    /// `given` is what the call was given, whose site is not filled in.
    pub fn insert(&mut self, call: &Likeness, scope: ScopeId, given: Given, list_lengths: [u32; 2]) {
        let datatypes = [call.sent_datatype, call.received_datatype].map(Option::unwrap_or_default);
        self.slots[call.slot()] = KnownCall {
            given: Given { site: call.site, ..given },
            scope,
            list_lengths,
            function: call.function,
            is_in_place: call.is_in_place.unwrap_or_default(),
            root: call.root.unwrap_or_default(),
            communicator: call.communicator,
            datatypes,
            operator: call.operator.unwrap_or_default(),
        };
        self.datatype_bits |= bits_of(&datatypes);
    }

    pub fn forget(&mut self, is_outdated: impl Fn(&KnownCall) -> bool) {
        self.datatype_bits = 0;
        for known in self.slots.iter_mut().filter(|known| known.function != 0) {
            if is_outdated(known) {
                *known = UNUSED;
            } else {
                self.datatype_bits |= bits_of(&known.datatypes);
            }
        }
    }

    pub fn forget_communicator(&mut self, handle: u64) {
        self.forget(|known| known.communicator == handle);
    }

    pub fn forget_datatype(&mut self, handle: u64) {
        if self.datatype_bits & bits_of(&[handle]) != 0 {
            self.forget(|known| known.datatypes.contains(&handle));
        }
    }
}
