//! Collective calls: each has a number within its communicator, window or file.

use crate::call::Call;
use crate::state::{self, Operation, Posting, Scope, State, abi};
use crate::store::{Ref, in_order};
use crate::table::{HISTORY, NOBODY, flag, operation};

pub fn enter(call: &Call, state: &mut State, mut scope: Ref<Scope>, root: i32, flags: u16) -> Option<Ref<Operation>> {
    let number = scope.shown.collective_count + 1;
    let entry = &mut scope.shown.history[number as usize % HISTORY];
    entry.number = 0;
    in_order();
    (entry.root, entry.call) = (root, call.origin().call.into());
    in_order();
    entry.number = number;
    scope.shown.collective_count = number;
    state.post(
        scope,
        Posting { kind: operation::COLLECTIVE, flags, peer: root, tag: 0, bytes: 0, buffer: 0 },
        call.origin(),
    )
}

/// Makes a blocking collective call on the scope that has this handle.
pub fn on(call: &Call, handle: usize, root: i32) -> i32 {
    let record = state::with(|state| {
        state.table.progress += 1;
        enter(call, state, state.scope(handle)?, root, flag::AWAITED)
    });
    let result = call.forward();
    let was_refused = result != 0 && abi().is_argument_error(result);
    state::with(|state| {
        state.table.progress += 1;
        let Some(record) = record else { return };
        if let Some(mut scope) = record.scope.filter(|_| result != 0) {
            let number = record.shown.serial;
            if was_refused && scope.shown.collective_count == number {
                scope.shown.collective_count -= 1;
            } else {
                scope.shown.last_failed_collective = number;
            }
        }
        state.retire(record);
    });
    result
}

/// Notes a non-blocking one, whose request is its last argument.
pub fn begin_on(call: &Call, handle: usize, root: i32) -> i32 {
    let result = call.forward();
    state::with(|state| {
        state.table.progress += 1;
        let record = enter(call, state, state.scope(handle).filter(|_| result == 0)?, root, 0)?;
        state.file(record, call.arguments[call.before_last(0)]);
        Some(())
    });
    result
}

/// The root, where there is one, comes just before the communicator.
fn root(call: &Call, communicator: usize, has_root: bool) -> i32 {
    if has_root { abi().peer(call.int(communicator - 1)) } else { NOBODY }
}

pub fn blocking(call: &mut Call, has_root: bool) -> i32 {
    let communicator = call.before_last(0);
    on(call, call.handle(communicator), root(call, communicator, has_root))
}

pub fn non_blocking(call: &mut Call, has_root: bool) -> i32 {
    let communicator = call.before_last(1);
    begin_on(call, call.handle(communicator), root(call, communicator, has_root))
}

/// A file's handle is a pointer in every interface.
pub fn on_file(call: &mut Call, is_blocking: bool) -> i32 {
    if is_blocking { on(call, call.arguments[0], NOBODY) } else { begin_on(call, call.arguments[0], NOBODY) }
}
