//! A job in which no rank is in MPI.

use crate::analysis::job::Job;
use crate::analysis::occupation::Occupation;
use crate::analysis::terms::{Detail, Finding, FindingKind, State, Verdict};
use crate::analysis::waits::Waits;
use crate::snapshot::{Activity, Place, Thread};
use std::collections::HashMap;

/// `None` unless every rank that was read is outside MPI.
pub fn of_all_outside<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Option<(Verdict, Vec<Finding<'a>>)> {
    let outside = waits.in_states(&[State::Outside]);
    if outside.is_empty() || outside.len() + waits.in_states(&[State::Unread]).len() < job.ranks.len() {
        return None;
    }
    let is_stalled = outside.len() as u32 == job.size && outside.iter().all(|&index| is_locked_up(job, index));
    let (ranks, victims) = odd_and_usual(job, waits, outside);
    let detail = if victims.is_empty() { Detail::None } else { Detail::Apart };
    let finding = Finding::new(FindingKind::OutsideMpi, job.numbers(ranks), job.numbers(victims), detail);
    Some((if is_stalled { Verdict::Stalled } else { Verdict::Unknown }, vec![finding]))
}

/// Whether a thread waits for a lock, and no other does anything but wait for threads.
fn is_locked_up(job: &Job, index: usize) -> bool {
    let rank = &job.ranks[index];
    let is_programs = |thread: &&Thread| job.snapshot.place(thread) != Place::Helper;
    let mut occupations = rank.threads.iter().filter(is_programs).map(|thread| Occupation::of(job.snapshot, thread));
    let is_locked_out = |occupation: Option<Occupation>| occupation.is_some_and(Occupation::is_locked_out);
    rank.activity == Some(Activity::Still)
        && occupations.clone().any(is_locked_out)
        && occupations.all(|occupation| is_locked_out(occupation) || occupation == Some(Occupation::OtherThread))
}

/// The usual ranks are at one line that more than half share. If there is none, or all are there, all are odd.
fn odd_and_usual(job: &Job, waits: &Waits, ranks: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
    let site = |index: usize| job.snapshot.site(waits.statuses[index].thread?.stack);
    let mut counts = HashMap::new();
    ranks.iter().filter_map(|&index| site(index)).for_each(|site| *counts.entry(site).or_insert(0) += 1);
    match counts.into_iter().find(|&(_, count)| 2 * count > ranks.len() && count < ranks.len()) {
        Some((usual, _)) => ranks.into_iter().partition(|&index| site(index) != Some(usual)),
        None => (ranks, Vec::new()),
    }
}
