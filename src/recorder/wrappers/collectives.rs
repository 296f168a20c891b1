//! Collective calls on communicators, windows and files.

use super::call::{BLOCKING, Call, Turn};
use super::{given, messages};
use crate::book::{Book, Fate, Lineage, OperationId, ScopeId, ThreadId};
use crate::mpi::abi::Abi;
use crate::mpi::queries;
use crate::mpi::signature::Role;
use crate::table::NOBODY;

#[inline(always)]
pub fn fate(abi: &Abi, result: i32) -> Fate {
    match result {
        0 => Fate::Finished,
        _ if queries::is_argument_error(abi, result) => Fate::Refused,
        _ => Fate::Failed,
    }
}

/// Ends the turn of a blocking collective. `after` runs while its scope is sure to be there.
#[inline(always)]
pub fn leave(
    call: &Call,
    turn: Turn,
    operation: Option<OperationId>,
    result: i32,
    after: impl FnOnce(&mut Book, ThreadId),
) {
    let fate = fate(call.abi, result);
    turn.leave(
        #[inline(always)]
        |book, thread| {
            book.advance();
            after(book, thread);
            if let Some(operation) = operation {
                book.leave_collective(operation, fate);
            }
        },
    );
}

/// Makes a blocking call as the operation that `show` gives.
fn blocking(call: &Call, show: impl Fn(&mut Book, ThreadId, ScopeId) -> Option<OperationId>) -> i32 {
    let entered = call.enter_from_program(|book, thread| {
        book.advance();
        let scope = book.used_scope(call.object())?;
        show(book, thread, scope)
    });
    let Some((turn, operation)) = entered else { return call.forward() };
    let result = call.forward();
    leave(call, turn, operation, result, |_, _| {});
    result
}

/// Any collective that is no more than that. It blocks unless it gives out a request.
#[inline(always)]
pub fn enter(call: &Call) -> i32 {
    if call.has(Role::Request) { without_blocking(call) } else { enter_and_wait(call) }
}

#[inline(always)]
fn enter_and_wait(call: &Call) -> i32 {
    let root = call.root(call.abi);
    let entered = call.enter_from_program(
        #[inline(always)]
        |book, thread| {
            let scope = book.used_scope(call.object())?;
            let operation = book.enter_collective(thread, scope, root, BLOCKING)?;
            if !call.has(Role::Comm) {
                return Some((operation, true));
            }
            book.learn_ascent(call.site());
            let likeness = given::likeness(call, book.site_of(thread));
            Some((operation, book.recall_given(operation, &likeness, call.abi, call).is_some()))
        },
    );
    let Some((turn, entered)) = entered else { return call.forward() };
    if let Some((operation, false)) = entered {
        given::note(&call.copy(), turn, operation);
    }
    let operation = entered.map(|(operation, _)| operation);
    let result = call.forward();
    leave(call, turn, operation, result, |_, _| {});
    result
}

#[inline(never)]
fn without_blocking(call: &Call) -> i32 {
    let Some((turn, ())) = call.enter_from_program(|book, _| book.learn_ascent(call.site())) else {
        return call.forward();
    };
    end_without_blocking(call, turn, call.forward())
}

#[inline(never)]
pub fn end_without_blocking(call: &Call, turn: Turn, result: i32) -> i32 {
    if result == 0
        && let Some(operation) = turn.with(|book, thread| begin(call, book, thread)).flatten()
    {
        given::note(call, turn, operation);
    }
    turn.leave(|_, _| {});
    result
}

/// Notes a non-blocking one that MPI has accepted.
pub fn begin(call: &Call, book: &mut Book, thread: ThreadId) -> Option<OperationId> {
    let scope = book.used_scope(call.object());
    let operation = scope.and_then(|scope| book.enter_collective(thread, scope, call.root(call.abi), 0));
    messages::file(call, book, operation);
    operation
}

/// A blocking collective that makes something.
#[derive(Clone, Copy)]
pub struct Parent {
    pub scope: ScopeId,
    pub operation: OperationId,
    pub lineage: Lineage,
}

pub fn enter_as_parent(call: &Call) -> Option<(Turn, Option<Parent>)> {
    call.enter_from_program(|book, thread| {
        book.advance();
        let scope = book.used_scope(call.handle(Role::Comm))?;
        let lineage = book.next_lineage(scope);
        Some(Parent { scope, lineage, operation: book.enter_collective(thread, scope, NOBODY, BLOCKING)? })
    })
}

pub fn set_hints(call: &Call) -> i32 {
    blocking(call, |book, thread, scope| {
        let hints = book.hints_of(scope)?;
        book.enter_collective(thread, hints, NOBODY, BLOCKING)
    })
}

pub fn begin_split(call: &Call) -> i32 {
    blocking(call, |book, thread, file| {
        let operation = book.enter_collective(thread, file, NOBODY, BLOCKING);
        book.note_split_collective(file, call.signature.number);
        operation
    })
}

pub fn end_split(call: &Call) -> i32 {
    let entered = call.enter(|book, thread| {
        book.advance();
        let file = book.scope(call.object())?;
        book.resume_split_collective(thread, file, BLOCKING)
    });
    let Some((turn, operation)) = entered else { return call.forward() };
    let result = call.forward();
    leave(call, turn, operation, 0, |_, _| {});
    result
}
