//! When each rank last made progress in MPI.

use crate::snapshot::{Phase, Rank, RankRanges, Snapshot};
use std::collections::HashMap;
use std::time::Instant;

/// Whatever changes when a rank does something.
#[derive(PartialEq)]
struct Count {
    pid: Option<u32>,
    progress: Option<u64>,
    phase: Option<Phase>,
    is_dead: bool,
}

#[derive(Default)]
pub struct Progress {
    /// Each rank's count, and since when it has stood.
    counts: HashMap<Option<u32>, (Count, Instant)>,
    /// A diagnosis can see movement in ranks that keep no count.
    seen_moving: Option<Instant>,
}

impl Progress {
    pub fn note(&mut self, snapshot: &Snapshot, now: Instant) {
        for rank in &snapshot.ranks {
            let count = || Count { pid: rank.pid, progress: rank.progress, phase: rank.phase, is_dead: rank.dead };
            let (known, since) = self.counts.entry(rank.rank).or_insert((count(), now));
            if *known != count() || rank.phase == Some(Phase::Held) {
                (*known, *since) = (count(), now);
            }
        }
    }

    pub fn saw_movement(&mut self, now: Instant) {
        self.seen_moving = Some(now);
    }

    /// Time in which the job was suspended is no standstill.
    pub fn restart(&mut self, resumed: Instant) {
        self.counts.values_mut().for_each(|(_, since)| *since = resumed.max(*since));
    }

    /// When any rank last moved, or any of `ranks`.
    pub fn last_move(&self, ranks: Option<&RankRanges>) -> Option<Instant> {
        let is_meant = |rank: Option<u32>| ranks.is_none_or(|ranks| rank.is_some_and(|rank| ranks.contains(rank)));
        let moves = self.counts.iter().filter(|(rank, _)| is_meant(**rank)).map(|(_, (_, since))| *since);
        moves.chain(self.seen_moving.filter(|_| ranks.is_none())).max()
    }

    /// When the rank that has been still for longest last moved.
    pub fn oldest_move(&self) -> Option<Instant> {
        self.counts.values().map(|(_, since)| *since).min()
    }

    /// `None` if it keeps no count.
    pub fn last_move_of(&self, rank: &Rank) -> Option<Instant> {
        self.counts.get(&rank.rank).filter(|(count, _)| count.progress.is_some()).map(|(_, since)| *since)
    }
}
