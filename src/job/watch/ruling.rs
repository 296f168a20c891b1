//! What `mpiq check` does about a standstill in which no added wait is left to give way.

use super::Neighbours;
use crate::job::events::Occasion;
use crate::job::watchdog::Sentence;

#[derive(Clone, Copy)]
pub struct Standstill {
    pub sentence: Sentence,
    /// It has lasted long enough to be ended without a proof.
    pub is_overdue: bool,
    /// That of `--kill-after`.
    pub is_past_limit: bool,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    End(Occasion),
    /// Nothing is told yet. The added waits may have made this deadlock, and have given way since it was seen.
    LookAgain,
    TellIfDue,
}

impl Standstill {
    pub fn ruling(self, neighbours: Neighbours) -> Ruling {
        let may_end = neighbours == Neighbours::NoneAtWork;
        if may_end && (self.sentence == Sentence::Confirmed || self.is_overdue) {
            Ruling::End(Occasion::Standstill)
        } else if may_end && self.is_past_limit {
            Ruling::End(Occasion::KillAfter)
        } else if self.sentence.awaits_second_look() {
            Ruling::LookAgain
        } else {
            Ruling::TellIfDue
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(sentence: Sentence) -> Standstill {
        Standstill { sentence, is_overdue: false, is_past_limit: false }
    }

    #[test]
    fn a_deadlock_is_neither_told_nor_ended_before_its_second_look() {
        for neighbours in [Neighbours::AtWork, Neighbours::NoneAtWork] {
            assert_eq!(plain(Sentence::TooRecent).ruling(neighbours), Ruling::LookAgain);
            assert_eq!(plain(Sentence::Unconfirmed).ruling(neighbours), Ruling::LookAgain);
        }
        assert_eq!(plain(Sentence::Confirmed).ruling(Neighbours::NoneAtWork), Ruling::End(Occasion::Standstill));
    }

    #[test]
    fn a_job_is_not_ended_beside_one_that_is_at_work() {
        let hopeless = Standstill { sentence: Sentence::Confirmed, is_overdue: true, is_past_limit: true };
        assert_eq!(hopeless.ruling(Neighbours::AtWork), Ruling::TellIfDue);
    }
}
