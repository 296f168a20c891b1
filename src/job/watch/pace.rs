//! How often a job under `mpiq check` is looked at, and diagnosed.

use crate::job::watchdog::Watchdog;
use crate::snapshot::Snapshot;
use std::time::{Duration, Instant};

/// How long all ranks stand still before a diagnosis. A proof needs no more.
pub const PATIENCE: Duration = Duration::from_millis(200);
/// The same for some ranks, while others move.
const PATIENCE_FOR_SOME: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_DIAGNOSES: Duration = Duration::from_secs(3);
const FIRST_PERIOD: Duration = Duration::from_millis(600);
const LONGEST_PERIOD: Duration = Duration::from_secs(2);

pub struct Pace {
    last_diagnosis: Option<Instant>,
    /// What that saw.
    last_snapshot: Option<Snapshot>,
    /// A hang is to be looked at again at once.
    pub is_urgent: bool,
    period: Duration,
}

impl Pace {
    pub fn new() -> Self {
        Self { last_diagnosis: None, last_snapshot: None, is_urgent: false, period: FIRST_PERIOD }
    }

    pub fn period(&self) -> Duration {
        if self.is_urgent { PATIENCE } else { self.period }
    }

    pub fn last_snapshot(&self) -> Option<&Snapshot> {
        self.last_snapshot.as_ref()
    }

    /// Looking takes a core from the job, so a job that runs well is looked at less and less.
    pub fn slow_down(&mut self) {
        self.period = self.period.mul_f64(1.1).min(LONGEST_PERIOD);
    }

    /// One fault is often followed by another.
    pub fn hurry(&mut self) {
        self.period = PATIENCE;
        self.is_urgent = true;
    }

    pub fn take_turn_for_diagnosis(&mut self, watchdog: &Watchdog) -> bool {
        std::mem::take(&mut self.is_urgent)
            || self.is_due(watchdog.last_move(None), PATIENCE)
            || self.is_due(watchdog.oldest_move(), PATIENCE_FOR_SOME)
    }

    pub fn note_diagnosis(&mut self, snapshot: Snapshot) {
        self.last_diagnosis = Some(Instant::now());
        self.last_snapshot = Some(snapshot);
    }

    /// For a standstill that began then. A long one is diagnosed less and less.
    fn is_due(&self, start: Option<Instant>, patience: Duration) -> bool {
        let Some(start) = start else { return false };
        let is_stale = |last: Instant| last.elapsed() >= (last - start).min(LONGEST_BETWEEN_DIAGNOSES);
        start.elapsed() >= patience && self.last_diagnosis.is_none_or(is_stale)
    }
}
