//! Tells the causes of a hang from its victims.

use super::collectives::Camps;
use super::cycles::Cycles;
use super::graph::{Graph, NodeId};
use super::job::Job;
use super::waits::Waits;
use super::{Detail, Finding, FindingKind, NearMiss, State, Subject};
use crate::calls::{self, CallKind};
use crate::snapshot::{Communicator, Name, OperationFlags};
use std::collections::{BTreeMap, HashMap, HashSet};

/// A finding before its victims are known.
struct Cause<'a> {
    kind: FindingKind,
    ranks: Vec<usize>,
    detail: Detail<'a>,
    /// It is true, but explains less than the others.
    is_secondary: bool,
}

fn cause<'a>(kind: FindingKind, ranks: Vec<usize>, detail: Detail<'a>) -> Option<Cause<'a>> {
    (!ranks.is_empty()).then_some(Cause { kind, ranks, detail, is_secondary: false })
}

fn in_states(waits: &Waits, states: &[State]) -> Vec<usize> {
    (0..waits.standings.len()).filter(|&index| states.contains(&waits.standings[index].state)).collect()
}

/// A victim goes to the first finding of each kind that it waits for, which keeps this linear.
fn with_victims<'a>(job: &Job, waits: &Waits, mut causes: Vec<Cause<'a>>, within: &[bool]) -> Vec<Finding<'a>> {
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

/// The stuck part of the graph, and its cycles.
struct Knot<'a, 'b> {
    job: &'b Job<'a>,
    waits: &'b Waits<'a>,
    stuck: &'b [bool],
    cycles: Cycles,
}

pub fn of_stuck<'a>(
    job: &Job<'a>,
    waits: &Waits<'a>,
    near_misses: &[NearMiss<'a>],
    stuck: &[bool],
) -> Vec<Finding<'a>> {
    let knot = Knot { job, waits, stuck, cycles: Cycles::new(&waits.graph, stuck) };
    let mut causes = Vec::new();
    let mut explained = HashSet::new();
    knot.recorded_collectives(&mut causes, &mut explained);
    knot.native_collectives(&mut causes, &mut explained);
    // A collective needs all its members, though its algorithm may be waiting for only one.
    let missing = causes.iter().filter(|cause| cause.kind == FindingKind::CollectiveMissing);
    let missing: HashSet<_> = missing.flat_map(|cause| cause.ranks.iter().copied()).collect();
    let is_waited_for = |index: &usize| {
        missing.contains(index) || waits.graph.waiters(*index as NodeId).iter().any(|&waiter| stuck[waiter as usize])
    };
    let ended = in_states(waits, &[State::Finalizing, State::Finished]);
    causes.extend(cause(
        FindingKind::Finalized,
        ended.into_iter().filter(|&index| stuck[index]).filter(is_waited_for).collect(),
        Detail::None,
    ));
    let dead = in_states(waits, &[State::Dead]);
    let is_secondary = !dead.iter().any(is_waited_for);
    causes.extend(cause(FindingKind::Dead, dead, Detail::None).map(|cause| Cause { is_secondary, ..cause }));
    let transfers = waits.transfers.iter().filter(|(index, _)| stuck[*index]);
    let transferring: HashSet<_> = transfers.flat_map(|(index, peers)| peers.iter().chain([index]).copied()).collect();
    causes.extend(cause(FindingKind::Transport, transferring.into_iter().collect(), Detail::None));
    for nodes in knot.cycles.causes.iter().filter(|nodes| !nodes.iter().any(|node| explained.contains(node))) {
        let ranks = nodes.iter().filter_map(|&node| waits.rank_at(node)).collect();
        causes.extend(cause(FindingKind::Cycle, ranks, Detail::None));
    }
    let is_relevant = |miss: &NearMiss, sender: usize, receiver: usize| {
        (stuck[receiver] && waits.is_awaited(miss.receive) && knot.is_to_blame(sender, receiver as NodeId))
            || (stuck[sender]
                && miss.send.is_some_and(|send| waits.is_awaited(send))
                && knot.is_to_blame(receiver, sender as NodeId))
    };
    causes.extend(near_miss_causes(job, near_misses, is_relevant));
    with_victims(job, waits, causes, stuck)
}

impl<'a> Knot<'a, '_> {
    fn has_ended(&self, index: usize) -> bool {
        matches!(self.waits.standings[index].state, State::Finalizing | State::Finished | State::Dead)
    }

    /// Whether a rank keeps a waiter waiting by its own doing, and is not just held up elsewhere.
    fn is_to_blame(&self, index: usize, waiter: NodeId) -> bool {
        self.has_ended(index) || self.cycles.hold_each_other_up(index as NodeId, waiter)
    }

    fn is_in_collective(&self, index: usize) -> bool {
        let standing = &self.waits.standings[index];
        matches!(standing.subject, Some(Subject::Collective { .. }))
            || standing
                .thread
                .and_then(|thread| thread.call.as_deref())
                .is_some_and(|call| calls::kind(call) == CallKind::Collective)
    }

    fn missing(&self, scope: &'a Communicator, call: &Name, missing: Vec<usize>) -> Option<Cause<'a>> {
        // Collectives entered in different orders are better told as a cycle.
        let is_secondary = missing.iter().all(|&index| self.is_in_collective(index));
        cause(FindingKind::CollectiveMissing, missing, Detail::Missing { scope, call: call.clone() })
            .map(|cause| Cause { is_secondary, ..cause })
    }

    fn mismatch(&self, scope: &'a Communicator, number: Option<u64>, camps: Vec<super::Camp>) -> Option<Cause<'a>> {
        let minority =
            camps[1..].iter().flat_map(|camp| &camp.ranks).filter_map(|&rank| self.job.index(rank)).collect();
        cause(FindingKind::CollectiveMismatch, minority, Detail::Mismatch { scope, number, camps })
    }

    /// `explained` gains the nodes whose cycles a mismatch accounts for.
    fn recorded_collectives(&self, causes: &mut Vec<Cause<'a>>, explained: &mut HashSet<NodeId>) {
        let mut mismatched = HashSet::new();
        for gathering in self.waits.gatherings.iter().filter(|gathering| self.stuck[gathering.node as usize]) {
            let (scope, attendance) = (gathering.scope, &gathering.attendance);
            if let Some((number, camps)) = &attendance.mismatch {
                explained.insert(gathering.node);
                causes.extend(
                    mismatched.insert(scope.id).then(|| self.mismatch(scope, Some(*number), camps.clone())).flatten(),
                );
            } else if attendance.missing.iter().any(|&index| self.is_to_blame(index, gathering.node)) {
                causes.extend(self.missing(scope, gathering.call, attendance.missing.clone()));
            }
        }
    }

    /// Pairs of a waiter and a rank that it waits for. A wildcard, which the root of Open MPI's
    /// barrier waits on, is followed for its first waiter only, to keep this linear.
    fn waited_for(&self, waiters: impl Iterator<Item = usize>, through_wildcards: bool) -> Vec<(usize, usize)> {
        let (mut pairs, mut followed) = (Vec::new(), HashSet::new());
        for waiter in waiters {
            for target in self.waits.graph.targets(waiter as NodeId) {
                let is_followed = through_wildcards && self.waits.rank_at(*target).is_none() && followed.insert(target);
                let nodes = if is_followed { self.waits.graph.targets(*target) } else { std::slice::from_ref(target) };
                pairs.extend(nodes.iter().filter_map(|&node| Some((waiter, self.waits.rank_at(node)?))));
            }
        }
        pairs
    }

    /// Without counts, a rank that is not in a collective may have left it instead of missing it.
    fn native_collectives(&self, causes: &mut Vec<Cause<'a>>, explained: &mut HashSet<NodeId>) {
        let mut entered = BTreeMap::new();
        for (index, standing) in self
            .waits
            .standings
            .iter()
            .enumerate()
            .filter(|&(index, _)| self.stuck[index] && self.is_in_collective(index))
        {
            if let (Some(Subject::Operation { scope, .. }), Some(call)) =
                (standing.subject, standing.thread.and_then(|thread| thread.call.as_ref()))
            {
                entered.entry(scope.id).or_insert((scope, Vec::new())).1.push((index, call));
            }
        }
        for (scope, inside) in entered.into_values() {
            let is_inside = |index: usize| inside.binary_search_by_key(&index, |(index, _)| *index).is_ok();
            let mut camps = Camps::default();
            inside.iter().for_each(|(index, call)| camps.add(call, None, self.job.number(*index)));
            let camps = camps.disagreement();
            let needs_everyone = camps.is_none() && calls::synchronises(inside[0].1);
            let mut absent = self.waited_for(inside.iter().map(|&(index, _)| index), needs_everyone);
            absent.retain(|&(_, target)| !is_inside(target));
            if absent.is_empty() {
                if let Some(camps) = camps {
                    explained.extend(inside.iter().map(|&(index, _)| index as NodeId));
                    causes.extend(self.mismatch(scope, None, camps));
                }
            } else if let Some(&(waiter, _)) =
                absent.iter().find(|&&(waiter, target)| self.is_to_blame(target, waiter as NodeId))
            {
                let call = inside[inside.partition_point(|(index, _)| *index < waiter)].1;
                let mut missing: Vec<_> = absent.iter().map(|&(_, target)| target).collect();
                if needs_everyone {
                    let is_elsewhere = |&index: &usize| {
                        !is_inside(index) && !matches!(self.waits.standings[index].state, State::InMpi | State::Unread)
                    };
                    missing.extend(self.job.all_members(scope).0.into_iter().filter(is_elsewhere));
                }
                missing.sort_unstable();
                missing.dedup();
                causes.extend(self.missing(scope, call, missing));
            }
        }
    }
}

/// One for each pair of ranks and kind.
fn near_miss_causes<'a>(
    job: &Job,
    near_misses: &[NearMiss<'a>],
    is_relevant: impl Fn(&NearMiss, usize, usize) -> bool,
) -> Vec<Cause<'a>> {
    let mut seen = HashSet::new();
    let as_cause = |miss: &NearMiss<'a>| {
        let (sender, receiver) = job
            .index(miss.sender)
            .zip(job.index(miss.receiver))
            .filter(|&(sender, receiver)| is_relevant(miss, sender, receiver))?;
        let kind = if std::ptr::eq(miss.sent_on, miss.received_on) {
            FindingKind::TagMismatch
        } else {
            FindingKind::CommunicatorMismatch
        };
        // A probe is often meant for another message than the one that is there.
        let is_secondary = miss.receive.flags.contains(OperationFlags::PROBE) && miss.send.is_some();
        let cause = Cause { kind, ranks: vec![sender, receiver], detail: Detail::NearMiss(*miss), is_secondary };
        seen.insert((kind, sender.min(receiver), sender.max(receiver))).then_some(cause)
    };
    near_misses.iter().filter_map(as_cause).collect()
}

/// `None` unless some rank is held up by one that is outside MPI.
pub fn of_waiting<'a>(job: &Job<'a>, waits: &Waits<'a>, near_misses: &[NearMiss<'a>]) -> Option<Vec<Finding<'a>>> {
    let everything = vec![true; waits.graph.len()];
    let waiters = in_states(waits, &[State::Blocked, State::Polling]);
    let finalizing = in_states(waits, &[State::Finalizing]);
    // `MPI_Finalize` waits for everyone.
    let is_only_finalize = waiters.is_empty() && !finalizing.is_empty() && in_states(waits, &[State::InMpi]).is_empty();
    let starts = if is_only_finalize { (0..job.ranks.len()).collect() } else { waiters };
    let reached =
        waits.graph.spread(starts.into_iter().map(|index| index as NodeId), Graph::targets, &mut everything.clone());
    let outside = reached
        .into_iter()
        .filter_map(|node| waits.rank_at(node))
        .filter(|&index| waits.standings[index].outside.is_some());
    let mut causes = vec![cause(FindingKind::OutsideMpi, outside.collect(), Detail::None)?];
    let is_relevant =
        |miss: &NearMiss, sender: usize, _| waits.is_awaited(miss.receive) && waits.standings[sender].outside.is_some();
    let others = near_miss_causes(job, near_misses, is_relevant).into_iter().chain(cause(
        FindingKind::Dead,
        in_states(waits, &[State::Dead]),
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
        (job.numbers(in_states(waits, &[State::Dead])), job.numbers(in_states(waits, &[State::Finalizing])));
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
    let causes = kinds.into_iter().filter_map(|(kind, states)| cause(kind, in_states(waits, states), Detail::None));
    with_victims(job, waits, causes.collect(), &vec![true; waits.graph.len()])
}
