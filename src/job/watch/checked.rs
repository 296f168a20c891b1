//! The watch under `mpiq check`. A standstill may come from the waits that the checks add, so those give
//! way, one kind at a time. What then still stands is a real hang.

use super::ruling::{Ruling, Standstill};
use super::{Neighbours, Watch, place_of_hang, waits_for_other_job};
use crate::analysis::{Detail, Diagnosis, FindingKind, RankStatus, State, Verdict, diagnose};
use crate::calls;
use crate::check::{Reliance, Relief};
use crate::job::episodes::Place;
use crate::job::events::{Fate, Observer, Occasion};
use crate::job::watchdog::Sentence;
use crate::job::{Error, Job};
use crate::recorder_gate as gate;
use crate::snapshot::{Rank, RankRanges, Request, Snapshot};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Without proof, added waits give way after this long, and the job is ended after twice as long.
const PATIENCE_FOR_POLLS: Duration = Duration::from_secs(5);
const PATIENCE_FOR_THREADS: Duration = Duration::from_secs(12);
const PATIENCE_FOR_RECORDER: Duration = Duration::from_secs(5);
/// A thread that polls less often than this, for each tick of processor time, computes in between.
const FEWEST_IDLE_POLLS: u64 = 100;

/// Over all the jobs of a run, whose notes name it.
static LAST_ROUND: AtomicU32 = AtomicU32::new(0);

/// The checks begin with a collective inside `MPI_Init`. A job that has only sessions makes none.
fn waits_to_begin_checks(rank: &Rank) -> bool {
    let mut calls = rank.threads.iter().filter_map(|thread| thread.call.as_deref());
    rank.is_recorded() && calls.any(|call| matches!(calls::stem(call), "Init" | "Init_thread"))
}

fn waits_for_unrecorded_ranks(pulse: &Snapshot, snapshot: &Snapshot) -> bool {
    let is_half_recorded =
        pulse.ranks.iter().any(Rank::is_missed_by_recorder) && pulse.ranks.iter().any(Rank::is_recorded);
    is_half_recorded && snapshot.ranks.iter().any(waits_to_begin_checks)
}

fn computes_between_polls(rank: &Rank, earlier: &Snapshot) -> Option<bool> {
    let before = &earlier.ranks[earlier.position(rank.rank?)?];
    let mut computes = false;
    for thread in rank.threads.iter().filter(|thread| thread.polling) {
        let past = before.threads.iter().find(|past| past.tid == thread.tid)?;
        let ticks = thread.schedule?.cpu_ticks.saturating_sub(past.schedule?.cpu_ticks);
        computes |= thread.polls.saturating_sub(past.polls) < ticks * FEWEST_IDLE_POLLS;
    }
    Some(computes)
}

/// For a stall in which no rank does anything but wait. `None` if one may be at work.
fn patience_without_proof(diagnosis: &Diagnosis, earlier: &Snapshot) -> Option<Duration> {
    let first = diagnosis.findings.first()?;
    if first.kind == FindingKind::Dead && matches!(first.detail, Detail::BeforeInit) {
        return Some(PATIENCE_FOR_THREADS);
    }
    let is_waiting = |state| !matches!(state, State::Progressing | State::InMpi | State::Outside | State::Unread);
    let is_idle = |rank: &Rank| {
        !rank.threads.iter().any(|thread| thread.busy && !thread.polling)
            && computes_between_polls(rank, earlier) == Some(false)
    };
    let is_hang = matches!(diagnosis.verdict, Verdict::Stalled | Verdict::Waiting)
        && !matches!(first.kind, FindingKind::Transport | FindingKind::OutsideMpi)
        && !diagnosis.is_partial
        && diagnosis.statuses.iter().all(|status| is_waiting(status.state))
        && diagnosis.snapshot.ranks.iter().all(is_idle);
    let has_other_threads = diagnosis.statuses.iter().any(|status| status.outside.is_some());
    is_hang.then_some(if has_other_threads { PATIENCE_FOR_THREADS } else { PATIENCE_FOR_POLLS })
}

/// Whether the rank's only wait is a collective that it cannot leave before all have entered.
fn synchronises_anyway(diagnosis: &Diagnosis, rank: u32) -> bool {
    let Some(RankStatus { request: Some(Request::Collective { collective, .. }), candidates: ..=1, .. }) =
        diagnosis.status(rank)
    else {
        return false;
    };
    let bytes = collective.given.as_ref().and_then(|given| given.sent.as_ref()?.uniform_bytes());
    let is_barrier = collective.call.to_lowercase().contains("barrier");
    let is_only_thread = diagnosis.snapshot.position(rank).is_some_and(|index| {
        diagnosis.snapshot.ranks[index].threads.iter().filter(|thread| thread.blocked.is_some()).count() == 1
    });
    is_only_thread && calls::synchronises(&collective.call) && (is_barrier || bytes > Some(0))
}

/// The causes go first, so that their victims' calls are still checked afterwards.
fn relieve(job: &mut Job, diagnosis: &Diagnosis) -> Result<Option<(u32, Reliance)>, Error> {
    let causes = diagnosis.findings.iter().filter(|finding| !finding.is_consequence);
    let causes: RankRanges = causes.flat_map(|finding| finding.named_ranks()).collect();
    let all = RankRanges::default().complement(diagnosis.size);
    let stuck = if diagnosis.verdict == Verdict::Deadlock { &diagnosis.deadlocked } else { &all };
    let round = LAST_ROUND.fetch_add(1, Relaxed) + 1;
    for ranks in [&causes, stuck] {
        let all = ranks.0.iter().flat_map(|&(first, last)| first..=last);
        let may_leave: RankRanges = all.filter(|&rank| !synchronises_anyway(diagnosis, rank)).collect();
        let steps = [(ranks, Reliance::Sends, gate::SENDS), (&may_leave, Reliance::Collectives, gate::COLLECTIVES)];
        for (ranks, reliance, kind) in steps {
            if ranks.count() > 0 && job.give_way(diagnosis.snapshot, ranks, round << gate::ROUND_SHIFT | kind)? {
                log::debug!("in round {round}, ranks among {ranks} give way in their {reliance:?}");
                return Ok(Some((round, reliance)));
            }
        }
    }
    Ok(None)
}

impl Watch {
    pub(super) fn visit_checked(
        &mut self,
        job: &mut Job,
        pulse: &Snapshot,
        neighbours: Neighbours,
        observer: &mut dyn Observer,
    ) -> Fate {
        self.pace.slow_down();
        let is_due = self.pace.take_turn_for_diagnosis(&self.watchdog);
        let Some(mut snapshot) = is_due.then(|| self.take_snapshot(job)).flatten() else { return Fate::RunsOn };
        if self.still_for(None) > PATIENCE_FOR_RECORDER && waits_for_unrecorded_ranks(pulse, &snapshot) {
            observer.refused(
                "the checks need the recorder in every rank, and the others wait in MPI_Init for those without it",
            );
            return Fate::Ended;
        }
        let start = self.still_since();
        if self.episodes.is_due(start, Instant::now()) {
            job.add_loops(&mut snapshot);
        }
        let fate = self.judge_checked(job, &diagnose(&snapshot), neighbours, observer);
        self.pace.note_diagnosis(snapshot);
        fate
    }

    fn judge_checked(
        &mut self,
        job: &mut Job,
        diagnosis: &Diagnosis,
        neighbours: Neighbours,
        observer: &mut dyn Observer,
    ) -> Fate {
        self.note_diagnosis(diagnosis);
        let start = self.still_since();
        let patience = self.pace.last_snapshot().and_then(|earlier| patience_without_proof(diagnosis, earlier));
        let has_lasted =
            |times| self.is_counted && patience.is_some_and(|patience| start.elapsed() >= patience * times);
        let (is_hang, is_overdue) = (diagnosis.verdict == Verdict::Deadlock || has_lasted(1), has_lasted(2));
        log::debug!("the verdict is {:?}, with doubts {:?}", diagnosis.verdict, diagnosis.doubts);
        match is_hang.then(|| relieve(job, diagnosis)) {
            None | Some(Ok(None)) => {}
            Some(relief) => {
                // What was seen before does not count towards a proof.
                self.watchdog.judge(diagnosis.snapshot, &RankRanges::default(), Instant::now());
                if let Ok(Some((round, reliance))) = relief.inspect_err(|error| log::debug!("{error}")) {
                    observer.relieved(Relief { round, reliance, snapshot: diagnosis.snapshot.clone() });
                    self.pace.hurry();
                }
                return Fate::RunsOn;
            }
        }
        let sentence = self.watchdog.judge(diagnosis.snapshot, &diagnosis.deadlocked, Instant::now());
        self.pace.is_urgent = sentence.awaits_second_look();
        self.has_told_deadlock = sentence == Sentence::Confirmed;
        let is_held_up = self.is_counted && start.elapsed() > PATIENCE_FOR_POLLS && waits_for_other_job(diagnosis);
        self.waits_for_other_job_since = is_held_up.then_some(start);
        let standstill = Standstill { sentence, is_overdue, is_past_limit: self.is_past_limit() };
        let is_worth_telling = place_of_hang(diagnosis) == Some(Place::InMpi) && patience != Some(PATIENCE_FOR_POLLS);
        let (occasion, fate) = match standstill.ruling(neighbours) {
            Ruling::End(occasion) => (occasion, Fate::Ended),
            Ruling::TellIfDue if is_worth_telling && self.episodes.begin(Place::InMpi, start, Instant::now()) => {
                (Occasion::Standstill, Fate::RunsOn)
            }
            Ruling::TellIfDue | Ruling::LookAgain => return Fate::RunsOn,
        };
        self.tell(occasion, diagnosis, fate, observer);
        fate
    }
}
