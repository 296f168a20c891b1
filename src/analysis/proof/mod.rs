//! The only place that decides on a deadlock.
//!
//! A node about which there is any doubt is taken to go on, and to do whatever the others need.
//! Ranks that still cannot go on are deadlocked.

mod doubts;

pub use doubts::Doubt;

use super::job::Job;
use super::terms::{State, Verdict};
use super::waits::Waits;
use crate::snapshot::{Activity, RankRanges};
use doubts::Objection;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    Proven,
    /// No thread of the stuck ranks seems able to go on.
    Unproven,
    /// Their calls wait for each other, but some rank has a thread that is free.
    ButForThreads,
}

/// Ranks that cannot go on, or seem unable to.
pub struct Standstill {
    pub strength: Strength,
    /// By node.
    pub stuck: Vec<bool>,
    /// Empty if it is proven, and only then.
    pub doubts: Vec<(Doubt, RankRanges)>,
}

impl Standstill {
    pub fn verdict(&self) -> Verdict {
        match self.strength {
            Strength::Proven => Verdict::Deadlock,
            Strength::Unproven => Verdict::Stalled,
            Strength::ButForThreads => Verdict::Waiting,
        }
    }
}

/// Ranks that have only ended have not moved on unless someone waits for them.
pub fn has_moved(job: &Job, waits: &Waits) -> bool {
    let has_waiter = waits.has_any(&[State::Blocked, State::Polling]);
    waits.has_any(&[State::Progressing])
        || (has_waiter && job.ranks.iter().any(|rank| rank.activity == Some(Activity::Moved)))
}

/// The strongest claim that can be made. In a job that moves, only a proven one counts.
pub fn examine(job: &Job, waits: &Waits) -> Option<Standstill> {
    let objections = doubts::objections(job, waits);
    let attempt = |strength| {
        let is_upheld = |objection: &&Objection| match strength {
            Strength::Proven => true,
            Strength::Unproven => objection.doubt == Doubt::OtherThread,
            Strength::ButForThreads => false,
        };
        let stuck = waits.graph.stuck(objections.iter().filter(is_upheld).map(|objection| objection.node));
        let holds_a_waiter = (0..job.ranks.len()).any(|index| stuck[index] && waits.is_waiter(index));
        holds_a_waiter.then(|| Standstill { strength, doubts: gather(job, &objections, &stuck), stuck })
    };
    attempt(Strength::Proven).or_else(|| {
        let weaker = [Strength::Unproven, Strength::ButForThreads].into_iter();
        weaker.filter(|_| !has_moved(job, waits)).find_map(attempt)
    })
}

fn gather(job: &Job, objections: &[Objection], stuck: &[bool]) -> Vec<(Doubt, RankRanges)> {
    let mut by_doubt: BTreeMap<Doubt, Vec<u32>> = BTreeMap::new();
    for objection in objections.iter().filter(|objection| stuck[objection.node as usize]) {
        by_doubt.entry(objection.doubt).or_default().push(job.number(objection.rank));
    }
    by_doubt.into_iter().map(|(doubt, ranks)| (doubt, ranks.into_iter().collect())).collect()
}
