//! What a message, a collective or a lock needs of other ranks before it can end.

use super::{Builder, Gathering, Need};
use crate::analysis::collectives::{self, Attendance};
use crate::analysis::graph::{Condition, NodeId};
use crate::analysis::matching::Match;
use crate::calls;
use crate::snapshot::{Activity, Collective, Communicator, Operation, OperationFlags, Peer, QueueKind, Rank, Status};

/// A message this long may still have been moving at both looks.
const LONG_TRANSFER: u64 = 16 << 20;

impl<'a> Builder<'a, '_> {
    fn node_of(&mut self, scope: &Communicator, peer: Peer) -> NodeId {
        if peer != Peer::Any {
            return self.job.index_of(peer).map_or(self.unread(), |index| index as NodeId);
        }
        if let Some(&node) = self.wildcards.get(&scope.peers()) {
            return node;
        }
        let (members, has_others) = self.job.members(scope.peers());
        let node = self.add_node(Condition::any, &members, has_others);
        *self.wildcards.entry(scope.peers()).or_insert(node)
    }

    fn add_node(&mut self, condition: fn(Vec<NodeId>) -> Condition, ranks: &[usize], and_unread: bool) -> NodeId {
        let targets = ranks.iter().map(|&index| index as NodeId).chain(and_unread.then_some(self.unread()));
        self.waits.graph.add(condition(targets.collect()))
    }

    pub(super) fn operation(
        &mut self,
        rank: &Rank,
        scope: &'a Communicator,
        queue: QueueKind,
        operation: &Operation,
    ) -> Need {
        let has = |flags| operation.flags.intersects(flags);
        if has(OperationFlags::LOCK) {
            return self.lock(scope, operation);
        }
        if has(OperationFlags::DETACHED) {
            return Need::Unknown;
        }
        if operation.status == Status::Complete || (has(OperationFlags::BUFFERED) && rank.is_recorded()) {
            return Need::Transfer { peer: None, is_long: false };
        }
        let is_long = operation.bytes.is_none_or(|bytes| bytes > LONG_TRANSFER);
        // Only the MPI itself knows whether it has buffered a standard send.
        let may_be_buffered = queue == QueueKind::Sends && rank.is_recorded() && !has(OperationFlags::SYNCHRONOUS);
        match self.matches.of(operation) {
            // The program can see that message, and does something else.
            Match::Yes(_) if has(OperationFlags::PROBE) && has(OperationFlags::POLLED) => Need::Unknown,
            Match::Yes(Some(peer)) if self.job.index(peer).is_none() => {
                Need::Possible { node: self.unread(), may_be_moving: true }
            }
            Match::Yes(peer) => Need::Transfer { peer: peer.and_then(|peer| self.job.index(peer)), is_long },
            Match::No if !may_be_buffered => Need::Certain(self.node_of(scope, operation.world_peer)),
            found => {
                let node = self.node_of(scope, operation.world_peer);
                Need::Possible { node, may_be_moving: found == Match::Maybe && is_long && !self.has_ended(node) }
            }
        }
    }

    pub(super) fn collective(&mut self, scope: &'a Communicator, collective: &'a Collective) -> Need {
        let key = (scope.id, collective.number);
        if let Some(&need) = self.collectives.get(&key) {
            return need;
        }
        let attendance = collectives::attendance(self.job, scope, collective.number);
        let Attendance { members, missing, has_unread, .. } = &attendance;
        let is_quiet = |member: usize| matches!(self.job.ranks[member].activity, None | Some(Activity::Still));
        let away: Vec<_> = attendance.inside.iter().copied().filter(|&member| !self.is_attending(member)).collect();
        let may_be_moving = !attendance.inside.iter().all(|&member| is_quiet(member));
        let need = if attendance.mismatch.is_some() {
            // A later message of any member's could be taken for one of this collective.
            Need::Possible { node: self.add_node(Condition::any, members, *has_unread), may_be_moving: false }
        } else if !missing.is_empty() && calls::synchronises(&collective.call) {
            Need::Certain(self.add_node(Condition::all, missing, false))
        } else if !missing.is_empty() || !away.is_empty() || *has_unread {
            Need::Possible {
                node: self.add_node(Condition::any, &[&missing[..], &away].concat(), *has_unread),
                may_be_moving,
            }
        } else if calls::is_open_ended(&collective.call) {
            Need::Unknown
        } else {
            Need::Transfer { peer: None, is_long: true }
        };
        if let Need::Certain(node) | Need::Possible { node, .. } = need {
            self.waits.gatherings.push(Gathering { node, scope, call: &collective.call, attendance });
        }
        *self.collectives.entry(key).or_insert(need)
    }

    /// Locks are granted lazily, so any rank that has asked for a conflicting one may hold it.
    fn lock(&mut self, window: &'a Communicator, wanted: &Operation) -> Need {
        let is_exclusive = |lock: &Operation| lock.flags.contains(OperationFlags::EXCLUSIVE);
        let (job, key) = (self.job, (window.id, wanted.world_peer, is_exclusive(wanted)));
        if !self.lock_nodes.contains_key(&key) {
            let (locks, has_others) = self.locks.entry(window.id).or_insert_with(|| {
                let (members, has_others) = job.members(window.group);
                let held = |member| {
                    job.scope(member, window.id)
                        .into_iter()
                        .flat_map(|scope| scope.sends.seen())
                        .map(move |lock| (member, lock))
                };
                (
                    members
                        .into_iter()
                        .flat_map(held)
                        .filter(|(_, lock)| lock.flags.contains(OperationFlags::LOCK))
                        .collect(),
                    has_others,
                )
            });
            let has_others = *has_others;
            let overlaps = |lock: &Operation| [lock.world_peer, key.1].contains(&Peer::Any) || lock.world_peer == key.1;
            let mut holders: Vec<_> = locks
                .iter()
                .filter(|(_, lock)| overlaps(lock) && (key.2 || is_exclusive(lock)))
                .map(|(member, _)| *member)
                .collect();
            // An exclusive request conflicts with itself here.
            let is_contended = holders.len() > usize::from(key.2);
            holders.extend(job.index_of(key.1).filter(|&target| !self.is_attending(target)));
            let node = (is_contended || has_others).then(|| self.add_node(Condition::any, &holders, has_others));
            self.lock_nodes.insert(key, node);
        }
        match self.lock_nodes[&key] {
            Some(node) => Need::Possible { node, may_be_moving: false },
            None if key.1 == Peer::Any => Need::Unknown,
            None => Need::Transfer { peer: job.index_of(key.1), is_long: true },
        }
    }
}
