//! Where a rank stands, judged by its own threads alone.

use super::job::Job;
use super::{Standing, State};
use crate::calls::{self, CallKind};
use crate::snapshot::{Activity, Capabilities, Phase, Place, Rank, Thread};

pub fn kind(thread: &Thread) -> Option<CallKind> {
    if thread.polling { Some(CallKind::Poll) } else { thread.call.as_deref().map(calls::kind) }
}

pub fn is_in_mpi(job: &Job, thread: &Thread) -> bool {
    kind(thread).map_or(job.snapshot.place(thread) == Place::Mpi, |kind| kind != CallKind::Local)
}

/// `InMpi` becomes `Blocked` once its waits are known.
pub fn standing<'a>(job: &Job, rank: &'a Rank) -> Standing<'a> {
    let place = |thread: &Thread| job.snapshot.place(thread);
    let inside = rank.threads.iter().find(|thread| is_in_mpi(job, thread));
    // A thread that never used MPI may yet, if the thread level lets it.
    let may_call = inside.is_none() || !rank.capabilities.contains(Capabilities::ONE_THREAD_AT_A_TIME);
    let others = rank
        .threads
        .iter()
        .filter(|thread| !is_in_mpi(job, thread) && !matches!(place(thread), Place::Helper | Place::Joining));
    let outside = others
        .filter(|thread| thread.used_mpi || may_call)
        .min_by_key(|thread| (!thread.used_mpi, place(thread) == Place::Unknown));
    let is_ending =
        |thread: &Thread| kind(thread).map_or(rank.phase == Some(Phase::Finalizing), |kind| kind == CallKind::Finalize);
    let state = match inside {
        _ if rank.dead => State::Dead,
        _ if rank.phase == Some(Phase::Finished) => State::Finished,
        _ if rank.activity == Some(Activity::Moved) => State::Progressing,
        Some(_) if rank.phase == Some(Phase::Held) => State::Outside,
        Some(thread) if is_ending(thread) => State::Finalizing,
        Some(_) => State::InMpi,
        None if outside.is_some_and(|thread| place(thread) != Place::Unknown || rank.is_recorded()) => State::Outside,
        None => State::Unread,
    };
    let thread = inside.or(outside);
    let outside = match state {
        State::Outside => thread,
        State::InMpi => outside,
        _ => None,
    };
    Standing { state, thread, subject: None, candidates: 0, outside }
}
