//! The waits and tests, and the other calls that are given requests.
//!
//! A wait becomes a loop of tests for as long as one of its requests may have to give way, or lacks its
//! letters. MPI is given a copy of the array in which such requests are replaced or left out.

use super::call::Call;
use super::checker::{Checker, with_checker};
use super::gate::{self, Glance};
use super::letters::Letter;
use super::matching::{Receive, Stage};
use super::requests::{Activity, AddedWait, HeldSend, Request, RequestId};
use super::sends::{self, checked};
use super::{collectives, receives};
use crate::book::each_handle;
use crate::mpi::constants::UNDEFINED;
use crate::mpi::signature::{self, Role};
use crate::mpi::{actions, queries};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Wait,
    Test,
    /// As `MPI_Request_get_status`, which ends no request.
    Peek,
}

/// What MPI is given for one request.
#[derive(Clone, Copy, PartialEq)]
enum Offer {
    Handle(usize),
    /// It may never end, so MPI must not block on it.
    Held(usize),
    Withheld,
}

/// How a request has ended.
#[derive(Clone, Copy, Default)]
struct Ending {
    envelope: Option<(i32, i32)>,
    was_cancelled: bool,
}

struct Given {
    handles: Vec<usize>,
    ids: Vec<Option<RequestId>>,
}

impl Given {
    fn to(call: &Call) -> Option<Self> {
        let size = call.abi.constants.handle_size;
        let by_value = call.has(Role::RequestValue).then(|| call.handle(Role::RequestValue));
        let handles = Vec::from_iter(by_value.into_iter().chain(each_handle(call.requests(call.abi), size)));
        let locations = (call.word(Role::Request)..).step_by(size);
        let ids = with_checker(|checker| checker.requests.find(handles.iter().copied().zip(locations)))?;
        Some(Self { handles, ids })
    }
}

/// Lends a request's activity beside the checker.
fn with_activity<R>(
    checker: &mut Checker,
    id: RequestId,
    body: impl FnOnce(&mut Checker, &mut Activity, &Letter) -> R,
) -> Option<R> {
    let request = checker.requests.get(id)?;
    let (mut activity, origin) = (request.activity.take()?, request.origin);
    let result = body(checker, &mut activity, &origin);
    checker.requests.get(id)?.activity = Some(activity);
    Some(result)
}

fn offer_of_send(checker: &mut Checker, send: &mut HeldSend, glance: &Glance, inquires: bool) -> Offer {
    // One that has been received must not be taken for the cause of a deadlock.
    if inquires && send.stand_in.is_none() && actions::has_ended(send.request) {
        send.wait = AddedWait::Over;
    }
    match (send.stand_in, send.wait) {
        (Some(stand_in), _) => Offer::Handle(stand_in),
        (None, AddedWait::Over) => Offer::Handle(send.request),
        (None, _) => {
            send.stand_in = send.gives_way(checker, glance).then(|| actions::ended_request(checker.abi));
            send.stand_in.map_or(Offer::Held(send.request), Offer::Handle)
        }
    }
}

fn offers(checker: &mut Checker, given: &Given) -> Vec<Offer> {
    checker.read_mail();
    let glance = Glance::new();
    let inquires = checker.is_time_to_inquire(glance.now);
    let offer = |(&handle, id): (&usize, &Option<RequestId>)| {
        let unless = |is_withheld| if is_withheld { Offer::Withheld } else { Offer::Handle(handle) };
        let of_activity = |checker: &mut Checker, activity: &mut Activity, origin: &_| match activity {
            Activity::HeldSend(send) => offer_of_send(checker, send, &glance, inquires),
            Activity::Receive { id, .. } => unless(!checker.may_complete(*id, handle, inquires)),
            Activity::Collective { id, wait } => unless(collectives::is_held(checker, *id, wait, origin, &glance)),
            Activity::Send { .. } | Activity::Other => Offer::Handle(handle),
        };
        id.and_then(|id| with_activity(checker, id, of_activity)).unwrap_or(Offer::Handle(handle))
    };
    given.handles.iter().zip(&given.ids).map(offer).collect()
}

/// One try. Gives MPI's result and the handles that it has left, unless nothing has ended.
fn attempt(call: &Call, purpose: Purpose, offers: &[Offer]) -> Option<(i32, Vec<usize>)> {
    let (abi, withholds) = (call.abi, offers.contains(&Offer::Withheld));
    if withholds && !call.has(Role::Index) {
        return None;
    }
    let handle = |offer: &Offer| match *offer {
        Offer::Handle(handle) | Offer::Held(handle) => handle,
        Offer::Withheld => abi.null_request,
    };
    let mut array = vec![0usize; offers.len()];
    let bytes = offers.iter().flat_map(|offer| handle(offer).to_le_bytes().into_iter().take(abi.constants.handle_size));
    bytes.enumerate().for_each(|(index, byte)| array[index / 8] |= usize::from(byte) << (8 * (index % 8)));
    let by_value = offers.first().map_or(0, handle);
    // SAFETY: the array has a handle for each of the program's, and outlives the call.
    let arguments =
        unsafe { call.with(Role::Request, array.as_mut_ptr().expose_provenance()).with(Role::RequestValue, by_value) };
    let own = Call { arguments, ..*call };
    let may_block = offers.iter().all(|offer| matches!(offer, Offer::Handle(_)));
    let (result, flag) = match purpose {
        Purpose::Wait if !may_block => actions::test_in_place_of(&own),
        _ => (own.forward(), call.has(Role::Flag).then(|| call.output(Role::Flag) != 0)),
    };
    let count = call.has(Role::EndedCount).then(|| call.output(Role::EndedCount));
    let found_none_active = count.unwrap_or(call.output(Role::Index)) == UNDEFINED;
    let is_fruitless = result == 0 && (flag == Some(false) || count == Some(0) || (withholds && found_none_active));
    (!is_fruitless).then(|| (result, each_handle(own.requests(abi), abi.constants.handle_size).collect()))
}

/// The index of each request that has ended, and how.
fn endings(call: &Call, result: i32, offers: &[Offer], left: &[usize]) -> Vec<(usize, Ending)> {
    if result != 0 {
        // Only the handles tell, and a persistent request's does not.
        let has_ended = |&index: &usize| offers[index] != Offer::Withheld && left[index] == call.abi.null_request;
        let is_only = |&index: &usize| offers.len() == 1 && index == 0;
        return (0..left.len())
            .filter(|index| has_ended(index) || is_only(index))
            .map(|at| (at, Ending::default()))
            .collect();
    }
    let indices: Vec<_> = if call.has(Role::Index) {
        call.ended_indices().iter().filter_map(|&index| usize::try_from(index).ok()).collect()
    } else {
        (0..offers.len()).collect()
    };
    let ending = |(place, index)| {
        // SAFETY: MPI has given a status for each place.
        let status = call.status(call.abi).map(|statuses| unsafe { statuses.at(call.abi, place) });
        let envelope = status.map(|status| status.envelope(call.abi));
        (index, Ending { envelope, was_cancelled: status.is_some_and(queries::was_cancelled) })
    };
    indices.into_iter().enumerate().map(ending).collect()
}

/// Returns whether the program keeps its handle.
fn end(checker: &mut Checker, id: RequestId, ending: Ending) -> Option<bool> {
    let request = checker.requests.get(id)?;
    let (activity, is_persistent) = (request.activity.take(), request.plan.is_some());
    let was_cancelled = std::mem::take(&mut request.is_cancelled) && ending.was_cancelled;
    // Not every MPI fills in the status of an `MPI_Isendrecv`.
    let envelope = ending.envelope.filter(|_| has_true_status(request));
    if !is_persistent {
        checker.requests.remove(id);
    }
    match activity {
        Some(Activity::HeldSend(send)) if send.stand_in.is_some() => checker.requests.leave_behind(send),
        Some(Activity::Receive { id, .. }) if was_cancelled => checker.matching.withdraw(&mut checker.notes, id),
        Some(Activity::Receive { id, members }) => receives::end(checker, id, &members, envelope),
        Some(Activity::Collective { id, wait }) => collectives::leave(checker, id, wait),
        _ => {}
    }
    Some(is_persistent)
}

fn has_true_status(request: &Request) -> bool {
    !signature::name(request.origin.call as u16).starts_with("MPI_Isendrecv")
}

pub fn complete(call: &Call, purpose: Purpose) -> Result<(), i32> {
    let lacks_output =
        [Role::Flag, Role::Index, Role::EndedCount].iter().any(|&role| call.has(role) && call.word(role) == 0);
    let Some(given) = Given::to(call).filter(|given| given.ids.iter().any(Option::is_some) && !lacks_output) else {
        return checked(call.forward());
    };
    if purpose == Purpose::Wait {
        with_checker(Checker::begin_wait);
    }
    let try_once = || {
        let offers = with_checker(|checker| offers(checker, &given));
        let offers = offers.unwrap_or_else(|| given.handles.iter().copied().map(Offer::Handle).collect());
        attempt(call, purpose, &offers).map(|(result, left)| (result, offers, left))
    };
    let Some((result, offers, left)) = (if purpose == Purpose::Wait { Some(gate::poll(try_once)) } else { try_once() })
    else {
        call.put(Role::Flag, 0);
        call.put(Role::EndedCount, 0);
        if !call.has(Role::EndedCount) {
            call.put(Role::Index, UNDEFINED);
        }
        return Ok(());
    };
    gate::clear();
    if purpose != Purpose::Peek {
        for (index, ending) in endings(call, result, &offers, &left) {
            let is_persistent = given.ids[index].and_then(|id| with_checker(|checker| end(checker, id, ending))?);
            if is_persistent != Some(true) {
                call.put_request(call.abi, index, left[index]);
            }
        }
    }
    checked(result)
}

pub fn cancel(call: &Call) -> Result<(), i32> {
    let id = Given::to(call).and_then(|given| *given.ids.first()?);
    let of_activity = |checker: &mut Checker, activity: &mut Activity, _: &_| {
        match activity {
            Activity::HeldSend(send) => return cancel_held(checker, send),
            Activity::Send { world_peer, scope } => sends::retract(checker, *world_peer, *scope),
            Activity::Receive { id, .. } => {
                checker
                    .matching
                    .update(&mut checker.notes, *id, |receive| Some(Receive { stage: Stage::Cancelled, ..receive }));
            }
            Activity::Collective { .. } | Activity::Other => {}
        }
        false
    };
    let is_done = with_checker(|checker| {
        checker.requests.get(id?)?.is_cancelled = true;
        with_activity(checker, id?, of_activity)
    });
    if is_done.flatten() == Some(true) { Ok(()) } else { checked(call.forward()) }
}

/// A wait for a cancelled send must return, though most MPIs cannot cancel one.
fn cancel_held(checker: &mut Checker, send: &mut HeldSend) -> bool {
    const PATIENCE: Duration = Duration::from_millis(100);
    sends::retract(checker, send.world_peer, send.letter.scope);
    if send.stand_in.is_none() {
        actions::cancel(send.request);
        let start = Instant::now();
        let has_ended = gate::poll(|| {
            actions::has_ended(send.request).then_some(true).or((start.elapsed() > PATIENCE).then_some(false))
        });
        send.wait = AddedWait::Over;
        send.stand_in = (!has_ended).then(|| actions::ended_request(checker.abi));
    }
    true
}

/// `MPI_Request_free`.
pub fn free(call: &Call) -> Result<(), i32> {
    let id = Given::to(call).and_then(|given| *given.ids.first()?);
    let is_ours_to_free = with_checker(|checker| {
        let Request { activity, origin, plan, is_cancelled, .. } = checker.requests.remove(id?)?;
        match activity? {
            Activity::HeldSend(send) => {
                send.stand_in.into_iter().for_each(actions::free_request);
                checker.requests.leave_behind(send);
                return Some(plan.is_none());
            }
            Activity::Receive { id, .. } if is_cancelled => {
                // Nothing tells whether it has taken a message, if one was on its way.
                if checker.matching.has_any_for(id) {
                    checker.matching.lose_track(&mut checker.notes, origin.scope);
                }
                checker.matching.update(&mut checker.notes, id, |_| None);
            }
            Activity::Receive { id, members } => {
                receives::end(checker, id, &members, None);
                checker.requests.unconfirmed.insert(origin.place, origin);
            }
            _ => {}
        }
        None
    });
    if is_ours_to_free.flatten() == Some(true) {
        call.put_request(call.abi, 0, call.abi.null_request);
        return Ok(());
    }
    checked(call.forward())
}
