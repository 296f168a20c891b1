//! Adds each thread's stack to a rank, and what the stack says about its operations.

use super::Session;
use super::stack::{self, Position, Symbolizer};
use crate::calls::{self, CallKind};
use crate::snapshot::{
    Builder, Capabilities, Operation, OperationFlags, Place, Queue, QueueKind, Rank, Schedule, Status, Thread,
};
use crate::target::unwind::{self, Backtrace};
use crate::target::{Inferior, Process};

const MAX_SCANNED_STACK: u64 = 1 << 16;
/// Compiled code may keep a pointer into a request instead of one to its start.
const REQUEST_HEAD: u64 = 192;

/// What has to be read of a thread while it is stopped.
pub struct ThreadState {
    tid: i32,
    schedule: Option<Schedule>,
    trace: Backtrace,
    /// The words on the stack, from the stack pointer up.
    words: Vec<u8>,
}

impl ThreadState {
    pub fn read(process: &Process, tid: i32, schedule: Option<Schedule>, registers: &[u8]) -> Self {
        let trace = unwind::backtrace(process, registers);
        let extent = trace.frames.first().zip(trace.frames.last());
        let (top, bottom) = extent.map_or((0, 0), |(top, bottom)| (top.stack_pointer, bottom.stack_pointer));
        let mut words = vec![0; bottom.saturating_sub(top).min(MAX_SCANNED_STACK) as usize];
        if !process.read(top, &mut words) {
            words.clear();
        }
        Self { tid, schedule, trace, words }
    }

    /// The registers, and the words in MPI's frames, sorted.
    fn words_in_mpi(&self, process: &Process, position: &Position) -> Option<Vec<u64>> {
        let depth =
            self.trace.frames[position.program_frame?].stack_pointer.checked_sub(self.trace.frames[0].stack_pointer)?;
        let words = self.words.get(..depth as usize)?.chunks_exact(8).map(|word| process.encoding().uint(word));
        let mut words: Vec<_> = words.chain(self.trace.registers.iter().copied()).collect();
        words.sort_unstable();
        words.dedup();
        Some(words)
    }
}

/// Notes the rank's unfinished requests that a thread's words lead to.
fn add_requests(thread: &mut Thread, mut words: Vec<u64>, rank: &Rank, session: Option<&Session>) {
    let kind = thread.call.as_deref().map(calls::kind);
    let is_wait = matches!(kind, Some(CallKind::WaitOne | CallKind::WaitAll | CallKind::WaitAny));
    if let Some((indirect, has_other)) = session.filter(|_| is_wait).and_then(|session| session.follow_stack(&words)) {
        thread.untracked = has_other;
        words.extend(indirect);
        words.sort_unstable();
    }
    let is_named = |request: &u64| {
        words.get(words.partition_point(|word| word < request)).is_some_and(|word| word - request < REQUEST_HEAD)
    };
    let queues = rank.scopes().flat_map(|scope| {
        [QueueKind::Sends, QueueKind::Receives].map(|kind| scope.queue(kind).seen().iter().chain(scope.internal(kind)))
    });
    let unfinished = queues.flatten().filter(|operation| operation.status != Status::Complete);
    thread.requests = unfinished.map(|operation| operation.request).filter(is_named).collect();
}

/// `sites` are the call sites of the threads that the rank already has, from the recorder.
pub fn add_threads(
    rank: &mut Rank,
    sites: &[u64],
    states: Vec<ThreadState>,
    process: &Process,
    session: Option<&Session>,
    symbolizer: &mut Symbolizer,
    builder: &mut Builder,
) {
    let mut recorded: Vec<_> = std::mem::take(&mut rank.threads).into_iter().zip(sites).collect();
    for state in states {
        let known =
            recorded.iter().position(|(thread, _)| thread.tid == state.tid).map(|index| recorded.swap_remove(index));
        let (mut thread, site) = known.unwrap_or((Thread { tid: state.tid, ..Thread::default() }, &0));
        let position = stack::position(process, &state.trace);
        let mut stack = symbolizer.stack(process, &state.trace, &position);
        if thread.call.is_some() && stack.site().is_none_or(|site| site.module.is_none()) {
            stack = symbolizer.site(process, *site);
        }
        // The recorder's call stays set while MPI runs a callback of the program's.
        thread.call = thread.call.or(position.call.clone()).filter(|_| position.place != Place::Program);
        if position.place == Place::Mpi
            && !rank.is_recorded()
            && let Some(words) = state.words_in_mpi(process, &position)
        {
            add_requests(&mut thread, words, rank, session);
        }
        (thread.stack, thread.schedule) = (Some(builder.stack(stack)), state.schedule);
        rank.threads.push(thread);
    }
    // A thread that the recorder knows and the kernel does not is from a core file of another namespace.
    rank.threads.extend(recorded.into_iter().map(|(thread, _)| thread).filter(|thread| thread.call.is_some()));
    settle_origins(rank);
    doubt_empty_sends(rank);
}

/// A rank in a send that its runtime does not list has one on some communicator.
fn doubt_empty_sends(rank: &mut Rank) {
    let is_sending = |call: &str| matches!(calls::kind(call), CallKind::Send | CallKind::SendReceive);
    if !rank.capabilities.contains(Capabilities::BLOCKING_SENDS)
        && rank.threads.iter().filter_map(|thread| thread.call.as_deref()).any(is_sending)
    {
        let empty = rank.scopes_mut().filter(|scope| scope.sends.known().is_some_and(<[_]>::is_empty));
        empty.for_each(|scope| scope.sends = Queue::Unknown);
    }
}

/// Where the runtime does not keep whether a send is a collective's, the calls under way can tell.
fn settle_origins(rank: &mut Rank) {
    let in_progress: Vec<_> = rank
        .threads
        .iter()
        .filter_map(|thread| thread.call.clone())
        .filter(|call| calls::kind(call) == CallKind::Collective)
        .collect();
    let is_unclear = rank.threads.is_empty()
        || rank.threads.iter().any(|thread| {
            thread.requests.is_empty()
                && thread.call.as_deref().is_some_and(|call| calls::kind(call) == CallKind::Other)
        });
    let named: Vec<_> = rank.threads.iter().flat_map(|thread| thread.requests.clone()).collect();
    for scope in rank.scopes_mut() {
        let Queue::Known(sends) = &mut scope.sends else { continue };
        let is_blocking_tag =
            |send: &Operation| send.flags.contains(OperationFlags::MAYBE_COLLECTIVE) && send.call.is_some();
        if in_progress.is_empty() && !is_unclear {
            for send in sends.iter_mut().filter(|send| is_blocking_tag(send)) {
                (send.flags, send.call) = (send.flags - OperationFlags::MAYBE_COLLECTIVE, None);
            }
        }
        let is_internal = |send: &mut Operation| {
            is_blocking_tag(send)
                && send.call.as_ref().is_some_and(|call| in_progress.contains(call))
                && named.contains(&send.request)
        };
        for mut send in sends.extract_if(.., is_internal).collect::<Vec<_>>() {
            send.flags = (send.flags - OperationFlags::MAYBE_COLLECTIVE) | OperationFlags::COLLECTIVE;
            scope.internal_mut(QueueKind::Sends).push(send);
        }
    }
}
