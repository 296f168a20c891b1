//! Matches each rank's receives against the messages on their way to it, and finds near misses.
//!
//! An MPI's own lists say what has matched. The recorder knows only what was posted and what the
//! program has seen end, so there the matching is replayed; where wildcards leave it open, the
//! answer is [`Match::Maybe`].

mod ledger;
mod lists;
mod near_miss;
mod pattern;
mod replay;
mod vague;

use crate::analysis::job::Job;
use crate::analysis::terms::NearMiss;
use crate::snapshot::{Communicator, Identity, Operation, OperationFlags, Peer, Queue, QueueKind, Traffic};
use lists::follow_lists;
use near_miss::near_misses;
use replay::replay;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    No,
    Maybe,
    /// With this rank, if it is known which.
    Yes(Option<u32>),
    /// A buffered send whose receive the program has seen end.
    Received,
}

#[derive(Default)]
pub struct Matches<'a> {
    /// By the operation's address; `No` is left out.
    found: HashMap<usize, Match>,
    pub near_misses: Vec<NearMiss<'a>>,
    pub unreceived: Vec<Unreceived<'a>>,
}

/// Messages for which no receive is posted.
#[derive(Clone, Copy)]
pub struct Unreceived<'a> {
    pub sender: u32,
    pub receiver: u32,
    pub tag: i32,
    /// The receiver's.
    pub scope: &'a Communicator,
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
        // Sends to a queue that cannot be seen stay so.
        for scope in rank.scopes().filter(|scope| rank.is_recorded() || scope.receives != Queue::Unknown) {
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
        let receiver = job.number(index);
        matches.unreceived.extend(unclaimed.iter().map(|&(sender, tag, scope, _)| Unreceived {
            sender,
            receiver,
            tag,
            scope,
        }));
    }
    vague::doubt_matches(job, &mut matches);
    matches
}

fn sends<'a>(incoming: &[Outgoing<'a>]) -> impl DoubleEndedIterator<Item = (u32, i32, &'a Operation)> {
    incoming.iter().filter_map(|outgoing| match outgoing.item {
        Item::Send(send) => Some((outgoing.sender, send.tag?, send)),
        Item::Traffic(_) => None,
    })
}

fn counts<'a>(incoming: &[Outgoing<'a>]) -> impl Iterator<Item = (u32, &'a Traffic)> {
    incoming.iter().filter_map(|outgoing| match outgoing.item {
        Item::Traffic(traffic) => Some((outgoing.sender, traffic)),
        Item::Send(_) => None,
    })
}
