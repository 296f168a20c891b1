//! What collectives were given, and the places that called them.

use super::amounts::shown;
use super::pool::in_order;
use super::records::{OperationId, Scope, ScopeId};
use super::state::Book;
use crate::mpi::datatypes::Name;
use crate::table::{DATATYPE_NAMES, DEBUTS, Debut, Given, HISTORY, scope};

/// A rank's place in a collective.
#[derive(Clone, Copy)]
pub struct Seat {
    pub rank: usize,
    pub size: usize,
    /// How many sources and destinations it has, if it has been asked.
    pub neighbours: Option<[usize; 2]>,
}

/// A return address and the function that was called there, in one word.
#[inline(always)]
fn place(site: u64, function: u16) -> u64 {
    site ^ u64::from(function) << 48
}

impl Scope {
    /// `None` on an intercommunicator, whose two groups give different arguments.
    #[inline(always)]
    pub fn seat(&self) -> Option<Seat> {
        let neighbours = self.neighbours.as_ref().map(|lists| lists.each_ref().map(Vec::len));
        let seat = Seat { rank: self.shown.rank as usize, size: self.shown.group.size as usize, neighbours };
        (self.shown.kind == scope::INTRA).then_some(seat)
    }
}

impl Book {
    /// A collective's scope, and its number there.
    #[inline(always)]
    pub fn scope_and_number(&mut self, collective: OperationId) -> (&mut Scope, u64) {
        let record = &self.operations[collective];
        (&mut self.scopes[record.scope()], record.shown.serial)
    }

    /// Its site is there already.
    pub fn note_given(&mut self, collective: OperationId, given: Given) {
        let (scope, number) = self.scope_and_number(collective);
        if scope.shown.history[number as usize % HISTORY].number == number {
            let shown = scope.given(number);
            *shown = Given { site: shown.site, ..given };
        }
    }

    pub fn note_neighbours(&mut self, collective: OperationId, lists: [Vec<u64>; 2]) {
        let scope = &mut self.scopes[self.operations[collective].scope()];
        if scope.neighbours.is_none() {
            let [sources, destinations] = scope.neighbours.insert(lists).each_ref().map(|list| shown(list));
            (scope.shown.sources.length, scope.shown.destinations) = (sources.length, destinations);
            in_order();
            scope.shown.sources.address = sources.address;
        }
    }

    /// 0 if there is no room for another.
    pub fn number_datatype(&mut self, name: &Name) -> u16 {
        let count = self.table.datatype_count as usize;
        if let Some(index) = self.datatype_names[..count].iter().position(|known| known == name) {
            return index as u16 + 1;
        } else if count == DATATYPE_NAMES {
            return 0;
        }
        self.datatype_names[count] = *name;
        in_order();
        self.table.datatype_count += 1;
        count as u16 + 1
    }

    /// Notes a collective if it is the first from its place. The history forgets it long before the hang may come.
    #[inline(always)]
    pub(super) fn note_debut(&mut self, scope: ScopeId, debut: Debut) {
        let place = place(debut.site, debut.call as u16);
        if std::mem::replace(&mut self.scopes[scope].last_place, place) != place {
            self.note_place(scope, place, debut);
        }
    }

    #[inline(never)]
    fn note_place(&mut self, scope: ScopeId, place: u64, debut: Debut) {
        let scope = &mut self.scopes[scope];
        if scope.places.contains_key(&place) || scope.places.try_reserve(1).is_err() {
            return;
        }
        scope.places.insert(place, ());
        let entry = &mut scope.shown.debuts[scope.shown.debut_count as usize % DEBUTS];
        entry.number = 0;
        in_order();
        *entry = Debut { number: 0, ..debut };
        in_order();
        entry.number = debut.number;
        scope.shown.debut_count += 1;
    }
}
