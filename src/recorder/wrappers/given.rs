//! The sizes, datatypes and operator of a collective.
//!
//! MPI ignores some arguments in some ranks, and those may hold anything. They are never looked at.

use super::call::{Call, Turn};
use crate::book::{Amounts, Likeness, OperationId, Seat, try_assign};
use crate::mpi::side::{Implied, RECEIVED, SENT, Side};
use crate::mpi::signature::{Flow, Role};
use crate::mpi::{datatypes, queries};
use crate::shared::with_book;
use crate::table::{Data, Given, NOBODY, form};

fn number_of(name: &datatypes::Name) -> u16 {
    with_book(|book| book.number_datatype(name)).unwrap_or(0)
}

#[inline(always)]
fn uniform(call: &Call, count: u64, datatype: usize) -> Data {
    match u32::try_from(datatypes::bytes(call.abi, count.min(1), datatype)) {
        Ok(0) => Data { count, form: form::UNIFORM, ..Data::default() },
        Ok(size) => {
            Data { count, size, datatype: datatypes::make_up(call.abi, datatype, number_of), form: form::UNIFORM }
        }
        Err(_) => Data::default(),
    }
}

/// For a call in which all members give one count, whoever they are.
#[inline(always)]
fn alike(call: &Call) -> Given {
    let is_bystander = call.has(Role::Root) && call.peer(Role::Root) == NOBODY;
    let sent = if is_bystander || !call.has(Role::Count) {
        Data::default()
    } else {
        uniform(call, call.count(Role::Count), call.handle(Role::Datatype))
    };
    Given { operator: call.handle(Role::Operator) as u64, sent, ..Given::default() }
}

/// Arguments that MPI ignores are only compared.
#[inline(always)]
pub fn likeness(call: &Call, site: usize) -> Likeness {
    let handle = |role| call.has(role).then_some(call.word(role) as u64);
    let (root_matters, may_be_in_place) = match call.signature.flow {
        Flow::Alike => (false, None),
        Flow::FromRoot => (true, Some(RECEIVED)),
        Flow::ToRoot => (true, Some(SENT)),
        Flow::AmongAll | Flow::AmongNeighbours => (false, Some(SENT)),
    };
    Likeness {
        function: call.signature.number,
        site: site as u64,
        communicator: call.word(Role::Comm) as u64,
        sent_datatype: handle(SENT.datatype),
        received_datatype: handle(RECEIVED.datatype),
        operator: handle(Role::Operator),
        root: root_matters.then_some(call.int(Role::Root)),
        is_in_place: may_be_in_place.filter(|side| call.has_count_for(side)).map(|side| is_in_place(call, &side)),
    }
}

/// For any call.
#[inline(never)]
pub fn note(call: &Call, turn: Turn, collective: OperationId) -> Option<()> {
    if !call.has(Role::Comm) {
        return None;
    }
    let (seat, mut amounts) = turn.with(|book, _| {
        let (scope, _) = book.scope_and_number(collective);
        let seat = scope.seat();
        (seat, seat.is_some_and(|seat| uses_lists(call, seat)).then(|| scope.take_amounts()))
    })?;
    let (given, peers) = match seat {
        None => (Given::default(), [0; 2]),
        Some(_) if call.signature.flow == Flow::Alike => (alike(call), [0; 2]),
        Some(seat) => {
            let peers = peer_counts(call, turn, collective, seat)?;
            (both_sides(call, seat, peers, amounts.as_mut().unwrap_or(&mut Amounts::default()))?, peers)
        }
    };
    turn.with(|book, thread| {
        if let Some(amounts) = amounts {
            let (scope, number) = book.scope_and_number(collective);
            scope.show_amounts(number, amounts);
        }
        book.note_given(collective, given);
        // A persistent collective is never looked up.
        if !call.has(Role::Info) {
            book.learn_collective(collective, &likeness(call, book.site_of(thread)), call.abi, given, peers);
        }
    })
}

/// How many destinations and sources the call has.
fn peer_counts(call: &Call, turn: Turn, collective: OperationId, seat: Seat) -> Option<[usize; 2]> {
    let [sources, destinations] = match (call.signature.flow, seat.neighbours) {
        (Flow::AmongNeighbours, Some(known)) => known,
        (Flow::AmongNeighbours, None) => learn_neighbours(call, turn, collective)?,
        _ => [seat.size; 2],
    };
    Some([destinations, sources])
}

fn both_sides(call: &Call, seat: Seat, [destinations, sources]: [usize; 2], amounts: &mut Amounts) -> Option<Given> {
    let [sent_amounts, received_amounts] = amounts;
    let (sends, receives) = directions(call, seat);
    let received = if receives { data(call, &RECEIVED, sources, received_amounts)? } else { Data::default() };
    let sent = match call.implied_sending(is_in_place(call, &SENT)) {
        Some(Implied::AsReceived) => try_assign(sent_amounts, received_amounts).map(|()| received)?,
        Some(Implied::OwnShare) => own_share(call, seat, received),
        None if sends => data(call, &SENT, destinations, sent_amounts)?,
        None => Data::default(),
    };
    Some(Given { operator: call.handle(Role::Operator) as u64, sent, received, ..Given::default() })
}

#[inline(always)]
fn is_in_place(call: &Call, side: &Side) -> bool {
    call.word(side.buffer) == call.abi.constants.in_place
}

#[inline(always)]
fn is_given(call: &Call, side: &Side) -> bool {
    !is_in_place(call, side) && call.has_count_for(side)
}

/// Whether the call makes use of its arguments for sending, and of those for receiving.
#[inline(always)]
fn directions(call: &Call, seat: Seat) -> (bool, bool) {
    let is_root = call.int(Role::Root) as usize == seat.rank;
    match call.signature.flow {
        Flow::ToRoot => (is_given(call, &SENT), is_root),
        Flow::FromRoot => (is_root, is_given(call, &RECEIVED)),
        Flow::Alike => (call.has(Role::Count), false),
        Flow::AmongAll | Flow::AmongNeighbours => (is_given(call, &SENT), true),
    }
}

fn uses_lists(call: &Call, seat: Seat) -> bool {
    let (sends, receives) = directions(call, seat);
    (sends && call.has(SENT.counts)) || (receives && call.has(RECEIVED.counts))
}

fn own_share(call: &Call, seat: Seat, received: Data) -> Data {
    Data { count: call.count_at(RECEIVED.counts, seat.size, seat.rank), form: form::UNIFORM, ..received }
}

/// Fills `amounts` if the call has a count for each of its `peers`.
fn data(call: &Call, side: &Side, peers: usize, amounts: &mut Vec<u64>) -> Option<Data> {
    // `MPI_Reduce_scatter` has one datatype for both.
    let datatype = call.handle(call.either(side.datatype, Role::Datatype));
    if !call.has(side.counts) {
        return Some(if peers == 0 { Data::default() } else { uniform(call, call.count(side.count), datatype) });
    }
    amounts.clear();
    amounts.try_reserve(peers).ok()?;
    amounts.extend((0..peers).map(|peer| call.count_at(side.counts, peers, peer)));
    let mut item = Data::default();
    if call.has(side.datatypes) {
        for (peer, amount) in amounts.iter_mut().enumerate().filter(|(_, amount)| **amount > 0) {
            let bytes = datatypes::bytes(call.abi, *amount, call.datatype_at(call.abi, side.datatypes, peers, peer));
            *amount = Some(bytes).filter(|&bytes| bytes != u64::MAX)?;
        }
    } else {
        item = Some(uniform(call, amounts.iter().any(|&count| count > 0).into(), datatype))
            .filter(|item| item.form != form::NONE)?;
        amounts.iter_mut().for_each(|amount| *amount = amount.saturating_mul(item.size.into()));
    }
    Some(Data { count: 0, form: form::PER_PEER, ..item })
}

#[cold]
fn learn_neighbours(call: &Call, turn: Turn, collective: OperationId) -> Option<[usize; 2]> {
    let widened = |ranks: Vec<i32>| {
        let mut wide = Vec::new();
        wide.try_reserve_exact(ranks.len()).ok()?;
        wide.extend(ranks.into_iter().map(|rank| rank as u64));
        Some(wide)
    };
    let [sources, destinations] = queries::neighbours(call.abi, call.handle(Role::Comm))?.map(widened);
    let lists = [sources?, destinations?];
    let lengths = lists.each_ref().map(Vec::len);
    turn.with(|book, _| book.note_neighbours(collective, lists))?;
    Some(lengths)
}
