//! The analysis against a scheduler that tries everything, on small random programs.

mod common;

use common::fixtures::seeded;
use common::simulated_job as job;
use mpiq::internal::analysis::{FindingKind, Verdict, diagnose};
use mpiq::internal::snapshot::{Builder, OperationFlags, QueueKind, Snapshot, Status};
use proptest::prelude::*;
use std::collections::HashSet;

#[derive(Clone, Copy, Debug)]
enum Part {
    Send { to: usize, tag: i32, is_synchronous: bool, is_buffered: bool },
    Receive { from: Option<usize>, tag: Option<i32> },
}

#[derive(Clone, Debug)]
enum Step {
    /// Posts the parts, and waits for all of them or for any.
    Exchange {
        parts: Vec<Part>,
        waits_for_all: bool,
    },
    Barrier,
    Compute,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
struct Request {
    rank: usize,
    step: usize,
    part: usize,
    /// The source and tag of the message, once it has matched.
    matched: Option<(usize, i32)>,
    /// The program has seen it end.
    is_done: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Default)]
struct State {
    at: Vec<usize>,
    has_begun: Vec<bool>,
    barriers: Vec<u64>,
    /// In the order of posting.
    requests: Vec<Request>,
}

struct Machine(Vec<Vec<Step>>);

impl Machine {
    fn part(&self, request: &Request) -> Part {
        let Step::Exchange { parts, .. } = &self.0[request.rank][request.step] else { unreachable!() };
        parts[request.part]
    }

    fn can_match(&self, send: &Request, receive: &Request) -> bool {
        matches!((self.part(send), self.part(receive)), (Part::Send { to, tag, .. }, Part::Receive { from, tag: wanted })
            if send.matched.is_none() && receive.matched.is_none() && to == receive.rank
                && from.is_none_or(|from| from == send.rank) && wanted.is_none_or(|wanted| wanted == tag))
    }

    fn has_ended(&self, request: &Request) -> bool {
        request.matched.is_some()
            || matches!(self.part(request), Part::Send { is_synchronous: false, is_buffered: true, .. })
    }

    /// Every state that can follow. A rank that computes moves only if `may_wake`.
    fn moves(&self, state: &State, may_wake: bool) -> Vec<State> {
        let mut moves = Vec::new();
        let all = &state.requests;
        for (s, r) in (0..all.len())
            .flat_map(|s| (0..all.len()).map(move |r| (s, r)))
            .filter(|&(s, r)| self.can_match(&all[s], &all[r]))
        {
            // Neither may overtake an earlier one.
            let overtakes = all[..s].iter().any(|other| other.rank == all[s].rank && self.can_match(other, &all[r]))
                || all[..r].iter().any(|other| self.can_match(&all[s], other));
            if let (false, Part::Send { tag, .. }) = (overtakes, self.part(&all[s])) {
                let next = moves.push_mut(state.clone());
                (next.requests[s].matched, next.requests[r].matched) =
                    (Some((all[s].rank, tag)), Some((all[s].rank, tag)));
            }
        }
        for (rank, &step) in state.at.iter().enumerate() {
            let mut advance = |done: &[usize]| {
                let next = moves.push_mut(state.clone());
                (next.at[rank], next.has_begun[rank]) = (step + 1, false);
                done.iter().for_each(|&index| next.requests[index].is_done = true);
            };
            let own: Vec<_> =
                (0..all.len()).filter(|&index| (all[index].rank, all[index].step) == (rank, step)).collect();
            match (self.0[rank].get(step), state.has_begun[rank]) {
                (Some(Step::Compute), _) if may_wake => advance(&[]),
                (Some(Step::Barrier), true) if state.barriers.iter().all(|&count| count >= state.barriers[rank]) => {
                    advance(&[])
                }
                (Some(Step::Exchange { waits_for_all: true, .. }), true)
                    if own.iter().all(|&index| self.has_ended(&all[index])) =>
                {
                    advance(&own)
                }
                (Some(Step::Exchange { waits_for_all: false, .. }), true) => {
                    own.iter().filter(|&&index| self.has_ended(&all[index])).for_each(|&index| advance(&[index]))
                }
                (Some(Step::Barrier), false) => {
                    let next = moves.push_mut(state.clone());
                    (next.has_begun[rank], next.barriers[rank]) = (true, state.barriers[rank] + 1);
                }
                (Some(Step::Exchange { parts, .. }), false) => {
                    let next = moves.push_mut(state.clone());
                    next.has_begun[rank] = true;
                    next.requests.extend((0..parts.len()).map(|part| Request {
                        rank,
                        step,
                        part,
                        matched: None,
                        is_done: false,
                    }));
                    // Posting order matters only within a rank, so this makes equal states equal.
                    next.requests.sort_by_key(|request| request.rank);
                }
                _ => {}
            }
        }
        moves
    }

    /// Whether each rank can ever leave the step that it is at.
    fn can_go_on(&self, start: &State) -> Vec<bool> {
        let (mut seen, mut open, mut can) = (HashSet::new(), vec![start.clone()], vec![false; self.0.len()]);
        while let Some(state) = open.pop() {
            can.iter_mut().enumerate().for_each(|(rank, can)| *can |= state.at[rank] > start.at[rank]);
            open.extend(self.moves(&state, true).into_iter().filter(|next| seen.insert(next.clone())));
        }
        can
    }

    /// What the recorder would show. With `knows_completion`, the MPI's own lists have added to it.
    fn snapshot(&self, state: &State, knows_completion: bool) -> Snapshot {
        let mut builder = Builder::default();
        for (number, &step) in state.at.iter().enumerate() {
            let call = match self.0[number].get(step) {
                None => Some("MPI_Finalize"),
                Some(Step::Compute) => None,
                Some(Step::Barrier) => Some("MPI_Barrier"),
                Some(Step::Exchange { waits_for_all, .. }) => {
                    Some(if *waits_for_all { "MPI_Waitall" } else { "MPI_Waitany" })
                }
            };
            let mut rank = job::rank(&mut builder, number as u32, self.0.len() as u32, call);
            job::world(&mut rank).collective_count = Some(state.barriers[number]);
            if call == Some("MPI_Barrier") {
                job::enter_barrier(&mut rank, state.barriers[number]);
            }
            let own: Vec<_> = state.requests.iter().filter(|request| request.rank == number).collect();
            for (index, request) in own.iter().enumerate() {
                let awaited = if request.step == step { OperationFlags::AWAITED } else { OperationFlags::empty() };
                match (self.part(request), request.is_done, request.matched) {
                    (Part::Send { to, tag, is_synchronous, .. }, is_done, _) => {
                        job::count(&mut rank, QueueKind::Sends, to as u32, tag);
                        if !is_done {
                            let mode =
                                if is_synchronous { OperationFlags::SYNCHRONOUS } else { OperationFlags::empty() };
                            let send =
                                job::post(&mut rank, QueueKind::Sends, Some(to as u32), Some(tag), awaited | mode);
                            let is_alike = |later: &&&Request| matches!(self.part(later), Part::Send { to: other, tag: its, .. } if other == to && its % 13 == tag % 13);
                            send.later_sends = own[index + 1..].iter().filter(is_alike).count() as u32;
                            send.status = if knows_completion && self.has_ended(request) {
                                Status::Complete
                            } else {
                                Status::Pending
                            };
                        }
                    }
                    (Part::Receive { .. }, true, Some((source, tag))) => {
                        job::count(&mut rank, QueueKind::Receives, source as u32, tag)
                    }
                    (Part::Receive { from, tag }, ..) => {
                        _ = job::post(&mut rank, QueueKind::Receives, from.map(|from| from as u32), tag, awaited)
                    }
                }
            }
            job::add(&mut builder, rank);
        }
        builder.finish()
    }
}

fn programs() -> impl Strategy<Value = Vec<Vec<Step>>> {
    (2..=4usize).prop_flat_map(|size| {
        // 1, 14 and 27 fall in one class of the recorder's sums.
        let tag = || prop::sample::select(vec![1, 1, 1, 2, 14, 27]);
        let send = (0..size, tag(), any::<bool>(), any::<bool>()).prop_map(|(to, tag, is_synchronous, is_buffered)| Part::Send { to, tag, is_synchronous, is_buffered });
        let receive = (prop::option::weighted(0.6, 0..size), prop::option::weighted(0.6, tag())).prop_map(|(from, tag)| Part::Receive { from, tag });
        let exchange = (prop::collection::vec(prop_oneof![send, receive], 1..4), prop::bool::weighted(0.6));
        let step = prop_oneof![8 => exchange.prop_map(|(parts, waits_for_all)| Step::Exchange { parts, waits_for_all }), 1 => Just(Step::Barrier), 2 => Just(Step::Compute)];
        prop::collection::vec(prop::collection::vec(step, 0..4), size)
    })
}

proptest! {
    #![proptest_config(seeded(5000))]

    #[test]
    fn a_deadlock_is_never_claimed_falsely_nor_missed(programs in programs(), choices in any::<[u8; 32]>(), knows_completion: bool) {
        let (size, machine) = (programs.len(), Machine(programs));
        let mut state = State { at: vec![0; size], has_begun: vec![false; size], barriers: vec![0; size], requests: Vec::new() };
        // Run until nothing moves but ranks that compute, which is what two equal looks show.
        for &choice in choices.iter().cycle() {
            let mut moves = machine.moves(&state, false);
            if moves.is_empty() {
                break;
            }
            state = moves.swap_remove(usize::from(choice) % moves.len());
        }
        let snapshot = machine.snapshot(&state, knows_completion);
        let (diagnosis, can_go_on) = (diagnose(&snapshot), machine.can_go_on(&state));
        if diagnosis.verdict == Verdict::Deadlock {
            prop_assert!(!diagnosis.findings.is_empty());
            for finding in &diagnosis.findings {
                let accused = finding.victims.iter().chain(finding.ranks.iter().filter(|_| finding.kind == FindingKind::Cycle));
                prop_assert!(accused.into_iter().all(|&rank| !can_go_on[rank as usize]), "{finding:?} in {state:?}");
            }
        }
        let steps: Vec<_> = (0..size).filter_map(|rank| machine.0[rank].get(state.at[rank])).collect();
        if !steps.is_empty() && !steps.iter().any(|step| matches!(step, Step::Compute)) {
            prop_assert_eq!(diagnosis.verdict, Verdict::Deadlock, "{:?} in {:?}", diagnosis.findings, state);
        }
    }
}
