//! Cuts a snapshot down to the part that was asked for.

use super::encoding::is_default;
pub use super::selection::Selection;
use super::{Builder, Communicator, Queue, QueueKind, RankRanges, Snapshot, Total};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// An id may be shortened to this many digits, as the text report does.
pub const SHORT_ID: usize = 6;
const MAX_LISTED: usize = 20;

/// What there was to choose from, for the message when nothing matches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choices {
    pub communicators: BTreeSet<String>,
    pub matched: bool,
}

/// What was asked for, and what there is instead.
#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("rank {missing} not found; the ranks are {present}")]
    Ranks { missing: RankRanges, present: RankRanges },
    #[error("communicator {wanted:?} not found; the communicators are {}", .present.listed())]
    Communicator { wanted: String, present: Choices },
}

impl Choices {
    fn listed(&self) -> String {
        let mut names: Vec<_> = self.communicators.iter().take(MAX_LISTED).map(String::as_str).collect();
        if self.communicators.len() > MAX_LISTED {
            names.push("and more");
        }
        names.join(", ")
    }

    pub fn merge(&mut self, other: Self) {
        self.matched |= other.matched;
        self.communicators
            .extend(other.communicators.into_iter().take((MAX_LISTED + 1).saturating_sub(self.communicators.len())));
    }
}

impl Selection {
    /// Whether anything but whole ranks is left out, which leaves too little to analyse.
    pub fn cuts_queues(&self) -> bool {
        self.communicator.is_some() || self.queue.is_some() || self.summary
    }

    fn wants(&self, communicator: &Communicator) -> bool {
        self.communicator.as_deref().is_none_or(|wanted| {
            let is_id = |id: super::Identity| wanted.len() >= SHORT_ID && id.to_string().starts_with(wanted);
            *communicator.name == *wanted || communicator.id.is_some_and(is_id)
        })
    }

    /// Ranks that were not asked for keep their entry, emptied, so that they count as present.
    pub fn cut_queues(&self, snapshot: &mut Snapshot) -> Choices {
        let mut choices = Choices::default();
        for rank in &mut snapshot.ranks {
            if !self.wants_rank(rank.rank) {
                (rank.threads, rank.communicators, rank.windows_and_files, rank.other_scopes, rank.freed) =
                    Default::default();
            }
            if !self.cuts_queues() {
                continue;
            }
            (rank.threads, rank.windows_and_files, rank.other_scopes, rank.freed) = Default::default();
            let Some(communicators) = &mut rank.communicators else { continue };
            for communicator in
                communicators.iter().take((MAX_LISTED + 1).saturating_sub(choices.communicators.len()) * 2)
            {
                let id = communicator.id.filter(|_| communicator.size > 1 || communicator.name.is_empty());
                let id = id.map(|id| format!(" (id {})", &id.to_string()[..SHORT_ID])).unwrap_or_default();
                choices.communicators.insert(format!("{:?}{id}", communicator.name));
            }
            communicators.retain(|communicator| self.wants(communicator));
            choices.matched |= !communicators.is_empty();
            communicators.iter_mut().for_each(|communicator| self.cut_communicator(communicator));
        }
        choices
    }

    fn wants_rank(&self, rank: Option<u32>) -> bool {
        self.ranks.as_ref().is_none_or(|wanted| rank.is_some_and(|rank| wanted.contains(rank)))
    }

    fn cut_communicator(&self, communicator: &mut Communicator) {
        for kind in QueueKind::ALL {
            let wanted = self.queue.is_none_or(|queue| queue == kind);
            if wanted && self.summary && *communicator.queue(kind) != Queue::NotAsked {
                let total = communicator.queue(kind).known().map(|operations| Total {
                    count: operations.len() as u64,
                    bytes: operations.iter().try_fold(0u64, |sum, operation| sum.checked_add(operation.bytes?)),
                });
                communicator.summary.get_or_insert_default().insert(kind.name().into(), total);
            }
            if !wanted || self.summary {
                *communicator.queue_mut(kind) = Queue::NotAsked;
                if communicator.collective_traffic.is_some() {
                    communicator.internal_mut(kind).clear();
                }
            }
            if let Some(summary) = communicator.summary.as_mut().filter(|_| !wanted) {
                summary.remove(kind.name());
            }
        }
        communicator.collective_traffic.take_if(|traffic| is_default(&**traffic));
        if self.queue.is_some() || self.summary {
            (communicator.traffic, communicator.collectives, communicator.details) = Default::default();
        }
    }

    /// Finishes what [`Selection::cut_queues`] began, or says what exists instead.
    pub fn finish(&self, mut snapshot: Snapshot, choices: &Choices) -> Result<Snapshot, NotFound> {
        if *self == Self::default() {
            return Ok(snapshot);
        }
        if let Some(wanted) = &self.ranks {
            let present: RankRanges = snapshot.ranks.iter().filter_map(|rank| rank.rank).collect();
            let is_present =
                |&(first, last): &(u32, u32)| present.0.iter().any(|&(start, end)| start <= first && last <= end);
            let missing = RankRanges(wanted.0.iter().filter(|range| !is_present(range)).copied().collect());
            if !missing.0.is_empty() {
                return Err(NotFound::Ranks { missing, present });
            }
            snapshot.ranks.retain(|rank| self.wants_rank(rank.rank));
        }
        if let Some(wanted) = &self.communicator
            && !choices.matched
            && !choices.communicators.is_empty()
        {
            return Err(NotFound::Communicator { wanted: wanted.clone(), present: choices.clone() });
        }
        let earlier = std::mem::take(&mut snapshot.selection);
        let mut builder = Builder::default();
        builder.absorb(snapshot);
        builder.snapshot.selection = Self {
            ranks: self.ranks.clone().or(earlier.ranks),
            communicator: self.communicator.clone().or(earlier.communicator),
            queue: self.queue.or(earlier.queue),
            summary: self.summary || earlier.summary,
        };
        Ok(builder.finish())
    }
}
