//! Many quick looks at ranks that compute or poll, which show the loop that they are in.

use crate::calls::{self, CallKind};
use crate::snapshot::{Activity, Frame, Rank, RankRanges, Snapshot, Spin, Stack, Thread};
use std::time::Duration;

const COUNT: usize = 16;
const PAUSE: Duration = Duration::from_millis(5);
/// Each sample stops a rank for a moment, so only a few ranks are sampled.
const MAX_RANKS: usize = 8;

/// The ranks that compute or poll, and made no progress in MPI between the looks.
pub fn wanted(snapshot: &Snapshot) -> RankRanges {
    let is_computing = |thread: &Thread| thread.busy || thread.polling;
    let is_wanted = |rank: &&Rank| rank.activity == Some(Activity::Still) && rank.threads.iter().any(is_computing);
    let is_job_moving = snapshot.ranks.iter().any(|rank| rank.activity == Some(Activity::Moved) && !rank.dead);
    let ranks = snapshot.ranks.iter().filter(|_| !is_job_moving).filter(is_wanted);
    ranks.filter_map(|rank| rank.rank).take(MAX_RANKS).collect()
}

/// The last of the samples, with each running thread's loop.
pub(super) fn take(mut look: impl FnMut() -> Snapshot) -> Snapshot {
    let mut earlier = Vec::new();
    for _ in 1..COUNT {
        earlier.push(look());
        std::thread::sleep(PAUSE);
    }
    let mut last = look();
    for rank in &mut last.ranks {
        for thread in &mut rank.threads {
            let stack_in = |sample| same_thread(sample, rank.pid, thread.tid).and_then(|same| sample.stack(same.stack));
            let stacks: Option<Vec<_>> = earlier.iter().map(stack_in).collect();
            thread.details.get_or_insert_default().spin = stacks.and_then(|stacks| common_loop(&stacks));
            // A loop may poll with several calls. This picks the same one at every look.
            let seen = earlier.iter().filter_map(|sample| same_thread(sample, rank.pid, thread.tid)?.call.clone());
            thread.call = seen
                .filter(|call| calls::kind(call) == CallKind::Poll)
                .min_by_key(|call| (call.contains("probe"), call.clone()));
        }
    }
    last
}

/// Gives the computing threads of a snapshot the loops that samples have found.
pub fn add_loops(snapshot: &mut Snapshot, samples: &Snapshot) {
    for sampled in &samples.ranks {
        let Some(index) = sampled.rank.and_then(|rank| snapshot.position(rank)) else { continue };
        for thread in snapshot.ranks[index].threads.iter_mut().filter(|thread| thread.busy || thread.polling) {
            let same = sampled.threads.iter().find(|same| same.tid == thread.tid);
            if let Some(spin) = same.and_then(Thread::spin) {
                thread.details.get_or_insert_default().spin = Some(spin.clone());
            }
            if let Some(poll) = same.and_then(|same| same.call.clone()).filter(|_| thread.polling) {
                thread.call = Some(poll);
            }
        }
    }
}

fn same_thread(sample: &Snapshot, pid: Option<u32>, tid: i32) -> Option<&Thread> {
    sample.ranks.iter().find(|rank| rank.pid == pid)?.threads.iter().find(|thread| thread.tid == tid)
}

/// A function that was called from two different lines is not where the loop is: its caller is.
fn common_loop(stacks: &[&Stack]) -> Option<Spin> {
    let paths: Vec<Vec<&Frame>> = stacks.iter().map(|stack| stack.users_frames().collect()).collect();
    let mut found = None;
    for (depth, first) in paths.first()?.iter().enumerate() {
        let in_same_function =
            |path: &Vec<_>| path.get(depth).copied().filter(|frame: &&Frame| frame.is_in_same_function(first)).cloned();
        let Some(frames) = paths.iter().map(in_same_function).collect::<Option<Vec<Frame>>>() else { break };
        let last_line = frames.iter().filter_map(|frame| frame.line).max();
        let is_one_line = frames.iter().all(|frame| frame.is_at_same_line(first));
        found = frames.into_iter().min_by_key(|frame| frame.line).map(|frame| Spin { frame, last_line });
        if !is_one_line {
            break;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(path: &[(&str, u32)]) -> Stack {
        let frame = |&(function, line): &(&str, u32)| Frame {
            function: Some(function.into()),
            line: Some(line),
            ..Frame::default()
        };
        Stack { frames: path.iter().rev().map(frame).collect(), ..Stack::default() }
    }

    #[test]
    fn the_loop_is_in_the_outermost_function_whose_line_changes() {
        let first = stack(&[("main", 90), ("converge", 43), ("norm", 7)]);
        let second = stack(&[("main", 90), ("converge", 40), ("norm", 8)]);
        let spin = common_loop(&[&first, &second]).unwrap();
        assert_eq!(
            (spin.frame.function.as_deref(), spin.frame.line, spin.last_line),
            (Some("converge"), Some(40), Some(43))
        );
    }
}
