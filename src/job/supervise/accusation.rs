//! The first witness: a proof of a deadlock, once it has held for long enough and at two diagnoses.

use crate::snapshot::RankRanges;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    Absent,
    /// Another diagnosis is needed, at that time or later.
    Unconfirmed(Instant),
    Confirmed,
}

/// The ranks that the last diagnosis has proven unable to go on, and when.
#[derive(Default)]
pub struct Accusation(Option<(RankRanges, Instant)>);

impl Accusation {
    /// `last_move` is that of the `deadlocked` ranks, and `None` if there are none.
    pub fn renew(
        &mut self,
        deadlocked: &RankRanges,
        last_move: Option<Instant>,
        patience: Duration,
        now: Instant,
    ) -> Proof {
        let earlier = self.0.take();
        let Some(last_move) = last_move else { return Proof::Absent };
        if now.duration_since(last_move) < patience {
            return Proof::Unconfirmed(last_move + patience);
        }
        self.0 = Some((deadlocked.clone(), now));
        let is_upheld = |(ranks, at): (RankRanges, Instant)| last_move < at && ranks == *deadlocked;
        if earlier.is_some_and(is_upheld) { Proof::Confirmed } else { Proof::Unconfirmed(now) }
    }

    pub fn withdraw(&mut self) {
        self.0 = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_needs_the_patience_and_a_second_diagnosis_with_no_move_between() {
        let (mut accusation, start) = (Accusation::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        let mut diagnose = |second, last_move: Option<u64>| {
            accusation.renew(&(0..2).collect(), last_move.map(at), Duration::from_secs(10), at(second))
        };
        assert_eq!(diagnose(11, Some(10)), Proof::Unconfirmed(at(20)));
        assert_eq!(diagnose(21, Some(10)), Proof::Unconfirmed(at(21)));
        assert_eq!(diagnose(23, None), Proof::Absent);
        assert_eq!(diagnose(25, Some(10)), Proof::Unconfirmed(at(25)));
        assert_eq!(diagnose(40, Some(26)), Proof::Unconfirmed(at(40)));
        assert_eq!(diagnose(42, Some(26)), Proof::Confirmed);
    }
}
