//! The calls that try the book's lane first. `None` leaves a call to its general handler.
//!
//! The arguments take up most registers, and saving others is much of a call's cost. So values are
//! fetched where they are used, and all that asks for [`Frame::own`] is inlined into the wrapper.

use super::call::{Call, Turn};
use super::messages::{Direction, Mode};
use super::{collectives, given};
use crate::book::{CallSite, Envelopes, Fate, LANE_STATE, ThreadId, in_order};
use crate::mpi::abi;
use crate::mpi::arguments::{Status, StatusSpace};
use crate::mpi::signature::Role;
use crate::shared::InLane;
use crate::system::Frame;
use crate::table::{ANY, LANE_LENGTH, Recent, flag};

#[inline(always)]
fn site(call: &Call) -> CallSite {
    CallSite { function: call.signature.number, frame: Frame::own() }
}

/// `None` unless it is a plain message. The fences keep the compiler from fetching everything first.
#[inline(always)]
fn fill_in(draft: &mut Recent, call: &Call, bytes: u64, direction: Direction, flags: u16) -> Option<()> {
    let (peer, tag) = (call.int(Role::Peer), call.int(Role::Tag));
    (draft.bytes, draft.peer, draft.tag) = (bytes, peer, tag);
    let is_receive = matches!(direction, Direction::Receive);
    if peer < 0 {
        std::hint::cold_path();
        draft.peer = (is_receive && peer == call.abi.constants.any_source).then_some(ANY)?;
    }
    if tag < 0 {
        std::hint::cold_path();
        draft.tag = is_receive.then_some(ANY)?;
    }
    in_order();
    (draft.kind, draft.flags, draft.call) = (direction as u32, flags, call.signature.number);
    (draft.buffer, draft.communicator) = (call.word(Role::Buffer) as u64, call.object() as u64);
    Some(())
}

#[inline(always)]
fn begin_blocking(call: &Call, direction: Direction, flags: u16) -> Option<InLane> {
    let (lane, ()) = InLane::begin(
        #[inline(always)]
        |book| {
            let bytes = book.known_bytes(call.abi, call)?;
            fill_in(book.blocking_draft(), call, bytes, direction, flags | flag::AWAITED)?;
            book.begin_blocking(site(call), direction as u32)
        },
    )?;
    Some(lane)
}

/// For a call that has failed, that is the first with its peer, or during which a callback or another
/// thread has used the book.
#[cold]
#[inline(never)]
fn end_in_pool(frame: Frame, result: i32, envelope: Option<(i32, i32)>, handles: &[u8]) -> i32 {
    Turn { thread: ThreadId::FIRST, frame }.leave(|book, _| book.end_interrupted(result, envelope, handles));
    // Otherwise the caller would keep it in a register of its own, which it would save on every call.
    std::hint::black_box(result)
}

#[inline(always)]
fn wait_for_known(call: &Call, lane: InLane) -> i32 {
    let result = call.forward_afresh();
    let has_ended = result == 0 && lane.end();
    if has_ended { 0 } else { end_in_pool(Frame::own(), result, None, call.requests(call.abi)) }
}

#[inline(always)]
fn wait_for_wildcard(call: &Call, lane: InLane) -> i32 {
    let mut own = [StatusSpace::default()];
    let Some(status) = call.status_or(call.abi, Status::in_space(&mut own)) else {
        std::hint::cold_path();
        return end_in_pool(Frame::own(), call.forward_afresh(), None, call.requests(call.abi));
    };
    let result = call.forward_into(status);
    let has_ended = result == 0
        && lane.end_with(
            #[inline(always)]
            |book| book.end_wildcard_wait(status.envelope(call.abi)),
        );
    if has_ended {
        return 0;
    }
    std::hint::cold_path();
    end_in_pool(Frame::own(), result, Some(status.envelope(call.abi)), call.requests(call.abi))
}

#[inline(always)]
pub fn send(call: &Call, mode: Mode) -> Option<i32> {
    let lane = begin_blocking(call, Direction::Send, mode as u16)?;
    let result = call.forward();
    let has_ended = result == 0
        && lane.end_with(
            #[inline(always)]
            |book| book.end_blocking_send(),
        );
    Some(if has_ended { 0 } else { end_in_pool(Frame::own(), result, None, &[]) })
}

#[inline(always)]
pub fn receive(call: &Call) -> Option<i32> {
    let lane = begin_blocking(call, Direction::Receive, 0)?;
    let has_wildcard = call.int(Role::Peer) | call.int(Role::Tag) < 0;
    Some(if has_wildcard { wait_for_wildcard(call, lane) } else { wait_for_known(call, lane) })
}

/// As [`end_in_pool`].
#[cold]
#[inline(never)]
fn file_in_pool(frame: Frame, result: i32, handle: usize, location: usize) -> i32 {
    Turn { thread: ThreadId::FIRST, frame }.leave(|book, _| {
        if result == 0 {
            book.file_draft(handle, location);
        }
    });
    std::hint::black_box(result)
}

#[inline(always)]
fn begin(call: &Call, direction: Direction, flags: u16) -> Option<i32> {
    if call.word(Role::Request) == 0 {
        return None;
    }
    let (lane, place) = InLane::begin(
        #[inline(always)]
        |book| {
            let bytes = book.known_bytes(call.abi, call)?;
            let (place, draft) = book.request_draft()?;
            fill_in(draft, call, bytes, direction, flags)?;
            let site = site(call);
            (draft.site, draft.location) = (site.frame.return_address as u64, call.word(Role::Request) as u64);
            book.begin_request(site, place);
            Some(place)
        },
    )?;
    let result = call.forward_afresh();
    if result != 0 {
        return Some(file_in_pool(Frame::own(), result, 0, 0));
    }
    LANE_STATE.set_request(place, call.handle_at(Role::Request));
    if lane.end() {
        return Some(0);
    }
    Some(file_in_pool(Frame::own(), 0, call.handle_at(Role::Request), call.word(Role::Request)))
}

#[inline(always)]
pub fn begin_send(call: &Call, mode: Mode) -> Option<i32> {
    begin(call, Direction::Send, mode as u16)
}

#[inline(always)]
pub fn begin_receive(call: &Call) -> Option<i32> {
    begin(call, Direction::Receive, 0)
}

/// `MPI_Wait` and `MPI_Waitall`.
#[inline(always)]
pub fn wait(call: &Call) -> Option<i32> {
    if call.word(Role::Request) == 0 {
        return None;
    }
    let (lane, envelopes) = InLane::begin(
        #[inline(always)]
        |book| {
            let handles = call.requests(call.abi);
            if call.has(Role::RequestCount) {
                let count = call.count(Role::RequestCount).min(LANE_LENGTH.into()) as u32;
                book.begin_wait_for_all(site(call), count, handles)
            } else {
                book.begin_wait(site(call), call.handle_at(Role::Request), handles)
            }
        },
    )?;
    Some(match envelopes {
        Envelopes::Known => wait_for_known(call, lane),
        Envelopes::Wildcard => wait_for_wildcard(call, lane),
    })
}

/// As [`end_in_pool`].
#[cold]
#[inline(never)]
fn leave_in_pool(frame: Frame, result: i32) -> i32 {
    let fate = abi::get().map_or(Fate::Failed, |abi| collectives::fate(abi, result));
    Turn { thread: ThreadId::FIRST, frame }.leave(|book, _| {
        book.advance();
        if let Some(operation) = book.take_interrupted_collective() {
            book.leave_collective(operation, fate);
        }
    });
    std::hint::black_box(result)
}

/// A blocking one on a communicator. It is known by its line, which for Fortran is beyond MPI's binding.
#[inline(always)]
pub fn collective(call: &Call) -> Option<i32> {
    let (lane, ()) = InLane::begin(
        #[inline(always)]
        |book| {
            let likeness = given::likeness(call, book.credit_lane_call(site(call)));
            book.begin_collective(&likeness, call.abi, call)
        },
    )?;
    let result = call.forward_afresh();
    let has_ended = result == 0 && lane.end();
    Some(if has_ended { 0 } else { leave_in_pool(Frame::own(), result) })
}

/// A non-blocking one.
#[inline(always)]
pub fn begin_collective(call: &Call) -> Option<i32> {
    let (lane, slot) = InLane::begin(
        #[inline(always)]
        |book| {
            let likeness = given::likeness(call, book.credit_lane_call(site(call)));
            book.begin_collective_request(&likeness, call.abi, call)
        },
    )?;
    let result = call.forward_afresh();
    let is_shown = result == 0
        && lane.end_with(
            #[inline(always)]
            |book| book.show_collective_request(slot, call.abi, call),
        );
    if is_shown {
        return Some(0);
    }
    std::hint::cold_path();
    Some(collectives::end_without_blocking(&call.copy(), Turn { thread: ThreadId::FIRST, frame: Frame::own() }, result))
}
