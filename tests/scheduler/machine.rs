//! Runs the programs in every order that MPI allows.

use crate::program::{Mode, Part, Program, Step, Wait};
use std::collections::HashSet;

/// A rank moves this much between two looks, and perhaps no more.
const QUICK_BYTES: u64 = 16 << 20;

/// Whether moves that can outlast two looks are made.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    QuickOnly,
    Any,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Message {
    pub source: usize,
    pub destination: usize,
    pub tag: i32,
    pub bytes: u64,
    /// The thread, step and part that sent it.
    sent_by: [usize; 3],
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Request {
    pub rank: usize,
    pub thread: usize,
    pub step: usize,
    part: usize,
    /// A barrier's number on its communicator.
    pub number: u64,
    pub matched: Option<Message>,
    has_arrived: bool,
    /// The program has seen it end.
    pub is_done: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Stage {
    Before,
    Waiting,
    /// Its call needs nothing more, and has yet to return.
    Busy,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct State {
    /// By thread, as is the next.
    pub at: Vec<usize>,
    pub stages: Vec<Stage>,
    /// By rank and scope.
    pub barriers: Vec<[u64; 2]>,
    /// By target.
    pub lock_holders: Vec<Option<usize>>,
    /// In each rank's order of posting.
    pub requests: Vec<Request>,
}

pub struct Machine {
    pub programs: Vec<Program>,
    pub size: usize,
}

impl Machine {
    pub fn new(programs: Vec<Program>) -> Self {
        Self { size: programs.iter().map(|program| program.rank + 1).max().unwrap(), programs }
    }

    pub fn start(&self) -> State {
        State {
            at: vec![0; self.programs.len()],
            stages: vec![Stage::Before; self.programs.len()],
            barriers: vec![[0; 2]; self.size],
            lock_holders: vec![None; self.size],
            requests: Vec::new(),
        }
    }

    pub fn step(&self, state: &State, thread: usize) -> Option<&Step> {
        self.programs[thread].steps.get(state.at[thread])
    }

    pub fn threads_of(&self, rank: usize) -> impl Iterator<Item = usize> {
        (0..self.programs.len()).filter(move |&thread| self.programs[thread].rank == rank)
    }

    pub fn part(&self, request: &Request) -> Part {
        let Step::Exchange { parts, .. } = &self.programs[request.thread].steps[request.step] else { unreachable!() };
        parts[request.part]
    }

    pub fn has_ended(&self, state: &State, request: &Request) -> bool {
        match self.part(request) {
            Part::Barrier(scope) => state.barriers.iter().all(|counts| counts[scope as usize] >= request.number),
            Part::Send { mode: Mode::Eager, .. } => true,
            _ => request.has_arrived,
        }
    }

    fn can_match(&self, send: &Request, receive: &Request) -> bool {
        let (Part::Send { to, tag, .. }, Part::Receive { from, tag: wanted }) = (self.part(send), self.part(receive))
        else {
            return false;
        };
        let fits = from.is_none_or(|from| from == send.rank) && wanted.is_none_or(|wanted| wanted == tag);
        send.matched.is_none() && receive.matched.is_none() && to == receive.rank && fits
    }

    fn matches(&self, state: &State, moves: &mut Vec<State>) {
        let all = &state.requests;
        let pairs = (0..all.len()).flat_map(|send| (0..all.len()).map(move |receive| (send, receive)));
        for (s, r) in pairs.filter(|&(s, r)| self.can_match(&all[s], &all[r])) {
            let (send, receive) = (&all[s], &all[r]);
            let overtakes = all[..s].iter().any(|other| other.rank == send.rank && self.can_match(other, receive))
                || all[..r].iter().any(|other| self.can_match(send, other));
            if let (false, Part::Send { to, tag, bytes, .. }) = (overtakes, self.part(send)) {
                let sent_by = [send.thread, send.step, send.part];
                let message = Some(Message { source: send.rank, destination: to, tag, bytes, sent_by });
                let next = moves.push_mut(state.clone());
                (next.requests[s].matched, next.requests[r].matched) = (message, message);
            }
        }
    }

    /// A message is slow if either of its ends has much to move.
    fn arrivals(&self, state: &State, pace: Pace, moves: &mut Vec<State>) {
        let is_receive = |request: &&Request| matches!(self.part(request), Part::Receive { .. });
        let receives = state.requests.iter().filter(is_receive).filter(|receive| !receive.has_arrived);
        let under_way: Vec<_> = receives.filter_map(|receive| receive.matched).collect();
        let load = |rank| {
            let own = under_way.iter().filter(|message| [message.source, message.destination].contains(&rank));
            own.map(|message| message.bytes).sum::<u64>()
        };
        for &message in &under_way {
            if pace == Pace::Any || load(message.source).max(load(message.destination)) <= QUICK_BYTES {
                let requests = moves.push_mut(state.clone()).requests.iter_mut();
                requests.filter(|request| request.matched == Some(message)).for_each(|end| end.has_arrived = true);
            }
        }
    }

    /// Whether a rank answers requests for locks.
    fn attends(&self, state: &State, rank: usize) -> bool {
        self.threads_of(rank).any(|thread| state.stages[thread] == Stage::Waiting)
            || self.threads_of(rank).all(|thread| self.step(state, thread).is_none())
    }

    fn begin(&self, state: &State, thread: usize, parts: &[Part]) -> State {
        let (mut next, rank, step) = (state.clone(), self.programs[thread].rank, state.at[thread]);
        next.stages[thread] = Stage::Waiting;
        for (part, what) in parts.iter().enumerate() {
            let mut number = 0;
            if let Part::Barrier(scope) = *what {
                next.barriers[rank][scope as usize] += 1;
                number = next.barriers[rank][scope as usize];
            }
            let (matched, has_arrived, is_done) = (None, false, false);
            next.requests.push(Request { rank, thread, step, part, number, matched, has_arrived, is_done });
        }
        // Posting order matters only within a rank, so this makes equal states equal.
        next.requests.sort_by_key(|request| request.rank);
        next
    }

    fn steps_of(&self, state: &State, thread: usize, pace: Pace) -> Vec<State> {
        let Some(step) = self.step(state, thread) else { return Vec::new() };
        let is_own = |request: &Request| (request.thread, request.step) == (thread, state.at[thread]);
        let own: Vec<_> = (0..state.requests.len()).filter(|&index| is_own(&state.requests[index])).collect();
        let has_ended = |index: &usize| self.has_ended(state, &state.requests[*index]);
        let advanced = |done: &[usize]| {
            let mut next = state.clone();
            (next.at[thread], next.stages[thread]) = (state.at[thread] + 1, Stage::Before);
            done.iter().for_each(|&index| next.requests[index].is_done = true);
            next
        };
        let with_holder = |target: usize, holder| {
            let mut next = advanced(&[]);
            next.lock_holders[target] = holder;
            vec![next]
        };
        match (step, state.stages[thread]) {
            (Step::Compute, _) | (_, Stage::Busy) if pace == Pace::QuickOnly => Vec::new(),
            (Step::Compute | Step::FreeCopy { .. } | Step::BeginFinalize, _) | (_, Stage::Busy) => vec![advanced(&own)],
            (Step::Exchange { parts, .. }, Stage::Before) => vec![self.begin(state, thread, parts)],
            (_, Stage::Before) => vec![self.begin(state, thread, &[])],
            (Step::Exchange { wait: Wait::Any, .. }, _) => {
                own.iter().copied().filter(has_ended).map(|index| advanced(&[index])).collect()
            }
            (Step::Exchange { .. }, _) if !own.iter().all(has_ended) => Vec::new(),
            (Step::Exchange { wait: Wait::All, .. }, _) => vec![advanced(&own)],
            (Step::Exchange { .. }, _) => {
                let mut next = state.clone();
                next.stages[thread] = Stage::Busy;
                vec![next]
            }
            (&(Step::Lock(target) | Step::Unlock(target)), _) if !self.attends(state, target) => Vec::new(),
            (&Step::Lock(target), _) if state.lock_holders[target].is_some() => Vec::new(),
            (&Step::Lock(target), _) => with_holder(target, Some(thread)),
            (&Step::Unlock(target), _) => with_holder(target, None),
        }
    }

    /// Every state that can follow.
    pub fn moves(&self, state: &State, pace: Pace) -> Vec<State> {
        let mut moves: Vec<_> =
            (0..self.programs.len()).flat_map(|thread| self.steps_of(state, thread, pace)).collect();
        self.matches(state, &mut moves);
        self.arrivals(state, pace, &mut moves);
        moves
    }

    /// Whether some thread of each rank can ever leave the step that it is at.
    pub fn can_go_on(&self, start: &State) -> Vec<bool> {
        const MAX_STATES: usize = 5_000;
        let (mut seen, mut open, mut can) = (HashSet::new(), vec![start.clone()], vec![false; self.size]);
        while let Some(state) = open.pop().filter(|_| seen.len() < MAX_STATES) {
            for (thread, program) in self.programs.iter().enumerate() {
                can[program.rank] |= state.at[thread] > start.at[thread];
            }
            open.extend(self.moves(&state, Pace::Any).into_iter().filter(|next| seen.insert(next.clone())));
        }
        can
    }

    /// The steps that a rank's main thread has finished.
    pub fn done(&self, state: &State, rank: usize) -> &[Step] {
        &self.programs[rank].steps[..state.at[rank]]
    }
}
