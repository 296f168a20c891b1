//! Pure functions from snapshots to a diagnosis.
//!
//! Each rank's state becomes a node of a wait-for graph ([`waits`]), once its sends and receives
//! are matched against its peers' ([`matching`]) and its collectives against its group's
//! ([`collectives`]). What can never be satisfied in that graph is the hang, and [`findings`]
//! tells its causes from its victims.

mod collectives;
mod cycles;
mod findings;
mod graph;
mod job;
mod matching;
mod native;
mod overview;
mod standing;
mod waits;

pub use overview::{Class, Link, Overview, Role};

use crate::calls;
use crate::snapshot::RankRanges;
use crate::snapshot::{Activity, Communicator, Name, Operation, QueueKind, Snapshot, Thread};
use graph::Evidence;
use job::Job;
use serde::Serialize;
use waits::Waits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Deadlock,
    Stalled,
    Waiting,
    Progressing,
    Finished,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    CollectiveMismatch,
    TagMismatch,
    CommunicatorMismatch,
    Dead,
    Finalized,
    CollectiveMissing,
    Cycle,
    OutsideMpi,
    Transport,
}

#[derive(Debug)]
pub struct Finding<'a> {
    pub kind: FindingKind,
    pub ranks: Vec<u32>,
    pub victims: Vec<u32>,
    pub detail: Detail<'a>,
}

#[derive(Debug)]
pub enum Detail<'a> {
    None,
    NearMiss(NearMiss<'a>),
    Missing {
        scope: &'a Communicator,
        call: Name,
    },
    /// What the members called, the majority first.
    Mismatch {
        scope: &'a Communicator,
        number: Option<u64>,
        camps: Vec<Camp>,
    },
}

#[derive(Clone, Debug)]
pub struct Camp {
    pub call: Name,
    pub root: Option<u32>,
    pub ranks: Vec<u32>,
}

/// A message that nothing receives, beside a receive that nothing matches.
#[derive(Clone, Copy, Debug)]
pub struct NearMiss<'a> {
    pub sender: u32,
    pub receiver: u32,
    pub tag: i32,
    pub bytes: Option<u64>,
    pub sent_on: &'a Communicator,
    /// `None` if the send has ended, as a small one does at once.
    pub send: Option<&'a Operation>,
    pub receive: &'a Operation,
    pub received_on: &'a Communicator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Progressing,
    Blocked,
    Polling,
    /// In an MPI call, but what that waits for cannot be seen.
    InMpi,
    Outside,
    Finalizing,
    Finished,
    Dead,
    Unread,
}

/// What a thread waits for.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    Operation { scope: &'a Communicator, queue: QueueKind, operation: &'a Operation },
    Collective { scope: &'a Communicator, call: &'a Name, root: Option<u32> },
}

/// One rank's part in the story.
#[derive(Clone, Debug)]
pub struct Standing<'a> {
    pub state: State,
    /// The thread that gives it that state.
    pub thread: Option<&'a Thread>,
    pub subject: Option<Subject<'a>>,
    /// How many operations the call waits for, or may: `subject` is one of them.
    pub candidates: u32,
    /// A thread that is outside MPI, and may yet come back.
    pub outside: Option<&'a Thread>,
}

pub struct Diagnosis<'a> {
    pub snapshot: &'a Snapshot,
    pub verdict: Verdict,
    /// Most explanatory first.
    pub findings: Vec<Finding<'a>>,
    /// One for each of the snapshot's ranks.
    pub standings: Vec<Standing<'a>>,
    pub overview: Overview<'a>,
    pub size: u32,
    /// Ranks of which nothing could be read, or that were not asked for.
    pub unread: RankRanges,
    /// What the verdict assumes, and why it is not a proof.
    pub caveats: Vec<Caveat>,
    /// Something that could change the verdict could not be read.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Caveat {
    CoreFiles,
    SingleLook,
    NoProgressCount,
    Starved(RankRanges),
    Stopped(RankRanges),
    /// Their calls' requests could not be told from their others.
    UncertainRequests(RankRanges),
    /// Their MPI does not keep what their calls wait for.
    NotKept(RankRanges),
    /// Members may leave this collective early, and nothing tells those from one that skipped it.
    Uncounted(Name),
}

impl<'a> Diagnosis<'a> {
    pub fn standing(&self, rank: u32) -> Option<&Standing<'a>> {
        self.standings.get(self.snapshot.position(rank)?)
    }
}

pub fn diagnose(snapshot: &Snapshot) -> Diagnosis<'_> {
    let job = Job::new(snapshot);
    let matches = matching::match_messages(&job);
    let waits = Waits::build(&job, &matches);
    let (verdict, findings) = judge(&job, &waits, &matches.near_misses);
    let overview = Overview::new(&job, &waits, &findings);
    let with = |wanted: &dyn Fn(usize) -> bool| {
        job.numbers((0..job.ranks.len()).filter(|&index| wanted(index))).into_iter().collect::<RankRanges>()
    };
    let state = |index: usize| waits.standings[index].state;
    let unread = with(&|index| state(index) != State::Unread).complement(job.size);
    let is_hang = matches!(verdict, Verdict::Deadlock | Verdict::Stalled | Verdict::Waiting);
    let is_waiting = |index: usize| matches!(state(index), State::Blocked | State::Polling | State::Finalizing);
    let any = |wanted: &dyn Fn(usize) -> bool| (0..job.ranks.len()).any(wanted);
    let activity = |index: usize| job.ranks[index].activity;
    let mut caveats = Vec::new();
    caveats.extend((is_hang && any(&|index| job.ranks[index].from_core)).then_some(Caveat::CoreFiles));
    if let Some(Finding { detail: Detail::Mismatch { number: None, camps, .. }, .. }) = findings.first() {
        let left_early = camps.iter().find(|camp| !calls::synchronises(&camp.call));
        caveats.extend(left_early.map(|camp| Caveat::Uncounted(camp.call.clone())));
    }
    if verdict == Verdict::Stalled {
        let is_live = |index: usize| is_waiting(index) && !job.ranks[index].from_core;
        caveats.extend(any(&|index| is_live(index) && activity(index).is_none()).then_some(Caveat::SingleLook));
        let has_no_count = |index: usize| state(index) == State::Blocked && job.ranks[index].progress.is_none();
        caveats.extend(any(&|index| is_live(index) && has_no_count(index)).then_some(Caveat::NoProgressCount));
    }
    let mut add = |caveat: fn(RankRanges) -> Caveat, ranks: RankRanges| {
        caveats.extend((!ranks.0.is_empty()).then(|| caveat(ranks)))
    };
    let not_kept = with(&|index| state(index) == State::InMpi && job.ranks[index].error.is_none());
    if verdict != Verdict::Progressing {
        add(
            Caveat::Starved,
            with(&|index| {
                verdict == Verdict::Stalled && is_waiting(index) && activity(index) == Some(Activity::Starved)
            }),
        );
        add(Caveat::Stopped, with(&|index| activity(index) == Some(Activity::Stopped)));
        add(
            Caveat::UncertainRequests,
            job.numbers(waits.uncertain.iter().copied().filter(|_| verdict == Verdict::Stalled)).into_iter().collect(),
        );
        add(Caveat::NotKept, not_kept);
    }
    let has_gaps = !unread.0.is_empty() || !snapshot.problems.is_empty();
    let is_blind = is_hang && any(&|index| state(index) == State::InMpi);
    let is_partial = verdict != Verdict::Deadlock && (has_gaps || is_blind);
    Diagnosis {
        snapshot,
        verdict,
        findings,
        standings: waits.standings,
        overview,
        size: job.size,
        unread,
        caveats,
        is_partial,
    }
}

fn judge<'a>(job: &Job<'a>, waits: &Waits<'a>, near_misses: &[NearMiss<'a>]) -> (Verdict, Vec<Finding<'a>>) {
    let has = |states: &[State]| waits.standings.iter().any(|standing| states.contains(&standing.state));
    let holds_a_waiter = |stuck: &[bool]| (0..job.ranks.len()).any(|index| stuck[index] && waits.is_waiter(index));
    let proven = waits.graph.stuck(Evidence::Proof);
    if holds_a_waiter(&proven) {
        return (Verdict::Deadlock, findings::of_stuck(job, waits, near_misses, &proven));
    }
    if has(&[State::Progressing]) {
        return (Verdict::Progressing, Vec::new());
    }
    let still = waits.graph.stuck(Evidence::Appearance);
    if holds_a_waiter(&still) {
        return (Verdict::Stalled, findings::of_stuck(job, waits, near_misses, &still));
    }
    if let Some(findings) = findings::of_waiting(job, waits, near_misses) {
        return (Verdict::Waiting, findings);
    }
    let all_have_ended = job.ranks.len() as u32 == job.size
        && !has(&[State::Blocked, State::Polling, State::InMpi, State::Outside, State::Unread]);
    if all_have_ended && has(&[State::Finalizing]) {
        (Verdict::Stalled, findings::of_finalizing(job, waits))
    } else if all_have_ended && has(&[State::Finished]) {
        (Verdict::Finished, Vec::new())
    } else {
        (Verdict::Unknown, findings::of_states(job, waits))
    }
}
