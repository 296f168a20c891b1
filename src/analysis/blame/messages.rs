//! The one send, receive or lock at which a cycle of waits began.

use super::cause::{Cause, Weight, cause};
use super::order::Waiter;
use super::stuck::StuckGraph;
use crate::analysis::graph::NodeId;
use crate::analysis::job::Job;
use crate::analysis::terms::{Detail, FindingKind, MessageFault, Reason, State};
use crate::analysis::waits::{Edge, Unreceived, claim};
use crate::snapshot::{Kind, Operation, OperationFlags, Peer, Purpose, QueueKind};
use std::collections::HashSet;

pub fn fault<'a>(job: &Job, edge: &Edge<'a>, reason: Reason<'a>) -> Detail<'a> {
    let (waiter, peer) = (job.number(edge.waiter), job.number(edge.peer));
    Detail::Message(MessageFault { waiter, peer, scope: edge.scope, operation: edge.operation, reason })
}

/// What the edge's peer has that keeps the waiter from going on.
pub fn obstacle<'a>(job: &Job<'a>, edge: &Edge<'a>) -> Option<Reason<'a>> {
    if edge.operation.flags.contains(OperationFlags::LOCK) {
        return Some(Reason::LockHeld);
    }
    let is_send = edge.queue == QueueKind::Sends;
    if is_send && let Some(claim) = claim(job, edge.waiter, edge.peer, edge.scope, edge.operation) {
        return Some(Reason::Claimed(claim));
    }
    let details = job.scope(edge.peer, edge.scope.id)?.details.as_ref()?;
    let fits = |other: &&Operation| {
        let has_tag = other.tag.zip(edge.operation.tag).is_none_or(|(one, other)| one == other);
        has_tag && [Peer::Any, Peer::Rank(job.number(edge.waiter))].contains(&other.world_peer)
    };
    (if is_send { &details.unstarted_receives } else { &details.unstarted_sends })
        .iter()
        .find(fits)
        .map(Reason::Unstarted)
}

/// Not a message that stands for a window's epoch, nor a partitioned one.
pub fn is_plain(edge: &Edge) -> bool {
    matches!(edge.scope.kind, Kind::Intra | Kind::Inter) && edge.scope.purpose == Purpose::Object
}

impl<'a> StuckGraph<'a, '_> {
    /// At most one for each rank that is waited for, and each weight.
    pub fn message_causes(&self) -> Vec<Cause<'a>> {
        let is_causal = |edge: &&Edge| {
            self.stuck[edge.waiter]
                && self.waits.state(edge.peer) != State::Dead
                && self.is_to_blame(edge.peer, edge.waiter as NodeId)
        };
        let mut seen = HashSet::new();
        let causes =
            self.waits.edges.iter().filter(is_causal).filter_map(|edge| Some((edge.peer, self.of_edge(edge)?)));
        causes.filter(|(peer, cause)| seen.insert((*peer, cause.weight))).map(|(_, cause)| cause).collect()
    }

    fn of_edge(&self, edge: &Edge<'a>) -> Option<Cause<'a>> {
        let (both, has_ended) = (vec![edge.waiter, edge.peer], self.waits.has_ended(edge.peer));
        let found = |kind, weight, ranks, reason| cause(kind, weight, ranks, fault(self.job, edge, reason));
        if let Some(reason) = obstacle(self.job, edge) {
            let is_peers_alone = has_ended || matches!(reason, Reason::Unstarted(_));
            let kind = if has_ended { FindingKind::Finalized } else { FindingKind::Cycle };
            return found(kind, Weight::Obstacle, if is_peers_alone { vec![edge.peer] } else { both }, reason);
        }
        if !is_plain(edge) || edge.waiter == edge.peer {
            return None;
        }
        let gone_on = self.gone_on(edge.peer, edge.waiter).filter(|_| !has_ended);
        if edge.queue == QueueKind::Sends {
            return gone_on.and_then(|_| found(FindingKind::Cycle, Weight::GoneOn, both, Reason::NeverReceived));
        }
        let with = |third: u32| both.iter().copied().chain(self.job.index(third)).collect();
        let has_left = has_ended || gone_on.is_some();
        if let Some((receiver, is_orphan)) = self.other_receiver(edge).filter(|&(_, is_orphan)| is_orphan || !has_left)
        {
            let weight = if is_orphan { Weight::NearMiss } else { Weight::LooseNearMiss };
            let ranks = if is_orphan { vec![edge.peer] } else { with(receiver) };
            return found(FindingKind::TagMismatch, weight, ranks, Reason::SentTo(receiver));
        }
        match (self.other_sender(edge), gone_on) {
            (Some(sender), _) if has_ended => {
                found(FindingKind::TagMismatch, Weight::NearMiss, both, Reason::SentBy(sender))
            }
            (Some(sender), None) => {
                found(FindingKind::TagMismatch, Weight::LooseNearMiss, with(sender), Reason::SentBy(sender))
            }
            (None, None) => None,
            (other_sender, Some(scope)) => {
                let ranks = match self.place_of_waiter(edge, scope) {
                    Waiter::Ahead => return None,
                    Waiter::Behind if other_sender.is_none() => vec![edge.peer],
                    Waiter::Behind | Waiter::Either => both,
                };
                found(FindingKind::Cycle, Weight::GoneOn, ranks, Reason::NeverSent { other_sender })
            }
        }
    }

    /// A rank that has the peer's message with the awaited tag, and whether it is past receiving that.
    fn other_receiver(&self, edge: &Edge) -> Option<(u32, bool)> {
        let is_past = |receiver: usize| {
            self.waits.has_ended(receiver)
                || self.is_in_collective(receiver)
                || self.gone_on(receiver, edge.peer).is_some()
        };
        let others = self.unreceived_from(self.job.number(edge.peer)).iter().filter(|message| would_fit(message, edge));
        let others = others.filter_map(|message| Some((message.receiver, is_past(self.job.index(message.receiver)?))));
        others.filter(|&(receiver, _)| receiver != self.job.number(edge.waiter)).max_by_key(|&(_, is_past)| is_past)
    }

    fn other_sender(&self, edge: &Edge) -> Option<u32> {
        let messages = self.waits.unreceived_by(self.job.number(edge.waiter)).iter().take(64);
        messages
            .filter(|message| would_fit(message, edge))
            .map(|message| message.sender)
            .find(|&sender| sender != self.job.number(edge.peer))
    }
}

/// But for its sender or receiver.
fn would_fit(message: &Unreceived, edge: &Edge) -> bool {
    message.scope.id == edge.scope.id && edge.operation.tag == Some(message.tag)
}
