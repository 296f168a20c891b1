//! The wait-for graph: each node can go on once all, or any, of its targets can.

use crate::snapshot::Completion;
use petgraph::graph::{DiGraph, NodeIndex};
use std::ops::Range;

pub type NodeId = u32;

#[derive(Clone)]
pub struct Condition {
    needs: Completion,
    targets: Vec<NodeId>,
}

impl Condition {
    /// It needs nothing, and so can go on.
    pub const FREE: Self = Self::all(Vec::new());
    pub const NEVER: Self = Self::any(Vec::new());

    pub const fn any(targets: Vec<NodeId>) -> Self {
        Self { needs: Completion::Any, targets }
    }

    pub const fn all(targets: Vec<NodeId>) -> Self {
        Self { needs: Completion::All, targets }
    }
}

#[derive(Clone)]
struct Node {
    needs: Completion,
    targets: Range<u32>,
}

pub struct Graph {
    nodes: Vec<Node>,
    targets: Vec<NodeId>,
    /// The reverse edges, by target: where each node's part of `waiters` starts.
    waiter_starts: Vec<u32>,
    waiters: Vec<NodeId>,
}

impl Graph {
    /// The first `count` nodes are free until they are set.
    pub fn new(count: usize) -> Self {
        let free = Node { needs: Completion::All, targets: 0..0 };
        Self { nodes: vec![free; count], targets: Vec::new(), waiter_starts: Vec::new(), waiters: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    fn node(&mut self, Condition { needs, mut targets }: Condition) -> Node {
        targets.sort_unstable();
        targets.dedup();
        let start = self.targets.len() as u32;
        self.targets.extend(targets);
        Node { needs, targets: start..self.targets.len() as u32 }
    }

    pub fn set(&mut self, id: NodeId, condition: Condition) {
        self.nodes[id as usize] = self.node(condition);
    }

    pub fn add(&mut self, condition: Condition) -> NodeId {
        let node = self.node(condition);
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    /// Call once, after the last change.
    pub fn index_waiters(&mut self) {
        let mut starts = vec![0; self.len() + 2];
        self.targets.iter().for_each(|&target| starts[target as usize + 2] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut waiters = vec![0; self.targets.len()];
        for waiter in 0..self.len() as NodeId {
            for &target in self.targets(waiter) {
                waiters[starts[target as usize + 1] as usize] = waiter;
                starts[target as usize + 1] += 1;
            }
        }
        (self.waiter_starts, self.waiters) = (starts, waiters);
    }

    pub fn targets(&self, id: NodeId) -> &[NodeId] {
        let Range { start, end } = self.nodes[id as usize].targets;
        &self.targets[start as usize..end as usize]
    }

    pub fn waiters(&self, id: NodeId) -> &[NodeId] {
        &self.waiters[self.waiter_starts[id as usize] as usize..self.waiter_starts[id as usize + 1] as usize]
    }

    /// Whether any one of several targets would do.
    pub fn has_choice(&self, id: NodeId) -> bool {
        self.nodes[id as usize].needs == Completion::Any && self.targets(id).len() > 1
    }

    /// The nodes that cannot go on, even if every node that can does whatever the others need.
    /// The `excused` ones are taken to go on by themselves.
    pub fn stuck(&self, excused: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        let needs = |node: &Node| if node.needs == Completion::All { node.targets.len() as u32 } else { 1 };
        let mut missing: Vec<_> = self.nodes.iter().map(needs).collect();
        excused.into_iter().for_each(|id| missing[id as usize] = 0);
        let mut freed: Vec<_> = (0..self.len() as NodeId).filter(|&id| missing[id as usize] == 0).collect();
        while let Some(id) = freed.pop() {
            for &waiter in self.waiters(id) {
                let count = &mut missing[waiter as usize];
                freed.extend((*count == 1).then_some(waiter));
                *count = count.saturating_sub(1);
            }
        }
        missing.into_iter().map(|count| count > 0).collect()
    }

    /// The nodes that `next` leads to from `starts`, those too, within `open`, which loses them.
    pub fn spread(
        &self,
        starts: impl IntoIterator<Item = NodeId>,
        next: fn(&Self, NodeId) -> &[NodeId],
        open: &mut [bool],
    ) -> Vec<NodeId> {
        let mut reached: Vec<_> = starts.into_iter().collect();
        reached.iter().for_each(|&id| open[id as usize] = false);
        let mut done = 0;
        while let Some(&id) = reached.get(done) {
            reached.extend(next(self, id).iter().filter(|&&other| std::mem::take(&mut open[other as usize])));
            done += 1;
        }
        reached
    }

    /// The strongly connected components that hold a cycle, over the edges that `keep` accepts.
    pub fn cycles(&self, keep: impl Fn(NodeId, NodeId) -> bool) -> Vec<Vec<NodeId>> {
        let edges = (0..self.len() as NodeId).flat_map(|from| self.targets(from).iter().map(move |&to| (from, to)));
        let graph = DiGraph::<(), ()>::from_edges(edges.filter(|&(from, to)| keep(from, to)));
        let components = petgraph::algo::kosaraju_scc(&graph).into_iter();
        let cyclic = components.filter(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]));
        cyclic.map(|nodes| nodes.into_iter().map(|node: NodeIndex| node.index() as NodeId).collect()).collect()
    }
}
