//! Builds the wait-for graph. Node `i` is rank `i`, and the next one stands for all unread ranks.
//!
//! A wait that many ranks share, on a collective, a wildcard or a lock, is one further node, so
//! the graph is linear in the ranks.

mod needs;

use super::collectives::Attendance;
use super::graph::{Condition, Graph, NodeId};
use super::job::Job;
use super::matching::Matches;
use super::native::{self, Awaited};
use super::standing::{is_in_mpi, kind, standing};
use super::{Standing, State, Subject};
use crate::calls::CallKind;
use crate::snapshot::{
    Activity, Collective, Communicator, GroupId, Identity, Name, Operation, OperationFlags, Peer, QueueKind, Rank,
    Thread,
};
use std::collections::HashMap;

pub struct Waits<'a> {
    pub graph: Graph,
    pub standings: Vec<Standing<'a>>,
    /// The recorded collectives that ranks wait in.
    pub gatherings: Vec<Gathering<'a>>,
    /// Ranks whose operations match and do not end, each with the peers concerned.
    pub transfers: Vec<(usize, Vec<usize>)>,
    /// The addresses of the operations that threads wait for, sorted.
    awaited: Vec<usize>,
    pub uncertain: Vec<usize>,
}

pub struct Gathering<'a> {
    pub node: NodeId,
    pub scope: &'a Communicator,
    pub call: &'a Name,
    pub attendance: Attendance,
}

/// What one operation needs before it can end.
#[derive(Clone, Copy)]
enum Need {
    /// Something that this node has yet to do.
    Certain(NodeId),
    /// The same, unless it has ended already, as a buffered or matched message has.
    Possible {
        node: NodeId,
        may_be_moving: bool,
    },
    /// Only the transport's work, and perhaps this peer's attention.
    Transfer {
        peer: Option<usize>,
        is_long: bool,
    },
    Unknown,
}

/// A window, a target, and whether the lock that is wanted is exclusive.
type LockKey = (Option<Identity>, Peer, bool);

/// Each member's locks on a window, and whether it has unread members.
type WindowLocks<'a> = (Vec<(usize, &'a Operation)>, bool);

struct Builder<'a, 'b> {
    job: &'b Job<'a>,
    matches: &'b Matches<'a>,
    waits: Waits<'a>,
    wildcards: HashMap<Option<GroupId>, NodeId>,
    collectives: HashMap<(Option<Identity>, u64), Need>,
    locks: HashMap<Option<Identity>, WindowLocks<'a>>,
    lock_nodes: HashMap<LockKey, Option<NodeId>>,
}

impl<'a> Waits<'a> {
    pub fn build(job: &Job<'a>, matches: &Matches<'a>) -> Self {
        let waits = Self {
            graph: Graph::new(job.ranks.len() + 1),
            standings: job.ranks.iter().map(|rank| standing(job, rank)).collect(),
            gatherings: Vec::new(),
            transfers: Vec::new(),
            awaited: Vec::new(),
            uncertain: Vec::new(),
        };
        let (wildcards, collectives, locks, lock_nodes) = Default::default();
        let mut builder = Builder { job, matches, waits, wildcards, collectives, locks, lock_nodes };
        (0..job.ranks.len()).for_each(|index| builder.add_rank(index));
        builder.waits.graph.index_waiters();
        builder.waits.awaited.sort_unstable();
        builder.waits
    }

    pub fn is_waiter(&self, index: usize) -> bool {
        matches!(self.standings[index].state, State::Blocked | State::Polling)
    }

    pub fn is_awaited(&self, operation: &Operation) -> bool {
        self.awaited.binary_search(&std::ptr::from_ref(operation).addr()).is_ok()
    }

    /// The rank that a node is, if it is one.
    pub fn rank_at(&self, node: NodeId) -> Option<usize> {
        ((node as usize) < self.standings.len()).then_some(node as usize)
    }
}

impl<'a> Builder<'a, '_> {
    fn unread(&self) -> NodeId {
        self.job.ranks.len() as NodeId
    }

    fn add_rank(&mut self, index: usize) {
        let rank = &self.job.ranks[index];
        let is_settled = rank.from_core || rank.activity == Some(Activity::Still);
        let condition = match self.waits.standings[index].state {
            State::Dead | State::Finished => Condition::any(Vec::new()),
            State::Finalizing => Condition::any(Vec::new()).unproven_if(!is_settled),
            State::InMpi => {
                let threads = rank.threads.iter().filter(|thread| is_in_mpi(self.job, thread));
                let mut conditions: Vec<_> =
                    threads.map(|thread| self.thread(index, thread).unwrap_or(Condition::FREE)).collect();
                conditions.extend(self.waits.standings[index].outside.map(|_| Condition::FREE));
                let condition = match <[_; 1]>::try_from(conditions) {
                    Ok([only]) => only,
                    Err(several) => {
                        Condition::any(several.into_iter().map(|condition| self.waits.graph.add(condition)).collect())
                    }
                };
                condition.unproven_if(!is_settled || (rank.progress.is_none() && !rank.from_core))
            }
            _ => Condition::FREE,
        };
        self.waits.graph.set(index as NodeId, condition);
    }

    /// `None` if what the thread waits for cannot be seen.
    fn thread(&mut self, index: usize, thread: &'a Thread) -> Option<Condition> {
        let (rank, call) = (&self.job.ranks[index], kind(thread));
        let mut needs = Vec::new();
        let awaited = if rank.is_recorded() {
            let takes_requests =
                matches!(call, Some(CallKind::Poll | CallKind::WaitOne | CallKind::WaitAll | CallKind::WaitAny));
            let is_awaited = |collective: &&Collective| {
                collective.pending
                    && collective.waiter == thread.tid
                    && (takes_requests || thread.call.as_ref() == Some(&collective.call))
            };
            for scope in rank.scopes() {
                for collective in scope.collectives.iter().filter(is_awaited) {
                    let subject = Subject::Collective { scope, call: &collective.call, root: collective.root };
                    needs.push((self.collective(scope, collective), subject));
                }
            }
            recorded_awaited(rank, thread, call)
        } else {
            native::awaited(rank, thread, call)?
        };
        for subject in awaited.subjects {
            if let Subject::Operation { scope, queue, operation } = subject {
                self.waits.awaited.push(std::ptr::from_ref(operation).addr());
                needs.push((self.operation(rank, scope, queue, operation), subject));
            }
        }
        let is_polling = call == Some(CallKind::Poll);
        // `MPI_Testall` goes on testing requests that have ended.
        if is_polling && needs.iter().any(|(need, _)| !matches!(need, Need::Transfer { .. })) {
            needs.retain(|(need, _)| !matches!(need, Need::Transfer { .. }));
        }
        let (condition, subject) = self.combine(index, &needs, awaited.needs_all, thread.untracked)?;
        self.waits.uncertain.extend(awaited.is_uncertain.then_some(index));
        let standing = &mut self.waits.standings[index];
        if standing.subject.is_none() {
            let state = if is_polling { State::Polling } else { State::Blocked };
            let candidates = if call == Some(CallKind::SendReceive) { 1 } else { needs.len() as u32 };
            *standing =
                Standing { state, thread: Some(thread), subject: Some(subject), candidates, outside: standing.outside };
        }
        Some(condition.unproven_if(is_polling || awaited.is_uncertain))
    }

    /// The thread's condition, and the operation that best explains it.
    fn combine(
        &mut self,
        index: usize,
        needs: &[(Need, Subject<'a>)],
        needs_all: bool,
        untracked: bool,
    ) -> Option<(Condition, Subject<'a>)> {
        let certain = needs
            .iter()
            .filter_map(|(need, subject)| if let Need::Certain(node) = need { Some((*node, *subject)) } else { None });
        if needs_all && let Some((_, subject)) = certain.clone().min_by_key(|&(node, _)| !self.has_ended(node)) {
            return Some((Condition::all(certain.map(|(node, _)| node).collect()), subject));
        }
        if untracked || needs.iter().any(|(need, _)| matches!(need, Need::Unknown)) {
            return None;
        }
        // The thread was seen to wait, so at least one of these has not ended.
        let (mut targets, mut doubt, mut transfers) = (Vec::new(), false, Vec::new());
        for (need, subject) in needs {
            match *need {
                Need::Certain(node) => targets.push((node, subject)),
                Need::Possible { node, may_be_moving } => {
                    targets.push((node, subject));
                    doubt |= may_be_moving;
                }
                Need::Transfer { peer, is_long } => {
                    // A transfer may need its peer to be in MPI.
                    let absent = peer.filter(|&peer| !self.is_attending(peer));
                    targets.extend(absent.map(|peer| (peer as NodeId, subject)));
                    transfers.extend(absent.is_none().then_some((peer, subject)));
                    let is_quiet =
                        peer.is_none_or(|peer| matches!(self.job.ranks[peer].activity, None | Some(Activity::Still)));
                    doubt |= is_long || !needs_all || !is_quiet;
                }
                Need::Unknown => {}
            }
        }
        let is_transport = !transfers.is_empty() && (targets.is_empty() || !needs_all);
        let subject = *if is_transport { transfers[0].1 } else { targets.first()?.1 };
        if is_transport {
            self.waits.transfers.push((index, transfers.iter().filter_map(|(peer, _)| *peer).collect()));
        }
        Some((
            Condition::any(targets.into_iter().map(|(node, _)| node).collect()).unproven_if(doubt || is_transport),
            subject,
        ))
    }

    fn has_ended(&self, node: NodeId) -> bool {
        self.waits
            .standings
            .get(node as usize)
            .is_some_and(|standing| matches!(standing.state, State::Dead | State::Finalizing | State::Finished))
    }

    /// Whether a rank is where it should move messages: in MPI or, if it is stopped, nowhere better.
    fn is_attending(&self, index: usize) -> bool {
        matches!(self.waits.standings[index].state, State::InMpi | State::Blocked | State::Polling)
            || self.job.ranks[index].activity == Some(Activity::Stopped)
    }
}

fn recorded_awaited<'a>(rank: &'a Rank, thread: &Thread, call: Option<CallKind>) -> Awaited<'a> {
    let mut subjects = Vec::new();
    for (scope, queue) in rank.scopes().flat_map(|scope| [(scope, QueueKind::Sends), (scope, QueueKind::Receives)]) {
        // A call that the recorder does not see leaves the marks of the last poll in place.
        let is_current =
            |operation: &Operation| call == Some(CallKind::Poll) || !operation.flags.contains(OperationFlags::POLLED);
        let own = scope
            .queue(queue)
            .seen()
            .iter()
            .filter(|operation| operation.waiter == thread.tid && is_current(operation));
        subjects.extend(own.map(|operation| Subject::Operation { scope, queue, operation }));
    }
    Awaited { subjects, needs_all: !matches!(call, Some(CallKind::WaitAny | CallKind::Poll)), is_uncertain: false }
}
