//! Fills in what a sender does not keep of its sends, from the messages that wait at their receivers.

use super::from_frames::add_what_no_list_has;
use crate::snapshot::{Communicator, Identity, Operation, OperationFlags, Peer, Queue, QueueKind, Snapshot};
use std::collections::HashMap;

/// A message whose sender waits for it to be received.
struct Arrival {
    receiver: u32,
    /// Its number among the sender's peers.
    peer: u32,
    is_internal: bool,
    message: Operation,
}

/// In the order of arrival, by sender and communicator.
type Arrivals = HashMap<(u32, Identity), Vec<Arrival>>;

fn arrivals(snapshot: &Snapshot) -> Arrivals {
    let mut all = Arrivals::new();
    for rank in snapshot.ranks.iter().filter(|rank| !rank.is_recorded()) {
        for scope in rank.scopes() {
            let lists = [(false, scope.unexpected.seen()), (true, scope.internal(QueueKind::Unexpected))];
            let messages = lists
                .into_iter()
                .flat_map(|(is_internal, list)| list.iter().map(move |message| (is_internal, message)));
            for (is_internal, message) in
                messages.filter(|(_, message)| message.flags.contains(OperationFlags::SENDER_WAITS))
            {
                if let (Peer::Rank(sender), Some(id), Some(receiver)) = (message.world_peer, scope.id, rank.rank) {
                    let arrival = Arrival { receiver, peer: scope.rank as u32, is_internal, message: message.clone() };
                    all.entry((sender, id)).or_default().push(arrival);
                }
            }
        }
    }
    all
}

/// Doing this again, with more ranks, only adds to it.
pub fn complete_sends(snapshot: &mut Snapshot) {
    let arrivals = arrivals(snapshot);
    for rank in snapshot.ranks.iter_mut().filter(|rank| !rank.is_recorded()) {
        let (sender, mut has_changed) = (rank.rank, false);
        for scope in rank.scopes_mut() {
            if let Some(arrivals) = sender.zip(scope.id).and_then(|key| arrivals.get(&key)) {
                complete(scope, arrivals);
                has_changed = true;
            }
        }
        if has_changed {
            add_what_no_list_has(rank);
        }
    }
}

fn complete(scope: &mut Communicator, arrivals: &[Arrival]) {
    let Queue::Known(sends) = &mut scope.sends else { return };
    let by_request: HashMap<_, _> = arrivals.iter().map(|arrival| (arrival.message.request, arrival)).collect();
    for send in
        sends.iter_mut().filter(|send| send.flags.intersects(OperationFlags::TAG_UNKNOWN | OperationFlags::FROM_FRAME))
    {
        let Some(Arrival { receiver, peer, is_internal, message }) = by_request.get(&send.request) else { continue };
        (send.peer, send.world_peer, send.tag, send.bytes) =
            (Peer::Rank(*peer), Peer::Rank(*receiver), message.tag, message.bytes);
        send.call = message.call.clone();
        send.flags.remove(OperationFlags::TAG_UNKNOWN | OperationFlags::FROM_FRAME);
        send.flags.set(OperationFlags::COLLECTIVE, *is_internal);
    }
    let internal: Vec<_> = sends.extract_if(.., |send| send.flags.contains(OperationFlags::COLLECTIVE)).collect();
    put_in_order(sends, arrivals.iter().filter(|arrival| !arrival.is_internal));
    if !internal.is_empty() || scope.collective_traffic.is_some() {
        let sends = scope.internal_mut(QueueKind::Sends);
        sends.extend(internal);
        put_in_order(sends, arrivals.iter().filter(|arrival| arrival.is_internal));
    }
}

/// Pools keep sends in no order, but their messages arrive in the order of sending.
fn put_in_order<'a>(sends: &mut Vec<Operation>, arrivals: impl Iterator<Item = &'a Arrival>) {
    let mut by_envelope: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, send) in sends.iter().enumerate().rev() {
        by_envelope.entry((send.world_peer, send.tag, send.bytes)).or_default().push(index);
    }
    let mut rest: Vec<_> = sends.drain(..).map(Some).collect();
    for Arrival { receiver, message, .. } in arrivals {
        let index = by_envelope.get_mut(&(Peer::Rank(*receiver), message.tag, message.bytes)).and_then(Vec::pop);
        let send = index.and_then(|index| rest[index].take());
        sends.extend(send.map(|send| Operation { flags: send.flags | OperationFlags::ARRIVED, ..send }));
    }
    sends.extend(rest.into_iter().flatten());
}
