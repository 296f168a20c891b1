//! Completes a rank's lists from the arguments in its calls' frames.

use crate::snapshot::{CallKind, Capabilities, Operation, OperationFlags, Queue, Rank};

/// A probe is on no list of most MPIs, and a listed send or receive may lack its peer or tag.
pub fn add_what_no_list_has(rank: &mut Rank) {
    (0..rank.threads.len()).for_each(|thread| add_from(rank, thread));
}

fn add_from(rank: &mut Rank, thread: usize) {
    let Some(given) = rank.threads[thread].blocked.as_ref().and_then(|call| call.arguments.clone()) else { return };
    let kind = rank.threads[thread].blocked.as_ref().map(|call| call.kind);
    // Otherwise the call's own may have ended, or be on no list, and only its buffer can tell.
    let is_surely_listed = kind == Some(CallKind::Receive)
        || (kind == Some(CallKind::Send) && rank.capabilities.contains(Capabilities::BLOCKING_SENDS));
    let Some(scope) = rank.scopes_mut().nth(given.scope as usize) else { return };
    for (queue, given) in [(&mut scope.sends, given.send), (&mut scope.receives, given.receive)] {
        let (Queue::Known(listed), Some(given)) = (queue, given) else { continue };
        let has_buffer = |listed: &Operation| listed.buffer != 0 && listed.buffer == given.buffer;
        if listed.iter().any(|listed| listed.has_envelope_of(&given)) {
            continue;
        } else if given.flags.contains(OperationFlags::PROBE) {
            listed.push(given);
        } else if let [only] = &mut listed
            .iter_mut()
            .filter(|listed| listed.may_be(&given) && (is_surely_listed || has_buffer(listed)))
            .collect::<Vec<_>>()[..]
        {
            (only.peer, only.world_peer, only.tag, only.bytes) =
                (given.peer, given.world_peer, given.tag, only.bytes.or(given.bytes));
            only.buffer = if only.buffer == 0 { given.buffer } else { only.buffer };
            only.flags = (only.flags - OperationFlags::TAG_UNKNOWN) | OperationFlags::FROM_FRAME;
        }
    }
}
