//! Naming and freeing communicators, windows and files.

use super::call::{BLOCKING, Call};
use super::collectives;
use crate::mpi::queries;
use crate::mpi::signature::Role;
use crate::table::NOBODY;

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Collective,
    /// `MPI_Comm_free` is collective only on paper.
    Local,
}

pub fn rename(call: &Call) -> i32 {
    let Some((turn, ())) = call.enter(|_, _| {}) else { return call.forward() };
    let result = call.forward();
    // As MPI has kept it.
    let ask_name = if call.has(Role::Window) { queries::window_name } else { queries::communicator_name };
    let name = (result == 0).then(|| ask_name(call.object()));
    turn.leave(|book, _| _ = book.scope(call.object()).zip(name).map(|(scope, name)| book.set_name(scope, &name)));
    result
}

#[inline(never)]
pub fn free(call: &Call, ending: Ending) -> i32 {
    let handle = call.handle_at(call.either(Role::CommPlace, call.either(Role::WindowPlace, Role::FilePlace)));
    let entered = call.enter(|book, thread| {
        book.advance();
        let scope = book.scope(handle)?;
        let operation = (ending == Ending::Collective).then(|| book.enter_collective(thread, scope, NOBODY, BLOCKING));
        Some((book.identity(scope), operation.flatten()))
    });
    let Some((turn, known)) = entered else { return call.forward() };
    let (result, (identity, operation)) = (call.forward(), known.unzip());
    collectives::leave(call, turn, operation.flatten(), result, |book, _| {
        // Another thread may have been given the handle by now.
        if let Some(scope) = book.scope(handle).filter(|&scope| result == 0 && Some(book.identity(scope)) == identity) {
            book.free_scope(scope);
        }
    });
    result
}
