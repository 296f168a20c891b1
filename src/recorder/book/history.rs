//! A scope's collectives: how many there were, the last few, and the first from each site.

use super::array::{Array, Result, in_order};
use super::map::Map;
use crate::table::{self, Collective, HISTORY};

#[repr(C)]
#[derive(Default)]
pub struct History {
    shown: table::History,
    /// The thread that is in a blocking one, or 0.
    blocked: i32,
}

impl History {
    pub fn count(&self) -> u64 {
        self.shown.count
    }

    /// Its number follows the count.
    pub fn add(&mut self, collective: Collective) -> &Collective {
        let entry = &mut self.shown.newest[collective.number as usize % HISTORY];
        entry.number = collective.number;
        in_order();
        *entry = collective;
        in_order();
        self.shown.count = collective.number;
        entry
    }

    /// Notes who has begun the last one. MPI forbids two threads to be in collectives on one communicator at once.
    pub fn note_caller(&mut self, tid: i32, blocks: bool) {
        if ![0, tid].contains(&self.blocked) && self.shown.overlap == 0 {
            self.shown.overlap = self.shown.count;
        }
        self.blocked = if blocks { tid } else { 0 };
    }

    pub fn note_return(&mut self) {
        self.blocked = 0;
    }

    pub fn note_failure(&mut self, number: u64) {
        self.shown.last_failed = number;
    }

    /// Takes the last one back, which MPI has refused.
    pub fn withdraw(&mut self) {
        self.shown.count -= 1;
    }
}

/// The history forgets a collective long before the hang that it causes may come.
#[repr(C)]
#[derive(Default)]
pub struct FirstCollectives {
    shown: Array<Collective>,
    seen: Map<()>,
}

/// No site has any of these bits but its highest.
fn site_and_function(collective: &Collective) -> u64 {
    collective.given.site ^ u64::from(collective.function) << 48
}

impl FirstCollectives {
    pub fn offer(&mut self, collective: &Collective) -> Result {
        if self.seen.get(site_and_function(collective)).is_some() { Ok(()) } else { self.add(collective) }
    }

    #[cold]
    fn add(&mut self, collective: &Collective) -> Result {
        self.shown.push(*collective)?;
        self.seen.insert(site_and_function(collective), ())
    }

    pub fn withdraw(&mut self, number: u64) {
        if let Some(&last) = self.shown.last().filter(|last| last.number == number) {
            self.seen.remove(site_and_function(&last));
            self.shown.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_from_each_site_is_kept_however_many_follow() {
        let mut firsts = FirstCollectives::default();
        for number in 1..=1000 {
            let given = table::Given { site: number % 100, ..table::Given::default() };
            firsts.offer(&Collective { number, given, ..Collective::default() }).unwrap();
        }
        assert!(firsts.shown.iter().map(|first| first.number).eq(1..=100));
    }

    #[test]
    fn only_another_threads_blocking_collective_overlaps() {
        let mut history = History::default();
        for (number, (tid, blocks)) in (1..).zip([(1, false), (2, true), (2, true), (1, false)]) {
            history.add(Collective { number, ..Collective::default() });
            history.note_caller(tid, blocks);
        }
        assert_eq!(history.shown.overlap, 4);
    }
}
