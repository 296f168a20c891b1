//! The watch over one MPI job: when it is diagnosed, what is told, and whether it is ended.

mod checked;
mod pace;
mod ruling;

use super::blind_spots::counts_all;
use super::episodes::{Episodes, Place};
use super::events::{Fate, Label, Motion, Observer, Occasion, Report};
use super::watchdog::{Alarm, Sentence, Watchdog};
use super::{Job, suspension};
use crate::analysis::{Diagnosis, RankStatus, State, Verdict, diagnose};
use crate::snapshot::select::Selection;
use crate::snapshot::{RankRanges, Snapshot};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Policy {
    pub hang_after: Duration,
    pub kill_after: Option<Duration>,
    /// Between the looks of a diagnosis.
    pub interval: Duration,
    pub keep: bool,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    Check,
}

/// Whether jobs that would be ended with this one are at work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Neighbours {
    AtWork,
    NoneAtWork,
}

pub struct Watch {
    policy: Policy,
    /// Where there are several jobs.
    pub label: Option<Label>,
    watchdog: Watchdog,
    episodes: Episodes,
    last_check: Instant,
    is_counted: bool,
    has_told_deadlock: bool,
    /// Since when all of its ranks have been blocked, with some on another job.
    waits_for_other_job_since: Option<Instant>,
    pace: pace::Pace,
}

fn place_of_hang(diagnosis: &Diagnosis) -> Option<Place> {
    let states = || diagnosis.statuses.iter().map(|status| status.state);
    let is_in_mpi = |state| !matches!(state, State::Outside | State::Finished | State::Unread);
    match diagnosis.verdict {
        Verdict::Progressing => None,
        _ if states().any(is_in_mpi) => Some(Place::InMpi),
        _ => states().any(|state| state == State::Outside).then_some(Place::OutsideMpi),
    }
}

fn waits_for_other_job(diagnosis: &Diagnosis) -> bool {
    let is_idle =
        |status: &RankStatus| matches!(status.state, State::Blocked | State::Finalizing) && status.outside.is_none();
    diagnosis.statuses.iter().all(is_idle) && diagnosis.waiting_for_other_jobs().count() > 0
}

/// The ranks outside MPI that others wait for, if the last look is taken by itself.
fn awaited_at_last_look(snapshot: &Snapshot) -> RankRanges {
    let mut last = snapshot.clone();
    last.ranks.iter_mut().for_each(|rank| rank.activity = None);
    let diagnosis = diagnose(&last);
    let awaited = diagnosis.findings.first().filter(|_| diagnosis.verdict == Verdict::Waiting);
    awaited.iter().flat_map(|finding| finding.ranks.iter().copied()).collect()
}

impl Watch {
    pub fn new(policy: Policy) -> Self {
        let patience = if policy.purpose == Purpose::Check { pace::PATIENCE } else { policy.hang_after };
        Self {
            policy,
            label: None,
            watchdog: Watchdog::new(patience),
            episodes: Episodes::new(policy.hang_after),
            last_check: Instant::now(),
            is_counted: false,
            has_told_deadlock: false,
            waits_for_other_job_since: None,
            pace: pace::Pace::new(),
        }
    }

    /// How long to leave the job alone between checks.
    pub fn period(&self) -> Duration {
        if self.policy.purpose == Purpose::Check {
            return self.pace.period();
        }
        let for_limit = self.policy.kill_after.map(|limit| (limit / 4).max(Duration::from_millis(100)));
        self.watchdog.period().min(for_limit.unwrap_or(Duration::MAX))
    }

    fn discount_suspension(&mut self) {
        if let Some(resumed) = suspension::last_end() {
            self.watchdog.restart(resumed);
            self.episodes.restart(resumed);
        }
    }

    fn note_diagnosis(&mut self, diagnosis: &Diagnosis) {
        self.discount_suspension();
        if diagnosis.verdict == Verdict::Progressing {
            self.watchdog.saw_movement(Instant::now());
        }
    }

    fn still_since(&self) -> Instant {
        self.watchdog.last_move(None).unwrap_or(self.last_check)
    }

    fn still_for(&self, ranks: Option<&RankRanges>) -> Duration {
        self.watchdog.last_move(ranks).map_or(Duration::ZERO, |at| at.elapsed())
    }

    /// One that computes for long is at work too, unless `--kill-after` says otherwise.
    pub fn is_at_work(&self) -> bool {
        let still_waits = self.waits_for_other_job_since.is_some_and(|at| Some(at) == self.watchdog.last_move(None));
        !self.has_told_deadlock && !self.is_past_limit() && !still_waits
    }

    /// Without a count from every rank, a job may be moving unseen.
    fn is_past_limit(&self) -> bool {
        self.is_counted && self.policy.kill_after.is_some_and(|limit| self.still_for(None) >= limit)
    }

    pub fn tell_resumption(&mut self, moved: Option<Instant>, observer: &mut dyn Observer) {
        if let Some(length) = moved.and_then(|at| self.episodes.end(at)) {
            observer.resumed(self.label.as_ref(), length);
        }
    }

    fn take_snapshot(&mut self, job: &mut Job) -> Option<Snapshot> {
        let watched = job.watch(self.policy.interval, &Selection::default());
        let snapshot = watched.inspect_err(|error| log::debug!("{error}")).ok()?;
        self.watchdog.note_all(&snapshot, Instant::now());
        self.is_counted &= snapshot.problems.is_empty();
        Some(snapshot)
    }

    fn tell(&self, occasion: Occasion, diagnosis: &Diagnosis, fate: Fate, observer: &mut dyn Observer) {
        let ranks = (diagnosis.verdict == Verdict::Deadlock).then_some(&diagnosis.deadlocked);
        let has_just_moved = self.watchdog.last_move(ranks).is_some_and(|at| at > self.last_check);
        let motion = match occasion {
            _ if !self.is_counted => Motion::Uncounted,
            Occasion::Termination | Occasion::TimeLimit(_) if has_just_moved => {
                Motion::MovedWithin(self.last_check.elapsed())
            }
            _ => Motion::StillFor(self.still_for(ranks)),
        };
        let is_moving = diagnosis.verdict == Verdict::Progressing;
        let awaited = if is_moving { awaited_at_last_look(diagnosis.snapshot) } else { RankRanges::default() };
        observer.diagnosed(&Report { occasion, diagnosis, motion, fate, awaited, job: self.label.as_ref() });
    }

    /// A job that cannot be read just now is left alone.
    pub fn check(
        &mut self,
        job: &mut Job,
        pulse: &Snapshot,
        neighbours: Neighbours,
        observer: &mut dyn Observer,
    ) -> Fate {
        (self.last_check, self.is_counted) = (Instant::now(), counts_all(pulse));
        self.discount_suspension();
        let alarm = self.watchdog.check(pulse, self.last_check);
        self.tell_resumption(self.watchdog.last_move(None), observer);
        if self.policy.purpose == Purpose::Check {
            return self.visit_checked(job, pulse, neighbours, observer);
        }
        let may_end = neighbours == Neighbours::NoneAtWork;
        let may_end_deadlock = may_end && !self.policy.keep;
        let alarm = alarm.filter(|_| !self.has_told_deadlock || may_end_deadlock);
        let is_past_limit = may_end && self.is_past_limit();
        if alarm.is_none() && !is_past_limit {
            return Fate::RunsOn;
        }
        log::debug!("taking a diagnosis, since {}", alarm.map_or("--kill-after has passed", Alarm::reason));
        let Some(mut snapshot) = self.take_snapshot(job) else { return Fate::RunsOn };
        let start = self.still_since();
        let is_due = alarm == Some(Alarm::AllRanksStill) && self.episodes.is_due(start, Instant::now());
        if is_due || is_past_limit {
            job.add_loops(&mut snapshot);
        }
        let diagnosis = diagnose(&snapshot);
        self.note_diagnosis(&diagnosis);
        let sentence = self.watchdog.judge(&snapshot, &diagnosis.deadlocked, Instant::now());
        log::debug!("the verdict is {:?}, with doubts {:?}; {sentence:?}", diagnosis.verdict, diagnosis.doubts);
        let is_held_up = alarm == Some(Alarm::AllRanksStill) && self.is_counted && waits_for_other_job(&diagnosis);
        self.waits_for_other_job_since = is_held_up.then_some(start);
        let is_news = is_due && sentence == Sentence::NoDeadlock;
        let (occasion, fate) = match place_of_hang(&diagnosis) {
            _ if sentence == Sentence::Confirmed && may_end_deadlock => (Occasion::Standstill, Fate::Ended),
            _ if is_past_limit && self.is_past_limit() => (Occasion::KillAfter, Fate::Ended),
            _ if sentence == Sentence::Confirmed => (Occasion::Standstill, Fate::RunsOn),
            Some(place) if is_news && self.episodes.begin(place, start, Instant::now()) => {
                (Occasion::Standstill, Fate::RunsOn)
            }
            _ => return Fate::RunsOn,
        };
        self.has_told_deadlock |= sentence == Sentence::Confirmed;
        self.tell(occasion, &diagnosis, fate, observer);
        fate
    }

    /// For a job that someone else is about to end. Returns whether there was a diagnosis.
    pub fn tell_last(
        &mut self,
        occasion: Occasion,
        job: &mut Job,
        pulse: &Snapshot,
        observer: &mut dyn Observer,
    ) -> bool {
        self.is_counted = counts_all(pulse);
        let Some(snapshot) = self.take_snapshot(job) else { return false };
        // The signal has reached the ranks too, and a diagnosis would blame those that it ended first.
        if occasion == Occasion::Termination && snapshot.ranks.iter().any(|rank| rank.dead) {
            return false;
        }
        self.tell(occasion, &diagnose(&snapshot), Fate::RunsOn, observer);
        true
    }
}
