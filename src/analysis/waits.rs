//! Builds the wait-for graph. Node `i` is rank `i`, and the next one stands for all unread ranks.
//!
//! A wait that many ranks share, on a collective, a wildcard or a lock, is one further node, so
//! the graph is linear in the ranks.

use super::collectives::{self, Attendance};
use super::graph::{Condition, Graph, NodeId};
use super::job::Job;
use super::matching::{Match, Matches};
use super::native::{self, Awaited};
use super::{Standing, State, Subject};
use crate::calls::{self, CallKind};
use crate::snapshot::{Activity, Capabilities, Collective, Communicator, GroupId, Identity, Name};
use crate::snapshot::{Operation, OperationFlags, Peer, Phase, Place, QueueKind, Rank, Status, Thread};
use std::collections::HashMap;

/// A message this long may still have been moving at both looks.
const LONG_TRANSFER: u64 = 16 << 20;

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

fn kind(thread: &Thread) -> Option<CallKind> {
    if thread.polling { Some(CallKind::Poll) } else { thread.call.as_deref().map(calls::kind) }
}

fn is_in_mpi(job: &Job, thread: &Thread) -> bool {
    kind(thread).map_or(job.snapshot.place(thread) == Place::Mpi, |kind| kind != CallKind::Local)
}

/// A rank's state as far as it shows by itself. `InMpi` becomes `Blocked` once its waits are known.
fn standing<'a>(job: &Job, rank: &'a Rank) -> Standing<'a> {
    let place = |thread: &Thread| job.snapshot.place(thread);
    let inside = rank.threads.iter().find(|thread| is_in_mpi(job, thread));
    // A thread that never used MPI may yet, if the thread level lets it.
    let may_call = inside.is_none() || !rank.capabilities.contains(Capabilities::ONE_THREAD_AT_A_TIME);
    let others = rank
        .threads
        .iter()
        .filter(|thread| !is_in_mpi(job, thread) && !matches!(place(thread), Place::Helper | Place::Joining));
    let outside = others
        .filter(|thread| thread.used_mpi || may_call)
        .min_by_key(|thread| (!thread.used_mpi, place(thread) == Place::Unknown));
    let is_ending =
        |thread: &Thread| kind(thread).map_or(rank.phase == Some(Phase::Finalizing), |kind| kind == CallKind::Finalize);
    let state = match inside {
        _ if rank.dead => State::Dead,
        _ if rank.phase == Some(Phase::Finished) => State::Finished,
        _ if rank.activity == Some(Activity::Moved) => State::Progressing,
        Some(_) if rank.phase == Some(Phase::Held) => State::Outside,
        Some(thread) if is_ending(thread) => State::Finalizing,
        Some(_) => State::InMpi,
        None if outside.is_some_and(|thread| place(thread) != Place::Unknown || rank.is_recorded()) => State::Outside,
        None => State::Unread,
    };
    let thread = inside.or(outside);
    let outside = match state {
        State::Outside => thread,
        State::InMpi => outside,
        _ => None,
    };
    Standing { state, thread, subject: None, outside }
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
            for scope in rank.scopes() {
                for collective in
                    scope.collectives.iter().filter(|collective| collective.pending && collective.waiter == thread.tid)
                {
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
            *standing = Standing { state, thread: Some(thread), subject: Some(subject), outside: standing.outside };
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

    fn operation(&mut self, rank: &Rank, scope: &'a Communicator, queue: QueueKind, operation: &Operation) -> Need {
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

    fn collective(&mut self, scope: &'a Communicator, collective: &'a Collective) -> Need {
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

fn recorded_awaited<'a>(rank: &'a Rank, thread: &Thread, call: Option<CallKind>) -> Awaited<'a> {
    let mut subjects = Vec::new();
    for (scope, queue) in rank.scopes().flat_map(|scope| [(scope, QueueKind::Sends), (scope, QueueKind::Receives)]) {
        let own = scope.queue(queue).seen().iter().filter(|operation| operation.waiter == thread.tid);
        subjects.extend(own.map(|operation| Subject::Operation { scope, queue, operation }));
    }
    Awaited { subjects, needs_all: !matches!(call, Some(CallKind::WaitAny | CallKind::Poll)), is_uncertain: false }
}
