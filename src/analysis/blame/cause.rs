//! A finding before its victims are known, and the search for those.

use crate::analysis::graph::{Graph, NodeId};
use crate::analysis::job::Job;
use crate::analysis::terms::{Detail, Finding, FindingKind};
use crate::analysis::waits::Waits;
use std::collections::HashMap;

/// How well a cause explains a hang, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Weight {
    /// The program has broken one of MPI's rules.
    Breach,
    /// A claimed message, a held lock or an unstarted request is in the way.
    Obstacle,
    /// One change to one message would do, and its receiver waits for a rank that has gone on.
    NearMiss,
    Dead,
    /// A few ranks are in a collective that the rest are not.
    OddCollective,
    Finalized,
    /// A rank waits for one that has gone on.
    GoneOn,
    /// A near miss among ranks that may all be waiting their turn.
    LooseNearMiss,
    Missing,
    Cycle,
    Outside,
    Transport,
    /// It is true, but explains less than the others.
    Secondary,
    /// It follows from another cause.
    Consequence,
}

pub struct Cause<'a> {
    pub kind: FindingKind,
    pub weight: Weight,
    pub ranks: Vec<usize>,
    pub detail: Detail<'a>,
}

/// `None` if there are no ranks.
pub fn cause<'a>(kind: FindingKind, weight: Weight, mut ranks: Vec<usize>, detail: Detail<'a>) -> Option<Cause<'a>> {
    ranks.sort_unstable();
    ranks.dedup();
    (!ranks.is_empty()).then_some(Cause { kind, weight, ranks, detail })
}

/// A victim goes to the first finding of each kind that it waits for, which keeps this linear.
pub fn with_victims<'a>(job: &Job, waits: &Waits, mut causes: Vec<Cause<'a>>, within: &[bool]) -> Vec<Finding<'a>> {
    causes.sort_by_key(|cause| (cause.weight, cause.kind as u8, cause.ranks[0]));
    let mut open: HashMap<FindingKind, Vec<bool>> = HashMap::new();
    for cause in causes.iter().filter(|cause| cause.weight != Weight::Consequence) {
        let open = open.entry(cause.kind).or_insert_with(|| within.to_vec());
        cause.ranks.iter().for_each(|&index| open[index] = false);
    }
    let finish = |(position, Cause { kind, weight, ranks, detail })| {
        let open = open.entry(kind).or_insert_with(|| within.to_vec());
        let reached = waits.graph.spread(ranks.iter().map(|&index| index as NodeId), Graph::waiters, open);
        let victims = job.numbers(reached[ranks.len()..].iter().filter_map(|&node| waits.rank_at(node)));
        let is_consequence = weight == Weight::Consequence && position > 0;
        Finding { kind, ranks: job.numbers(ranks), victims, detail, is_consequence }
    };
    causes.into_iter().enumerate().map(finish).collect()
}
