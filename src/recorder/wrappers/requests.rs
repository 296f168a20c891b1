//! Calls about requests that complete none of them, and waits for buffered sends.

use super::call::{BLOCKING, Call};
use super::messages;
use crate::book::Patience;
use crate::mpi::signature::Role;

/// `MPI_Request_get_status` and `MPI_Parrived`.
pub fn peek(call: &Call) -> i32 {
    call.forward_then(|book, thread| {
        book.mark_polled(thread, call.handle(Role::RequestValue));
        book.count_poll(thread);
    })
}

pub fn peek_at_several(call: &Call) -> i32 {
    call.forward_then(|book, thread| {
        book.show_list(thread, call.requests(call.abi), Patience::Poll);
        book.end_list(thread, Patience::Poll);
    })
}

pub fn cancel(call: &Call) -> i32 {
    let entered = call.enter(|book, _| book.cancel(call.handle_at(Role::Request)));
    let result = call.forward();
    entered.inspect(|(turn, ())| turn.leave(|_, _| {}));
    result
}

pub fn free(call: &Call) -> i32 {
    let entered = call.enter(|book, _| book.take_request(call.handle_at(Role::Request), call.word(Role::Request)));
    let Some((turn, request)) = entered else { return call.forward() };
    let result = call.forward();
    turn.leave(|book, _| match request {
        Some(request) if result == 0 => book.free_request(request),
        Some(request) => book.put_back(request),
        None => {}
    });
    result
}

/// A flush or detach of any buffer. It waits for some of the buffered sends, if not for all.
pub fn flush(call: &Call) -> i32 {
    if call.has(Role::Request) {
        return call.forward_then(|book, thread| {
            let flush = book.post_flush(thread, 0);
            messages::file(call, book, flush);
        });
    }
    let Some((turn, flush)) = call.enter(|book, thread| book.post_flush(thread, BLOCKING)) else {
        return call.forward();
    };
    let result = call.forward();
    turn.leave(|book, _| {
        book.advance();
        flush.into_iter().for_each(|flush| book.retire(flush));
    });
    result
}
