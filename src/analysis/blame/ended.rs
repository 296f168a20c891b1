//! Ranks that are dead or in `MPI_Finalize`, and those that wait for them.

use super::cause::{Cause, Weight, cause};
use super::meetings::Meeting;
use super::messages::{fault, is_plain};
use super::stuck::StuckGraph;
use crate::analysis::graph::NodeId;
use crate::analysis::terms::{Detail, FindingKind, MessageFault, Reason, State};
use crate::snapshot::{Communicator, OperationFlags, Peer, QueueKind, Request};
use std::collections::HashSet;

impl<'a> StuckGraph<'a, '_> {
    pub fn ended_causes(&self, meetings: &[Meeting]) -> Vec<Cause<'a>> {
        // A collective needs all its members, though its algorithm may be waiting for only one.
        let absent: HashSet<_> = meetings.iter().flat_map(|meeting| meeting.absent.iter().copied()).collect();
        let wildcards = self.wildcard_nodes();
        let stuck_waiters = |index: usize| {
            self.waits.graph.waiters(index as NodeId).iter().filter(|&&waiter| self.stuck[waiter as usize])
        };
        let is_awaited = |&index: &usize| absent.contains(&index) || stuck_waiters(index).next().is_some();
        // A rank that has finished properly owes nothing to a wildcard.
        let is_awaited_by_name =
            |index: usize| absent.contains(&index) || stuck_waiters(index).any(|node| !wildcards.contains(node));
        let mut needed = self.waits.in_states(&[State::Finalizing, State::Finished]);
        needed.retain(|&index| self.stuck[index] && is_awaited_by_name(index));
        let dead = self.waits.in_states(&[State::Dead]);
        let weight_of_dead = if dead.iter().any(is_awaited) { Weight::Dead } else { Weight::Secondary };
        let detail = self.sole_message(&needed);
        needed.extend(self.sender_of_too_many(&detail));
        let causes = [
            cause(FindingKind::Finalized, Weight::Finalized, needed, detail),
            cause(FindingKind::Dead, weight_of_dead, dead, Detail::None),
        ];
        causes.into_iter().flatten().chain(self.without_senders()).collect()
    }

    /// The message that is awaited of a rank that has ended, if it is the only such rank and has one waiter.
    fn sole_message(&self, ended: &[usize]) -> Detail<'a> {
        let &[only] = ended else { return Detail::None };
        let has_one_waiter = self.waits.graph.waiters(only as NodeId).len() == 1;
        match self.waits.edges.iter().find(|edge| edge.peer == only && is_plain(edge)).filter(|_| has_one_waiter) {
            Some(edge) if edge.queue == QueueKind::Sends => fault(self.job, edge, Reason::NeverReceived),
            Some(edge) => fault(self.job, edge, Reason::NeverSent { other_sender: None }),
            None => Detail::None,
        }
    }

    /// Where the receiver has done its share of the work and ended with others, the send is as likely to be the fault.
    fn sender_of_too_many(&self, detail: &Detail) -> Option<usize> {
        let Detail::Message(MessageFault { waiter, peer, reason: Reason::NeverReceived, .. }) = *detail else {
            return None;
        };
        let has_worked = self.job.ranks[self.job.index(peer)?].scopes().any(|scope| !scope.traffic.is_empty());
        let ended = self.waits.in_states(&[State::Finalizing, State::Finished]);
        self.job.index(waiter).filter(|_| has_worked && ended.len() > 1)
    }

    /// The communicator on which a stuck rank waits for any source.
    fn wildcard_scope(&self, index: usize) -> Option<&'a Communicator> {
        let Request::Operation { scope, operation, .. } = self.waits.statuses[index].request? else { return None };
        let is_programs = !operation.flags.intersects(OperationFlags::COLLECTIVE | OperationFlags::LOCK);
        (self.stuck[index] && is_programs && operation.world_peer == Peer::Any).then_some(scope)
    }

    fn wildcard_nodes(&self) -> HashSet<NodeId> {
        let waiters = (0..self.job.ranks.len()).filter(|&index| self.wildcard_scope(index).is_some());
        let targets = waiters.flat_map(|index| self.waits.graph.targets(index as NodeId)).copied();
        targets.filter(|&node| self.waits.rank_at(node).is_none()).collect()
    }

    /// Wildcards whose possible senders have all ended, or wait for any source too.
    fn without_senders(&self) -> Vec<Cause<'a>> {
        let mut seen = HashSet::new();
        let scopes = (0..self.job.ranks.len())
            .filter_map(|index| self.wildcard_scope(index))
            .filter(|scope| seen.insert(scope.id));
        scopes.filter_map(|scope| self.without_sender(scope)).collect()
    }

    fn without_sender(&self, scope: &'a Communicator) -> Option<Cause<'a>> {
        let members = self.job.all_members(scope).0;
        let is_waiter = |&index: &usize| self.wildcard_scope(index).is_some_and(|own| own.id == scope.id);
        let waiters: Vec<_> = members.iter().copied().filter(is_waiter).collect();
        let senders = self.job.members(scope.peers()).0;
        let is_finalized = |&index: &usize| self.waits.has_finalized(index);
        let ended: Vec<_> = senders.iter().copied().filter(is_finalized).collect();
        let are_all_gone = senders.iter().all(|sender| is_finalized(sender) || is_waiter(sender));
        if ended.is_empty() || !are_all_gone {
            return None;
        }
        // A worker that has sent nothing, where most have, has not finished properly.
        let silent: Vec<_> = ended.iter().copied().filter(|&index| self.has_sent_nothing(index, scope)).collect();
        let is_silence_odd = !silent.is_empty() && (2 * silent.len() < ended.len() || ended.len() == 1);
        let detail = Detail::NoSender { scope, waiters: self.job.numbers(waiters.iter().copied()) };
        cause(FindingKind::Finalized, Weight::Finalized, if is_silence_odd { silent } else { waiters }, detail)
    }

    /// False where that is not known.
    fn has_sent_nothing(&self, index: usize, scope: &Communicator) -> bool {
        let Some(own) = self.job.scope(index, scope.id) else { return false };
        let is_counted = self.job.ranks[index].is_recorded() && !own.traffic_inexact;
        is_counted && own.traffic.iter().all(|traffic| traffic.sent[0] == 0)
    }
}
