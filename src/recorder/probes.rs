//! Probes, and the receives of messages that a probe has matched.

use crate::abi::{self, Status};
use crate::call::Call;
use crate::messages::{count_received, end_blocking, envelope, post, want_status};
use crate::state::{self, Posting, State, abi};
use crate::table::{ANY, flag, operation};

fn probe_posting(call: &Call, flags: u16) -> Posting {
    let (peer, tag) = envelope(call, 0);
    Posting { kind: operation::PROBE, flags, peer, tag, bytes: 0, buffer: 0 }
}

/// A matched probe takes its message out of the matching, so the message counts as received.
fn claim(call: &Call, state: &mut State, wanted: Posting, status: usize) -> Option<()> {
    let (peer, tag) =
        if wanted.peer == ANY || wanted.tag == ANY { abi().envelope(status) } else { (wanted.peer, wanted.tag) };
    let peer = if wanted.peer < ANY { wanted.peer } else { peer };
    let record = post(
        call,
        state,
        2,
        Posting { kind: operation::RECEIVE, flags: flag::CLAIMED, peer, tag, bytes: u64::MAX, buffer: 0 },
    )?;
    count_received(state, record, 0);
    state.file(record, call.arguments[call.before_last(1)]);
    Some(())
}

pub fn probe(call: &mut Call, is_matched: bool) -> i32 {
    let (posting, mut own) = (probe_posting(call, flag::AWAITED), Status::default());
    let status = if is_matched { want_status(call, &posting, &mut own) } else { 0 };
    let record = state::with(|state| post(call, state, 2, posting));
    let result = call.forward();
    state::with(|state| {
        end_blocking(state, record, result, 0);
        (is_matched && result == 0).then(|| claim(call, state, posting, status));
    });
    result
}

pub fn poll_probe(call: &mut Call, is_matched: bool) -> i32 {
    let (posting, mut own) = (probe_posting(call, 0), Status::default());
    let status = if is_matched { want_status(call, &posting, &mut own) } else { 0 };
    let result = call.forward();
    state::with(|state| {
        if is_matched && result == 0 && abi::int_at(call.arguments[3], 0) != 0 {
            claim(call, state, posting, status);
        } else {
            call.thread.shown.polls += 1;
            remember_probe(call, state, posting);
        }
    });
    result
}

/// Keeps one record for a thread's polling. Probes that differ make it wider.
fn remember_probe(call: &mut Call, state: &mut State, posting: Posting) -> Option<()> {
    let (scope, progress) = (state.scope(call.handle(2)).filter(|_| posting.peer >= ANY)?, state.table.progress);
    match call.thread.probe.filter(|last| last.shown.polled_at == progress) {
        Some(mut last) if last.scope == Some(scope) => {
            last.shown.peer = if last.shown.peer == posting.peer { posting.peer } else { ANY };
            last.shown.tag = if last.shown.tag == posting.tag { posting.tag } else { ANY };
        }
        // One record cannot stand for two communicators.
        Some(mut last) => last.shown.flags |= flag::DETACHED,
        None => {
            call.thread.probe.take().into_iter().for_each(|last| state.retire(last));
            let mut record = state.post(scope, posting, call.origin())?;
            (state.table.progress, record.shown.polled_at) = (progress, progress);
            call.thread.probe = Some(record);
        }
    }
    Some(())
}

/// `MPI_Mrecv` and `MPI_Imrecv`.
pub fn receive_claimed(call: &mut Call, is_blocking: bool) -> i32 {
    let (bytes, location) = (call.bytes(1), call.arguments[3]);
    let record = state::with(|state| {
        state.table.progress += 1;
        let mut record =
            state.private.by_request.remove(abi().handle_at(location, 0), |record| record.location == location)?;
        (record.shown.bytes, record.shown.buffer, record.shown.waiter) =
            (bytes, call.arguments[0] as u64, call.origin().tid);
        record.shown.flags |= if is_blocking { flag::AWAITED } else { 0 };
        Some(record)
    });
    let result = call.forward();
    state::with(|state| {
        record.map(|record| {
            if is_blocking || result != 0 { state.retire(record) } else { state.file(record, call.arguments[4]) }
        })
    });
    result
}
