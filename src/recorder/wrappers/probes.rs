//! Probes, and the receives of messages that a probe has matched.

use super::call::{BLOCKING, Call};
use super::messages;
use crate::book::{Book, Posting, ThreadId};
use crate::mpi::arguments::Status;
use crate::mpi::signature::Role;
use crate::table::{ANY, flag, operation};

fn wanted(call: &Call, flags: u16) -> Posting {
    let (peer, tag) = (call.peer(Role::Peer), call.int(Role::Tag).max(ANY));
    Posting { kind: operation::PROBE, flags, peer, tag, ..Posting::default() }
}

/// For a matched probe that has found a message. There is a `status` if it had a wildcard.
fn claim(call: &Call, book: &mut Book, thread: ThreadId, wanted: Posting, status: Option<Status>) {
    let found = status.filter(|_| wanted.peer >= ANY).map(|status| status.envelope(call.abi));
    let (peer, tag) = found.unwrap_or((wanted.peer, wanted.tag.max(0)));
    let posting = Posting { kind: operation::RECEIVE, flags: flag::CLAIMED, peer, tag, bytes: u64::MAX, buffer: 0 };
    if let Some(message) = book.post_on(thread, call.object(), posting) {
        book.claim_message(message, call.handle_at(Role::Message), call.word(Role::Message));
    }
}

#[inline(never)]
pub fn probe(call: &Call) -> i32 {
    let (posting, is_matched) = (wanted(call, BLOCKING), call.has(Role::Message));
    let entered = call.enter(|book, thread| book.post_on(thread, call.object(), posting));
    let Some((turn, probe)) = entered else { return call.forward() };
    let mut own = Default::default();
    let (result, status) = call.forward_with_status(&mut own, is_matched && posting.has_wildcard());
    turn.leave(|book, thread| {
        book.advance();
        probe.into_iter().for_each(|probe| book.retire(probe));
        if is_matched && result == 0 {
            claim(call, book, thread, posting, status);
        }
    });
    result
}

#[inline(always)]
pub fn poll(call: &Call) -> i32 {
    let (posting, is_matched) = (wanted(call, 0), call.has(Role::Message));
    let Some((turn, ())) = call.enter(|_, _| {}) else { return call.forward() };
    let mut own = Default::default();
    let (result, status) = call.forward_with_status(&mut own, is_matched && posting.has_wildcard());
    turn.leave(|book, thread| {
        if is_matched && result == 0 && call.output(Role::Flag) != 0 {
            claim(call, book, thread, posting, status);
        } else {
            book.remember_probe(thread, call.object(), posting);
        }
    });
    result
}

/// `MPI_Mrecv` and `MPI_Imrecv`.
#[inline(never)]
pub fn receive_claimed(call: &Call) -> i32 {
    let is_blocking = !call.has(Role::Request);
    let into = Posting {
        flags: if is_blocking { BLOCKING } else { 0 },
        bytes: call.bytes(Role::Count, Role::Datatype),
        buffer: call.word(Role::Buffer),
        ..Posting::default()
    };
    let (handle, location) = (call.handle_at(Role::Message), call.word(Role::Message));
    let entered = call.enter(|book, thread| book.begin_claimed(thread, handle, location, into));
    let Some((turn, receive)) = entered else { return call.forward() };
    let result = call.forward();
    turn.leave(|book, _| match receive {
        Some(receive) if is_blocking || result != 0 => book.end_request(receive, Default::default()),
        _ => messages::file(call, book, receive),
    });
    result
}
