//! Sends and receives.

use crate::abi::{Status, out};
use crate::call::Call;
use crate::state::{self, Operation, Posting, State, abi};
use crate::store::Ref;
use crate::table::{ANY, flag, operation};

/// Where a message's arguments are: buffer, count and datatype are adjacent, as are peer and tag.
#[derive(Clone, Copy)]
pub struct Side {
    pub kind: u32,
    pub data: usize,
    pub envelope: usize,
}

pub const SEND: Side = Side { kind: operation::SEND, data: 0, envelope: 3 };
pub const RECEIVE: Side = Side { kind: operation::RECEIVE, data: 0, envelope: 3 };
/// The receiving half of `MPI_Sendrecv`, and of `MPI_Sendrecv_replace`.
pub const SECOND: Side = Side { kind: operation::RECEIVE, data: 5, envelope: 8 };
pub const REPLACING: Side = Side { kind: operation::RECEIVE, data: 0, envelope: 5 };

pub const PERSISTENT: u16 = flag::PERSISTENT | flag::INACTIVE;

#[inline(always)]
pub fn envelope(call: &Call, index: usize) -> (i32, i32) {
    (abi().peer(call.int(index)), call.int(index + 1).max(ANY))
}

#[inline(always)]
fn posting(call: &Call, side: Side, flags: u16) -> Posting {
    let (peer, tag) = envelope(call, side.envelope);
    Posting { kind: side.kind, flags, peer, tag, bytes: call.bytes(side.data + 1), buffer: call.arguments[side.data] }
}

#[inline(always)]
pub fn post(call: &Call, state: &mut State, communicator: usize, posting: Posting) -> Option<Ref<Operation>> {
    let scope = state.used_scope(call.handle(communicator))?;
    state.post(scope, posting, call.origin())
}

/// Has MPI fill in a status of ours if the program wants none and only a status can tell the sender.
#[inline(always)]
pub fn want_status(call: &mut Call, posting: &Posting, own: &mut Status) -> usize {
    let index = call.before_last(0);
    if (posting.peer == ANY || posting.tag == ANY) && call.arguments[index] == abi().ignored_status {
        call.arguments[index] = out(own);
    }
    call.arguments[index]
}

/// Counts the message that a receive has taken. `status` is 0 if it failed or there is none.
#[inline(always)]
pub fn count_received(state: &mut State, record: Ref<Operation>, status: usize) {
    let (Some(mut scope), peer, tag) = (record.scope, record.shown.peer, record.shown.tag) else { return };
    if peer != ANY && tag != ANY {
        state.count_receive(scope, peer, tag);
    } else if status > 1 {
        let (peer, tag) = abi().envelope(status);
        state.count_receive(scope, peer, tag);
    } else if peer >= ANY {
        scope.shown.inexact = 1;
    }
}

#[inline(always)]
pub fn end_blocking(state: &mut State, record: Option<Ref<Operation>>, result: i32, status: usize) {
    state.table.progress += 1;
    let Some(record) = record else { return };
    match (record.shown.kind, record.scope) {
        (operation::RECEIVE, _) if result == 0 => count_received(state, record, status),
        // Whether a receive that failed took a message depends on why it failed.
        (operation::RECEIVE, Some(mut scope)) => scope.shown.inexact = 1,
        (operation::SEND, Some(scope)) if result != 0 => state.uncount_send(scope, record.shown.peer, record.shown.tag),
        _ => {}
    }
    state.retire(record);
}

#[inline(always)]
pub fn send(call: &mut Call, mode: u16) -> i32 {
    let posting = posting(call, SEND, mode | flag::AWAITED);
    let record = state::with_inlined!(|state| post(call, state, 5, posting));
    let result = call.forward();
    state::with_inlined!(|state| end_blocking(state, record, result, 0));
    result
}

#[inline(always)]
pub fn receive(call: &mut Call) -> i32 {
    let (posting, mut own) = (posting(call, RECEIVE, flag::AWAITED), Status::default());
    let status = want_status(call, &posting, &mut own);
    let record = state::with_inlined!(|state| post(call, state, 5, posting));
    let result = call.forward();
    state::with_inlined!(|state| end_blocking(state, record, result, status));
    result
}

#[inline(always)]
pub fn send_receive(call: &mut Call, second: Side) -> i32 {
    let (outgoing, incoming) = (posting(call, SEND, flag::AWAITED), posting(call, second, flag::AWAITED));
    let (communicator, mut own) = (call.before_last(1), Status::default());
    let status = want_status(call, &incoming, &mut own);
    let (send, receive) = state::with_inlined!(|state| (
        post(call, state, communicator, outgoing),
        post(call, state, communicator, incoming)
    ));
    let result = call.forward();
    state::with_inlined!(|state| {
        // If it failed, the send may have gone out all the same. Counting too much is the safe side.
        end_blocking(state, send, 0, 0);
        end_blocking(state, receive, result, status);
    });
    result
}

/// A non-blocking or persistent send or receive.
#[inline(always)]
pub fn begin(call: &mut Call, side: Side, flags: u16) -> i32 {
    let result = call.forward();
    if result == 0 {
        let posting = posting(call, side, flags);
        state::with_inlined!(|state| {
            if let Some(record) = post(call, state, 5, posting) {
                state.file(record, call.arguments[6]);
            }
        });
    }
    result
}

pub fn begin_send_receive(call: &mut Call, second: Side) -> i32 {
    let result = call.forward();
    if result == 0 {
        let (outgoing, incoming, communicator) =
            (posting(call, SEND, 0), posting(call, second, 0), call.before_last(1));
        state::with(|state| {
            let (send, mut receive) =
                (post(call, state, communicator, outgoing)?, post(call, state, communicator, incoming)?);
            receive.partner = Some(send);
            state.file(receive, call.arguments[call.before_last(0)]);
            Some(())
        });
    }
    result
}

/// `MPI_Start` and `MPI_Startall`.
#[inline(always)]
pub fn start(call: &mut Call, has_count: bool) -> i32 {
    let count = if has_count { call.int(0).max(0) as usize } else { 1 };
    let (result, requests) = (call.forward(), call.arguments[call.before_last(0)]);
    state::with_inlined!(|state| {
        for index in 0..if result == 0 { count } else { 0 } {
            state.table.progress += 1;
            let Some(mut record) = state.private.by_request.find(abi().handle_at(requests, index)) else { continue };
            if let (operation::SEND, Some(scope)) = (record.shown.kind, record.scope) {
                record.shown.serial = state.count_send(scope, record.shown.peer, record.shown.tag, record.shown.bytes);
            }
            record.shown.order = state.table.progress;
            record.shown.flags &= !(flag::INACTIVE | flag::DETACHED);
        }
    });
    result
}
