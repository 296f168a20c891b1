//! Decides when a running job is worth a diagnosis, from its ranks' progress counts.

use crate::snapshot::{Phase, Snapshot};
use std::collections::HashMap;
use std::time::{Duration, Instant};

#[derive(Debug, PartialEq, Eq)]
pub enum Alarm {
    /// Enough for a deadlock among a few ranks, while the rest go on.
    SomeRanksStill,
    AllRanksStill,
}

pub struct Watchdog {
    patience: Duration,
    /// Each rank's count, and since when it has stood.
    counts: HashMap<Option<u32>, (Option<u64>, Instant)>,
    last_alarm: Option<(Alarm, Instant)>,
}

impl Watchdog {
    pub fn new(patience: Duration) -> Self {
        Self { patience, counts: HashMap::new(), last_alarm: None }
    }

    /// How long to leave the job alone between checks.
    pub fn period(&self) -> Duration {
        (self.patience / 4).clamp(Duration::from_millis(100), Duration::from_secs(60))
    }

    pub fn check(&mut self, pulse: &Snapshot, now: Instant) -> Option<Alarm> {
        let (mut some, mut all) = (false, true);
        for rank in &pulse.ranks {
            let (count, since) = self.counts.entry(rank.rank).or_insert((rank.progress, now));
            if *count != rank.progress || rank.phase == Some(Phase::Held) {
                (*count, *since) = (rank.progress, now);
            }
            let is_still = now.duration_since(*since) >= self.patience;
            (some, all) = (some || is_still, all && is_still);
        }
        let alarm = || if all { Alarm::AllRanksStill } else { Alarm::SomeRanksStill };
        // A diagnosis stops ranks for a moment, so it is not repeated at every check.
        let is_due = self
            .last_alarm
            .as_ref()
            .is_none_or(|(last, at)| (all && *last != alarm()) || now.duration_since(*at) >= self.patience);
        (some && is_due).then(|| {
            self.last_alarm = Some((alarm(), now));
            alarm()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Rank;

    #[test]
    fn sounds_only_after_the_patience_and_not_at_every_check() {
        let (mut watchdog, start) = (Watchdog::new(Duration::from_secs(10)), Instant::now());
        let mut check = |second, counts: [u64; 2]| {
            let ranks =
                (0..2).map(|rank| Rank { rank: Some(rank), progress: Some(counts[rank as usize]), ..Rank::default() });
            watchdog
                .check(&Snapshot { ranks: ranks.collect(), ..Snapshot::default() }, start + Duration::from_secs(second))
        };
        assert_eq!(check(0, [1, 1]), None);
        assert_eq!(check(5, [1, 2]), None);
        assert_eq!(check(10, [1, 2]), Some(Alarm::SomeRanksStill));
        assert_eq!(check(12, [1, 2]), None);
        assert_eq!(check(15, [1, 2]), Some(Alarm::AllRanksStill));
        assert_eq!(check(17, [1, 2]), None);
        assert_eq!(check(30, [2, 3]), None);
    }
}
