//! What matching has found.

use crate::analysis::terms::NearMiss;
use crate::snapshot::{Communicator, Operation};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    No,
    Maybe,
    /// With this rank, if it is known which.
    Yes(Option<u32>),
    /// A buffered send whose receive the program has seen end.
    Received,
}

#[derive(Default)]
pub struct Matches<'a> {
    /// By the operation's address; `No` is left out.
    found: HashMap<usize, Match>,
    pub near_misses: Vec<NearMiss<'a>>,
    pub unreceived: Vec<Unreceived<'a>>,
}

/// Messages for which no receive is posted.
#[derive(Clone, Copy)]
pub struct Unreceived<'a> {
    pub sender: u32,
    pub receiver: u32,
    pub tag: i32,
    /// The receiver's.
    pub scope: &'a Communicator,
}

impl Matches<'_> {
    pub fn of(&self, operation: &Operation) -> Match {
        self.found.get(&std::ptr::from_ref(operation).addr()).copied().unwrap_or(Match::No)
    }

    pub(super) fn set(&mut self, operation: &Operation, found: Match) {
        let key = std::ptr::from_ref(operation).addr();
        if found == Match::No {
            self.found.remove(&key);
        } else {
            self.found.insert(key, found);
        }
    }
}
