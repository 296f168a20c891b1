//! The messages on their way, sorted by where they go.

use crate::analysis::job::Job;
use crate::snapshot::{Communicator, Identity, Operation, OperationFlags, Peer, QueueKind, Traffic};
use std::collections::BTreeMap;

/// Whose a message is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    Program,
    /// MPI itself, inside a collective.
    Mpi,
}

/// Something that a sender knows of, addressed to the rank at `receiver`.
pub struct Outgoing<'a> {
    receiver: u32,
    scope: Identity,
    author: Author,
    pub sender: u32,
    pub item: Item<'a>,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Send(&'a Operation),
    Traffic(&'a Traffic),
}

#[derive(Clone, Copy, Default)]
pub struct Messages<'a> {
    pub count: u64,
    pub bytes: Option<u64>,
    pub send: Option<&'a Operation>,
}

/// The messages on their way to one rank on one communicator.
#[derive(Default)]
pub struct Inbox<'a> {
    /// By source and tag.
    pub messages: BTreeMap<(u32, i32), Messages<'a>>,
    /// Sources that have sent more, with tags that are not known.
    pub vague: Vec<u32>,
}

/// Those of one source and tag that no receive takes.
pub struct Unclaimed<'a> {
    pub sender: u32,
    pub tag: i32,
    /// The receiver's.
    pub scope: &'a Communicator,
    pub messages: Messages<'a>,
}

/// All that the job's ranks know of, sorted by receiver, communicator, author and sender.
pub fn outgoing<'a>(job: &Job<'a>) -> Vec<Outgoing<'a>> {
    let mut all = Vec::new();
    for (index, rank) in job.ranks.iter().enumerate() {
        let sender = job.number(index);
        for scope in rank.scopes() {
            let Some(id) = scope.id else { continue };
            for (peer, author, item) in items(scope) {
                if let Some(receiver) = job.index_of(peer) {
                    all.push(Outgoing { receiver: receiver as u32, scope: id, author, sender, item });
                }
            }
        }
    }
    all.sort_by_key(|one| (one.receiver, one.scope, one.author, one.sender));
    all
}

fn items(scope: &Communicator) -> impl Iterator<Item = (Peer, Author, Item<'_>)> {
    let programs = scope.sends.seen().iter().filter(|send| !send.flags.contains(OperationFlags::LOCK));
    let programs = programs.map(|send| (send.world_peer, Author::Program, Item::Send(send)));
    let mpis = scope.internal(QueueKind::Sends).iter().map(|send| (send.world_peer, Author::Mpi, Item::Send(send)));
    let sums = scope.traffic.iter().map(|sums| (Peer::Rank(sums.world_peer), Author::Program, Item::Traffic(sums)));
    programs.chain(mpis).chain(sums)
}

/// Splits one rank's part off the front of what is left.
pub fn take_for<'a, 'b>(rest: &mut &'b [Outgoing<'a>], receiver: usize) -> &'b [Outgoing<'a>] {
    let count = rest.iter().take_while(|one| one.receiver as usize == receiver).count();
    let (own, others) = rest.split_at(count);
    *rest = others;
    own
}

/// Of one rank's part, what one author has sent on one communicator.
pub fn on_scope<'a, 'b>(incoming: &'b [Outgoing<'a>], scope: &Communicator, author: Author) -> &'b [Outgoing<'a>] {
    let key = |one: &Outgoing| (Some(one.scope), one.author);
    let start = incoming.partition_point(|one| key(one) < (scope.id, author));
    let end = incoming.partition_point(|one| key(one) <= (scope.id, author));
    &incoming[start..end]
}

/// Each with its sender and tag.
pub fn sends<'a>(incoming: &[Outgoing<'a>]) -> impl DoubleEndedIterator<Item = (u32, i32, &'a Operation)> {
    incoming.iter().filter_map(|outgoing| match outgoing.item {
        Item::Send(send) => Some((outgoing.sender, send.tag?, send)),
        Item::Traffic(_) => None,
    })
}

/// Each with its sender.
pub fn counts<'a>(incoming: &[Outgoing<'a>]) -> impl Iterator<Item = (u32, &'a Traffic)> {
    incoming.iter().filter_map(|outgoing| match outgoing.item {
        Item::Traffic(traffic) => Some((outgoing.sender, traffic)),
        Item::Send(_) => None,
    })
}
