//! How much data may have been on its way to or from each rank, all through the looks.

use super::matching::{Match, Matches};
use crate::analysis::job::Job;
use crate::snapshot::{Operation, OperationFlags, Peer, Queue, Status};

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
    for (index, scope) in
        job.ranks.iter().enumerate().flat_map(|(index, rank)| rank.scopes().map(move |it| (index, it)))
    {
        let mut add = |peer: Peer, bytes: u64| {
            for end in [Some(index), job.index_of(peer).filter(|&peer| peer != index)].into_iter().flatten() {
                volumes[end] = volumes[end].saturating_add(bytes);
            }
        };
        if [&scope.sends, &scope.receives].contains(&&Queue::Unknown) && !job.ranks[index].is_recorded() {
            add(Peer::Unknown, u64::MAX);
        }
        let internal = scope.collective_traffic.as_deref();
        let receives = scope.receives.seen().iter().chain(internal.iter().flat_map(|traffic| &traffic.receives));
        for receive in receives.filter(|receive| receive.status != Status::Complete) {
            // A claimed message has no length, and does not move, until the program receives it.
            let is_only_seen = receive.flags.contains(OperationFlags::PROBE)
                || (receive.flags.contains(OperationFlags::CLAIMED) && receive.bytes.is_none());
            match (matches.of(receive), receive.actual.as_ref().and_then(|actual| actual.bytes)) {
                (Match::No, _) => {}
                _ if is_only_seen => {}
                (Match::Yes(Some(source)), actual) => add(Peer::Rank(source), actual.unwrap_or(cost(receive))),
                (_, _) => add(receive.world_peer, cost(receive)),
            }
        }
        for send in scope.sends.seen().iter().filter(|send| send.status != Status::Complete) {
            let needs_receive = send.flags.intersects(OperationFlags::SYNCHRONOUS | OperationFlags::LOCK);
            match matches.of(send) {
                Match::No if !needs_receive && cost(send) <= LONGEST_EAGER => add(send.world_peer, cost(send)),
                // Its receive may have been freed, or be in a rank that was not read.
                Match::Maybe => add(Peer::Unknown, cost(send)),
                _ => {}
            }
        }
    }
    volumes
}
