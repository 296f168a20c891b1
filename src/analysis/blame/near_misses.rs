//! Messages that differ from an unmatched receive in one thing only.

use super::cause::Cause;
use crate::analysis::job::Job;
use crate::analysis::terms::{Detail, FindingKind, NearMiss};
use crate::snapshot::OperationFlags;
use std::collections::HashSet;

/// One for each pair of ranks and kind.
pub fn near_miss_causes<'a>(
    job: &Job,
    near_misses: &[NearMiss<'a>],
    is_relevant: impl Fn(&NearMiss, usize, usize) -> bool,
) -> Vec<Cause<'a>> {
    let mut seen = HashSet::new();
    let as_cause = |miss: &NearMiss<'a>| {
        let (sender, receiver) = job
            .index(miss.sender)
            .zip(job.index(miss.receiver))
            .filter(|&(sender, receiver)| is_relevant(miss, sender, receiver))?;
        let kind = if std::ptr::eq(miss.sent_on, miss.received_on) {
            FindingKind::TagMismatch
        } else {
            FindingKind::CommunicatorMismatch
        };
        // A probe is often meant for another message than the one that is there.
        let is_secondary = miss.receive.flags.contains(OperationFlags::PROBE) && miss.send.is_some();
        let cause = Cause { kind, ranks: vec![sender, receiver], detail: Detail::NearMiss(*miss), is_secondary };
        seen.insert((kind, sender.min(receiver), sender.max(receiver))).then_some(cause)
    };
    near_misses.iter().filter_map(as_cause).collect()
}
