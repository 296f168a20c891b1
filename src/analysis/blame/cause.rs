//! A finding before its victims are known, and the search for those.

use crate::analysis::graph::{Graph, NodeId};
use crate::analysis::job::Job;
use crate::analysis::terms::{Detail, Finding, FindingKind};
use crate::analysis::waits::Waits;
use std::collections::HashMap;

pub struct Cause<'a> {
    pub kind: FindingKind,
    pub ranks: Vec<usize>,
    pub detail: Detail<'a>,
    /// It is true, but explains less than the others.
    pub is_secondary: bool,
}

/// `None` if there are no ranks.
pub fn cause<'a>(kind: FindingKind, ranks: Vec<usize>, detail: Detail<'a>) -> Option<Cause<'a>> {
    (!ranks.is_empty()).then_some(Cause { kind, ranks, detail, is_secondary: false })
}

/// A victim goes to the first finding of each kind that it waits for, which keeps this linear.
pub fn with_victims<'a>(job: &Job, waits: &Waits, mut causes: Vec<Cause<'a>>, within: &[bool]) -> Vec<Finding<'a>> {
    causes.sort_by_cached_key(|cause| (cause.is_secondary, cause.kind as u8, cause.ranks.iter().min().copied()));
    let mut open: HashMap<FindingKind, Vec<bool>> = HashMap::new();
    for cause in &causes {
        let open = open.entry(cause.kind).or_insert_with(|| within.to_vec());
        cause.ranks.iter().for_each(|&index| open[index] = false);
    }
    let finish = |Cause { kind, ranks, detail, .. }| {
        let reached = waits.graph.spread(
            ranks.iter().map(|&index| index as NodeId),
            Graph::waiters,
            open.entry(kind).or_default(),
        );
        let victims = job.numbers(reached[ranks.len()..].iter().filter_map(|&node| waits.rank_at(node)));
        Finding { kind, ranks: job.numbers(ranks), victims, detail }
    };
    causes.into_iter().map(finish).collect()
}
