//! The stuck part of the wait-for graph, and its cycles.

use super::cycles::Cycles;
use crate::analysis::graph::NodeId;
use crate::analysis::job::Job;
use crate::analysis::waits::Waits;

pub struct StuckGraph<'a, 'b> {
    pub job: &'b Job<'a>,
    pub waits: &'b Waits<'a>,
    /// By node.
    pub stuck: &'b [bool],
    pub cycles: Cycles,
}

impl<'a, 'b> StuckGraph<'a, 'b> {
    pub fn new(job: &'b Job<'a>, waits: &'b Waits<'a>, stuck: &'b [bool]) -> Self {
        Self { job, waits, stuck, cycles: Cycles::new(&waits.graph, stuck) }
    }

    /// Whether a rank keeps a waiter waiting by its own doing, and is not just held up elsewhere.
    pub fn is_to_blame(&self, index: usize, waiter: NodeId) -> bool {
        self.waits.has_ended(index) || self.cycles.hold_each_other_up(index as NodeId, waiter)
    }
}
