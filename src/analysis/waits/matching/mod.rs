//! Matches each rank's receives against the messages on their way to it, and finds near misses.
//!
//! An MPI's own lists say what has matched. The recorder knows only what was posted and what the
//! program has seen end, so there the matching is replayed; where wildcards leave it open, the
//! answer is [`Match::Maybe`].

mod ledger;
mod lists;
mod matches;
mod near_miss;
mod outstanding;
mod pattern;
mod post;
mod replay;
mod vague;

pub use matches::{Match, Matches, Unreceived};

use crate::analysis::job::Job;
use crate::snapshot::{Communicator, Identity, Queue, QueueKind};
use lists::follow_lists;
use near_miss::near_misses;
use post::{Author, Inbox, Item, Outgoing, Unclaimed};
use replay::{Holders, replay};
use std::collections::HashMap;

struct Matcher<'a, 'b> {
    job: &'b Job<'a>,
    /// How many of the ranks that were read have each communicator.
    holders: HashMap<Identity, i64>,
    matches: Matches<'a>,
}

pub fn match_messages<'a>(job: &Job<'a>) -> Matches<'a> {
    let outgoing = post::outgoing(job);
    let mut rest = &outgoing[..];
    let mut matcher = Matcher { job, holders: count_holders(job), matches: Matches::default() };
    for index in 0..job.ranks.len() {
        matcher.match_rank(index, post::take_for(&mut rest, index));
    }
    vague::doubt_matches(job, &mut matcher.matches);
    matcher.matches
}

fn count_holders(job: &Job) -> HashMap<Identity, i64> {
    let scopes = job.ranks.iter().flat_map(|rank| rank.scopes());
    let shared = scopes.filter(|scope| scope.size > 1 || scope.remote_group.is_some());
    let mut holders = HashMap::new();
    for id in shared.filter_map(|scope| scope.id) {
        *holders.entry(id).or_default() += 1;
    }
    holders
}

impl<'a> Matcher<'a, '_> {
    fn match_rank(&mut self, index: usize, incoming: &[Outgoing<'a>]) {
        let rank = &self.job.ranks[index];
        // What no record of the receiver's accounts for may have been received, or not.
        for one in incoming {
            if let Item::Send(send) = one.item {
                self.matches.set(send, Match::Maybe);
            }
        }
        // Sends to a queue that cannot be seen stay so.
        let visible = rank.scopes().filter(|scope| rank.is_recorded() || scope.receives != Queue::Unknown);
        let mut unclaimed = Vec::new();
        for scope in visible {
            for ((sender, tag), messages) in self.match_scope(index, scope, incoming).messages {
                unclaimed.push(Unclaimed { sender, tag, scope, messages });
            }
        }
        near_misses(self.job, index, &unclaimed, &mut self.matches);
        let receiver = self.job.number(index);
        for Unclaimed { sender, tag, scope, .. } in unclaimed {
            self.matches.unreceived.push(Unreceived { sender, receiver, tag, scope });
        }
    }

    /// Returns the messages that nothing takes.
    fn match_scope(&mut self, index: usize, scope: &'a Communicator, incoming: &[Outgoing<'a>]) -> Inbox<'a> {
        let programs = post::on_scope(incoming, scope, Author::Program);
        let mpis = post::on_scope(incoming, scope, Author::Mpi);
        let has_operations = scope.collective_traffic.is_some()
            || QueueKind::ALL.iter().any(|&kind| !scope.queue(kind).seen().is_empty());
        if programs.is_empty() && mpis.is_empty() && !has_operations {
            return Inbox::default();
        }
        if self.job.ranks[index].is_recorded() {
            return replay(
                self.job,
                self.job.number(index),
                scope,
                programs,
                self.holders_of(scope),
                &mut self.matches,
            );
        }
        follow_lists(scope.internal(QueueKind::Receives), &[], mpis, &mut self.matches);
        follow_lists(scope.receives.seen(), scope.unexpected.seen(), programs, &mut self.matches)
    }

    fn holders_of(&self, scope: &Communicator) -> Holders {
        let remote_size = self.job.snapshot.group(scope.remote_group).map_or(0, |group| i64::from(group.len()));
        let size = scope.size + remote_size;
        let holders = scope.id.and_then(|id| self.holders.get(&id));
        if size == 1 || holders == Some(&size) { Holders::AllMembers } else { Holders::Fewer }
    }
}
