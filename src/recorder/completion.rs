//! Every way in which a request ends.
//!
//! A call takes its requests out of the map before it enters MPI, and puts back those that have not
//! ended: once MPI has freed a handle, another thread may be given it.

use crate::abi::{self, Status, UNDEFINED, int_at, out};
use crate::call::Call;
use crate::messages::count_received;
use crate::state::{self, Operation, State, abi};
use crate::store::{Array, Ref, Zeroed};
use crate::table::{ANY, flag, operation};

/// How many of its requests a call ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Any,
    Some,
    All,
}

#[inline(always)]
fn needs_status(record: Ref<Operation>) -> bool {
    record.shown.flags & flag::DETACHED != 0
        || (record.shown.kind == operation::RECEIVE && (record.shown.peer == ANY || record.shown.tag == ANY))
}

#[inline(always)]
fn each_part(record: Ref<Operation>, mut visit: impl FnMut(Ref<Operation>)) {
    let partner = record.partner;
    visit(record);
    if let Some(partner) = partner {
        visit(partner);
    }
}

/// Takes the request at a place in the program's array, and marks it as awaited or polled.
#[inline(always)]
fn claim(call: &mut Call, state: &mut State, location: usize, is_poll: bool) -> Option<Ref<Operation>> {
    let request = abi().handle_at(location, 0);
    if request == abi().null_request {
        return None;
    }
    let Some(record) = state.private.by_request.remove(request, |record| record.location == location) else {
        call.thread.shown.untracked |= u16::from(!abi().is_finished(request));
        state.table.progress += u64::from(!is_poll && !abi().is_finished(request));
        return None;
    };
    // A wait counts as progress, so that what was polled before it no longer is.
    state.table.progress += u64::from(!is_poll && record.shown.flags & flag::INACTIVE == 0);
    each_part(record, |mut part| {
        part.shown.waiter = call.thread.shown.tid;
        if is_poll { part.shown.polled_at = state.table.progress } else { part.shown.flags |= flag::AWAITED }
    });
    Some(record)
}

#[inline(always)]
fn put_back(state: &mut State, record: Ref<Operation>) {
    each_part(record, |mut part| part.shown.flags &= !flag::AWAITED);
    state.file_again(record);
}

/// `status` is 0 if there is none to go by.
#[inline(always)]
fn end(state: &mut State, mut record: Ref<Operation>, status: usize, was_cancelled: bool) {
    let flags = record.shown.flags;
    state.table.progress += u64::from(flags & flag::INACTIVE == 0);
    match (record.shown.kind, record.scope) {
        _ if flags & (flag::INACTIVE | flag::CLAIMED) != 0 => {}
        // Not every MPI fills in the status of an `MPI_Isendrecv`.
        (operation::RECEIVE, _) if !was_cancelled => {
            count_received(state, record, if record.partner.is_none() { status } else { 0 })
        }
        (operation::SEND, Some(scope)) if was_cancelled => {
            state.uncount_send(scope, record.shown.peer, record.shown.tag)
        }
        _ => {}
    }
    if flags & flag::PERSISTENT == 0 {
        each_part(record, |part| state.retire(part));
    } else {
        record.shown.flags |= flag::INACTIVE;
        put_back(state, record);
    }
}

#[cold]
fn was_cancelled(status: usize) -> bool {
    let mut cancelled = 0i32;
    abi::ask(c"PMPI_Test_cancelled", &[status, out(&mut cancelled)]);
    cancelled != 0
}

/// Ends an operation that MPI has reported as ended.
#[inline(always)]
pub fn finish(record: Ref<Operation>, status: usize) {
    let cancelled = record.shown.flags & flag::DETACHED != 0 && status > 1 && was_cancelled(status);
    state::with_inlined!(|state| end(state, record, status, cancelled));
}

/// After an error, only the handle tells whether a request has ended, and a persistent one's does not.
#[cold]
pub fn settle_after_error(mut record: Ref<Operation>, location: usize) {
    state::with(|state| {
        record.scope.into_iter().for_each(|mut scope| scope.shown.inexact = 1);
        if abi().handle_at(location, 0) == abi().null_request {
            end(state, record, 0, false);
        } else {
            record.shown.flags |= flag::DETACHED;
            put_back(state, record);
        }
    });
}

/// `MPI_Wait` and `MPI_Test`.
#[inline(always)]
pub fn one(call: &mut Call, is_poll: bool) -> i32 {
    let (location, status_index, mut own) = (call.arguments[0], call.before_last(0), Status::default());
    let record = state::with_inlined!(|state| claim(call, state, location, is_poll));
    if record.is_some_and(needs_status) && call.arguments[status_index] == abi().ignored_status {
        call.arguments[status_index] = out(&mut own);
    }
    let result = call.forward();
    let has_ended = !is_poll || (result == 0 && int_at(call.arguments[1], 0) != 0);
    match record {
        Some(record) if result != 0 => settle_after_error(record, location),
        Some(record) if has_ended => finish(record, call.arguments[status_index]),
        Some(record) => state::with_inlined!(|state| put_back(state, record)),
        None => note_untracked(call, has_ended),
    }
    call.thread.shown.polls += u64::from(is_poll);
    result
}

/// That a request which was not recorded has ended is progress too.
#[inline(always)]
fn note_untracked(call: &Call, has_ended: bool) {
    if has_ended && call.thread.shown.untracked != 0 {
        state::with_inlined!(|state| state.table.progress += 1);
    }
}

/// Takes a thread's buffer, grown if need be. A callback that waits in turn then finds none in use.
#[inline(always)]
fn borrow<T: Zeroed>(buffer: &mut Array<T>, length: usize) -> Option<Array<T>> {
    let kept = std::mem::replace(buffer, Array::EMPTY);
    if kept.len() >= length { Some(kept) } else { Array::new(length.next_power_of_two()) }
}

/// The calls that are given an array: count, requests, outputs by shape, and statuses last.
#[inline(always)]
pub fn several(call: &mut Call, shape: Shape, is_poll: bool) -> i32 {
    let (count, requests, status_index) = (call.int(0).max(0) as usize, call.arguments[1], call.before_last(0));
    let Some(mut buffer) = borrow(&mut call.thread.claimed, count).filter(|_| requests != 0) else {
        state::with_inlined!(|state| state.allocated((requests == 0).then_some(())));
        return call.forward();
    };
    let (claimed, location) = (&mut buffer[..count], |index: usize| requests + index * abi().handle_size());
    let mut wants_statuses = false;
    // From the last, since the map gives the newest of requests that share a handle first.
    state::with_inlined!(|state| {
        for (index, slot) in claimed.iter_mut().enumerate().rev() {
            *slot = claim(call, state, location(index), is_poll);
            wants_statuses |= slot.is_some_and(needs_status);
        }
    });
    let mut own = None;
    if wants_statuses && call.arguments[status_index] == abi().ignored_status {
        own = borrow(&mut call.thread.statuses, count * Status::default().len());
        own.iter_mut().for_each(|own| call.arguments[status_index] = out(&mut own[0]));
    }
    let result = call.forward();
    let (first_output, second_output) = (call.arguments[2], call.arguments[3]);
    let statuses = call.arguments[status_index];
    let status = |position: usize| if statuses > 1 { statuses + position * abi().status_size } else { 0 };
    let ended = match shape {
        _ if result != 0 => 0,
        Shape::Any => usize::from(int_at(first_output, 0) != UNDEFINED && (!is_poll || int_at(second_output, 0) != 0)),
        Shape::Some => int_at(first_output, 0).max(0) as usize,
        Shape::All if is_poll && int_at(first_output, 0) == 0 => 0,
        Shape::All => count,
    };
    for position in 0..ended {
        let index = match shape {
            Shape::Any => int_at(first_output, 0) as usize,
            Shape::Some => int_at(second_output, position) as usize,
            Shape::All => position,
        };
        if let Some(record) = claimed.get_mut(index).and_then(Option::take) {
            finish(record, status(position));
        }
    }
    note_untracked(call, ended > 0);
    if result != 0 {
        claimed
            .iter()
            .enumerate()
            .filter_map(|(index, slot)| Some((index, (*slot)?)))
            .for_each(|(index, record)| settle_after_error(record, location(index)));
    } else if ended < count {
        state::with_inlined!(|state| claimed.iter().flatten().for_each(|&record| put_back(state, record)));
    }
    call.thread.shown.polls += u64::from(is_poll);
    call.thread.claimed = buffer;
    own.into_iter().for_each(|own| call.thread.statuses = own);
    result
}

/// `MPI_Request_get_status`, which ends nothing.
pub fn peek(call: &mut Call) -> i32 {
    state::with(|state| match state.private.by_request.find(call.handle(0)) {
        Some(record) => each_part(record, |mut part| {
            (part.shown.waiter, part.shown.polled_at) = (call.thread.shown.tid, state.table.progress)
        }),
        None => call.thread.shown.untracked = 1,
    });
    call.thread.shown.polls += 1;
    call.forward()
}

pub fn cancel(call: &mut Call) -> i32 {
    let request = abi().handle_at(call.arguments[0], 0);
    state::with(|state| {
        state.table.progress += 1;
        state.private.by_request.find(request).into_iter().for_each(|mut record| record.shown.flags |= flag::DETACHED);
    });
    call.forward()
}

/// `MPI_Request_free`. An operation under way goes on unseen.
pub fn free(call: &mut Call) -> i32 {
    let location = call.arguments[0];
    let record = state::with(|state| {
        state.private.by_request.remove(abi().handle_at(location, 0), |record| record.location == location)
    });
    let result = call.forward();
    let Some(mut record) = record else { return result };
    state::with(|state| {
        if result != 0 {
            return put_back(state, record);
        }
        // A receive will take a message at a time that we cannot know.
        let is_open = record.shown.flags & (flag::INACTIVE | flag::CLAIMED) == 0;
        if is_open && (record.shown.kind == operation::RECEIVE || record.shown.flags & flag::DETACHED != 0) {
            record.scope.into_iter().for_each(|mut scope| scope.shown.inexact = 1);
        }
        record.shown.flags &= !flag::PERSISTENT;
        end(state, record, 0, false);
    });
    result
}
