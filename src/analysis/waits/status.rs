//! Where a rank is, judged by its own threads alone.

use crate::analysis::occupation::{Holder, Occupation};
use crate::analysis::terms::{RankStatus, State};
use crate::snapshot::{
    Activity, BlockedCall, CallKind, Capabilities, Code, Phase, Place, Rank, Snapshot, Stack, Thread,
};
use std::cmp::Reverse;

/// A thread's call, if that may be waiting for other ranks.
pub fn waiting_call(thread: &Thread) -> Option<&BlockedCall> {
    thread.blocked.as_deref().filter(|call| call.kind != CallKind::Local && !call.engagement.is_elsewhere())
}

/// Whether a thread that does not wait in MPI is known to make no call unless another thread goes on.
fn is_dormant(snapshot: &Snapshot, rank: &Rank, thread: &Thread) -> bool {
    snapshot.place(thread) == Place::Helper || joins_waiting_thread(snapshot, rank, thread)
}

/// A program joins only threads of its own, so one that is joined is no helper, whatever its stack shows.
fn joins_waiting_thread(snapshot: &Snapshot, rank: &Rank, thread: &Thread) -> bool {
    // One that is runnable has seen the other thread end.
    let joins = |thread: &Thread| {
        snapshot.place(thread) == Place::Joining && thread.schedule.is_none_or(|own| own.state != 'R')
    };
    let joined = |thread: &&Thread| {
        let tid = thread.system_call.as_ref().filter(|_| joins(thread))?.joins?;
        rank.threads.iter().find(|other| other.tid == tid)
    };
    let last = std::iter::successors(Some(thread), joined).take(rank.threads.len() + 1).last().unwrap_or(thread);
    // Where it is not known whom it joins, as in a core file, that thread is judged by itself.
    joins(thread) && (joins(last) || waiting_call(last).is_some())
}

fn is_unknown(snapshot: &Snapshot, thread: &Thread) -> bool {
    snapshot.place(thread) == Place::Unknown && thread.blocked.is_none() && thread.kernel_work.is_none()
}

/// Of threads that do not wait in MPI, the one that is likeliest to hold its rank up.
fn most_telling<'a>(snapshot: &Snapshot, threads: impl Iterator<Item = &'a Thread> + Clone) -> Option<&'a Thread> {
    let occupation = |thread| Occupation::of(snapshot, thread);
    let foremost = threads.clone().min_by_key(|thread| {
        let waits_for_another = occupation(thread) == Some(Occupation::OtherThread);
        let is_librarys =
            !thread.busy && snapshot.stack(thread.stack).is_none_or(|stack| stack.users_frames().next().is_none());
        (
            thread.blocked.is_none(),
            is_unknown(snapshot, thread),
            is_librarys,
            waits_for_another,
            !thread.used_mpi,
            !thread.busy,
        )
    })?;
    let is_locked_out = |thread: &&'a Thread| occupation(thread).is_some_and(Occupation::is_locked_out);
    if !is_locked_out(&foremost) {
        return Some(foremost);
    }
    // The thread that has got furthest has taken the lock on its way.
    let depth = |thread: &Thread| snapshot.stack(thread.stack).map_or(0, users_depth);
    let holds_it = |thread| occupation(thread) == Some(Occupation::Lock(Holder::Itself));
    threads.filter(is_locked_out).min_by_key(|thread| (!holds_it(thread), Reverse(depth(thread))))
}

/// How many of the user's frames are inside the innermost parallel region, or on the whole stack.
fn users_depth(stack: &Stack) -> usize {
    let from_site = stack.frames.iter().skip_while(|frame| !frame.is_users());
    from_site.take_while(|frame| frame.code != Code::Runtime).filter(|frame| frame.is_users()).count()
}

/// `InMpi` becomes `Blocked` or `Polling` once its waits are known.
pub fn status<'a>(snapshot: &Snapshot, rank: &'a Rank) -> RankStatus<'a> {
    let inside = rank.threads.iter().find_map(|thread| Some((thread, waiting_call(thread)?)));
    // A thread that never used MPI may yet, if the thread level lets it.
    let any_may_call = inside.is_none() || !rank.capabilities.contains(Capabilities::ONE_THREAD_AT_A_TIME);
    let is_free = |thread: &&Thread| waiting_call(thread).is_none() && !is_dormant(snapshot, rank, thread);
    let may_call = |thread: &&Thread| thread.used_mpi || thread.blocked.is_some() || any_may_call;
    let outside = most_telling(snapshot, rank.threads.iter().filter(is_free).filter(may_call));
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
        None if outside.is_some_and(|thread| !is_unknown(snapshot, thread) || rank.is_recorded()) => State::Outside,
        None => State::Unread,
    };
    let thread = inside.map(|(thread, _)| thread).or(outside);
    let outside = match state {
        State::Outside => thread,
        State::InMpi => outside,
        _ => None,
    };
    RankStatus { state, thread, request: None, candidates: 0, holder: None, outside }
}
