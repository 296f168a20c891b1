//! Sends whose peer or tag is not kept, or that cannot be seen at all. Any of them may be on its way.

use super::matches::{Match, Matches};
use crate::analysis::job::Job;
use crate::snapshot::{Communicator, Identity, Operation, Peer, Queue, QueueKind, Status};
use std::collections::{HashMap, HashSet};

fn is_vague(operation: &Operation) -> bool {
    operation.lacks_peer_or_tag() && operation.status != Status::Complete
}

fn has_vague_sends(scope: &Communicator) -> bool {
    scope.sends == Queue::Unknown || scope.sends.seen().iter().any(is_vague)
}

pub fn doubt_matches(job: &Job, matches: &mut Matches) {
    let natives = || job.ranks.iter().filter(|rank| !rank.is_recorded());
    let mut senders: HashMap<Option<Identity>, HashSet<Peer>> = HashMap::new();
    for rank in natives() {
        for scope in rank.scopes().filter(|scope| has_vague_sends(scope)) {
            senders.entry(scope.id).or_default().extend(rank.rank.map(Peer::Rank));
        }
    }
    for scope in natives().flat_map(|rank| rank.scopes()) {
        let vague_senders = senders.get(&scope.id);
        let may_be_served = |receive: &&Operation| {
            is_vague(receive)
                || vague_senders.is_some_and(|all| receive.world_peer == Peer::Any || all.contains(&receive.world_peer))
        };
        let receives = scope.receives.seen().iter().chain(scope.internal(QueueKind::Receives)).filter(may_be_served);
        for operation in receives.chain(scope.sends.seen().iter().filter(|send| is_vague(send))) {
            if matches.of(operation) == Match::No {
                matches.set(operation, Match::Maybe);
            }
        }
    }
}
