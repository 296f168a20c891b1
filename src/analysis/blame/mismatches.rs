//! Collectives whose members disagree about the call or its arguments.

use super::cause::{Cause, Weight, cause};
use super::meetings::{Uncounted, Wildcards};
use super::stuck::StuckGraph;
use crate::analysis::dispute::{Amount, Argument, Camp, Dispute, Value, in_dispute, minority};
use crate::analysis::job::Job;
use crate::analysis::terms::{Callers, Detail, FindingKind};
use crate::analysis::waits::AwaitedCollective;
use crate::analysis::waits::arguments::Arguments;
use crate::analysis::waits::attendance::{Attendance, CallTally};
use crate::calls;
use crate::snapshot::{CallArguments, Collective, Communicator, Name, Purpose, Request};
use std::collections::{BTreeMap, BTreeSet};

fn breach<'a>(job: &Job, ranks: Vec<u32>, detail: Detail<'a>) -> Option<Cause<'a>> {
    cause(
        FindingKind::CollectiveMismatch,
        Weight::Breach,
        ranks.into_iter().filter_map(|rank| job.index(rank)).collect(),
        detail,
    )
}

fn of_calls<'a>(job: &Job, scope: &'a Communicator, number: Option<u64>, callers: Vec<Callers>) -> Option<Cause<'a>> {
    let accused = minority(&callers.iter().map(|callers| &callers.ranks[..]).collect::<Vec<_>>());
    breach(job, accused, Detail::Mismatch { scope, number, callers })
}

fn of_dispute<'a>(
    job: &Job,
    scope: &'a Communicator,
    number: Option<u64>,
    call: &Name,
    dispute: Dispute<'a>,
) -> Option<Cause<'a>> {
    breach(job, dispute.accused(), Detail::Arguments { scope, number, call: call.clone(), dispute: dispute.into() })
}

pub fn of_awaited<'a>(job: &Job, awaited: &AwaitedCollective<'a>) -> Option<Cause<'a>> {
    let Collective { number, call, .. } = awaited.collective;
    match (&awaited.attendance.mismatch, &awaited.dispute) {
        (Some((number, callers)), _) => of_calls(job, awaited.scope, Some(*number), callers.clone()),
        (None, Some(dispute)) => of_dispute(job, awaited.scope, Some(*number), call, dispute.clone()),
        (None, None) => None,
    }
}

/// What can hold up a collective that all have entered with sizes that agree: an earlier one's
/// left-over messages, or arguments that lead the members to different algorithms.
pub fn of_full<'a>(
    job: &Job<'a>,
    scope: &'a Communicator,
    collective: &Collective,
    attendance: &Attendance,
) -> Option<Cause<'a>> {
    let arguments = |number| Arguments::of(job, scope, &attendance.entered, number);
    let mut earlier = scope.collectives.iter().filter(|earlier| earlier.number < collective.number);
    let of_earlier = earlier.find_map(|earlier| Some((earlier, arguments(earlier.number).of_sizes()?)));
    let (collective, dispute) = of_earlier.or_else(|| Some((collective, arguments(collective.number).of_kinds()?)))?;
    of_dispute(job, scope, Some(collective.number), &collective.call, dispute)
}

impl<'a> StuckGraph<'a, '_> {
    /// The communicator that a rank waits to form, and the call.
    pub fn forming(&self, index: usize) -> Option<(&'a Communicator, &'a Name)> {
        let Some(Request::Collective { scope, collective }) = self.waits.statuses[index].request else { return None };
        (scope.purpose == Purpose::Forming).then_some((scope, &collective.call))
    }

    /// For members that are all forming the same group, but not with one tag.
    pub fn differing_tags(&self, scope: &'a Communicator, members: &[usize]) -> Option<Cause<'a>> {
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
        (all.len() > 1).then(|| of_calls(self.job, scope, None, all))?
    }

    fn frame_arguments(&self, index: usize) -> Option<&'a CallArguments> {
        self.waits.statuses[index].thread?.blocked.as_ref()?.arguments.as_deref()
    }

    /// For ranks that wait only for each other.
    pub fn uncounted_mismatch(&self, found: &Uncounted<'a>) -> Option<Cause<'a>> {
        let mut tally = CallTally::default();
        for &(index, call) in &found.inside {
            let root = self.frame_arguments(index).and_then(|given| given.collective.as_ref()?.root);
            tally.add(call, root, self.job.number(index));
        }
        let Some(callers) = tally.disagreement() else { return self.differing_counts(found) };
        // A few that are still in a call which others may leave early may be waiting for one that skipped it.
        let may_be_behind = |few: &&Callers| few.call != callers[0].call && !calls::synchronises(&few.call);
        let behind = callers[1..].iter().filter(may_be_behind).flat_map(|callers| &callers.ranks);
        let awaited = self.waited_for(behind.filter_map(|&rank| self.job.index(rank)), Wildcards::Ignored);
        let mut mismatch = of_calls(self.job, found.scope, None, callers)?;
        let others = awaited.into_iter().map(|(_, target)| target).filter(|target| !mismatch.ranks.contains(target));
        let suspects: BTreeSet<_> = others.take(2).collect();
        if suspects.len() == 1 {
            mismatch.ranks.extend(suspects);
        }
        Some(mismatch)
    }

    /// By the counts that survive in the calls' frames.
    pub fn differing_counts(&self, found: &Uncounted<'a>) -> Option<Cause<'a>> {
        let call = found.inside[0].1;
        if !calls::has_one_count(call) || found.inside.iter().any(|(_, other)| *other != call) {
            return None;
        }
        let given: Vec<_> = found.ranks().filter_map(|index| Some((index, self.frame_arguments(index)?))).collect();
        let has_sizes = given.iter().all(|(_, given)| given.bytes.is_some());
        let mut camps: BTreeMap<u64, Camp> = BTreeMap::new();
        for (index, &CallArguments { count, bytes, .. }) in given {
            let Some(key) = (if has_sizes { bytes } else { count }) else { continue };
            let value = Value::Amount(Amount { count, datatype: None, bytes });
            camps
                .entry(key)
                .or_insert(Camp { value, side: None, ranks: Vec::new() })
                .ranks
                .push(self.job.number(index));
        }
        of_dispute(self.job, found.scope, None, call, in_dispute(Argument::Count, camps.into_values().collect())?)
    }
}
