//! The requests that a call's own arguments name.

use super::tie::{OWN, Tie, as_runs, candidates};
use crate::calls::{self, CallKind};
use crate::snapshot::{CallArguments, Communicator, Completion, List, Operation, OperationFlags, Peer, Queue, Rank};
use crate::snapshot::{Capabilities, RequestRun, Source, Status, Thread};

fn arguments(thread: &Thread) -> Option<&CallArguments> {
    thread.blocked.as_ref()?.arguments.as_deref()
}

fn has_envelope(listed: &Operation, given: &Operation) -> bool {
    let is_probe = |operation: &Operation| operation.flags.contains(OperationFlags::PROBE);
    (listed.peer, listed.tag, is_probe(listed)) == (given.peer, given.tag, is_probe(given))
        && !listed.flags.contains(OperationFlags::TAG_UNKNOWN)
        && listed.status != Status::Complete
}

/// Whether an operation that has lost a part of its envelope could be the one that a call was given.
fn may_be(listed: &Operation, given: &Operation) -> bool {
    let has_tag = listed.flags.contains(OperationFlags::TAG_UNKNOWN) || listed.tag == given.tag;
    listed.lacks_peer_or_tag() && has_tag && [Peer::Unknown, given.peer].contains(&listed.peer)
}

/// A probe is on no list of most MPIs, and a listed send or receive may lack its peer or tag.
pub fn add_what_no_list_has(rank: &mut Rank, thread: usize) {
    let Some(given) = arguments(&rank.threads[thread]).cloned() else { return };
    let kind = rank.threads[thread].blocked.as_ref().map(|call| call.kind);
    // Otherwise the call's own may have ended, or be on no list, and only its buffer can tell.
    let is_surely_listed = kind == Some(CallKind::Receive)
        || (kind == Some(CallKind::Send) && rank.capabilities.contains(Capabilities::BLOCKING_SENDS));
    let Some(scope) = rank.scopes_mut().nth(given.scope as usize) else { return };
    for (queue, given) in [(&mut scope.sends, given.send), (&mut scope.receives, given.receive)] {
        let (Queue::Known(listed), Some(given)) = (queue, given) else { continue };
        let has_buffer = |listed: &Operation| listed.buffer != 0 && listed.buffer == given.buffer;
        if listed.iter().any(|listed| has_envelope(listed, &given)) {
            continue;
        } else if given.flags.contains(OperationFlags::PROBE) {
            listed.push(given);
        } else if let [only] = &mut listed
            .iter_mut()
            .filter(|listed| may_be(listed, &given) && (is_surely_listed || has_buffer(listed)))
            .collect::<Vec<_>>()[..]
        {
            (only.peer, only.world_peer, only.tag, only.bytes) =
                (given.peer, given.world_peer, given.tag, only.bytes.or(given.bytes));
            only.buffer = if only.buffer == 0 { given.buffer } else { only.buffer };
            only.flags = (only.flags - OperationFlags::TAG_UNKNOWN) | OperationFlags::FROM_FRAME;
        }
    }
}

/// The last operation of a list with an envelope, as an earlier one with the same must end first.
/// For lack of one, all that could be it.
fn listed((index, scope): (u32, &Communicator), list: List, given: &Operation) -> Vec<RequestRun> {
    let all = list.operations(scope).unwrap_or_default();
    let entry = |first: usize| RequestRun { scope: index, list, first: first as u32, count: 1 };
    match all.iter().rposition(|listed| has_envelope(listed, given)) {
        Some(last) => vec![entry(last)],
        None => (0..all.len())
            .filter(|&first| may_be(&all[first], given) || all[first].status == Status::Matched)
            .map(entry)
            .collect(),
    }
}

/// It names no requests unless all of the array's are on some list.
fn by_array(rank: &Rank, thread: &Thread, kind: CallKind) -> Tie {
    let is_given = |operation: &Operation| thread.requests.binary_search(&operation.request).is_ok();
    let found = candidates(rank, &OWN, is_given).filter(|found| found.len() == thread.requests.len());
    let needs = if kind == CallKind::WaitAll { Completion::All } else { Completion::Any };
    Tie { requests: as_runs(found.iter().flatten().map(|found| found.entry)), needs, source: Source::Arguments }
}

/// `None` unless the arguments say what the call waits for.
pub fn by_arguments(rank: &Rank, thread: &Thread) -> Option<Tie> {
    let call = thread.blocked.as_deref()?;
    if call.has_exact_requests {
        return Some(by_array(rank, thread, call.kind));
    }
    let given = arguments(thread)?;
    let scope = (given.scope, rank.scopes().nth(given.scope as usize)?);
    let keeps_sends = rank.capabilities.contains(Capabilities::BLOCKING_SENDS);
    let sends = || Some(listed(scope, List::Sends, given.send.as_ref().filter(|_| keeps_sends)?));
    let receives = || Some(listed(scope, List::Receives, given.receive.as_ref()?));
    let entries = match call.kind {
        CallKind::Send => sends()?,
        CallKind::Receive | CallKind::Probe => receives()?,
        CallKind::SendReceive if scope.1.sends.known().and(scope.1.receives.known()).is_some() => {
            [sends()?, receives()?].concat()
        }
        _ => return None,
    };
    Some(Tie { requests: as_runs(entries), needs: Completion::Any, source: Source::Arguments })
}

/// For a call that has nothing on any list that can be seen.
pub fn arguments_alone(rank: &Rank, thread: &Thread) -> Option<Tie> {
    let given = arguments(thread)?;
    let scope = rank.scopes().nth(given.scope as usize)?;
    let hides_sends = scope.sends.known().is_none() || !rank.capabilities.contains(Capabilities::BLOCKING_SENDS);
    let hides_receives = scope.receives.known().is_none();
    let is_whole = match thread.blocked.as_ref()?.kind {
        CallKind::Send => given.send.is_some() && hides_sends,
        CallKind::Receive | CallKind::Probe => given.receive.is_some() && hides_receives,
        CallKind::SendReceive => given.send.is_some() && given.receive.is_some() && (hides_sends || hides_receives),
        _ => given.collective.as_ref().is_some_and(|collective| !calls::is_open_ended(&collective.call)),
    };
    let all = RequestRun { scope: given.scope, list: List::Arguments, first: 0, count: 1 };
    is_whole.then_some(Tie { requests: vec![all], needs: Completion::Any, source: Source::Arguments })
}
