//! Reads a saved snapshot, and checks it.

use super::{FORMAT, Snapshot};
use crate::ranks::MAX_RANKS;
use serde::Deserialize;
use std::io::{BufRead, BufReader, Read, Seek};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("the snapshot is cut off ({0}); copy or save it again")]
    CutOff(serde_json::Error),
    #[error("neither a core file nor a snapshot in UTF-8 ({0}); `mpiq dump --save FILE` makes a snapshot")]
    Malformed(serde_json::Error),
    #[error(
        "the snapshot has format {0}, and this mpiq reads format {FORMAT}; use the mpiq that saved it, or a newer one"
    )]
    Format(u32),
    #[error("the snapshot is damaged: {0}; save it again")]
    Damaged(&'static str),
}

fn parse<T: for<'de> Deserialize<'de>>(input: impl Read) -> Result<T, LoadError> {
    let mut input = BufReader::with_capacity(1 << 16, input);
    // JSON allows a reader to skip the mark that Windows editors put first.
    if input.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
        input.consume(3);
    }
    serde_json::from_reader(input)
        .map_err(|error| if error.is_eof() { LoadError::CutOff(error) } else { LoadError::Malformed(error) })
}

impl Snapshot {
    pub fn load(mut input: impl Read + Seek) -> Result<Self, LoadError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        parse::<Self>(&mut input).and_then(Self::checked).map_err(|error| {
            // A later format may not even parse as this one.
            match input.rewind().ok().and_then(|()| parse::<Version>(input).ok()) {
                Some(Version { format }) if format != FORMAT => LoadError::Format(format),
                _ => error,
            }
        })
    }

    /// Refuses what came from outside if its indices or sizes cannot be right.
    pub fn checked(mut self) -> Result<Self, LoadError> {
        if self.format != FORMAT {
            return Err(LoadError::Format(self.format));
        }
        let mut in_range = true;
        for rank in &mut self.ranks {
            rank.each_group(|id| in_range &= (*id as usize) < self.groups.len());
            rank.each_stack(|id| in_range &= (*id as usize) < self.stacks.len());
        }
        if !in_range {
            return Err(LoadError::Damaged("it refers to a group or stack that it does not hold"));
        }
        if self.size > Some(MAX_RANKS) || self.ranks.iter().any(|rank| rank.rank >= Some(MAX_RANKS)) {
            return Err(LoadError::Damaged("it is beyond the limit of 16,777,216 ranks"));
        }
        self.sort_ranks();
        Ok(self)
    }
}
