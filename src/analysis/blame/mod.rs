//! Tells the causes of a hang from its victims, and puts the most explanatory first.

mod cause;
mod collectives;
mod cycles;
mod near_misses;
mod outside;
mod overview;
mod stacks;
mod stuck;

pub use outside::of_all_outside;
pub use overview::{Class, Link, Overview, Role};
pub use stacks::of_stacks;

use super::graph::{Graph, NodeId};
use super::job::Job;
use super::proof::{Standstill, Strength};
use super::terms::{Detail, Finding, FindingKind, NearMiss, State};
use super::waits::Waits;
use cause::{Cause, cause, with_victims};
use near_misses::near_miss_causes;
use std::collections::HashSet;
use stuck::StuckGraph;

pub fn of_standstill<'a>(job: &Job<'a>, waits: &Waits<'a>, standstill: &Standstill) -> Vec<Finding<'a>> {
    let mut findings = of_stuck(job, waits, &standstill.stuck);
    if standstill.strength == Strength::ButForThreads {
        let outside = of_waiting(job, waits).into_iter().flatten().next();
        // A thread that computes is likely to be what the calls wait for. An idle one is not.
        let is_busy = |&rank: &u32| {
            let thread = job.index(rank).filter(|&index| standstill.stuck[index]);
            thread.and_then(|index| waits.statuses[index].outside).is_some_and(|thread| thread.busy)
        };
        if let Some(outside) = outside {
            findings.insert(if outside.ranks.iter().any(is_busy) { 0 } else { findings.len().min(1) }, outside);
        }
    }
    findings
}

fn of_stuck<'a>(job: &Job<'a>, waits: &Waits<'a>, stuck: &[bool]) -> Vec<Finding<'a>> {
    let graph = StuckGraph::new(job, waits, stuck);
    let mut causes = Vec::new();
    let mut explained = HashSet::new();
    graph.recorded_collectives(&mut causes, &mut explained);
    graph.native_collectives(&mut causes, &mut explained);
    // A collective needs all its members, though its algorithm may be waiting for only one.
    let missing = causes.iter().filter(|cause| cause.kind == FindingKind::CollectiveMissing);
    let missing: HashSet<_> = missing.flat_map(|cause| cause.ranks.iter().copied()).collect();
    let is_waited_for = |index: &usize| {
        missing.contains(index) || waits.graph.waiters(*index as NodeId).iter().any(|&waiter| stuck[waiter as usize])
    };
    let ended = waits.in_states(&[State::Finalizing, State::Finished]);
    causes.extend(cause(
        FindingKind::Finalized,
        ended.into_iter().filter(|&index| stuck[index]).filter(is_waited_for).collect(),
        Detail::None,
    ));
    let dead = waits.in_states(&[State::Dead]);
    let is_secondary = !dead.iter().any(is_waited_for);
    causes.extend(cause(FindingKind::Dead, dead, Detail::None).map(|cause| Cause { is_secondary, ..cause }));
    let transfers = waits.transfers.iter().filter(|(index, _)| stuck[*index]);
    let transferring: HashSet<_> = transfers.flat_map(|(index, peers)| peers.iter().chain([index]).copied()).collect();
    causes.extend(cause(FindingKind::Transport, transferring.into_iter().collect(), Detail::None));
    for nodes in graph.cycles.causes.iter().filter(|nodes| !nodes.iter().any(|node| explained.contains(node))) {
        let ranks = nodes.iter().filter_map(|&node| waits.rank_at(node)).collect();
        causes.extend(cause(FindingKind::Cycle, ranks, Detail::None));
    }
    let is_relevant = |miss: &NearMiss, sender: usize, receiver: usize| {
        (stuck[receiver] && waits.is_awaited(miss.receive) && graph.is_to_blame(sender, receiver as NodeId))
            || (stuck[sender]
                && miss.send.is_some_and(|send| waits.is_awaited(send))
                && graph.is_to_blame(receiver, sender as NodeId))
    };
    causes.extend(near_miss_causes(job, &waits.near_misses, is_relevant));
    with_victims(job, waits, causes, stuck)
}

/// `None` unless some rank is held up by one that is outside MPI.
pub fn of_waiting<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Option<Vec<Finding<'a>>> {
    let everything = vec![true; waits.graph.len()];
    let waiters = waits.in_states(&[State::Blocked, State::Polling]);
    let finalizing = waits.in_states(&[State::Finalizing]);
    // `MPI_Finalize` waits for everyone.
    let is_only_finalize = waiters.is_empty() && !finalizing.is_empty() && waits.in_states(&[State::InMpi]).is_empty();
    let starts = if is_only_finalize { (0..job.ranks.len()).collect() } else { waiters };
    let reached =
        waits.graph.spread(starts.into_iter().map(|index| index as NodeId), Graph::targets, &mut everything.clone());
    let outside = reached
        .into_iter()
        .filter_map(|node| waits.rank_at(node))
        .filter(|&index| waits.statuses[index].outside.is_some());
    let mut causes = vec![cause(FindingKind::OutsideMpi, outside.collect(), Detail::None)?];
    let is_relevant =
        |miss: &NearMiss, sender: usize, _| waits.is_awaited(miss.receive) && waits.statuses[sender].outside.is_some();
    let others = near_miss_causes(job, &waits.near_misses, is_relevant).into_iter().chain(cause(
        FindingKind::Dead,
        waits.in_states(&[State::Dead]),
        Detail::None,
    ));
    causes.extend(others.map(|cause| Cause { is_secondary: true, ..cause }));
    let mut findings = with_victims(job, waits, causes, &everything);
    if is_only_finalize {
        findings[0].victims = job.numbers(finalizing);
    }
    Some(findings)
}

/// Every rank that is left is in `MPI_Finalize`.
pub fn of_finalizing<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Vec<Finding<'a>> {
    let (dead, finalizing) =
        (job.numbers(waits.in_states(&[State::Dead])), job.numbers(waits.in_states(&[State::Finalizing])));
    vec![if dead.is_empty() {
        Finding { kind: FindingKind::Transport, ranks: finalizing, victims: Vec::new(), detail: Detail::None }
    } else {
        Finding { kind: FindingKind::Dead, ranks: dead, victims: finalizing, detail: Detail::None }
    }]
}

/// What stacks alone can say.
pub fn of_states<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Vec<Finding<'a>> {
    let kinds: [(_, &[State]); 3] = [
        (FindingKind::Dead, &[State::Dead]),
        (FindingKind::Finalized, &[State::Finalizing, State::Finished]),
        (FindingKind::OutsideMpi, &[State::Outside]),
    ];
    let causes = kinds.into_iter().filter_map(|(kind, states)| cause(kind, waits.in_states(states), Detail::None));
    with_victims(job, waits, causes.collect(), &vec![true; waits.graph.len()])
}
