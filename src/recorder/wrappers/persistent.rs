//! Persistent requests: messages, partitioned messages and collectives.

use super::call::Call;
use super::messages::{self, Direction, Mode};
use super::{collectives, given};
use crate::book::Posting;
use crate::mpi::signature::Role;
use crate::table::flag;

const PERSISTENT: u16 = flag::PERSISTENT | flag::INACTIVE | flag::UNSTARTED;

#[inline(never)]
pub fn send(call: &Call, mode: Mode) -> i32 {
    messages::begin(call, Direction::Send, mode as u16 | PERSISTENT)
}

#[inline(never)]
pub fn receive(call: &Call) -> i32 {
    messages::begin(call, Direction::Receive, PERSISTENT)
}

pub fn partitioned(call: &Call, direction: Direction) -> i32 {
    let (one, partitions) = (messages::message(call, direction, PERSISTENT), call.count(Role::Partitions));
    let whole = Posting { bytes: one.bytes.saturating_mul(partitions), ..one };
    call.forward_then(|book, thread| {
        let Some(parent) = book.used_scope(call.object()) else { return };
        let operation = book.add_partitioned(thread, parent, whole, partitions as usize);
        messages::file(call, book, operation);
    })
}

/// Making one is itself a collective of its communicator.
pub fn collective(call: &Call) -> i32 {
    let Some((turn, entered)) = collectives::enter_as_parent(call) else { return call.forward() };
    entered.and_then(|entered| given::note(call, turn, entered.operation));
    let result = call.forward();
    collectives::leave(call, turn, entered.map(|entered| entered.operation), result, |book, thread| {
        let Some(parent) = entered.filter(|_| result == 0) else { return };
        let operation = book.add_persistent_collective(thread, parent.scope, parent.lineage, call.root(call.abi));
        messages::file(call, book, operation);
    });
    result
}

/// `MPI_Start` and `MPI_Startall`.
#[inline(always)]
pub fn start(call: &Call) -> i32 {
    let entered = call.enter(|book, thread| book.begin_starting(thread, call.requests(call.abi)));
    let Some((turn, ())) = entered else { return call.forward() };
    let result = call.forward();
    turn.leave(|book, thread| {
        if result == 0 {
            book.end_starting(thread, call.requests(call.abi));
        }
    });
    result
}

/// `MPI_Pready` and its forms for a range and a list.
pub fn mark_ready(call: &Call) -> i32 {
    let request = call.handle(Role::RequestValue);
    // Before the call, since another thread may see the request end and start it again meanwhile.
    let entered = call.enter(|book, _| {
        if call.has(Role::PartitionList) {
            book.mark_ready(request, call.partition_list().iter().copied());
        } else {
            let last = call.int(call.either(Role::LastPartition, Role::Partition));
            book.mark_ready(request, call.int(Role::Partition).max(0)..=last);
        }
    });
    let result = call.forward();
    entered.inspect(|(turn, ())| turn.leave(|_, _| {}));
    result
}
