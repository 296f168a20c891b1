//! Where a rank is, judged by its own threads alone.

use crate::analysis::terms::{RankStatus, State};
use crate::snapshot::{Activity, BlockedCall, CallKind, Capabilities, Phase, Place, Rank, Snapshot, Thread};

/// A thread's call, if that may be waiting for other ranks.
pub fn waiting_call(thread: &Thread) -> Option<&BlockedCall> {
    thread.blocked.as_deref().filter(|call| call.kind != CallKind::Local && !call.engagement.is_elsewhere())
}

/// Whether a thread that does not wait in MPI is known to make no call unless another thread goes on.
fn is_dormant(snapshot: &Snapshot, thread: &Thread) -> bool {
    match snapshot.place(thread) {
        Place::Helper => true,
        // One that is runnable has seen the other thread end.
        Place::Joining => thread.schedule.is_none_or(|schedule| schedule.state != 'R'),
        _ => false,
    }
}

/// `InMpi` becomes `Blocked` or `Polling` once its waits are known.
pub fn status<'a>(snapshot: &Snapshot, rank: &'a Rank) -> RankStatus<'a> {
    let inside = rank.threads.iter().find_map(|thread| Some((thread, waiting_call(thread)?)));
    // A thread that never used MPI may yet, if the thread level lets it.
    let any_may_call = inside.is_none() || !rank.capabilities.contains(Capabilities::ONE_THREAD_AT_A_TIME);
    let is_unknown = |thread: &Thread| snapshot.place(thread) == Place::Unknown && thread.blocked.is_none();
    let outside = rank
        .threads
        .iter()
        .filter(|thread| waiting_call(thread).is_none() && !is_dormant(snapshot, thread))
        .filter(|thread| thread.used_mpi || thread.blocked.is_some() || any_may_call)
        .min_by_key(|thread| (thread.blocked.is_none(), !thread.used_mpi, !thread.busy, is_unknown(thread)));
    let is_ending = |thread: &Thread, call: &BlockedCall| {
        let is_unnamed = thread.call.is_none() && call.kind == CallKind::Other;
        call.kind == CallKind::Finalize || (is_unnamed && rank.phase == Some(Phase::Finalizing))
    };
    let state = match inside {
        _ if rank.dead => State::Dead,
        _ if rank.phase == Some(Phase::Finished) => State::Finished,
        _ if rank.activity == Some(Activity::Moved) => State::Progressing,
        Some(_) if rank.phase == Some(Phase::Held) => State::Outside,
        Some((thread, call)) if is_ending(thread, call) => State::Finalizing,
        Some(_) => State::InMpi,
        None if outside.is_some_and(|thread| !is_unknown(thread) || rank.is_recorded()) => State::Outside,
        None => State::Unread,
    };
    let thread = inside.map(|(thread, _)| thread).or(outside);
    let outside = match state {
        State::Outside => thread,
        State::InMpi => outside,
        _ => None,
    };
    RankStatus { state, thread, request: None, candidates: 0, outside }
}
