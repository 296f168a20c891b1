//! Sends and receives.

use super::call::{BLOCKING, Call};
use crate::book::{Book, OperationId, Posting};
use crate::mpi::signature::Role;
use crate::table::{ANY, flag, operation};

#[derive(Clone, Copy)]
#[repr(u16)]
pub enum Mode {
    Standard = 0,
    Synchronous = flag::SYNCHRONOUS,
    Buffered = flag::BUFFERED,
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Direction {
    Send = operation::SEND,
    Receive = operation::RECEIVE,
}

/// The call's only message, or the one that it sends.
#[inline(always)]
pub fn message(call: &Call, direction: Direction, flags: u16) -> Posting {
    Posting {
        kind: direction as u32,
        flags,
        peer: call.peer(Role::Peer),
        tag: call.int(Role::Tag).max(ANY),
        bytes: call.bytes(call.either(Role::Count, Role::PartitionLength), Role::Datatype),
        buffer: call.word(Role::Buffer),
    }
}

/// The one that `MPI_Sendrecv` and its kin receive.
#[inline(always)]
fn reply(call: &Call, flags: u16) -> Posting {
    Posting {
        kind: operation::RECEIVE,
        flags,
        peer: call.peer(Role::Source),
        tag: call.int(Role::ReceiveTag).max(ANY),
        bytes: call
            .bytes(call.either(Role::ReceiveCount, Role::Count), call.either(Role::ReceiveDatatype, Role::Datatype)),
        buffer: call.word(call.either(Role::ReceiveBuffer, Role::Buffer)),
    }
}

/// Files an operation under the request that the call has given out.
#[inline(always)]
pub fn file(call: &Call, book: &mut Book, operation: Option<OperationId>) {
    if let Some(operation) = operation {
        book.file(operation, call.handle_at(Role::Request), call.word(Role::Request));
    }
}

#[inline(always)]
pub fn send(call: &Call, mode: Mode) -> i32 {
    let posting = message(call, Direction::Send, mode as u16 | BLOCKING);
    let entered = call.enter(
        #[inline(always)]
        |book, thread| book.post_on(thread, call.object(), posting),
    );
    let Some((turn, send)) = entered else { return call.forward() };
    let result = call.forward();
    turn.leave(
        #[inline(always)]
        |book, _| match send {
            Some(send) if result == 0 => book.end_send(send),
            Some(send) => book.end_failed(send),
            None => {}
        },
    );
    result
}

#[inline(always)]
fn end_receive(book: &mut Book, receive: Option<OperationId>, result: i32, envelope: Option<(i32, i32)>) {
    match receive {
        Some(receive) if result == 0 => book.end_receive(receive, envelope),
        Some(receive) => book.end_failed(receive),
        None => {}
    }
}

#[inline(always)]
pub fn receive(call: &Call) -> i32 {
    let posting = message(call, Direction::Receive, BLOCKING);
    let entered = call.enter(
        #[inline(always)]
        |book, thread| book.post_on(thread, call.object(), posting),
    );
    let Some((turn, receive)) = entered else { return call.forward() };
    let mut own = Default::default();
    let (result, status) = call.forward_with_status(&mut own, posting.has_wildcard());
    turn.leave(
        #[inline(always)]
        |book, _| end_receive(book, receive, result, status.map(|status| status.envelope(call.abi))),
    );
    result
}

/// `MPI_Sendrecv` and `MPI_Sendrecv_replace`.
#[inline(always)]
pub fn exchange(call: &Call) -> i32 {
    let (outgoing, incoming) = (message(call, Direction::Send, BLOCKING), reply(call, BLOCKING));
    let entered = call.enter(
        #[inline(always)]
        |book, thread| (book.post_on(thread, call.object(), outgoing), book.post_on(thread, call.object(), incoming)),
    );
    let Some((turn, (send, receive))) = entered else { return call.forward() };
    let mut own = Default::default();
    let (result, status) = call.forward_with_status(&mut own, incoming.has_wildcard());
    turn.leave(
        #[inline(always)]
        |book, _| {
            // If it failed, the send may have gone out all the same. Counting too much is the safe side.
            if let Some(send) = send {
                book.end_send(send);
            }
            end_receive(book, receive, result, status.map(|status| status.envelope(call.abi)));
        },
    );
    result
}

/// A call that gives out a request for one message.
#[inline(always)]
pub fn begin(call: &Call, direction: Direction, flags: u16) -> i32 {
    let Some((turn, ())) = call.enter(|_, _| {}) else { return call.forward() };
    let result = call.forward();
    // Only now, so that the message does not wait for it.
    let posting = (result == 0).then(
        #[inline(always)]
        || message(call, direction, flags),
    );
    turn.leave(
        #[inline(always)]
        |book, thread| {
            let Some(posting) = posting else { return };
            let operation = book.post_on(thread, call.object(), posting);
            file(call, book, operation);
        },
    );
    result
}

#[inline(always)]
pub fn begin_send(call: &Call, mode: Mode) -> i32 {
    begin(call, Direction::Send, mode as u16)
}

#[inline(always)]
pub fn begin_receive(call: &Call) -> i32 {
    begin(call, Direction::Receive, 0)
}

pub fn begin_exchange(call: &Call) -> i32 {
    let (outgoing, incoming) = (message(call, Direction::Send, 0), reply(call, 0));
    call.forward_then(|book, thread| {
        let (send, receive) =
            (book.post_on(thread, call.object(), outgoing), book.post_on(thread, call.object(), incoming));
        if let Some((send, receive)) = send.zip(receive) {
            book.pair(receive, send, call.handle_at(Role::Request));
        }
        file(call, book, receive);
    })
}
