//! The last function that ranks share, and the line that each camp took from it.

use super::job::Job;
use super::terms::{RankStatus, State};
use crate::snapshot::{Frame, RankRanges, StackId};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Serialize)]
pub struct Parting<'a> {
    pub function: Option<&'a str>,
    pub file: Option<&'a str>,
    /// By their first ranks.
    pub ways: Vec<Way<'a>>,
}

#[derive(Debug, Serialize)]
pub struct Way<'a> {
    pub ranks: RankRanges,
    /// A line of the shared function or, if all took one line, the function that it called.
    pub frame: &'a Frame,
    /// Some of the ranks went on from there into another function of the user's.
    #[serde(skip)]
    pub goes_deeper: bool,
}

/// The user's frames of some ranks, outermost first.
struct Path<'a> {
    frames: Vec<&'a Frame>,
    ranks: Vec<u32>,
}

/// `None` if the ranks are all at one place, or share no function.
pub fn find<'a>(job: &Job<'a>, statuses: &[RankStatus], ranks: impl Iterator<Item = usize>) -> Option<Parting<'a>> {
    let paths = paths(job, statuses, ranks);
    let first = &paths.first()?.frames;
    let all_at = |depth: usize, is_alike: fn(&Frame, &Frame) -> bool| {
        paths
            .iter()
            .all(|path| path.frames.get(depth).zip(first.get(depth)).is_some_and(|(one, other)| is_alike(one, other)))
    };
    let depth = (0..).find(|&depth| !all_at(depth, Frame::is_at_same_line))?;
    let shared = first[if all_at(depth, Frame::is_in_same_function) { depth } else { depth.checked_sub(1)? }];
    let mut by_frame: BTreeMap<_, Vec<&Path>> = BTreeMap::new();
    let taken = |path: &Path<'a>| *path.frames.get(depth).unwrap_or(&shared);
    for path in &paths {
        let Frame { function, file, line, offset, .. } = taken(path);
        by_frame.entry((function, file, line, offset)).or_default().push(path);
    }
    let way = |paths: Vec<&Path<'a>>| Way {
        ranks: paths.iter().flat_map(|path| &path.ranks).copied().collect(),
        frame: taken(paths[0]),
        goes_deeper: paths.iter().any(|path| path.frames.len() > depth + 1),
    };
    let mut ways: Vec<_> = by_frame.into_values().map(way).collect();
    ways.sort_by_key(|way| way.ranks.0[0]);
    (ways.len() > 1).then_some(Parting { function: shared.function.as_deref(), file: shared.file.as_deref(), ways })
}

fn paths<'a>(job: &Job<'a>, statuses: &[RankStatus], ranks: impl Iterator<Item = usize>) -> Vec<Path<'a>> {
    let mut by_stack: BTreeMap<Option<StackId>, Vec<u32>> = BTreeMap::new();
    for index in ranks.filter(|&index| ![State::Progressing, State::Polling].contains(&statuses[index].state)) {
        by_stack.entry(statuses[index].thread.and_then(|thread| thread.stack)).or_default().push(job.number(index));
    }
    let path = |(stack, ranks)| Some(Path { frames: job.snapshot.stack(stack)?.users_frames().collect(), ranks });
    by_stack.into_iter().filter_map(path).filter(|path| !path.frames.is_empty()).collect()
}
