//! What the recorder would show of a state of the machine.

use crate::common::simulated_job as job;
use crate::machine::{Machine, Request, Stage, State};
use crate::program::{Mode, Part, Scope, Step, Wait};
use mpiq::internal::snapshot::*;

/// Whether the MPI's own lists say which sends have ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lists {
    Kept,
    NotKept,
}

struct View<'a> {
    machine: &'a Machine,
    state: &'a State,
    lists: Lists,
    number: usize,
}

pub fn snapshot(machine: &Machine, state: &State, lists: Lists) -> Snapshot {
    let mut builder = Builder::default();
    for number in 0..machine.size {
        let view = View { machine, state, lists, number };
        let mut rank = job::rank(&mut builder, number as u32, machine.size as u32, None);
        view.add_threads(&mut rank, &mut builder);
        view.add_messages(&mut rank);
        view.add_barriers(&mut rank);
        view.add_window(&mut rank);
        job::add(&mut builder, rank);
    }
    builder.finish()
}

fn tid(thread: usize) -> i32 {
    thread as i32 + 1
}

/// Another scope of all ranks, with nothing on it.
fn beside_world(rank: &mut Rank, id: u64, kind: Kind) -> Communicator {
    let Communicator { rank, size, group, .. } = *job::world(rank);
    let (sends, receives) = (Queue::Known(Vec::new()), Queue::Known(Vec::new()));
    Communicator { id: Some(Identity(id)), kind, rank, size, group, sends, receives, ..Communicator::default() }
}

impl View<'_> {
    fn requests(&self) -> impl Iterator<Item = (&Request, Part)> {
        let own = self.state.requests.iter().filter(|request| request.rank == self.number);
        own.map(|request| (request, self.machine.part(request)))
    }

    fn waiter(&self, request: &Request) -> i32 {
        if request.step == self.state.at[request.thread] { tid(request.thread) } else { 0 }
    }

    fn add_threads(&self, rank: &mut Rank, builder: &mut Builder) {
        let (machine, state) = (self.machine, self.state);
        let threads: Vec<_> = machine.threads_of(self.number).collect();
        let has_ended = threads.iter().all(|&thread| machine.step(state, thread).is_none());
        let is_finalizing = machine.done(state, self.number).iter().any(|step| matches!(step, Step::BeginFinalize));
        rank.phase = Some(if has_ended || is_finalizing { Phase::Finalizing } else { Phase::Running });
        rank.capabilities.set(Capabilities::ONE_THREAD_AT_A_TIME, threads.len() == 1);
        rank.threads.clear();
        for thread in threads {
            let is_main = thread == self.number;
            let waiting = |call| (Place::Mpi, Some(call), Engagement::Waiting);
            let (place, call, engagement) = match machine.step(state, thread) {
                None if !is_main => continue,
                None if has_ended => waiting("MPI_Finalize"),
                None => (Place::Joining, None, Engagement::Unseen),
                Some(&Step::Exchange { wait: Wait::AllThenBusy(work), .. }) if state.stages[thread] == Stage::Busy => {
                    (Place::Mpi, Some("MPI_Waitall"), work)
                }
                Some(Step::Exchange { wait: Wait::Any, .. }) => waiting("MPI_Waitany"),
                Some(Step::Exchange { .. }) => waiting("MPI_Waitall"),
                Some(Step::Lock(_)) => waiting("MPI_Win_lock"),
                Some(Step::Unlock(_)) => waiting("MPI_Win_unlock"),
                Some(_) if is_main && is_finalizing => (Place::Program, Some("MPI_Finalize"), Engagement::Callback),
                Some(_) => (Place::Program, None, Engagement::Unseen),
            };
            let mut shown = job::thread(tid(thread), job::stack(builder, place, 1), call);
            shown.used_mpi = is_main || call.is_some();
            shown.blocked.iter_mut().for_each(|blocked| blocked.engagement = engagement);
            rank.threads.push(shown);
        }
    }

    fn add_messages(&self, rank: &mut Rank) {
        for (index, (request, part)) in self.requests().enumerate() {
            let waiter = self.waiter(request);
            let awaited = if waiter == 0 { OperationFlags::empty() } else { OperationFlags::AWAITED };
            match (part, request.matched.filter(|_| request.is_done)) {
                (Part::Send { to, tag, mode, bytes }, _) => {
                    job::count(rank, QueueKind::Sends, to as u32, tag);
                    if request.is_done {
                        continue;
                    }
                    let is_alike = |(_, later): &(_, Part)| matches!(*later, Part::Send { to: its_to, tag: its_tag, .. } if (its_to, its_tag % 13) == (to, tag % 13));
                    let send = job::post(rank, QueueKind::Sends, Some(to as u32), Some(tag), awaited);
                    send.flags.set(OperationFlags::SYNCHRONOUS, mode == Mode::Synchronous);
                    send.later_sends = self.requests().skip(index + 1).filter(is_alike).count() as u32;
                    (send.waiter, send.bytes) = (waiter, Some(bytes));
                    if self.lists == Lists::Kept && self.machine.has_ended(self.state, request) {
                        send.status = Status::Complete;
                    }
                }
                (Part::Receive { .. }, Some(message)) => {
                    job::count(rank, QueueKind::Receives, message.source as u32, message.tag)
                }
                (Part::Receive { from, tag }, None) => {
                    let receive = job::post(rank, QueueKind::Receives, from.map(|from| from as u32), tag, awaited);
                    (receive.waiter, receive.bytes) =
                        (waiter, Some(request.matched.map_or(4, |message| message.bytes)));
                }
                (Part::Barrier(_), _) => {}
            }
        }
    }

    fn fill_barriers(&self, communicator: &mut Communicator, scope: Scope) {
        communicator.collective_count = Some(self.state.barriers[self.number][scope as usize]);
        for (request, _) in self.requests().filter(|(_, part)| matches!(part, Part::Barrier(on) if *on == scope)) {
            let (number, pending, waiter) = (request.number, !request.is_done, self.waiter(request));
            communicator.collectives.push(Collective {
                number,
                call: "MPI_Ibarrier".into(),
                root: None,
                pending,
                waiter,
                ..Collective::default()
            });
        }
    }

    fn add_barriers(&self, rank: &mut Rank) {
        self.fill_barriers(job::world(rank), Scope::World);
        let mut copy = beside_world(rank, 2, Kind::Intra);
        self.fill_barriers(&mut copy, Scope::Copy);
        let mut freed = Freed { is_whole: true, ..Freed::default() };
        match self.machine.done(self.state, self.number).iter().find(|step| matches!(step, Step::FreeCopy { .. })) {
            Some(Step::FreeCopy { is_forgotten: true }) => freed.is_whole = false,
            Some(_) => {
                freed.scopes.push(FreedScope { id: Identity(2), collective_count: copy.collective_count.unwrap() })
            }
            None => rank.communicators.as_mut().unwrap().push(copy),
        }
        rank.freed = Some(Box::new(freed));
    }

    fn add_window(&self, rank: &mut Rank) {
        let awaited = match self.machine.step(self.state, self.number) {
            Some(&(Step::Lock(target) | Step::Unlock(target))) => Some(target),
            _ => None,
        };
        let held = self.state.lock_holders.iter().position(|&holder| holder == Some(self.number));
        let lock = awaited.or(held).map(|target| {
            let peer = Peer::Rank(target as u32);
            let mut flags = OperationFlags::LOCK | OperationFlags::EXCLUSIVE;
            flags.set(OperationFlags::AWAITED, awaited.is_some());
            let waiter = awaited.map_or(0, |_| tid(self.number));
            Operation { peer, world_peer: peer, bytes: Some(0), flags, waiter, ..Operation::default() }
        });
        let window = Communicator { sends: Queue::Known(Vec::from_iter(lock)), ..beside_world(rank, 3, Kind::Window) };
        rank.windows_and_files.push(window);
    }
}
