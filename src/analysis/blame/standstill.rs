//! Gathers the causes of a standstill, and drops those that others explain.

use super::cause::{Cause, Weight, cause};
use super::meetings::Meeting;
use super::mismatches;
use super::near_misses::near_miss_causes;
use super::stuck::StuckGraph;
use crate::analysis::graph::NodeId;
use crate::analysis::terms::{Detail, FindingKind, NearMiss};
use crate::analysis::waits::arguments::Arguments;
use crate::calls;
use crate::snapshot::Purpose;
use std::collections::HashSet;

/// What is found of the collectives that stuck ranks are in.
#[derive(Default)]
struct Collectives<'a> {
    mismatches: Vec<Cause<'a>>,
    /// The nodes whose cycles and transfers a mismatch accounts for.
    explained: HashSet<NodeId>,
    meetings: Vec<Meeting<'a>>,
}

impl<'a> StuckGraph<'a, '_> {
    pub fn causes(&self) -> Vec<Cause<'a>> {
        let mut collectives = Collectives::default();
        self.add_recorded(&mut collectives);
        self.add_uncounted(&mut collectives);
        let Collectives { mismatches: mut causes, mut explained, meetings } = collectives;
        causes.extend(self.absences(&meetings));
        causes.extend(self.ended_causes(&meetings));
        causes.extend(self.message_causes());
        causes.extend(near_miss_causes(self.job, &self.waits.near_misses, |miss, sender, receiver| {
            self.weigh(miss, sender, receiver)
        }));
        causes.extend(self.transport(&explained));
        // These say of a cycle all that naming its ranks would, and more.
        let tells_of_cycle = |cause: &&Cause| match cause.detail {
            Detail::Message(_) => cause.weight < Weight::LooseNearMiss,
            _ => matches!(cause.detail, Detail::Crossed(_) | Detail::NoSender { .. }),
        };
        explained
            .extend(causes.iter().filter(tells_of_cycle).flat_map(|cause| &cause.ranks).map(|&index| index as NodeId));
        for nodes in self.cycles.causes.iter().filter(|nodes| !nodes.iter().any(|node| explained.contains(node))) {
            let ranks = nodes.iter().filter_map(|&node| self.waits.rank_at(node)).collect();
            causes.extend(cause(FindingKind::Cycle, Weight::Cycle, ranks, Detail::None));
        }
        if causes.is_empty() {
            causes.extend(self.last_resort());
        }
        self.mark_consequences(&mut causes);
        causes
    }

    /// For a wildcard, some of whose senders have ended while the others wait for its rank.
    fn last_resort(&self) -> Option<Cause<'a>> {
        let cycles = self.waits.graph.cycles(|from, to| self.stuck[from as usize] && self.stuck[to as usize]);
        let on_cycles = cycles.iter().flatten().filter_map(|&node| self.waits.rank_at(node)).collect();
        let ended = || (0..self.job.ranks.len()).filter(|&index| self.waits.has_ended(index)).collect();
        cause(FindingKind::Cycle, Weight::Cycle, on_cycles, Detail::None)
            .or_else(|| cause(FindingKind::Finalized, Weight::Finalized, ended(), Detail::None))
    }

    fn add_recorded(&self, found: &mut Collectives<'a>) {
        let (mut mismatched, mut mistagged) = (HashSet::new(), HashSet::new());
        for awaited in self.waits.collectives.iter().filter(|awaited| self.stuck[awaited.node as usize]) {
            let (scope, attendance) = (awaited.scope, &awaited.attendance);
            let is_forming = scope.purpose == Purpose::Forming;
            let of_tags = || is_forming.then(|| self.differing_tags(scope, &attendance.members)).flatten();
            if let Some(mismatch) = mismatches::of_awaited(self.job, awaited).or_else(of_tags) {
                let is_new = if is_forming { mistagged.insert(scope.group) } else { mismatched.insert(scope.id) };
                found.explained.insert(awaited.node);
                found.mismatches.extend(is_new.then_some(mismatch));
                continue;
            }
            let mut absent =
                if attendance.missing.is_empty() { attendance.unaccounted.clone() } else { attendance.missing.clone() };
            absent.sort_unstable();
            let (call, inside, entered) =
                (&awaited.collective.call, attendance.inside.clone(), attendance.entered.len());
            found.meetings.push(Meeting { scope, call, inside, entered, absent, is_whole: true, node: awaited.node });
        }
        for (scope, collective, attendance) in &self.waits.full_collectives {
            let is_stuck = attendance.inside.iter().any(|&index| self.stuck[index]);
            if let Some(mismatch) =
                is_stuck.then(|| mismatches::of_full(self.job, scope, collective, attendance)).flatten()
            {
                found.explained.extend(attendance.inside.iter().map(|&index| index as NodeId));
                found.mismatches.extend(mismatched.insert(scope.id).then_some(mismatch));
            }
        }
    }

    /// Without counts, a rank that is not in a collective may have left it instead of missing it.
    fn add_uncounted(&self, found: &mut Collectives<'a>) {
        for uncounted in self.uncounted() {
            let meeting = self.meeting_of(&uncounted);
            let mismatch = match &meeting {
                None => self.uncounted_mismatch(&uncounted),
                // Those that are in such a call are in the same one.
                Some(meeting) => calls::synchronises(meeting.call).then(|| self.differing_counts(&uncounted)).flatten(),
            };
            found.explained.extend(uncounted.ranks().filter(|_| mismatch.is_some()).map(|index| index as NodeId));
            found.mismatches.extend(mismatch);
            found.meetings.extend(meeting);
        }
    }

    fn weigh(&self, miss: &NearMiss, sender: usize, receiver: usize) -> Option<Weight> {
        let waits_for = |waiter: usize, other: usize| self.stuck[waiter] && self.is_to_blame(other, waiter as NodeId);
        let is_relevant = (self.waits.is_awaited(miss.receive) && waits_for(receiver, sender))
            || (miss.send.is_some_and(|send| self.waits.is_awaited(send)) && waits_for(sender, receiver));
        is_relevant.then_some(Weight::NearMiss)
    }

    fn transport(&self, explained: &HashSet<NodeId>) -> Option<Cause<'a>> {
        let transfers = self
            .waits
            .transfers
            .iter()
            .filter(|(index, _)| self.stuck[*index] && !explained.contains(&(*index as NodeId)));
        let ranks: Vec<_> = transfers.flat_map(|(index, peers)| peers.iter().chain([index]).copied()).collect();
        let agreed = self.waits.full_collectives.iter().find(|(scope, collective, attendance)| {
            let are_compared = || {
                Arguments::of(self.job, scope, &attendance.entered, collective.number).count()
                    == attendance.members.len()
            };
            ranks.first().is_some_and(|first| attendance.inside.contains(first))
                && (calls::stem(&collective.call) == "Barrier" || are_compared())
        });
        let detail = agreed
            .map_or(Detail::None, |(scope, collective, _)| Detail::Agreed { scope, call: collective.call.clone() });
        cause(FindingKind::Transport, Weight::Transport, ranks, detail)
    }

    /// Once the best cause of a cycle is known, that its other ranks miss collectives or messages is no news.
    fn mark_consequences(&self, causes: &mut [Cause]) {
        let Some(best) = causes.iter().min_by_key(|cause| cause.weight) else { return };
        let (weight, first) = (best.weight, best.ranks[0]);
        let is_of_same_hang = |index: &usize| {
            self.waits.has_ended(*index) || self.is_to_blame(*index, first as NodeId) || self.waits.has_ended(first)
        };
        for cause in causes.iter_mut().filter(|cause| cause.weight > weight && cause.ranks.iter().all(is_of_same_hang))
        {
            let is_vague = matches!(cause.kind, FindingKind::CollectiveMissing | FindingKind::Finalized)
                || cause.weight == Weight::GoneOn;
            let is_its_cycle = cause.weight == Weight::Cycle && cause.ranks.binary_search(&first).is_ok();
            if is_vague
                || is_its_cycle
                || (cause.weight == Weight::LooseNearMiss && matches!(cause.detail, Detail::Message(_)))
            {
                cause.weight = Weight::Consequence;
            }
        }
    }
}
