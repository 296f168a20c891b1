//! Small random programs, most of them faulty.

use mpiq::internal::snapshot::Engagement;
use proptest::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    World,
    /// A duplicate of the world, which ranks may free.
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Synchronous,
    /// A standard send that MPI buffers.
    Eager,
    /// A standard send that it does not.
    Rendezvous,
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Send { to: usize, tag: i32, mode: Mode, bytes: u64 },
    Receive { from: Option<usize>, tag: Option<i32> },
    Barrier(Scope),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    All,
    Any,
    /// For all, and then at other work under the call for a long time.
    AllThenBusy(Engagement),
}

#[derive(Clone, Debug)]
pub enum Step {
    Exchange {
        parts: Vec<Part>,
        wait: Wait,
    },
    Compute,
    /// The rank may free so many more that the recorder forgets this one.
    FreeCopy {
        is_forgotten: bool,
    },
    Lock(usize),
    Unlock(usize),
    /// The steps that follow run in a callback of `MPI_Finalize`.
    BeginFinalize,
}

/// What one thread does.
#[derive(Clone, Debug)]
pub struct Program {
    pub rank: usize,
    pub steps: Vec<Step>,
}

fn exchange(size: usize, barrier_weight: u32) -> impl Strategy<Value = Step> {
    // 1, 14 and 27 fall in one class of the recorder's sums.
    let tag = || prop::sample::select(vec![1, 1, 1, 2, 14, 27]);
    let mode = prop::sample::select(vec![Mode::Synchronous, Mode::Synchronous, Mode::Eager, Mode::Rendezvous]);
    let bytes = prop_oneof![8 => Just(4), 2 => Just(12 << 20), 1 => Just(64 << 20)];
    let send = (0..size, tag(), mode, bytes).prop_map(|(to, tag, mode, bytes)| {
        let bytes = if mode == Mode::Eager { 4 } else { bytes };
        Part::Send { to, tag, mode, bytes }
    });
    let receive = (prop::option::weighted(0.6, 0..size), prop::option::weighted(0.6, tag()))
        .prop_map(|(from, tag)| Part::Receive { from, tag });
    let barrier = prop::sample::select(vec![Scope::World, Scope::Copy, Scope::Copy]).prop_map(Part::Barrier);
    let part = prop_oneof![3 => send, 3 => receive, barrier_weight => barrier];
    let other_work = prop::sample::select(vec![Engagement::Callback, Engagement::Tool, Engagement::FileIo]);
    let wait = prop_oneof![5 => Just(Wait::All), 3 => Just(Wait::Any), 1 => other_work.prop_map(Wait::AllThenBusy)];
    (prop::collection::vec(part, 1..4), wait).prop_map(|(parts, wait)| Step::Exchange { parts, wait })
}

fn main_steps(size: usize) -> impl Strategy<Value = Vec<Step>> {
    let step = || prop_oneof![4 => exchange(size, 2), 1 => Just(Step::Compute)];
    let locked = (0..size, prop::option::of(step()))
        .prop_map(|(target, inside)| [Some(Step::Lock(target)), inside, Some(Step::Unlock(target))]);
    let last_barrier = (exchange(size, 0), any::<bool>()).prop_map(|(mut step, is_forgotten)| {
        if let Step::Exchange { parts, wait } = &mut step {
            (parts[0], *wait) = (Part::Barrier(Scope::Copy), Wait::All);
        }
        vec![step, Step::FreeCopy { is_forgotten }]
    });
    let run = prop_oneof![
        10 => step().prop_map(|step| vec![step]),
        2 => locked.prop_map(|steps| steps.into_iter().flatten().collect()),
        3 => last_barrier,
        1 => Just(vec![Step::BeginFinalize]),
    ];
    prop::collection::vec(run, 0..4).prop_map(|runs| without_use_after_free(runs.concat()))
}

fn without_use_after_free(mut steps: Vec<Step>) -> Vec<Step> {
    let freed_at = steps.iter().position(|step| matches!(step, Step::FreeCopy { .. })).unwrap_or(steps.len());
    for step in steps.iter_mut().skip(freed_at + 1) {
        match step {
            Step::FreeCopy { .. } => *step = Step::Compute,
            Step::Exchange { parts, .. } => {
                let barriers = parts.iter_mut().filter(|part| matches!(part, Part::Barrier(_)));
                barriers.for_each(|part| *part = Part::Barrier(Scope::World));
            }
            _ => {}
        }
    }
    steps
}

/// Each rank's main thread in order, and then perhaps a second thread of rank 0.
pub fn programs() -> impl Strategy<Value = Vec<Program>> {
    (2..=4usize).prop_flat_map(|size| {
        let second = prop::collection::vec(prop_oneof![exchange(size, 0), Just(Step::Compute)], 1..3);
        (prop::collection::vec(main_steps(size), size), prop::option::weighted(0.25, second)).prop_map(
            |(mains, second)| {
                let mains = mains.into_iter().enumerate().map(|(rank, steps)| Program { rank, steps });
                mains.chain(second.map(|steps| Program { rank: 0, steps })).collect()
            },
        )
    })
}
