//! The waits and tests.
//!
//! Only a status tells which message a wildcard took, or whether a request was cancelled. So MPI is
//! given statuses of ours where the program ignores them.

use super::call::{Call, Turn};
use crate::book::{Book, Outcome, Patience, ThreadId, each_handle};
use crate::mpi::abi::Abi;
use crate::mpi::arguments::Status;
use crate::mpi::constants::UNDEFINED;
use crate::mpi::queries;
use crate::mpi::signature::Role;
use std::mem::ManuallyDrop;

#[inline(always)]
fn outcome(abi: &Abi, status: Status, may_be_cancelled: bool) -> Outcome {
    let was_cancelled = may_be_cancelled.then(|| queries::was_cancelled(status));
    Outcome { envelope: Some(status.envelope(abi)), was_cancelled }
}

#[inline(always)]
fn has_found(call: &Call) -> bool {
    !call.has(Role::Flag) || call.output(Role::Flag) != 0
}

/// `MPI_Wait` and `MPI_Test`.
#[inline(always)]
pub fn one(call: &Call, patience: Patience) -> i32 {
    let entered = call.enter(
        #[inline(always)]
        |book, thread| {
            let request = book.claim(thread, call.handle_at(Role::Request), call.word(Role::Request), patience);
            let needs_status = request.is_some_and(|request| book.needs_status(request));
            (request, needs_status, needs_status && book.has_detached_requests())
        },
    );
    let Some((turn, (request, needs_status, may_be_cancelled))) = entered else { return call.forward() };
    let mut own = Default::default();
    let (result, status) = call.forward_with_status(&mut own, needs_status);
    let has_ended = result == 0 && has_found(call);
    let outcome = status.filter(|_| has_ended).map(|status| outcome(call.abi, status, may_be_cancelled));
    turn.leave(
        #[inline(always)]
        |book, thread| {
            match request {
                Some(request) if has_ended => book.end_request(request, outcome.unwrap_or_default()),
                Some(request) if result == 0 => book.put_back(request),
                Some(request) => book.settle_after_error(request, call.handle_at(Role::Request)),
                None if has_ended => book.end_unclaimed(thread),
                None => {}
            }
            if patience == Patience::Poll {
                book.count_poll(thread);
            }
        },
    );
    result
}

/// Gives the place among the statuses, and the index in the array, of each request that has ended.
///
/// It goes from the last, since the book finds the newest of requests that share a handle first.
#[inline(always)]
fn each_ended(call: &Call, mut visit: impl FnMut(usize, usize)) {
    if !has_found(call) {
        return;
    }
    let indices = call.ended_indices();
    let count = if call.has(Role::Index) { indices.len() } else { call.count(Role::RequestCount) as usize };
    for place in (0..count).rev() {
        match indices.get(place) {
            Some(&UNDEFINED) => {}
            index => visit(place, index.map_or(place, |&index| index as usize)),
        }
    }
}

#[inline(always)]
fn end_several(call: &Call, book: &mut Book, thread: ThreadId, result: i32, outcome_at: impl Fn(usize) -> Outcome) {
    if result == 0 {
        each_ended(
            call,
            #[inline(always)]
            |place, index| book.end_listed(thread, index, || outcome_at(place)),
        );
    } else {
        settle_after_error(call.requests(call.abi), call.abi, book, thread);
    }
}

#[cold]
fn settle_after_error(requests: &[u8], abi: &Abi, book: &mut Book, thread: ThreadId) {
    let handles = each_handle(requests, abi.constants.handle_size);
    // All are taken first, so that none is found again under a handle that it shares.
    let taken: Vec<_> = handles.enumerate().map(|(index, now)| (book.take_listed(thread, index), now)).collect();
    for (request, handle_now) in taken {
        request.into_iter().for_each(|request| book.settle_after_error(request, handle_now));
    }
}

/// The calls that are given an array of requests.
#[inline(always)]
pub fn several(call: &Call, patience: Patience) -> i32 {
    let entered = call.enter(
        #[inline(always)]
        |book, thread| {
            book.show_list(thread, call.requests(call.abi), patience);
            book.any_needs_status()
        },
    );
    let Some((turn, needs_statuses)) = entered else { return call.forward() };
    if needs_statuses && !would_statuses_change_result(call, patience) {
        return several_with_statuses(*call, turn, patience);
    }
    let result = call.forward();
    turn.leave(
        #[inline(always)]
        |book, thread| {
            end_several(call, book, thread, result, |_| Outcome::default());
            book.end_list(thread, patience);
        },
    );
    result
}

#[inline(never)]
fn several_with_statuses(call: Call, turn: Turn, patience: Patience) -> i32 {
    let (call, abi) = (&call, call.abi);
    let is_for_any = call.has(Role::Index) && !call.has(Role::EndedCount);
    let count = if is_for_any { 1 } else { call.count(Role::RequestCount) as usize };
    let lent = turn.with(|book, thread| (book.take_statuses(thread, count), book.has_detached_requests()));
    let (room, may_be_cancelled) = lent.unwrap_or_default();
    let mut room = ManuallyDrop::new(room);
    let own = room.as_deref_mut().map(Status::in_space);
    // SAFETY: `next` has the call's signature, and there is room for a status for each request that can end.
    let (result, statuses) = unsafe { call.pass_with_status(call.next, abi, own) };
    // SAFETY: MPI has given a status for each place.
    let status_at = |place| statuses.map(|statuses| unsafe { statuses.at(abi, place) });
    let mut cancelled = Vec::new();
    if may_be_cancelled && result == 0 {
        each_ended(call, |place, _| {
            cancelled.extend(status_at(place).is_some_and(queries::was_cancelled).then_some(place))
        });
        cancelled.reverse();
    }
    let outcome_at = |place| Outcome {
        envelope: status_at(place).map(|status| status.envelope(abi)),
        was_cancelled: may_be_cancelled.then(|| cancelled.binary_search(&place).is_ok()),
    };
    turn.with(|book, thread| end_several(call, book, thread, result, outcome_at));
    turn.leave(|book, thread| {
        book.keep_statuses(thread, room.take().unwrap_or_default());
        book.end_list(thread, patience);
    });
    result
}

/// Open MPI's `MPI_Waitall` reports a request that has failed before it only with statuses, or only
/// without, depending on the version.
fn would_statuses_change_result(call: &Call, patience: Patience) -> bool {
    let is_waitall = patience == Patience::Wait && !call.has(Role::Index);
    let Some(head) = call.abi.request_head.filter(|_| is_waitall && call.status(call.abi).is_none()) else {
        return false;
    };
    let mut requests = each_handle(call.requests(call.abi), call.abi.constants.handle_size);
    // SAFETY: these are the handles that the call is given.
    requests.any(|request| unsafe { head.has_failed(request) })
}
