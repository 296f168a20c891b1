//! Finds the message that a receive was probably meant for.

use super::{Match, Matches, Messages};
use crate::analysis::job::Job;
use crate::analysis::terms::NearMiss;
use crate::snapshot::{Communicator, Kind, OperationFlags, Peer, Purpose, Status};

/// How many of a rank's unmatched receives are tried for a near miss.
const MAX_TRIED: usize = 64;

type Unclaimed<'a> = (u32, i32, &'a Communicator, Messages<'a>);

/// For each of the rank's first unmatched receives, a message that differs only in its tag or only
/// in its communicator.
pub(super) fn near_misses<'a>(job: &Job<'a>, index: usize, unclaimed: &[Unclaimed<'a>], matches: &mut Matches<'a>) {
    if unclaimed.is_empty() {
        return;
    }
    let receives = job.ranks[index]
        .communicators
        .iter()
        .flatten()
        .flat_map(|scope| scope.receives.seen().iter().rev().map(move |receive| (scope, receive)));
    let mut unmatched: Vec<_> =
        receives.filter(|(_, receive)| receive.status == Status::Pending && matches.of(receive) == Match::No).collect();
    unmatched.sort_by_key(|(_, receive)| !receive.flags.intersects(OperationFlags::AWAITED | OperationFlags::POLLED));
    for (received_on, receive) in unmatched.into_iter().take(MAX_TRIED) {
        let is_near = |&&(sender, tag, sent_on, _): &&Unclaimed| {
            let is_message = sent_on.kind != Kind::Window && sent_on.purpose == Purpose::Object;
            let is_from_source = match receive.world_peer {
                Peer::Any => {
                    job.snapshot.group(received_on.peers()).is_some_and(|peers| peers.position(sender).is_some())
                }
                peer => peer == Peer::Rank(sender),
            };
            is_message
                && is_from_source
                && std::ptr::eq(sent_on, received_on) != receive.tag.is_none_or(|wanted| wanted == tag)
        };
        // A send that is itself held up is the likelier culprit.
        if let Some(&(sender, tag, sent_on, Messages { bytes, send, .. })) =
            unclaimed.iter().filter(is_near).min_by_key(|message| message.3.send.is_none())
        {
            matches.near_misses.push(NearMiss {
                sender,
                receiver: job.number(index),
                tag,
                bytes,
                sent_on,
                send,
                receive,
                received_on,
            });
        }
    }
}
