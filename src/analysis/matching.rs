//! Matches each rank's receives against the messages on their way to it, and finds near misses.
//!
//! An MPI's own lists say what has matched. The recorder knows only what was posted and what the
//! program has seen end, so there the matching is replayed; where wildcards leave it open, the
//! answer is [`Match::Maybe`].

use super::NearMiss;
use super::job::Job;
use super::ledger;
use crate::snapshot::{Communicator, Identity, Kind, Operation, OperationFlags, Peer, QueueKind, Status, Traffic};
use std::collections::{BTreeMap, HashMap};

/// How many of a rank's unmatched receives are tried for a near miss.
const MAX_TRIED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    No,
    Maybe,
    /// With this rank, if it is known which.
    Yes(Option<u32>),
}

#[derive(Default)]
pub struct Matches<'a> {
    /// By the operation's address; `No` is left out.
    found: HashMap<usize, Match>,
    pub near_misses: Vec<NearMiss<'a>>,
}

impl Matches<'_> {
    pub fn of(&self, operation: &Operation) -> Match {
        self.found.get(&std::ptr::from_ref(operation).addr()).copied().unwrap_or(Match::No)
    }

    fn set(&mut self, operation: &Operation, found: Match) {
        let key = std::ptr::from_ref(operation).addr();
        if found == Match::No {
            self.found.remove(&key)
        } else {
            self.found.insert(key, found)
        };
    }
}

/// Something that a sender knows of, addressed to the rank at `receiver`.
struct Outgoing<'a> {
    receiver: u32,
    scope: Identity,
    is_internal: bool,
    sender: u32,
    item: Item<'a>,
}

#[derive(Clone, Copy)]
enum Item<'a> {
    Send(&'a Operation),
    Traffic(&'a Traffic),
}

/// A source and a tag; `None` is any.
type Pattern = (Option<u32>, Option<i32>);

fn pattern(receive: &Operation) -> Pattern {
    (if let Peer::Rank(rank) = receive.world_peer { Some(rank) } else { None }, receive.tag)
}

/// The pattern, and those that take whatever it takes, each once.
fn widenings((source, tag): Pattern) -> impl Iterator<Item = Pattern> {
    let all = [(source, tag), (source, None), (None, tag), (None, None)];
    (0..4).filter(move |&index| !all[..index].contains(&all[index])).map(move |index| all[index])
}

/// Counts patterns, by themselves and under each wider one.
#[derive(Default)]
struct Counter {
    exactly: HashMap<Pattern, u64>,
    within: HashMap<Pattern, u64>,
    wildcards: u64,
}

impl Counter {
    fn add(&mut self, pattern: Pattern, count: u64) {
        *self.exactly.entry(pattern).or_default() += count;
        widenings(pattern).for_each(|wider| *self.within.entry(wider).or_default() += count);
        self.wildcards += u64::from(pattern.0.is_none() || pattern.1.is_none());
    }

    fn within(&self, pattern: Pattern) -> u64 {
        self.within.get(&pattern).copied().unwrap_or(0)
    }

    /// At least as many as could take a message that `pattern` takes.
    fn overlapping(&self, pattern: Pattern) -> u64 {
        let exactly = |pattern| self.exactly.get(&pattern).copied().unwrap_or(0);
        match pattern {
            (Some(_), Some(_)) => widenings(pattern).map(exactly).sum(),
            _ => {
                let own_wildcards = if pattern == (None, None) { self.wildcards } else { exactly(pattern) };
                self.within(pattern) + self.wildcards - own_wildcards
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Messages<'a> {
    count: u64,
    bytes: Option<u64>,
    send: Option<&'a Operation>,
}

/// The messages on their way to one rank on one communicator.
#[derive(Default)]
struct Inbox<'a> {
    /// By source and tag.
    messages: BTreeMap<(u32, i32), Messages<'a>>,
    /// Sources that have sent more, with tags that are not known.
    vague: Vec<u32>,
}

pub fn match_messages<'a>(job: &Job<'a>) -> Matches<'a> {
    let mut outgoing = Vec::new();
    let mut holders: HashMap<Identity, i64> = HashMap::new();
    for (index, rank) in job.ranks.iter().enumerate() {
        for (scope, id) in rank.scopes().filter_map(|scope| Some((scope, scope.id?))) {
            if scope.size > 1 || scope.remote_group.is_some() {
                *holders.entry(id).or_default() += 1;
            }
            let mut add = |peer, is_internal, item| {
                let sender = job.number(index);
                outgoing.extend(job.index_of(peer).map(|receiver| Outgoing {
                    receiver: receiver as u32,
                    scope: id,
                    is_internal,
                    sender,
                    item,
                }));
            };
            let sends = scope.sends.seen().iter().filter(|send| !send.flags.contains(OperationFlags::LOCK));
            sends.for_each(|send| add(send.world_peer, false, Item::Send(send)));
            scope.internal(QueueKind::Sends).iter().for_each(|send| add(send.world_peer, true, Item::Send(send)));
            scope.traffic.iter().for_each(|traffic| add(Peer::Rank(traffic.world_peer), false, Item::Traffic(traffic)));
        }
    }
    outgoing.sort_by_key(|item| (item.receiver, item.scope, item.is_internal, item.sender));
    let (mut matches, mut rest) = (Matches::default(), &outgoing[..]);
    for (index, rank) in job.ranks.iter().enumerate() {
        let incoming;
        (incoming, rest) = rest.split_at(rest.iter().take_while(|item| item.receiver as usize == index).count());
        let mut unclaimed = Vec::new();
        // What no record of the receiver's accounts for may have been received, or not.
        for item in incoming {
            if let Item::Send(send) = item.item {
                matches.set(send, Match::Maybe);
            }
        }
        for scope in rank.scopes() {
            let part = |is_internal| {
                let key = |item: &Outgoing| (Some(item.scope), item.is_internal).cmp(&(scope.id, is_internal));
                &incoming[incoming.partition_point(|item| key(item).is_lt())
                    ..incoming.partition_point(|item| key(item).is_le())]
            };
            if part(false).is_empty()
                && part(true).is_empty()
                && QueueKind::ALL.iter().all(|&kind| scope.queue(kind).seen().is_empty())
                && scope.collective_traffic.is_none()
            {
                continue;
            }
            let left = if rank.is_recorded() {
                let size =
                    scope.size + job.snapshot.group(scope.remote_group).map_or(0, |group| i64::from(group.len()));
                let is_known_to_all = size == 1 || scope.id.and_then(|id| holders.get(&id)) == Some(&size);
                replay(job, job.number(index), scope, part(false), is_known_to_all, &mut matches)
            } else {
                follow_lists(scope.internal(QueueKind::Receives), &[], part(true), &mut matches);
                follow_lists(scope.receives.seen(), scope.unexpected.seen(), part(false), &mut matches)
            };
            unclaimed.extend(left.messages.into_iter().map(|((sender, tag), messages)| (sender, tag, scope, messages)));
        }
        near_misses(job, index, &unclaimed, &mut matches);
    }
    matches
}

fn sends<'a>(incoming: &[Outgoing<'a>]) -> impl DoubleEndedIterator<Item = (u32, i32, &'a Operation)> {
    incoming.iter().filter_map(|outgoing| match outgoing.item {
        Item::Send(send) => Some((outgoing.sender, send.tag?, send)),
        Item::Traffic(_) => None,
    })
}

/// For an MPI's own lists. Returns the messages that nothing takes.
fn follow_lists<'a>(
    receives: &'a [Operation],
    unexpected: &'a [Operation],
    incoming: &[Outgoing<'a>],
    matches: &mut Matches,
) -> Inbox<'a> {
    let (mut posted, mut under_way) = (Counter::default(), HashMap::<Pattern, u64>::new());
    for receive in receives {
        match (receive.status, &receive.actual) {
            (Status::Pending, _) => posted.add(pattern(receive), 1),
            (Status::Matched, Some(actual)) => {
                let source = if let Peer::Rank(rank) = actual.world_peer { Some(rank) } else { None };
                *under_way.entry((source, Some(actual.tag))).or_default() += 1;
                matches.set(receive, Match::Yes(source));
            }
            _ => matches.set(receive, Match::Yes(pattern(receive).0)),
        }
    }
    let (mut left, mut arriving) = (Inbox::default(), HashMap::new());
    for message in unexpected {
        if let (Some(sender), Some(tag)) = pattern(message) {
            left.messages.insert((sender, tag), Messages { count: 1, bytes: message.bytes, send: None });
        }
    }
    for (sender, tag, send) in sends(incoming).filter(|(_, _, send)| send.status != Status::Complete) {
        let key = (Some(sender), Some(tag));
        if let Some(count) = under_way.get_mut(&key).filter(|count| **count > 0) {
            *count -= 1;
            matches.set(send, Match::Yes(pattern(send).0));
        } else if posted.overlapping(key) > 0 {
            arriving.extend(widenings(key).map(|wider| (wider, sender)));
            matches.set(send, Match::Yes(pattern(send).0));
        } else {
            matches.set(send, Match::No);
            left.messages.insert((sender, tag), Messages { count: 1, bytes: send.bytes, send: Some(send) });
        }
    }
    for receive in receives.iter().filter(|receive| receive.status == Status::Pending) {
        matches.set(receive, arriving.get(&pattern(receive)).map_or(Match::No, |&sender| Match::Yes(Some(sender))));
    }
    left
}

/// What was sent and not yet received, by the recorder's sums.
fn outstanding<'a>(scope: &'a Communicator, incoming: &[Outgoing<'a>]) -> Inbox<'a> {
    let received: HashMap<_, _> =
        scope.traffic.iter().map(|traffic| ((traffic.world_peer, traffic.class), traffic.received)).collect();
    let mut expected: HashMap<u32, Vec<i32>> = HashMap::new();
    for receive in scope.receives.seen().iter().filter(|receive| is_open(receive)) {
        if let (Some(source), Some(tag)) = pattern(receive) {
            expected.entry(source).or_default().push(tag);
        }
    }
    let mut inbox = Inbox::default();
    for from_one in incoming.chunk_by(|one, next| one.sender == next.sender) {
        let sender = from_one[0].sender;
        for outgoing in from_one {
            let Item::Traffic(traffic) = outgoing.item else { continue };
            let is_in_class = |tag: i32| (tag as u32).checked_rem(traffic.classes) == Some(traffic.class);
            let unfinished: Vec<_> = sends(from_one).map(|(_, tag, _)| tag).filter(|&tag| is_in_class(tag)).collect();
            let awaited: Vec<_> =
                expected.get(&sender).into_iter().flatten().copied().filter(|&tag| is_in_class(tag)).collect();
            let sums =
                ledger::difference(traffic.sent, received.get(&(sender, traffic.class)).copied().unwrap_or_default());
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

/// For the recorder's records. Returns the messages that nothing takes.
fn replay<'a>(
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
    let classes = incoming
        .iter()
        .find_map(|outgoing| if let Item::Traffic(traffic) = outgoing.item { Some(traffic.classes) } else { None });
    for (sender, tag, send) in sends(incoming).rev() {
        let key = (Some(sender), Some(tag));
        let same = following.entry((sender, tag)).or_default();
        let similar = following_in_class
            .entry((sender, (tag as u32).checked_rem(classes.unwrap_or(0)).unwrap_or(0)))
            .or_default();
        // Sends that have ended may have followed it too, with its tag or another of its class.
        let (fewest_after, most_after) = (*same, *same + u64::from(send.later_sends).saturating_sub(*similar));
        (*same, *similar) = (*same + 1, *similar + 1);
        let found = if is_vague(Some(sender)) {
            Match::Maybe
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

type Unclaimed<'a> = (u32, i32, &'a Communicator, Messages<'a>);

/// For each of the rank's first unmatched receives, a message that differs only in its tag or only
/// in its communicator.
fn near_misses<'a>(job: &Job<'a>, index: usize, unclaimed: &[Unclaimed<'a>], matches: &mut Matches<'a>) {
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
            let is_message = sent_on.kind != Kind::Window;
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
