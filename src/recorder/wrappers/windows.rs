//! One-sided calls: locks, active-target synchronisation, and the data that those must move.

use super::call::{Call, Turn};
use crate::book::{Book, Epoch, Epochs, ScopeId, ThreadId};
use crate::mpi::datatypes;
use crate::mpi::queries::Group;
use crate::mpi::signature::Role;
use crate::table::{ANY, flag};

/// When the epochs that a call waits for end with it.
#[derive(Clone, Copy)]
enum End {
    Never,
    OnSuccess,
    OnFailure,
    Always,
}

/// `None` if the call is not one to record.
fn enter(call: &Call) -> Option<(Turn, Option<ScopeId>)> {
    call.enter(|book, _| {
        if !call.has(Role::Flag) {
            book.advance();
        }
        book.scope(call.object())
    })
}

/// Makes the call as one that waits for some of its window's epochs, after `prepare`.
fn wait_for(call: &Call, epochs: Epochs, end: End, prepare: impl FnOnce(Turn, ScopeId)) -> i32 {
    let Some((turn, window)) = enter(call) else { return call.forward() };
    if let Some(window) = window {
        prepare(turn, window);
        turn.with(|book, thread| book.await_epochs(thread, window, epochs));
    }
    let result = call.forward();
    let has_found = !call.has(Role::Flag) || (result == 0 && call.output(Role::Flag) != 0);
    let ends = match end {
        End::Never => false,
        End::OnSuccess => result == 0,
        End::OnFailure => result != 0,
        End::Always => has_found,
    };
    turn.leave(|book, thread| {
        if has_found {
            book.advance()
        } else {
            book.count_poll(thread)
        }
        match window {
            Some(window) if ends => book.end_epochs(window, epochs),
            Some(window) => book.keep_epochs(window, epochs),
            None => {}
        }
    });
    result
}

/// The calls without a target are for all ranks.
fn target(call: &Call) -> i32 {
    if call.has(Role::Peer) { call.peer(Role::Peer) } else { ANY }
}

pub fn lock(call: &Call) -> i32 {
    let is_exclusive = call.has(Role::LockType) && call.int(Role::LockType) == call.abi.constants.exclusive_lock;
    let (target, flags) = (target(call), if is_exclusive { flag::EXCLUSIVE } else { 0 });
    wait_for(call, Epochs::Locks(target), End::OnFailure, |turn, window| {
        turn.with(|book, thread| (target >= ANY).then(|| book.add_lock(thread, window, target, flags)));
    })
}

/// A lock may be granted only when it is flushed or released, so those calls wait for it too.
pub fn flush(call: &Call) -> i32 {
    wait_for(call, Epochs::Locks(target(call)), End::Never, |_, _| {})
}

pub fn unlock(call: &Call) -> i32 {
    wait_for(call, Epochs::Locks(target(call)), End::OnSuccess, |_, _| {})
}

/// Runs `visit` for each member of the call's group, as a rank of the window.
fn each_member(call: &Call, turn: Turn, visit: impl Fn(&mut Book, ThreadId, i32)) {
    let group = Some(call.handle(Role::Group)).filter(|&group| call.abi.may_be_group(group));
    let members = group.and_then(|group| Group::of_window(call.object())?.ranks_of(group)).unwrap_or_default();
    turn.with(|book, thread| members.into_iter().filter(|&rank| rank >= 0).for_each(|rank| visit(book, thread, rank)));
}

pub fn post(call: &Call) -> i32 {
    let Some((turn, window)) = enter(call) else { return call.forward() };
    let result = call.forward();
    if let Some(window) = window.filter(|_| result == 0) {
        each_member(call, turn, |book, thread, origin| {
            book.expect_epoch(thread, window, origin, Epoch::Completed);
            book.announce_epoch(window, origin, Epoch::Posted);
        });
    }
    turn.leave(|_, _| {});
    result
}

pub fn start(call: &Call) -> i32 {
    wait_for(call, Epochs::Expected(Epoch::Posted), End::OnFailure, |turn, window| {
        each_member(call, turn, |book, thread, target| book.expect_epoch(thread, window, target, Epoch::Posted));
    })
}

pub fn complete(call: &Call) -> i32 {
    wait_for(call, Epochs::Expected(Epoch::Posted), End::Always, |turn, window| {
        turn.with(|book, _| book.announce_completion(window));
    })
}

/// `MPI_Win_wait` and `MPI_Win_test`.
pub fn wait(call: &Call) -> i32 {
    wait_for(call, Epochs::Expected(Epoch::Completed), End::Always, |_, _| {})
}

/// A put, get or accumulation.
#[inline(never)]
pub fn access(call: &Call) -> i32 {
    let count = if call.has(Role::TargetCount) { call.count(Role::TargetCount) } else { 1 };
    let bytes = datatypes::bytes(call.abi, count, call.handle(call.either(Role::TargetDatatype, Role::Datatype)));
    let entered = call.enter(|book, _| {
        book.advance();
        book.scope(call.object()).inspect(|&window| book.add_access(window, target(call), bytes));
    });
    let result = call.forward();
    entered.inspect(|(turn, ())| turn.leave(|_, _| {}));
    result
}
