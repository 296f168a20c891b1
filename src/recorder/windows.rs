//! Locks and active-target synchronisation on windows.
//!
//! The second is recorded as the messages that it amounts to: `MPI_Win_post` sends one to each
//! origin, and `MPI_Win_complete` one to each target.

use crate::abi::int_at;
use crate::call::Call;
use crate::scopes::{translate, with_group};
use crate::state::{self, Operation, Posting, Scope, State, abi};
use crate::store::Ref;
use crate::table::{ANY, flag, operation};

const POSTED: i32 = 0;
const COMPLETED: i32 = 1;

fn add(call: &Call, state: &mut State, mut window: Ref<Scope>, posting: Posting) -> Option<()> {
    let mut record = state.post(window, posting, call.origin())?;
    record.partner = window.epochs.replace(record);
    Some(())
}

fn epochs(window: Ref<Scope>) -> impl Iterator<Item = Ref<Operation>> {
    std::iter::successors(window.epochs, |record| record.partner)
}

/// Makes the call as one that waits for some of a window's epochs, and ends them if `ends`.
fn wait_for(call: &Call, index: usize, is_meant: impl Fn(&Operation) -> bool, ends: impl FnOnce(i32) -> bool) -> i32 {
    let window = state::with(|state| {
        let window = state.scope(call.handle(index))?;
        for mut record in epochs(window).filter(|record| is_meant(record)) {
            (record.shown.waiter, record.shown.polled_at) = (call.origin().tid, state.table.progress);
            record.shown.flags |= flag::AWAITED;
        }
        Some(window)
    });
    let result = call.forward();
    let (ends, Some(mut window)) = (ends(result), window) else { return result };
    state::with(|state| {
        let (mut rest, mut kept) = (window.epochs.take(), None);
        while let Some(mut record) = rest {
            rest = record.partner;
            if !is_meant(&record) || !ends {
                record.shown.flags &= if is_meant(&record) { !flag::AWAITED } else { u16::MAX };
                record.partner = kept.replace(record);
                continue;
            }
            let (peer, tag) = (record.shown.peer, record.shown.tag);
            if record.shown.kind == operation::RECEIVE {
                state.count_receive(window, peer, tag);
            }
            state.retire(record);
        }
        window.epochs = kept;
    });
    result
}

fn note_progress() {
    state::with(|state| state.table.progress += 1);
}

fn is_lock_on(record: &Operation, target: i32) -> bool {
    record.shown.kind == operation::LOCK && (target == ANY || [ANY, target].contains(&record.shown.peer))
}

/// `MPI_Win_lock`, or `MPI_Win_lock_all` if there is no target.
pub fn lock(call: &mut Call, has_target: bool) -> i32 {
    let (index, target) = (call.before_last(0), if has_target { abi().peer(call.int(1)) } else { ANY });
    let flags = if has_target && call.int(0) == abi().exclusive_lock { flag::EXCLUSIVE } else { 0 };
    let posting = Posting { kind: operation::LOCK, flags, peer: target, tag: 0, bytes: 0, buffer: 0 };
    state::with(|state| add(call, state, state.scope(call.handle(index)).filter(|_| target >= ANY)?, posting));
    wait_for(call, index, |record| is_lock_on(record, target), |result| result != 0)
}

/// A lock may be granted only when it is flushed or released, so those calls wait for it too.
pub fn use_lock(call: &mut Call, has_target: bool, releases: bool) -> i32 {
    let target = if has_target { abi().peer(call.int(0)) } else { ANY };
    note_progress();
    wait_for(call, call.before_last(0), |record| is_lock_on(record, target), |result| releases && result == 0)
}

/// Expects a message with this tag from each member of the call's group, and returns the members.
fn expect(call: &Call, tag: i32) -> Option<(Ref<Scope>, Vec<i32>)> {
    let window = state::with(|state| state.scope(call.handle(2)))?;
    // The null group has a small handle or, in MPICH, one without a kind.
    let is_group = call.handle(0) > 0x108 && (abi().handle_size() == 8 || call.handle(0) >> 30 != 0);
    let members = with_group(c"PMPI_Win_get_group", call.handle(2), |all| {
        is_group.then(|| translate(call.handle(0), all)).flatten()
    })?;
    let members: Vec<_> = members.iter().copied().filter(|&rank| rank >= 0).collect();
    let posting = |peer| Posting { kind: operation::RECEIVE, flags: 0, peer, tag, bytes: 0, buffer: 0 };
    state::with(|state| members.iter().try_for_each(|&peer| add(call, state, window, posting(peer))));
    Some((window, members))
}

fn is_expected(record: &Operation, tag: i32) -> bool {
    record.shown.kind == operation::RECEIVE && record.shown.tag == tag
}

pub fn post(call: &mut Call) -> i32 {
    note_progress();
    let result = call.forward();
    if let Some((window, origins)) = (result == 0).then(|| expect(call, COMPLETED)).flatten() {
        for origin in origins {
            state::with(|state| state.count_send(window, origin, POSTED, 0));
        }
    }
    result
}

pub fn start(call: &mut Call) -> i32 {
    note_progress();
    expect(call, POSTED);
    wait_for(call, 2, |record| is_expected(record, POSTED), |result| result != 0)
}

pub fn complete(call: &mut Call) -> i32 {
    state::with(|state| {
        state.table.progress += 1;
        let Some(window) = state.scope(call.handle(0)) else { return };
        for target in epochs(window).filter(|record| is_expected(record, POSTED)) {
            state.count_send(window, target.shown.peer, COMPLETED, 0);
        }
    });
    wait_for(call, 0, |record| is_expected(record, POSTED), |_| true)
}

/// `MPI_Win_wait` and `MPI_Win_test`.
pub fn wait(call: &mut Call, is_poll: bool) -> i32 {
    let has_ended = |result| !is_poll || (result == 0 && int_at(call.arguments[1], 0) != 0);
    if !is_poll {
        note_progress();
    }
    let result = wait_for(call, 0, |record| is_expected(record, COMPLETED), has_ended);
    if has_ended(result) {
        note_progress()
    } else {
        call.thread.shown.polls += 1
    }
    result
}

fn add_to_locks(call: &Call, window_index: usize, target: i32, bytes: u64) -> i32 {
    state::with(|state| {
        state.table.progress += 1;
        let epochs = state.scope(call.handle(window_index)).into_iter().flat_map(epochs);
        for mut lock in epochs.filter(|record| is_lock_on(record, target)) {
            lock.shown.bytes = lock.shown.bytes.saturating_add(bytes);
        }
    });
    call.forward()
}

/// A put, get or accumulation, whose data a later flush or unlock may have to move.
pub fn access(call: &mut Call, count_index: usize, window_index: usize) -> i32 {
    add_to_locks(call, window_index, abi().peer(call.int(count_index + 2)), call.bytes(count_index))
}

/// The same for a single element.
pub fn access_one(call: &mut Call) -> i32 {
    add_to_locks(call, call.before_last(0), ANY, size_of::<u64>() as u64)
}
