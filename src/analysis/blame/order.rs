//! Which of two ranks is further on in the program.
//!
//! A rank that waits for a message from one that is in a collective looks the same whether the
//! message was dropped or the waiter skipped the collective. Only side signs tell the two apart.

use super::stuck::StuckGraph;
use crate::analysis::waits::Edge;
use crate::snapshot::{Communicator, Frame, Request};
use std::cmp::Ordering;

/// A rank may have thousands of communicators.
const MAX_SCOPES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Waiter {
    /// It has yet to come to the collective.
    Behind,
    /// It has passed the collective by.
    Ahead,
    Either,
}

impl<'a> StuckGraph<'a, '_> {
    /// A communicator on which `ahead` has entered a collective that `behind` has not.
    pub fn gone_on(&self, ahead: usize, behind: usize) -> Option<&'a Communicator> {
        let rank = &self.job.ranks[ahead];
        if !rank.is_recorded() {
            return self
                .uncounted_scope(ahead)
                .filter(|scope| !self.is_in_collective(behind) && self.job.scope(behind, scope.id).is_some());
        }
        let awaited = match self.waits.statuses[ahead].request {
            Some(Request::Collective { scope, .. }) => Some(scope),
            _ => None,
        };
        let is_further = |scope: &&Communicator| {
            scope.collective_count.is_some()
                && self.job.scope(behind, scope.id).is_some_and(|own| own.collective_count < scope.collective_count)
        };
        awaited.into_iter().chain(rank.scopes().take(MAX_SCOPES)).find(is_further)
    }

    /// For a receive from a rank that has gone on to a collective on `scope`.
    pub fn place_of_waiter(&self, edge: &Edge, scope: &Communicator) -> Waiter {
        let own = self.job.number(edge.waiter);
        let is_for_later = |receiver: &u32| {
            self.job.index(*receiver).is_some_and(|receiver| self.gone_on(receiver, edge.waiter).is_some())
        };
        if self.unreceived_from(own).iter().any(|message| is_for_later(&message.receiver)) {
            return Waiter::Ahead;
        }
        if !self.waits.unreceived_by(own).is_empty() {
            return Waiter::Behind;
        }
        match self.by_lines(edge, scope) {
            Some(Ordering::Less) => Waiter::Behind,
            Some(Ordering::Greater) => Waiter::Ahead,
            // A rank that skips a collective holds up none before it.
            _ if self.laggards(edge, scope) > 1 => Waiter::Behind,
            _ => Waiter::Either,
        }
    }

    /// How many members wait for messages, and have not come as far as the edge's peer.
    fn laggards(&self, edge: &Edge, scope: &Communicator) -> usize {
        let lags = |&member: &usize| {
            let is_counted = self.job.ranks[member].is_recorded();
            let count = |index| self.job.scope(index, scope.id).map(|own| own.collective_count);
            let is_short = count(member).is_some() && (!is_counted || count(member) <= count(edge.waiter));
            is_short && self.waits.is_waiter(member) && !self.is_in_collective(member)
        };
        *self
            .laggards
            .borrow_mut()
            .entry(scope.id)
            .or_insert_with(|| self.job.all_members(scope).0.into_iter().filter(lags).count())
    }

    /// Whether a rank has made a collective further down in the function that it is in now.
    fn has_gone_back(&self, index: usize) -> bool {
        let snapshot = self.job.snapshot;
        let Some(now) = self.waits.statuses[index].thread.and_then(|thread| snapshot.site(thread.stack)) else {
            return false;
        };
        let earlier = self.job.ranks[index].scopes().take(MAX_SCOPES).flat_map(|scope| &scope.collectives);
        earlier
            .filter_map(|collective| snapshot.site(collective.made_at))
            .any(|site| site.is_in_same_function(now) && site.line > now.line)
    }

    /// The waiter's line against its peer's, in the last function that they share.
    /// That says nothing in a loop, or where each rank has code of its own.
    fn by_lines(&self, edge: &Edge, scope: &Communicator) -> Option<Ordering> {
        let stack_of = |index: usize| self.waits.statuses[index].thread?.stack;
        let site = scope.collectives.last().and_then(|last| last.made_at);
        let own = self.job.scope(edge.waiter, scope.id)?;
        let debuts = own.details.iter().flat_map(|details| &details.debuts);
        let has_been_there =
            site.is_some() && own.collectives.iter().chain(debuts).any(|earlier| earlier.made_at == site);
        let is_shared = self.ranks_at(self.job.snapshot.site(stack_of(edge.peer))?) > 1;
        if has_been_there || self.has_gone_back(edge.waiter) || !is_shared || !self.is_in_collective(edge.peer) {
            return None;
        }
        let [of_waiter, of_peer] = [edge.waiter, edge.peer].map(|index| self.job.snapshot.stack(stack_of(index)));
        let mut pairs = of_waiter?.users_frames().zip(of_peer?.users_frames());
        let (one, other): (&Frame, &Frame) = pairs.find(|(one, other)| !one.is_at_same_line(other))?;
        one.is_in_same_function(other).then(|| Some(one.line?.cmp(&other.line?)))?
    }
}
