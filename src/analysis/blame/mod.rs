//! Tells the causes of a hang from its victims, and puts the most explanatory first.

mod absences;
mod cause;
mod cycles;
mod ended;
mod foremost;
mod meetings;
mod messages;
mod mismatches;
mod near_misses;
mod order;
mod outside;
mod overview;
mod stacks;
mod standstill;
mod stuck;

pub use foremost::{add_foremost, of_starting};
pub use outside::of_all_outside;
pub use overview::{Class, Link, Overview, Role};
pub use stacks::of_stacks;

use super::graph::{Graph, NodeId};
use super::job::Job;
use super::proof::{Standstill, Strength};
use super::terms::{Detail, Finding, FindingKind, NearMiss, State};
use super::waits::{Edge, Waits};
use cause::{Cause, Weight, cause, with_victims};
use near_misses::near_miss_causes;
use stuck::StuckGraph;

pub fn of_standstill<'a>(job: &Job<'a>, waits: &Waits<'a>, standstill: &Standstill) -> Vec<Finding<'a>> {
    let mut findings =
        with_victims(job, waits, StuckGraph::new(job, waits, &standstill.stuck).causes(), &standstill.stuck);
    if standstill.strength == Strength::ButForThreads {
        let outside =
            of_waiting(job, waits).into_iter().flatten().find(|finding| finding.kind == FindingKind::OutsideMpi);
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

/// `None` unless some rank is held up by one that is outside MPI.
pub fn of_waiting<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Option<Vec<Finding<'a>>> {
    let everything = vec![true; waits.graph.len()];
    let waiters = waits.in_states(&[State::Blocked, State::Polling]);
    let finalizing = waits.in_states(&[State::Finalizing]);
    // `MPI_Finalize` waits for everyone.
    let is_only_finalize = waiters.is_empty() && !finalizing.is_empty() && waits.in_states(&[State::InMpi]).is_empty();
    let starts = if is_only_finalize { (0..job.ranks.len()).collect() } else { waiters };
    let starts = starts.into_iter().map(|index| index as NodeId);
    let reached = waits.graph.spread(starts, Graph::targets, &mut everything.clone());
    let is_outside = |index: usize| waits.statuses[index].outside.is_some();
    let outside = reached.into_iter().filter_map(|node| waits.rank_at(node)).filter(|&index| is_outside(index));
    let mut causes = vec![cause(FindingKind::OutsideMpi, Weight::Outside, outside.collect(), Detail::None)?];
    causes.extend(besides_outside(job, waits));
    let mut findings = with_victims(job, waits, causes, &everything);
    if is_only_finalize {
        findings[0].victims = job.numbers(finalizing);
    }
    Some(findings)
}

/// What else is wrong in a job that waits for ranks outside MPI, and will still be once they are back.
fn besides_outside<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Vec<Cause<'a>> {
    let is_outside = |index: usize| waits.statuses[index].outside.is_some();
    let weigh = |miss: &NearMiss, sender: usize, _| {
        (waits.is_awaited(miss.receive) && is_outside(sender)).then_some(Weight::Secondary)
    };
    let mut causes = near_miss_causes(job, &waits.near_misses, weigh);
    causes.extend(cause(FindingKind::Dead, Weight::Secondary, waits.in_states(&[State::Dead]), Detail::None));
    causes.extend(waits.collectives.iter().find_map(|awaited| mismatches::of_awaited(job, awaited)));
    let of_obstacle = |edge: &Edge<'a>| {
        let detail = messages::fault(job, edge, messages::obstacle(job, edge)?);
        cause(FindingKind::OutsideMpi, Weight::Secondary, vec![edge.peer], detail)
    };
    causes.extend(waits.edges.iter().filter(|edge| is_outside(edge.peer)).find_map(of_obstacle));
    causes
}

/// Every rank that is left is in `MPI_Finalize`.
pub fn of_finalizing<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Vec<Finding<'a>> {
    let (dead, finalizing) =
        (job.numbers(waits.in_states(&[State::Dead])), job.numbers(waits.in_states(&[State::Finalizing])));
    vec![if dead.is_empty() {
        Finding::new(FindingKind::Transport, finalizing, Vec::new(), Detail::None)
    } else {
        Finding::new(FindingKind::Dead, dead, finalizing, Detail::None)
    }]
}

/// What stacks alone can say.
pub fn of_states<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Vec<Finding<'a>> {
    let kinds: [(_, &[State]); 3] = [
        (FindingKind::Dead, &[State::Dead]),
        (FindingKind::Finalized, &[State::Finalizing, State::Finished]),
        (FindingKind::OutsideMpi, &[State::Outside]),
    ];
    let causes = kinds
        .into_iter()
        .filter_map(|(kind, states)| cause(kind, Weight::Secondary, waits.in_states(states), Detail::None));
    with_victims(job, waits, causes.collect(), &vec![true; waits.graph.len()])
}
