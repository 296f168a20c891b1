//! Runs a program until it ends or hangs, as an MPI would that buffers all it may.

use crate::common::injected::{COMMUNICATORS, Collective, Message, Mode, Program, Step, members};

#[derive(Default)]
pub struct Rank {
    /// The step that it is in.
    pub at: usize,
    has_begun: bool,
    /// All that it has posted, and whether each has matched.
    pub posted: Vec<(Message, bool)>,
    /// By communicator.
    pub collectives: [Vec<Collective>; COMMUNICATORS],
}

fn begin(ranks: &mut [Rank], rank: usize, step: &Step) {
    match step {
        Step::Collective(collective) => ranks[rank].collectives[collective.communicator].push(*collective),
        Step::Messages(messages) => {
            for &message in messages {
                let fits = |(other, has_matched): &&mut (Message, bool)| {
                    let is_opposite = (other.mode == Mode::Receive) != (message.mode == Mode::Receive);
                    !has_matched
                        && is_opposite
                        && (other.peer, other.tag, other.communicator) == (rank, message.tag, message.communicator)
                };
                let other_end = ranks[message.peer].posted.iter_mut().find(fits);
                let has_matched = other_end.map(|(_, has_matched)| *has_matched = true).is_some();
                ranks[rank].posted.push((message, has_matched));
            }
        }
    }
}

fn can_end(ranks: &[Rank], rank: usize, step: &Step) -> bool {
    match step {
        Step::Messages(messages) => {
            let mut own = ranks[rank].posted.iter().rev().take(messages.len());
            own.all(|(message, has_matched)| *has_matched || message.mode == Mode::Send)
        }
        Step::Collective(own) => {
            let number = ranks[rank].collectives[own.communicator].len() - 1;
            let is_in_it = |member: usize| {
                let its_own = ranks[member].collectives[own.communicator].get(number);
                its_own.is_some_and(|other| {
                    (other.call, other.root) == (own.call, own.root)
                        && (other.count == own.count || own.call == "MPI_Barrier")
                })
            };
            match (own.call, own.root) {
                _ if own.count == 0 => true,
                ("MPI_Bcast", Some(root)) => is_in_it(root),
                ("MPI_Reduce", Some(root)) if root != rank => true,
                _ => members(own.communicator, rank, ranks.len()).into_iter().all(is_in_it),
            }
        }
    }
}

/// `None` if it ends.
pub fn to_standstill(program: &Program) -> Option<Vec<Rank>> {
    let mut ranks: Vec<_> = program.steps.iter().map(|_| Rank::default()).collect();
    let mut has_moved = true;
    while std::mem::take(&mut has_moved) {
        for (rank, steps) in program.steps.iter().enumerate() {
            while let Some(step) = steps.get(ranks[rank].at) {
                if !std::mem::replace(&mut ranks[rank].has_begun, true) {
                    begin(&mut ranks, rank, step);
                    has_moved = true;
                }
                if !can_end(&ranks, rank, step) {
                    break;
                }
                (ranks[rank].at, ranks[rank].has_begun) = (ranks[rank].at + 1, false);
            }
        }
    }
    ranks.iter().zip(&program.steps).any(|(rank, steps)| rank.at < steps.len()).then_some(ranks)
}
