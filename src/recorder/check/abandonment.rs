//! The calls by which a program gives up a request: `MPI_Cancel` and `MPI_Request_free`.

use super::call::Call;
use super::checker::{Checker, with_checker};
use super::given::{Given, with_activity};
use super::matching::{Receive, Stage};
use super::requests::{Activity, AddedWait, HeldSend, Request};
use super::sends::{self, checked};
use super::{gate, receives};
use crate::mpi::actions;
use std::time::{Duration, Instant};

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
