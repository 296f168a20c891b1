//! A set of ranks, as people write it: 0,4-7.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Sorted, inclusive ranges.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RankRanges(pub Vec<(u32, u32)>);

impl RankRanges {
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|&(first, last)| (first..=last).contains(&rank))
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|&(first, last)| u64::from(last.saturating_sub(first)) + 1).sum()
    }

    /// The ranks below `size` that are not in the set.
    pub fn complement(&self, size: u32) -> Self {
        let starts = std::iter::once(0).chain(self.0.iter().map(|&(_, last)| last.saturating_add(1)));
        let ends = self.0.iter().map(|&(first, _)| first.min(size)).chain([size]);
        Self(starts.zip(ends).filter(|(start, end)| start < end).map(|(start, end)| (start, end - 1)).collect())
    }
}

impl FromIterator<u32> for RankRanges {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> Self {
        let mut ranks: Vec<_> = ranks.into_iter().collect();
        ranks.sort_unstable();
        Self(ranks.chunk_by(|one, next| next - one <= 1).map(|run| (run[0], run[run.len() - 1])).collect())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected ranks such as 0,4-7")]
pub struct NotRanks;

impl FromStr for RankRanges {
    type Err = NotRanks;

    fn from_str(text: &str) -> Result<Self, NotRanks> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((first.trim().parse().ok()?, last.trim().parse().ok()?)).filter(|(first, last)| first <= last)
        };
        let mut ranges: Vec<_> = text.split(',').map(range).collect::<Option<_>>().ok_or(NotRanks)?;
        ranges.sort_unstable();
        Ok(Self(ranges))
    }
}

/// A long set is cut short, with its count.
impl fmt::Display for RankRanges {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_RANGES: usize = 6;
        for (index, &(first, last)) in self.0.iter().take(MAX_RANGES).enumerate() {
            write!(out, "{}{first}", if index == 0 { "" } else { "," })?;
            if last > first {
                write!(out, "-{last}")?;
            }
        }
        if self.0.len() > MAX_RANGES { write!(out, ",... ({} in all)", self.count()) } else { Ok(()) }
    }
}
