//! All ranks' stacks merged into one tree, from the outermost frame in.

use super::words;
use crate::snapshot::RankRanges;
use crate::snapshot::{Name, Place, Snapshot};
use std::collections::HashMap;

pub struct Branch {
    /// A run of frames that the same ranks share.
    pub frames: Vec<String>,
    pub ranks: RankRanges,
    pub children: Vec<Branch>,
}

type Paths = Vec<(Vec<String>, Vec<u32>)>;

/// MPI's own frames differ from moment to moment and say little, so a path ends at the call.
pub fn merge(snapshot: &Snapshot, max_depth: usize) -> Vec<Branch> {
    let mut by_stack: HashMap<_, Vec<u32>> = HashMap::new();
    for rank in &snapshot.ranks {
        for thread in rank.threads.iter().filter(|thread| snapshot.place(thread) != Place::Helper) {
            by_stack.entry((thread.stack, &thread.call)).or_default().extend(rank.rank);
        }
    }
    let path = |((stack, call), ranks): ((_, &Option<Name>), Vec<u32>)| {
        let stack = snapshot.stack(stack)?;
        let inner = if call.is_some() { stack.site.unwrap_or(0) as usize } else { 0 };
        let frames = stack.frames.iter().skip(inner).rev();
        let main = frames.clone().position(|frame| frame.function.as_deref() == Some("main")).unwrap_or(0);
        Some((frames.skip(main).map(words::frame).chain(call.as_deref().map(String::from)).collect(), ranks))
    };
    let mut paths: Paths = by_stack.into_iter().filter_map(path).collect();
    paths.sort_unstable();
    branches(&paths, 0, max_depth)
}

fn branches(paths: &[(Vec<String>, Vec<u32>)], depth: usize, forks_left: usize) -> Vec<Branch> {
    let groups = paths
        .chunk_by(|one, next| one.0.get(depth) == next.0.get(depth))
        .filter(|group| group[0].0.len() > depth && forks_left > 0);
    let branch = |group: &[(Vec<String>, Vec<u32>)]| {
        let (first, last) = (&group[0].0, &group[group.len() - 1].0);
        let shared = first.iter().zip(last).take_while(|(one, other)| one == other).count();
        let ranks = group.iter().flat_map(|(_, ranks)| ranks).copied().collect();
        Branch { frames: first[depth..shared].to_vec(), ranks, children: branches(group, shared, forks_left - 1) }
    };
    let mut found: Vec<_> = groups.map(branch).collect();
    found.sort_by_key(|branch| branch.ranks.0.first().copied());
    found
}
