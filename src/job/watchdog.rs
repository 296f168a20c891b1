//! Decides when a running job is worth a diagnosis, and when diagnoses are enough to end it.

use crate::snapshot::{Phase, Rank, RankRanges, Snapshot};
use std::collections::HashMap;
use std::time::{Duration, Instant};

const LONGEST_WAIT_FOR_CONFIRMATION: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alarm {
    /// Enough for a deadlock among a few ranks, while the rest go on.
    SomeRanksStill,
    AllRanksStill,
}

impl Alarm {
    pub fn reason(self) -> &'static str {
        match self {
            Self::SomeRanksStill => "some ranks have made no progress",
            Self::AllRanksStill => "no rank has made progress",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sentence {
    NoDeadlock,
    /// Some deadlocked rank has not been still for long enough.
    TooRecent,
    /// A later diagnosis has yet to agree.
    Unconfirmed,
    Confirmed,
}

impl Sentence {
    pub fn awaits_second_look(self) -> bool {
        matches!(self, Self::TooRecent | Self::Unconfirmed)
    }
}

/// Whatever changes when a rank does something.
#[derive(PartialEq)]
struct Sign {
    pid: Option<u32>,
    progress: Option<u64>,
    phase: Option<Phase>,
    is_dead: bool,
}

struct Accusation {
    ranks: RankRanges,
    at: Instant,
}

pub struct Watchdog {
    patience: Duration,
    /// Each rank's sign, and since when it has stood.
    signs: HashMap<Option<u32>, (Sign, Instant)>,
    last_alarm: Option<(Alarm, Instant)>,
    /// When a deadlock that was found is to be looked at again.
    review: Option<Instant>,
    accusation: Option<Accusation>,
    /// A diagnosis can see movement in ranks that keep no count.
    seen_moving: Option<Instant>,
}

impl Watchdog {
    pub fn new(patience: Duration) -> Self {
        Self { patience, signs: HashMap::new(), last_alarm: None, review: None, accusation: None, seen_moving: None }
    }

    /// How long to leave the job alone between checks.
    pub fn period(&self) -> Duration {
        let longest = if self.accusation.is_some() { LONGEST_WAIT_FOR_CONFIRMATION } else { Duration::from_secs(60) };
        (self.patience / 4).clamp(Duration::from_millis(100), longest)
    }

    /// Returns since when the rank has been still.
    fn note(&mut self, rank: &Rank, now: Instant) -> Instant {
        let sign = || Sign { pid: rank.pid, progress: rank.progress, phase: rank.phase, is_dead: rank.dead };
        let (known, since) = self.signs.entry(rank.rank).or_insert((sign(), now));
        if *known != sign() || rank.phase == Some(Phase::Held) {
            (*known, *since) = (sign(), now);
        }
        *since
    }

    /// When any rank last moved, or any of `ranks`.
    pub fn last_move(&self, ranks: Option<&RankRanges>) -> Option<Instant> {
        let is_meant = |rank: Option<u32>| ranks.is_none_or(|ranks| rank.is_some_and(|rank| ranks.contains(rank)));
        let moves = self.signs.iter().filter(|(rank, _)| is_meant(**rank)).map(|(_, (_, since))| *since);
        moves.chain(self.seen_moving.filter(|_| ranks.is_none())).max()
    }

    /// When the rank that has been still for longest last moved.
    pub fn oldest_move(&self) -> Option<Instant> {
        self.signs.values().map(|(_, since)| *since).min()
    }

    pub fn note_all(&mut self, snapshot: &Snapshot, now: Instant) {
        for rank in &snapshot.ranks {
            self.note(rank, now);
        }
    }

    pub fn saw_movement(&mut self, now: Instant) {
        self.seen_moving = Some(now);
    }

    /// Time in which the job was suspended is no standstill.
    pub fn restart(&mut self, resumed: Instant) {
        self.signs.values_mut().for_each(|(_, since)| *since = resumed.max(*since));
    }

    pub fn check(&mut self, pulse: &Snapshot, now: Instant) -> Option<Alarm> {
        let (mut some, mut all) = (false, true);
        for rank in &pulse.ranks {
            let is_still = now.duration_since(self.note(rank, now)) >= self.patience;
            (some, all) = (some || is_still, all && is_still);
        }
        let alarm = if all { Alarm::AllRanksStill } else { Alarm::SomeRanksStill };
        // A diagnosis stops ranks for a moment, so it is not repeated at every check.
        let is_new = |(last, at): (Alarm, Instant)| (all && last != alarm) || now.duration_since(at) >= self.patience;
        let is_due = self.last_alarm.is_none_or(is_new) || self.review.is_some_and(|review| now >= review);
        (some && is_due).then(|| {
            self.last_alarm = Some((alarm, now));
            alarm
        })
    }

    /// `deadlocked` are the ranks that a diagnosis of the snapshot has proven unable to go on.
    pub fn judge(&mut self, snapshot: &Snapshot, deadlocked: &RankRanges, now: Instant) -> Sentence {
        let earlier = self.accusation.take();
        self.review = None;
        let accused = snapshot.ranks.iter().filter(|rank| rank.rank.is_some_and(|rank| deadlocked.contains(rank)));
        let Some(last_move) = accused.map(|rank| self.note(rank, now)).max() else { return Sentence::NoDeadlock };
        self.review = Some(last_move + self.patience);
        if now.duration_since(last_move) < self.patience {
            return Sentence::TooRecent;
        }
        if earlier.is_some_and(|earlier| earlier.ranks == *deadlocked && last_move < earlier.at) {
            return Sentence::Confirmed;
        }
        self.accusation = Some(Accusation { ranks: deadlocked.clone(), at: now });
        Sentence::Unconfirmed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Trial(Watchdog, Instant);

    impl Trial {
        fn new() -> Self {
            Self(Watchdog::new(Duration::from_secs(10)), Instant::now())
        }

        fn check(&mut self, second: u64, counts: [u64; 2]) -> Option<Alarm> {
            self.0.check(&with_counts(counts), self.1 + Duration::from_secs(second))
        }

        fn judge(&mut self, second: u64, counts: [u64; 2], deadlocked: &[u32]) -> Sentence {
            self.0.judge(
                &with_counts(counts),
                &deadlocked.iter().copied().collect(),
                self.1 + Duration::from_secs(second),
            )
        }
    }

    fn with_counts(counts: [u64; 2]) -> Snapshot {
        let rank = |rank| Rank { rank: Some(rank), progress: Some(counts[rank as usize]), ..Rank::default() };
        Snapshot { ranks: (0..2).map(rank).collect(), ..Snapshot::default() }
    }

    #[test]
    fn sounds_only_after_the_patience_and_not_at_every_check() {
        let mut trial = Trial::new();
        assert_eq!(trial.check(0, [1, 1]), None);
        assert_eq!(trial.check(5, [1, 2]), None);
        assert_eq!(trial.check(10, [1, 2]), Some(Alarm::SomeRanksStill));
        assert_eq!(trial.check(12, [1, 2]), None);
        assert_eq!(trial.check(15, [1, 2]), Some(Alarm::AllRanksStill));
        assert_eq!(trial.check(17, [1, 2]), None);
        assert_eq!(trial.check(30, [2, 3]), None);
    }

    #[test]
    fn one_idle_rank_does_not_shorten_the_patience_for_another() {
        let mut trial = Trial::new();
        trial.check(0, [1, 1]);
        assert_eq!(trial.check(10, [1, 2]), Some(Alarm::SomeRanksStill));
        assert_eq!(trial.judge(11, [1, 2], &[0, 1]), Sentence::TooRecent);
        assert_eq!(trial.check(19, [1, 2]), None);
        assert_eq!(trial.check(20, [1, 2]), Some(Alarm::AllRanksStill));
        assert_eq!(trial.judge(21, [1, 2], &[0, 1]), Sentence::Unconfirmed);
        assert_eq!(trial.check(23, [1, 2]), Some(Alarm::AllRanksStill));
        assert_eq!(trial.judge(24, [1, 2], &[0, 1]), Sentence::Confirmed);
    }

    #[test]
    fn a_diagnosis_that_disagrees_or_a_move_during_it_starts_over() {
        let mut trial = Trial::new();
        trial.check(0, [1, 1]);
        assert_eq!(trial.judge(11, [1, 1], &[0, 1]), Sentence::Unconfirmed);
        assert_eq!(trial.judge(13, [1, 1], &[]), Sentence::NoDeadlock);
        assert_eq!(trial.judge(15, [1, 1], &[0, 1]), Sentence::Unconfirmed);
        assert_eq!(trial.judge(17, [1, 2], &[0, 1]), Sentence::TooRecent);
    }
}
