//! Finds the message that a receive was probably meant for.

use super::matches::{Match, Matches};
use super::post::{Messages, Unclaimed};
use crate::analysis::job::Job;
use crate::analysis::terms::NearMiss;
use crate::snapshot::{Communicator, Kind, Operation, OperationFlags, Peer, Purpose, Rank, Status};

/// How many of a rank's unmatched receives are tried for a near miss.
const MAX_TRIED: usize = 64;

/// For each of the rank's first unmatched receives, a message that differs only in its tag or only
/// in its communicator.
pub(super) fn near_misses<'a>(job: &Job<'a>, index: usize, unclaimed: &[Unclaimed<'a>], matches: &mut Matches<'a>) {
    if unclaimed.is_empty() {
        return;
    }
    let receiver = job.number(index);
    for (received_on, receive) in unmatched_receives(&job.ranks[index], matches).into_iter().take(MAX_TRIED) {
        let near = unclaimed.iter().filter(|message| is_near(job, message, received_on, receive));
        // A send that is itself held up is the likelier culprit.
        let Some(likeliest) = near.min_by_key(|message| message.messages.send.is_none()) else { continue };
        let &Unclaimed { sender, tag, scope: sent_on, messages: Messages { bytes, send, .. } } = likeliest;
        matches.near_misses.push(NearMiss { sender, receiver, tag, bytes, sent_on, send, receive, received_on });
    }
}

/// Those that a thread waits for come first, and then the newest.
fn unmatched_receives<'a>(rank: &'a Rank, matches: &Matches) -> Vec<(&'a Communicator, &'a Operation)> {
    let is_unmatched = |receive: &&Operation| receive.status == Status::Pending && matches.of(receive) == Match::No;
    let mut unmatched = Vec::new();
    for scope in rank.communicators.iter().flatten() {
        unmatched.extend(scope.receives.seen().iter().rev().filter(is_unmatched).map(|receive| (scope, receive)));
    }
    unmatched.sort_by_key(|(_, receive)| !receive.flags.intersects(OperationFlags::AWAITED | OperationFlags::POLLED));
    unmatched
}

fn is_near(job: &Job, message: &Unclaimed, received_on: &Communicator, receive: &Operation) -> bool {
    let is_message = message.scope.kind != Kind::Window && message.scope.purpose == Purpose::Object;
    let is_from_source = match receive.world_peer {
        Peer::Any => {
            let peers = job.snapshot.group(received_on.peers());
            peers.is_some_and(|peers| peers.position(message.sender).is_some())
        }
        peer => peer == Peer::Rank(message.sender),
    };
    let has_communicator = std::ptr::eq(message.scope, received_on);
    let has_tag = receive.tag.is_none_or(|wanted| wanted == message.tag);
    is_message && is_from_source && has_communicator != has_tag
}
