//! Matching replayed from what the recorder saw posted and ended.

use super::pattern::{Counter, Pattern, pattern, widenings};
use super::{Inbox, Match, Matches, Messages, Outgoing, counts, ledger, sends};
use crate::analysis::job::Job;
use crate::snapshot::{Communicator, Operation, OperationFlags, Peer, Traffic};
use std::collections::HashMap;

/// One peer's classes of tags as a single one.
fn merged(classes: &[Traffic]) -> Vec<Traffic> {
    let add = |one: Traffic, other: Traffic| Traffic {
        sent: ledger::sum(one.sent, other.sent),
        received: ledger::sum(one.received, other.received),
        // Which was the last is not known.
        last_tag: -1,
        ..one
    };
    Vec::from_iter(classes.iter().copied().reduce(add).map(|all| Traffic { class: 0, classes: 1, ..all }))
}

/// What was sent and not yet received, by the recorder's sums.
fn outstanding<'a>(scope: &'a Communicator, incoming: &[Outgoing<'a>]) -> Inbox<'a> {
    let mut by_source: HashMap<u32, Vec<Traffic>> = HashMap::new();
    scope.traffic.iter().for_each(|traffic| by_source.entry(traffic.world_peer).or_default().push(*traffic));
    let mut expected: HashMap<u32, Vec<i32>> = HashMap::new();
    for receive in scope.receives.seen().iter().filter(|receive| is_open(receive)) {
        if let (Some(source), Some(tag)) = pattern(receive) {
            expected.entry(source).or_default().push(tag);
        }
    }
    let mut inbox = Inbox::default();
    for from_one in incoming.chunk_by(|one, next| one.sender == next.sender) {
        let sender = from_one[0].sender;
        let (mut sent, mut received) = (
            Vec::from_iter(counts(from_one).map(|(_, traffic)| *traffic)),
            by_source.remove(&sender).unwrap_or_default(),
        );
        // A rank with very many peers keeps fewer classes for some.
        if sent.first().zip(received.first()).is_some_and(|(sent, received)| sent.classes != received.classes) {
            (sent, received) = (merged(&sent), merged(&received));
        }
        for traffic in sent {
            let is_in_class = |tag: i32| (tag as u32).checked_rem(traffic.classes) == Some(traffic.class);
            let unfinished: Vec<_> = sends(from_one).map(|(_, tag, _)| tag).filter(|&tag| is_in_class(tag)).collect();
            let awaited: Vec<_> =
                expected.get(&sender).into_iter().flatten().copied().filter(|&tag| is_in_class(tag)).collect();
            let of_class = received.iter().find(|received| received.class == traffic.class);
            let sums = ledger::difference(traffic.sent, of_class.map(|found| found.received).unwrap_or_default());
            let Some(tags) = ledger::decode(sums, [&unfinished, &awaited], is_in_class) else {
                inbox.vague.push(sender);
                continue;
            };
            // Messages of one tag are received in order, so the last one sent is among those left.
            let messages = |tag, count| Messages {
                count,
                bytes: (tag == traffic.last_tag).then_some(traffic.last_bytes),
                send: None,
            };
            inbox.messages.extend(tags.into_iter().map(|(tag, count)| ((sender, tag), messages(tag, count))));
        }
    }
    inbox
}

/// Whether a recorded receive has yet to be counted as received.
fn is_open(receive: &Operation) -> bool {
    !receive.flags.contains(OperationFlags::CLAIMED)
}

/// Returns the messages that nothing takes.
pub(super) fn replay<'a>(
    job: &Job,
    own: u32,
    scope: &'a Communicator,
    incoming: &[Outgoing<'a>],
    is_known_to_all: bool,
    matches: &mut Matches,
) -> Inbox<'a> {
    let mut inbox = outstanding(scope, incoming);
    let mut total = Counter::default();
    inbox.messages.iter().for_each(|(&(source, tag), messages)| total.add((Some(source), Some(tag)), messages.count));
    let is_vague = |source: Option<u32>| {
        scope.traffic_inexact
            || match source {
                Some(source) => {
                    inbox.vague.binary_search(&source).is_ok()
                        || job.index(source).and_then(|index| job.scope(index, scope.id)).is_none()
                }
                None => !inbox.vague.is_empty() || !is_known_to_all,
            }
    };
    // The receives so far that have certainly taken a message, and those that may have.
    let (mut certain, mut possible) = (Counter::default(), Counter::default());
    for receive in scope.receives.seen() {
        let wanted = pattern(receive);
        let is_taken =
            |wider: Pattern| total.within(wider) <= certain.within(wider) && (wider == wanted || !is_vague(wider.0));
        let found = if !is_open(receive) {
            Match::Yes(wanted.0)
        } else if is_vague(wanted.0) || receive.world_peer == Peer::Unknown {
            Match::Maybe
        } else if widenings(wanted).any(is_taken) {
            Match::No
        } else if total.within(wanted) > possible.overlapping(wanted)
            && !receive.flags.contains(OperationFlags::DETACHED)
        {
            Match::Yes(wanted.0)
        } else {
            Match::Maybe
        };
        matches.set(receive, found);
        if found != Match::No && is_open(receive) && !receive.flags.contains(OperationFlags::PROBE) {
            possible.add(wanted, 1);
            if found != Match::Maybe {
                certain.add(wanted, 1);
            }
        }
    }
    let is_all_taken = |wider: Pattern| total.within(wider) <= certain.within(wider) && !is_vague(wider.0);
    // From the newest send back, counting the unfinished sends that follow each.
    let mut following = HashMap::<(u32, i32), u64>::new();
    let mut following_in_class = HashMap::<(u32, u32), u64>::new();
    let classes: HashMap<_, _> = counts(incoming).map(|(sender, traffic)| (sender, traffic.classes)).collect();
    for (sender, tag, send) in sends(incoming).rev() {
        let key = (Some(sender), Some(tag));
        let same = following.entry((sender, tag)).or_default();
        let similar = following_in_class
            .entry((sender, (tag as u32).checked_rem(classes.get(&sender).copied().unwrap_or(0)).unwrap_or(0)))
            .or_default();
        // Sends that have ended may have followed it too, with its tag or another of its class.
        let (fewest_after, most_after) = (*same, *same + u64::from(send.later_sends).saturating_sub(*similar));
        (*same, *similar) = (*same + 1, *similar + 1);
        let found = if is_vague(Some(sender)) {
            Match::Maybe
        } else if total.within(key) <= fewest_after && send.flags.contains(OperationFlags::IN_BUFFER) {
            Match::Received
        } else if total.within(key) <= fewest_after + certain.within(key) || widenings(key).any(is_all_taken) {
            Match::Yes(Some(own))
        } else if total.within(key) > most_after + possible.overlapping(key) {
            Match::No
        } else {
            Match::Maybe
        };
        matches.set(send, found);
        if let Some(messages) =
            inbox.messages.get_mut(&(sender, tag)).filter(|messages| messages.send.is_none() && found == Match::No)
        {
            (messages.send, messages.bytes) = (Some(send), send.bytes);
        }
    }
    inbox.messages.retain(|&(source, tag), messages| {
        !scope.traffic_inexact && messages.count > possible.overlapping((Some(source), Some(tag)))
    });
    inbox
}
