//! Compares two looks at a live job. One look proves nothing, as messages in flight are invisible.

use crate::calls::{self, CallKind};
use crate::snapshot::{Activity, Frame, QueueKind, Rank, Snapshot, Thread};

/// A spinning thread has had its chance after this much processor time, or this many turns.
const ENOUGH_TICKS: u64 = 2;
const ENOUGH_SWITCHES: u64 = 40;
/// Among more requests than this, one left over hardly matters.
const MAX_COMPARED: usize = 64;

/// Notes in `later` what each rank has done since `earlier`, which must have been finished
/// on every node before `later` was begun on any.
pub fn compare(earlier: &Snapshot, later: &mut Snapshot) {
    for index in 0..later.ranks.len() {
        let now = &later.ranks[index];
        let before = now.rank.and_then(|rank| earlier.position(rank)).map(|index| &earlier.ranks[index]);
        let Some(before) =
            before.filter(|before| before.pid == now.pid && !before.threads.is_empty() && !now.threads.is_empty())
        else {
            continue;
        };
        let activity =
            if has_moved((earlier, before), (later, now)) { Activity::Moved } else { stillness(before, now) };
        let (is_recorded, now) = (now.is_recorded(), &mut later.ranks[index]);
        now.activity = Some(activity);
        for thread in &mut now.threads {
            let Some(past) = same_thread(before, thread) else { continue };
            thread.polling = if is_recorded { thread.polls != past.polls } else { is_poll(thread) || is_poll(past) };
            // An awaited request is on the stack at both looks, and a left-over pointer often is not.
            let was_named = |request: &u64| past.requests.contains(request);
            if activity == Activity::Still
                && thread.requests.len() <= MAX_COMPARED
                && thread.requests.iter().any(was_named)
            {
                thread.requests.retain(was_named);
            }
        }
    }
}

/// Whether the later look should be taken again, later still.
pub fn is_inconclusive(snapshot: &Snapshot) -> bool {
    let has = |activity| snapshot.ranks.iter().any(|rank| rank.activity == Some(activity));
    // Without a count, only catching a rank elsewhere shows that it moves.
    let uncounted = snapshot.ranks.iter().any(|rank| rank.progress.is_none() && rank.threads.iter().any(is_waiting));
    // `MPI_Wait` has one request, and another look may tell which.
    let is_ambiguous = |thread: &Thread| kind(thread) == Some(CallKind::WaitOne) && thread.requests.len() > 1;
    let ambiguous = snapshot.ranks.iter().flat_map(|rank| &rank.threads).any(is_ambiguous);
    has(Activity::Starved) || ((uncounted || ambiguous) && !has(Activity::Moved))
}

fn kind(thread: &Thread) -> Option<CallKind> {
    thread.call.as_deref().map(calls::kind)
}

fn is_poll(thread: &Thread) -> bool {
    kind(thread) == Some(CallKind::Poll)
}

fn is_waiting(thread: &Thread) -> bool {
    !matches!(kind(thread), None | Some(CallKind::Poll | CallKind::Local | CallKind::Finalize))
}

fn same_thread<'a>(rank: &'a Rank, thread: &Thread) -> Option<&'a Thread> {
    rank.threads.iter().find(|other| other.tid == thread.tid)
}

fn has_moved((earlier, before): (&Snapshot, &Rank), (later, now): (&Snapshot, &Rank)) -> bool {
    fn calls<'a>(snapshot: &'a Snapshot, rank: &'a Rank) -> Vec<(i32, Option<&'a str>, Option<&'a Frame>)> {
        let waiting = rank.threads.iter().filter(|thread| is_waiting(thread));
        waiting.map(|thread| (thread.tid, thread.call.as_deref(), snapshot.site(thread.stack))).collect()
    }
    fn queues(rank: &Rank) -> impl Iterator<Item = impl PartialEq> {
        rank.scopes().flat_map(|scope| QueueKind::ALL.map(|kind| (scope.queue(kind), scope.internal(kind))))
    }
    if before.progress != now.progress || before.phase != now.phase {
        return true;
    }
    // The recorder counts everything. An MPI's own count misses what bypasses its messages.
    !now.is_recorded() && (calls(earlier, before) != calls(later, now) || !queues(before).eq(queues(now)))
}

fn stillness(before: &Rank, now: &Rank) -> Activity {
    let schedules = |thread: &Thread| thread.schedule.zip(same_thread(before, thread)?.schedule);
    let is_starved = |thread: &Thread| {
        schedules(thread).is_none_or(|(now, past)| {
            let has_run = now.cpu_ticks.wrapping_sub(past.cpu_ticks) >= ENOUGH_TICKS
                || now.switches.wrapping_sub(past.switches) >= ENOUGH_SWITCHES;
            !has_run && now.state != 'S'
        })
    };
    if now.threads.iter().filter_map(schedules).any(|(now, past)| [now.state, past.state].contains(&'T')) {
        Activity::Stopped
    } else if now.threads.iter().filter(|thread| thread.call.is_some()).any(is_starved) {
        Activity::Starved
    } else {
        Activity::Still
    }
}
