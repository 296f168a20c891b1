//! What each node of the wait-for graph lacks of a proof that it waits as it seems to.

use crate::analysis::graph::NodeId;
use crate::analysis::job::Job;
use crate::analysis::terms::State;
use crate::analysis::waits::{Premise, Reliance, Waits, waiting_call};
use crate::snapshot::{Activity, BlockedCall, CallKind, Engagement, Phase, Source};
use serde::Serialize;

/// No working network takes as long as the usual time between looks for this many bytes.
const SURE_TO_ARRIVE: f64 = (16 << 20) as f64;
const USUAL_INTERVAL: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// Another thread of the rank does not wait in MPI, and may yet call it.
    OtherThread,
    SingleLook,
    /// It hardly ran between the looks.
    Starved,
    /// By a signal.
    Stopped,
    /// It moved or ended between the looks, so a message of its may be on its way.
    Moved,
    NoProgressCount,
    /// It polls, and may stop polling.
    Polling,
    /// Its call's requests could not be told from its others.
    UnknownRequests,
    /// Its stack did not show it in MPI's own code at two looks in a row.
    NotSeenWaiting,
    /// It finalizes, but may go on to communicate through a session.
    OpenSession,
    /// Its operations have matched, and need only time.
    Transfer,
    /// More data may be on its way than is sure to arrive between two looks.
    InFlight,
    /// It no longer knows a communicator, so it may have finished the collective that it seems to miss.
    FreedCommunicator,
    /// A collective has failed in it and not in others, so its count of them may be off.
    FailedCollective,
    /// Its queues cannot be seen, so what it waits for may be on its way.
    HiddenQueues,
}

/// A doubt about a rank, which keeps a node's wait from being proven.
pub struct Objection {
    pub node: NodeId,
    pub rank: usize,
    pub doubt: Doubt,
}

pub fn objections(job: &Job, waits: &Waits) -> Vec<Objection> {
    let mut found = Vec::new();
    for rank in 0..job.ranks.len() {
        let doubts = about_rank(job, waits, rank).into_iter();
        found.extend(doubts.map(|doubt| Objection { node: rank as NodeId, rank, doubt }));
    }
    for &Reliance { node, rank, premise } in &waits.premises {
        found.extend(about_premise(job, rank, premise).map(|doubt| Objection { node, rank, doubt }));
    }
    found
}

/// A core file is taken to be of a job that stood still.
fn about_stillness(job: &Job, index: usize) -> Option<Doubt> {
    let rank = &job.ranks[index];
    match rank.activity {
        Some(Activity::Still) => None,
        None => (!rank.from_core).then_some(Doubt::SingleLook),
        Some(Activity::Moved) => Some(Doubt::Moved),
        Some(Activity::Starved) => Some(Doubt::Starved),
        Some(Activity::Stopped) => Some(Doubt::Stopped),
    }
}

fn about_call(call: &BlockedCall, is_from_core: bool) -> Option<Doubt> {
    if call.kind == CallKind::Poll {
        Some(Doubt::Polling)
    } else if call.engagement != Engagement::Waiting && !is_from_core {
        Some(Doubt::NotSeenWaiting)
    } else {
        (call.source == Source::Frame && !call.requests.is_empty()).then_some(Doubt::UnknownRequests)
    }
}

fn about_rank(job: &Job, waits: &Waits, index: usize) -> Vec<Doubt> {
    let (rank, status) = (&job.ranks[index], &waits.statuses[index]);
    let if_so = |holds: bool, doubt| holds.then_some(doubt);
    let own = match status.state {
        State::Dead | State::Finished => {
            return Vec::from_iter(if_so(rank.activity == Some(Activity::Moved), Doubt::Moved));
        }
        // The recorder leaves its phase alone while a session is open.
        State::Finalizing => if_so(rank.is_recorded() && rank.phase == Some(Phase::Running), Doubt::OpenSession),
        State::Blocked | State::Polling => {
            let mut waiting = rank.threads.iter().filter(|thread| waiting_call(thread).is_some());
            if_so(!rank.from_core && !waiting.all(|thread| rank.shows_same_call(thread)), Doubt::NoProgressCount)
        }
        _ => return Vec::new(),
    };
    let calls = rank.threads.iter().filter_map(waiting_call).map(|call| about_call(call, rank.from_core));
    let others = [own, about_stillness(job, index), if_so(status.outside.is_some(), Doubt::OtherThread)];
    calls.chain(others).flatten().collect()
}

fn about_premise(job: &Job, index: usize, premise: Premise) -> Option<Doubt> {
    let rank = &job.ranks[index];
    match premise {
        Premise::TransferHangs => Some(Doubt::Transfer),
        Premise::Arrived(bytes) => {
            let share = job.snapshot.interval.map_or(1.0, |interval| (interval / USUAL_INTERVAL).min(1.0));
            (bytes as f64 > SURE_TO_ARRIVE * share).then_some(Doubt::InFlight)
        }
        Premise::Attends => about_stillness(job, index).or_else(|| {
            let mut calls = rank.threads.iter().filter_map(waiting_call);
            calls.find_map(|call| about_call(call, rank.from_core).filter(|&doubt| doubt != Doubt::UnknownRequests))
        }),
        // The first recorder kept nothing of what was freed, and the verdicts of its snapshots stand.
        Premise::SkippedUnrecorded => rank.freed.is_some().then_some(Doubt::FreedCommunicator),
        Premise::OpensNoSession => Some(Doubt::OpenSession),
        Premise::NothingHidden => Some(Doubt::HiddenQueues),
        Premise::CountsAlike => Some(Doubt::FailedCollective),
    }
}
