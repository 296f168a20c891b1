//! Messages that differ from an unmatched receive only in their tag, or only in their communicator.

use super::cause::{Cause, Weight, cause};
use crate::analysis::job::Job;
use crate::analysis::terms::{Detail, FindingKind, NearMiss};
use crate::snapshot::{Communicator, OperationFlags, Traffic};
use std::collections::HashSet;

/// One for each pair of ranks and kind. `weigh` is given the sender and receiver, and passes over a miss with `None`.
pub fn near_miss_causes<'a>(
    job: &Job,
    near_misses: &[NearMiss<'a>],
    weigh: impl Fn(&NearMiss, usize, usize) -> Option<Weight>,
) -> Vec<Cause<'a>> {
    let mut seen = HashSet::new();
    let as_cause = |miss: &NearMiss<'a>| {
        let (sender, receiver) = job.index(miss.sender).zip(job.index(miss.receiver))?;
        let weight = weigh(miss, sender, receiver)?;
        let is_of_tag = std::ptr::eq(miss.sent_on, miss.received_on);
        let kind = if is_of_tag { FindingKind::TagMismatch } else { FindingKind::CommunicatorMismatch };
        // A probe is often meant for another message than the one that is there.
        let is_probed = miss.receive.flags.contains(OperationFlags::PROBE) && miss.send.is_some();
        let weight = if is_probed {
            Weight::Secondary
        } else if are_both_usual(miss) {
            weight.max(Weight::LooseNearMiss)
        } else {
            weight
        };
        seen.insert((kind, sender.min(receiver), sender.max(receiver))).then_some(())?;
        cause(kind, weight, vec![sender, receiver], Detail::NearMiss(*miss))
    };
    near_misses.iter().filter_map(as_cause).collect()
}

/// If the receiver has had both kinds of message before, the one that is there is likely just the next.
fn are_both_usual(miss: &NearMiss) -> bool {
    let has_had = |scope: &Communicator, tag: i32| {
        let is_all_of_tag = |traffic: &Traffic| {
            let [count, tags, _] = traffic.received;
            count > 0 && tags == count.wrapping_mul(tag as u64)
        };
        scope.traffic.iter().filter(|traffic| traffic.world_peer == miss.sender).any(is_all_of_tag)
    };
    has_had(miss.sent_on, miss.tag) && miss.receive.tag.is_some_and(|tag| has_had(miss.received_on, tag))
}
