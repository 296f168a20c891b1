//! Sorts the threads of a snapshot from the first release by today's rules.
//!
//! That release kept no blocked calls, took any thread without a frame of the program's for a
//! helper, and took a callback in a library for MPI's own code. The names in its stacks tell better.

use super::threads::is_in_file_io;
use crate::calls::{self, CallKind};
use crate::snapshot::{BlockedCall, Engagement, Frame, Place, REVISION, Snapshot, Stack, StackId, Thread};
use crate::stack::{Owner, is_idle_pool_call};
use std::collections::HashMap;

pub fn upgrade(snapshot: &mut Snapshot) {
    let Snapshot { ranks, stacks, .. } = snapshot;
    let mut resorted: HashMap<StackId, (StackId, Engagement)> = HashMap::new();
    for rank in ranks.iter_mut().filter(|rank| rank.revision == 0 && !rank.threads.is_empty()) {
        for thread in &mut rank.threads {
            let found = thread.stack.map(|id| *resorted.entry(id).or_insert_with(|| resort(stacks, id)));
            thread.stack = found.map(|(id, _)| id);
            let place = found.map_or(Place::Unknown, |(id, _)| stacks[id as usize].place);
            add_call(thread, place, found.map_or(Engagement::Unseen, |(_, engagement)| engagement));
        }
        rank.revision = REVISION;
    }
}

fn add_call(thread: &mut Thread, place: Place, engagement: Engagement) {
    thread.busy = place == Place::Program && thread.schedule.is_some_and(|schedule| schedule.state == 'R');
    let (kind, engagement) = match thread.call.as_deref() {
        _ if thread.polling => (CallKind::Poll, Engagement::Waiting),
        Some(call) => (calls::kind(call), if is_in_file_io(thread) { Engagement::FileIo } else { engagement }),
        None if place == Place::Mpi => (CallKind::Other, engagement),
        None => return,
    };
    thread.blocked = Some(Box::new(BlockedCall { kind, engagement, ..BlockedCall::default() }));
}

fn owner(frame: &Frame) -> Owner {
    frame.module.as_deref().map_or(Owner::Program, Owner::by_name)
}

/// The stack to use instead, and what a thread under an MPI call is doing with it.
fn resort(stacks: &mut Vec<Stack>, id: StackId) -> (StackId, Engagement) {
    let stack = &stacks[id as usize];
    let engagement = if is_called_back(stack) { Engagement::Callback } else { Engagement::Waiting };
    if stack.place != Place::Helper || is_known_helper(&stack.frames) {
        return (id, engagement);
    }
    stacks.push(Stack { place: Place::Program, ..stack.clone() });
    (stacks.len() as StackId - 1, engagement)
}

/// Whether the innermost code is that of neither MPI nor the module that called MPI.
fn is_called_back(stack: &Stack) -> bool {
    let Some(site) = stack.site() else { return false };
    let mut inside = stack.frames.iter().take(stack.site.unwrap_or(0) as usize);
    let innermost = inside.find(|frame| owner(frame) != Owner::System);
    innermost.is_some_and(|frame| owner(frame) == Owner::Program && frame.module != site.module)
        && inside.any(|frame| owner(frame) == Owner::Mpi)
}

fn is_known_helper(frames: &[Frame]) -> bool {
    let is_own = |frame: &Frame| owner(frame) != Owner::System;
    let (Some(innermost), Some(outermost)) = (frames.iter().position(is_own), frames.iter().rposition(is_own)) else {
        return false;
    };
    match owner(&frames[outermost]) {
        Owner::TaskPool => {
            let called = innermost.checked_sub(1).map(|inner| frames[inner].function.as_deref().unwrap_or_default());
            owner(&frames[innermost]) == Owner::TaskPool && is_idle_pool_call(called)
        }
        owner => owner == Owner::Numerics || frames.iter().any(|frame| self::owner(frame).is_mpis_runtime()),
    }
}
