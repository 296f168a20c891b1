//! The analysis against a scheduler that tries everything, on small random programs.

#[path = "../common/mod.rs"]
mod common;
mod machine;
mod program;
mod recorded;

use common::fixtures::seeded;
use machine::{Machine, Pace, State};
use mpiq::internal::analysis::{Verdict, diagnose};
use program::{Part, Step, programs};
use proptest::prelude::*;
use recorded::Lists;

/// Runs until only slow moves are left, which is what two equal looks show.
fn run_to_standstill(machine: &Machine, choices: &[u8]) -> State {
    let mut state = machine.start();
    for &choice in choices.iter().cycle() {
        let mut moves = machine.moves(&state, Pace::QuickOnly);
        if moves.is_empty() {
            break;
        }
        state = moves.swap_remove(usize::from(choice) % moves.len());
    }
    state
}

/// Whether the recorder may rightly be unable to prove a deadlock.
fn hides_something(step: &Step) -> bool {
    match step {
        Step::FreeCopy { is_forgotten } => *is_forgotten,
        Step::Exchange { parts, .. } => {
            // A collective that all have entered may be the request that is still under way.
            let shares_its_wait = parts.len() > 1 && parts.iter().any(|part| matches!(part, Part::Barrier(_)));
            shares_its_wait || parts.iter().any(|part| matches!(part, Part::Send { bytes: 5.., .. }))
        }
        _ => false,
    }
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn a_deadlock_is_never_claimed_falsely_nor_missed(
        programs in programs(),
        choices in any::<[u8; 32]>(),
        lists in prop::sample::select(vec![Lists::Kept, Lists::NotKept]),
    ) {
        let machine = Machine::new(programs);
        let state = run_to_standstill(&machine, &choices);
        let snapshot = recorded::snapshot(&machine, &state, lists);
        let diagnosis = diagnose(&snapshot);
        if diagnosis.verdict == Verdict::Deadlock {
            let can_go_on = machine.can_go_on(&state);
            let is_wronged = |&rank: &usize| can_go_on[rank] && diagnosis.deadlocked.contains(rank as u32);
            prop_assert_eq!((0..machine.size).find(is_wronged), None, "{:?}", state);
            prop_assert!(!diagnosis.findings.is_empty());
        }
        let has_waiter = (0..machine.programs.len()).any(|thread| machine.step(&state, thread).is_some());
        let is_plain = !machine.programs.iter().flat_map(|program| &program.steps).any(hides_something);
        if has_waiter && is_plain && machine.moves(&state, Pace::Any).is_empty() {
            prop_assert_eq!(diagnosis.verdict, Verdict::Deadlock, "{:?} in {:?}", diagnosis.doubts, state);
        }
    }
}
