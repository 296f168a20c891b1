//! Collectives that members are missing from, or disagree about.

use super::cause::{Cause, cause};
use super::stuck::StuckGraph;
use crate::analysis::graph::NodeId;
use crate::analysis::terms::{Callers, Detail, FindingKind, State};
use crate::analysis::waits::attendance::CallTally;
use crate::calls;
use crate::snapshot::{Communicator, Name, Purpose, Request};
use std::collections::{BTreeMap, HashSet};

impl<'a> StuckGraph<'a, '_> {
    fn is_in_collective(&self, index: usize) -> bool {
        let status = &self.waits.statuses[index];
        let call = status.thread.and_then(|thread| thread.blocked.as_ref());
        matches!(status.request, Some(Request::Collective { .. })) || call.is_some_and(|call| call.kind.is_collective())
    }

    fn root_given(&self, index: usize) -> Option<u32> {
        self.waits.statuses[index].thread?.blocked.as_ref()?.arguments.as_ref()?.collective.as_ref()?.root
    }

    /// The communicator that a rank waits to form, and the call.
    fn forming(&self, index: usize) -> Option<(&'a Communicator, &'a Name)> {
        let Some(Request::Collective { scope, collective }) = self.waits.statuses[index].request else { return None };
        (scope.purpose == Purpose::Forming).then_some((scope, &collective.call))
    }

    /// The tags that members have given, if all are forming the same group but not with one tag.
    fn differing_tags(&self, scope: &Communicator, members: &[usize]) -> Option<Vec<Callers>> {
        let mut by_tag: BTreeMap<_, Vec<u32>> = BTreeMap::new();
        for &member in members {
            let (own, call) = self.forming(member).filter(|(own, _)| own.group == scope.group)?;
            by_tag.entry((call, &own.name)).or_default().push(self.job.number(member));
        }
        let callers = |((call, tag), ranks): ((&Name, &Name), _)| Callers {
            call: call.clone(),
            root: None,
            tag: Some(tag.clone()),
            ranks,
        };
        let mut all: Vec<_> = by_tag.into_iter().map(callers).collect();
        all.sort_by_key(|callers| (std::cmp::Reverse(callers.ranks.len()), callers.ranks[0]));
        (all.len() > 1).then_some(all)
    }

    fn missing(&self, scope: &'a Communicator, call: &Name, missing: Vec<usize>) -> Option<Cause<'a>> {
        // Collectives entered in different orders are better told as a cycle.
        let is_secondary = missing.iter().all(|&index| self.is_in_collective(index))
            && (scope.purpose != Purpose::Forming || missing.iter().all(|&index| self.forming(index).is_some()));
        cause(FindingKind::CollectiveMissing, missing, Detail::Missing { scope, call: call.clone() })
            .map(|cause| Cause { is_secondary, ..cause })
    }

    fn mismatch(&self, scope: &'a Communicator, number: Option<u64>, callers: Vec<Callers>) -> Option<Cause<'a>> {
        let minority =
            callers[1..].iter().flat_map(|callers| &callers.ranks).filter_map(|&rank| self.job.index(rank)).collect();
        cause(FindingKind::CollectiveMismatch, minority, Detail::Mismatch { scope, number, callers })
    }

    /// `explained` gains the nodes whose cycles a mismatch accounts for.
    pub fn recorded_collectives(&self, causes: &mut Vec<Cause<'a>>, explained: &mut HashSet<NodeId>) {
        let (mut mismatched, mut mistagged) = (HashSet::new(), HashSet::new());
        for awaited in self.waits.collectives.iter().filter(|awaited| self.stuck[awaited.node as usize]) {
            let (scope, attendance) = (awaited.scope, &awaited.attendance);
            if let Some((number, callers)) = &attendance.mismatch {
                explained.insert(awaited.node);
                causes.extend(
                    mismatched.insert(scope.id).then(|| self.mismatch(scope, Some(*number), callers.clone())).flatten(),
                );
                continue;
            }
            if scope.purpose == Purpose::Forming
                && let Some(callers) = self.differing_tags(scope, &attendance.members)
            {
                explained.insert(awaited.node);
                causes.extend(mistagged.insert(scope.group).then(|| self.mismatch(scope, None, callers)).flatten());
                continue;
            }
            let missing = if attendance.missing.is_empty() { &attendance.unaccounted } else { &attendance.missing };
            if missing.iter().any(|&index| self.is_to_blame(index, awaited.node)) {
                causes.extend(self.missing(scope, awaited.call, missing.clone()));
            }
        }
    }

    /// Pairs of a waiter and a rank that it waits for. A wildcard, which the root of Open MPI's
    /// barrier waits on, is followed for its first waiter only, to keep this linear.
    fn waited_for(&self, waiters: impl Iterator<Item = usize>, through_wildcards: bool) -> Vec<(usize, usize)> {
        let (mut pairs, mut followed) = (Vec::new(), HashSet::new());
        for waiter in waiters {
            for target in self.waits.graph.targets(waiter as NodeId) {
                let is_shared = through_wildcards
                    || matches!(self.waits.statuses[waiter].request, Some(Request::Collective { .. }));
                let is_followed = is_shared && self.waits.rank_at(*target).is_none() && followed.insert(target);
                let nodes = if is_followed { self.waits.graph.targets(*target) } else { std::slice::from_ref(target) };
                pairs.extend(nodes.iter().filter_map(|&node| Some((waiter, self.waits.rank_at(node)?))));
            }
        }
        pairs
    }

    /// Without counts, a rank that is not in a collective may have left it instead of missing it.
    pub fn native_collectives(&self, causes: &mut Vec<Cause<'a>>, explained: &mut HashSet<NodeId>) {
        let mut entered = BTreeMap::new();
        for (index, status) in self
            .waits
            .statuses
            .iter()
            .enumerate()
            .filter(|&(index, _)| self.stuck[index] && self.is_in_collective(index))
        {
            let scope = match status.request {
                Some(Request::Operation { scope, .. }) => Some(scope),
                Some(Request::Collective { scope, .. }) => (!self.job.ranks[index].is_recorded()).then_some(scope),
                None => None,
            };
            if let (Some(scope), Some(call)) = (scope, status.thread.and_then(|thread| thread.call.as_ref())) {
                entered.entry(scope.id).or_insert((scope, Vec::new())).1.push((index, call));
            }
        }
        for (scope, inside) in entered.into_values() {
            let is_inside = |index: usize| inside.binary_search_by_key(&index, |(index, _)| *index).is_ok();
            let mut callers = CallTally::default();
            inside.iter().for_each(|(index, call)| callers.add(call, self.root_given(*index), self.job.number(*index)));
            let callers = callers.disagreement();
            let needs_everyone = callers.is_none() && calls::synchronises(inside[0].1);
            let mut absent = self.waited_for(inside.iter().map(|&(index, _)| index), needs_everyone);
            absent.retain(|&(_, target)| !is_inside(target));
            if absent.is_empty() {
                if let Some(callers) = callers {
                    explained.extend(inside.iter().map(|&(index, _)| index as NodeId));
                    causes.extend(self.mismatch(scope, None, callers));
                }
            } else if let Some(&(waiter, _)) =
                absent.iter().find(|&&(waiter, target)| self.is_to_blame(target, waiter as NodeId))
            {
                let call = inside[inside.partition_point(|(index, _)| *index < waiter)].1;
                let mut missing: Vec<_> = absent.iter().map(|&(_, target)| target).collect();
                if needs_everyone {
                    let is_elsewhere = |&index: &usize| {
                        !is_inside(index) && !matches!(self.waits.statuses[index].state, State::InMpi | State::Unread)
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
