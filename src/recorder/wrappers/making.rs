//! Calls that make a communicator, a window or a file.

use super::call::{BLOCKING, Call, Turn};
use super::collectives::{self, Parent};
use super::world::world_ranks;
use crate::book::{Description, Lineage, Members, label_of};
use crate::mpi::queries::{self, Group};
use crate::mpi::signature::Role;
use crate::shared::with_book;
use crate::table::{NOBODY, purpose, scope};

fn members(group: usize) -> Option<Members> {
    world_ranks(group).map(Members::listed)
}

fn describe(communicator: usize) -> Option<Description> {
    let own = Description::intra(queries::rank(communicator)?, members(Group::of(communicator)?.handle())?);
    if !queries::is_inter(communicator)? {
        return Some(own);
    }
    Some(Description { kind: scope::INTER, remote: members(Group::remote_of(communicator)?.handle())?, ..own })
}

/// The communicator that a call has given this rank, if any.
fn made(call: &Call, result: i32) -> Option<usize> {
    let handle = (result == 0).then(|| call.handle_at(Role::CommPlace));
    handle.filter(|handle| ![0, call.abi.null_communicator].contains(handle))
}

/// Asks MPI about a new communicator, and adds it.
fn add(turn: Turn, communicator: usize, lineage: Lineage) {
    let (description, name) = (describe(communicator), queries::communicator_name(communicator));
    turn.with(|book, thread| {
        book.allocated(description)
            .into_iter()
            .for_each(|description| book.add_object(description, lineage, communicator, &name));
        book.note_maker(thread, communicator);
    });
}

/// The same for one that is told from others of its groups only by how many were made before.
fn add_counted(turn: Turn, communicator: usize, label: u64, began_at: u64) {
    add(turn, communicator, Lineage::Counted { label });
    turn.with(|book, _| book.note_making(communicator, label, began_at));
}

/// Makes the call as a collective of its parent, and gives `add` the new communicator.
fn make(call: &Call, add: impl FnOnce(Turn, usize, Option<Parent>)) -> i32 {
    let Some((turn, parent)) = collectives::enter_as_parent(call) else { return call.forward() };
    let result = call.forward();
    if let Some(communicator) = made(call, result) {
        add(turn, communicator, parent);
    }
    collectives::leave(call, turn, parent.map(|parent| parent.operation), result, |_, _| {});
    result
}

/// The new one's members are all members of the parent.
#[inline(never)]
pub fn divide(call: &Call) -> i32 {
    make(call, |turn, communicator, parent| {
        parent.into_iter().for_each(|parent| add(turn, communicator, parent.lineage))
    })
}

/// It has members that the parent has not, or there is no parent.
#[inline(never)]
pub fn bridge(call: &Call) -> i32 {
    let began_at = with_book(|book| book.progress()).unwrap_or_default();
    make(call, |turn, communicator, _| add_counted(turn, communicator, 0, began_at))
}

#[inline(never)]
pub fn duplicate(call: &Call) -> i32 {
    if !call.has(Role::Request) {
        return make(call, |turn, communicator, parent| {
            let (Some(Parent { scope, lineage, .. }), name) = (parent, queries::communicator_name(communicator)) else {
                return;
            };
            turn.with(|book, thread| {
                book.add_object(book.description(scope), lineage, communicator, &name);
                book.note_maker(thread, communicator);
            });
        });
    }
    // The new one may not be asked anything yet.
    call.forward_then(|book, thread| {
        if let Some((parent, communicator)) = book.scope(call.object()).zip(made(call, 0)) {
            book.add_object(book.description(parent), book.next_lineage(parent), communicator, b"");
            book.note_maker(thread, communicator);
        }
        collectives::begin(call, book, thread);
    })
}

pub fn get_parent(call: &Call) -> i32 {
    let Some((turn, ())) = call.enter(|_, _| {}) else { return call.forward() };
    let result = call.forward();
    let is_new = |&communicator: &usize| turn.with(|book, _| book.scope(communicator).is_none()) == Some(true);
    if let Some(communicator) = made(call, result).filter(is_new) {
        add(turn, communicator, Lineage::Fixed(u64::MAX - 2));
    }
    turn.leave(|_, _| {});
    result
}

/// Only a group's own members take part, and a tag tells their call from others. The call is the
/// first collective of a scope that then becomes the communicator.
#[inline(never)]
pub fn form_group(call: &Call) -> i32 {
    let entered = call.enter_from_program(|book, _| {
        book.advance();
        book.progress()
    });
    let Some((turn, began_at)) = entered else { return call.forward() };
    let (group, tag) = (call.handle(Role::Group), call.int(Role::Tag));
    let place = call.abi.may_be_group(group).then(|| queries::place_in_group(group)).flatten();
    let description =
        place.filter(|&(rank, _)| rank >= 0).and_then(|(rank, _)| Some(Description::intra(rank, members(group)?)));
    let forming = turn.with(|book, thread| {
        let (label, name) = if call.has(Role::Name) {
            (label_of(call.name(), 0), [b"string tag \"", call.name(), b"\""].concat())
        } else {
            let parent = book.used_scope(call.object())?;
            (label_of(&tag.to_ne_bytes(), book.identity(parent)), format!("tag {tag}").into())
        };
        let scope = book.add_scope(description?, Lineage::Counted { label }, purpose::FORMING)?;
        book.set_name(scope, &name);
        Some(((scope, label), book.enter_collective(thread, scope, NOBODY, BLOCKING)?))
    });
    let (forming, result) = (forming.flatten(), call.forward());
    let mut communicator = made(call, result);
    if call.has(Role::RemoteGroup) {
        communicator.take().inspect(|&bridge| add_counted(turn, bridge, label_of(call.name(), 1), began_at));
    }
    collectives::leave(call, turn, forming.map(|(_, operation)| operation), result, |book, thread| {
        match (forming, communicator) {
            (Some(((scope, label), _)), Some(communicator)) => {
                book.bind(scope, communicator, b"");
                book.note_maker(thread, communicator);
                book.note_making(communicator, label, began_at);
            }
            (Some(((scope, _), _)), None) => book.free_scope(scope),
            (None, _) => {}
        }
    });
    result
}

/// Either has its communicator's group.
#[inline(never)]
pub fn window_or_file(call: &Call) -> i32 {
    let Some((turn, parent)) = collectives::enter_as_parent(call) else { return call.forward() };
    let result = call.forward();
    collectives::leave(call, turn, parent.map(|parent| parent.operation), result, |book, _| {
        let Some(parent) = parent.filter(|_| result == 0) else { return };
        let (kind, place) =
            if call.has(Role::FilePlace) { (scope::FILE, Role::FilePlace) } else { (scope::WINDOW, Role::WindowPlace) };
        let file_name = call.name().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let description = Description { kind, ..book.description(parent.scope) };
        book.add_object(description, parent.lineage, call.handle_at(place), file_name);
    });
    result
}
