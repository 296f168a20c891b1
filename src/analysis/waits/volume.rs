//! How much data may have been on its way to or from each rank, all through the looks.

use super::matching::{Match, Matches};
use crate::analysis::job::Job;
use crate::snapshot::{Communicator, Operation, OperationFlags, Peer, Queue, QueueKind, Rank, Status};

/// Even a tiny message takes about as long as this many bytes do.
const SHORTEST: u64 = 4 << 10;
/// A standard send up to this long may be on its way though nothing receives it.
const LONGEST_EAGER: u64 = 256 << 10;

fn cost(operation: &Operation) -> u64 {
    operation.bytes.map_or(u64::MAX, |bytes| bytes.max(SHORTEST))
}

/// By rank. A matched message is counted by its receive, since only that side knows when it has ended.
pub fn in_flight(job: &Job, matches: &Matches) -> Vec<u64> {
    let mut volumes = vec![0u64; job.ranks.len()];
    for (index, rank) in job.ranks.iter().enumerate() {
        for (peer, bytes) in rank.scopes().flat_map(|scope| loads(rank, scope, matches)) {
            let other_end = job.index_of(peer).filter(|&peer| peer != index);
            for end in std::iter::once(index).chain(other_end) {
                volumes[end] = volumes[end].saturating_add(bytes);
            }
        }
    }
    volumes
}

/// So many bytes may be moving between a rank and this peer.
type Load = (Peer, u64);

fn loads(rank: &Rank, scope: &Communicator, matches: &Matches) -> impl Iterator<Item = Load> {
    let is_hidden = [&scope.sends, &scope.receives].contains(&&Queue::Unknown) && !rank.is_recorded();
    let hidden = is_hidden.then_some((Peer::Unknown, u64::MAX));
    let is_unfinished = |operation: &&Operation| operation.status != Status::Complete;
    let receives = scope.receives.seen().iter().chain(scope.internal(QueueKind::Receives)).filter(is_unfinished);
    let sends = scope.sends.seen().iter().filter(is_unfinished);
    let of_receives = receives.filter_map(|receive| load_of_receive(receive, matches.of(receive)));
    let of_sends = sends.filter_map(|send| load_of_send(send, matches.of(send)));
    hidden.into_iter().chain(of_receives).chain(of_sends)
}

fn load_of_receive(receive: &Operation, found: Match) -> Option<Load> {
    // A claimed message has no length, and does not move, until the program receives it.
    let is_only_seen = receive.flags.contains(OperationFlags::PROBE)
        || (receive.flags.contains(OperationFlags::CLAIMED) && receive.bytes.is_none());
    let actual_bytes = receive.actual.as_ref().and_then(|actual| actual.bytes);
    match found {
        Match::No => None,
        _ if is_only_seen => None,
        Match::Yes(Some(source)) => Some((Peer::Rank(source), actual_bytes.unwrap_or(cost(receive)))),
        _ => Some((receive.world_peer, cost(receive))),
    }
}

fn load_of_send(send: &Operation, found: Match) -> Option<Load> {
    let needs_receive = send.flags.intersects(OperationFlags::SYNCHRONOUS | OperationFlags::LOCK);
    match found {
        Match::No if !needs_receive && cost(send) <= LONGEST_EAGER => Some((send.world_peer, cost(send))),
        // Its receive may have been freed, or be in a rank that was not read.
        Match::Maybe => Some((Peer::Unknown, cost(send))),
        _ => None,
    }
}
