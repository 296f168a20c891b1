//! What comes before any other finding, whatever the wait-for graph says.

use crate::analysis::job::Job;
use crate::analysis::terms::{Detail, Finding, FindingKind, State, Verdict};
use crate::analysis::waits::{Waits, waiting_call};
use crate::snapshot::{Activity, CallKind, Communicator, Rank, Request};
use std::collections::HashSet;

const IN_MPI: [State; 4] = [State::Blocked, State::Polling, State::InMpi, State::Finalizing];

fn with_the_rest_behind<'a>(
    job: &Job,
    waits: &Waits,
    kind: FindingKind,
    ranks: &[usize],
    detail: Detail<'a>,
) -> Option<Finding<'a>> {
    let victims = waits.in_states(&IN_MPI).into_iter().filter(|index| ranks.binary_search(index).is_err());
    (!ranks.is_empty()).then(|| Finding::new(kind, job.numbers(ranks.iter().copied()), job.numbers(victims), detail))
}

/// Puts them at the head of the findings of a job that does not move.
pub fn add_foremost<'a>(job: &Job<'a>, waits: &Waits<'a>, verdict: Verdict, findings: &mut Vec<Finding<'a>>) {
    if let Some(overlap) = overlap(job, waits) {
        findings.iter_mut().for_each(|finding| finding.is_consequence = true);
        findings.insert(0, overlap);
    }
    // A proven deadlock stays one when they are resumed.
    if let Some(stopped) = stopped(job, waits).filter(|_| verdict != Verdict::Deadlock) {
        let is_explained = |finding: &Finding| {
            finding.kind == FindingKind::Transport
                || (finding.kind == FindingKind::OutsideMpi && finding.ranks == stopped.ranks)
        };
        findings.retain(|finding| !is_explained(finding));
        findings.insert(0, stopped);
    }
}

fn stopped<'a>(job: &Job, waits: &Waits) -> Option<Finding<'a>> {
    let ranks: Vec<_> =
        (0..job.ranks.len()).filter(|&index| job.ranks[index].activity == Some(Activity::Stopped)).collect();
    let are_outside = ranks.iter().all(|&index| waits.state(index) == State::Outside);
    with_the_rest_behind(
        job,
        waits,
        if are_outside { FindingKind::OutsideMpi } else { FindingKind::Transport },
        &ranks,
        Detail::Stopped,
    )
}

/// The communicators of the collectives that a rank's threads are in, one for each thread.
fn collective_scopes(rank: &Rank) -> impl Iterator<Item = &Communicator> {
    let calls = rank.threads.iter().filter_map(waiting_call).filter(|call| call.kind == CallKind::Collective);
    calls.filter_map(|call| {
        let by_arguments = call.arguments.as_ref().and_then(|given| rank.scopes().nth(given.scope as usize));
        let by_recorder = || match rank.requests_of(call)?.first()? {
            Request::Collective { scope, .. } => Some(*scope),
            Request::Operation { .. } => None,
        };
        let by_elimination = || {
            let mut shared = rank.scopes().filter(|scope| scope.size > 1);
            shared.next().filter(|_| shared.next().is_none())
        };
        by_arguments.or_else(by_recorder).or_else(by_elimination)
    })
}

/// Only on a communicator where some rank now waits in a collective.
fn overlap<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Option<Finding<'a>> {
    let overlapping = |index: usize| {
        let (rank, mut seen) = (&job.ranks[index], HashSet::new());
        let now = collective_scopes(rank).filter(move |scope| rank.threads.len() > 1 && !seen.insert(scope.id));
        now.chain(rank.scopes().filter(|scope| scope.details.as_ref().is_some_and(|details| details.overlap.is_some())))
    };
    let mut found = (0..job.ranks.len()).flat_map(overlapping).peekable();
    found.peek()?;
    let awaited: HashSet<_> = job.ranks.iter().flat_map(collective_scopes).map(|scope| scope.id).collect();
    let scope = found.find(|scope| awaited.contains(&scope.id))?;
    let ranks: Vec<_> =
        (0..job.ranks.len()).filter(|&index| overlapping(index).any(|own| own.id == scope.id)).collect();
    with_the_rest_behind(job, waits, FindingKind::CollectiveMismatch, &ranks, Detail::Overlap { scope })
}

/// `None` unless some ranks are in `MPI_Init`, and others have not come to it.
pub fn of_starting<'a>(job: &Job<'a>, waits: &Waits<'a>) -> Option<(Verdict, Vec<Finding<'a>>)> {
    let is_in_init = |&index: &usize| {
        waits.statuses[index].thread.and_then(waiting_call).is_some_and(|call| call.kind == CallKind::Init)
    };
    let in_mpi = waits.in_states(&IN_MPI);
    if in_mpi.is_empty() || !in_mpi.iter().all(is_in_init) {
        return None;
    }
    let gone: Vec<_> = (0..job.ranks.len()).filter(|&index| job.ranks[index].absent || job.ranks[index].dead).collect();
    let gone = with_the_rest_behind(job, waits, FindingKind::Dead, &gone, Detail::BeforeInit);
    let verdict = if gone.is_some() { Verdict::Stalled } else { Verdict::Waiting };
    let late = with_the_rest_behind(
        job,
        waits,
        FindingKind::OutsideMpi,
        &waits.in_states(&[State::Outside]),
        Detail::BeforeInit,
    );
    Some((verdict, gone.into_iter().chain(late).collect::<Vec<_>>())).filter(|(_, findings)| !findings.is_empty())
}
