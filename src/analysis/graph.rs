//! The wait-for graph: each node can go on once all, or any, of its targets can.

use petgraph::graph::{DiGraph, NodeIndex};
use std::ops::Range;

pub type NodeId = u32;

/// How a node may get going by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    None,
    /// It seems to wait, but there is no proof that it must.
    Unproven,
    Free,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    Proof,
    Appearance,
}

#[derive(Clone)]
pub struct Condition {
    pub needs_all: bool,
    pub targets: Vec<NodeId>,
    pub freedom: Freedom,
}

impl Condition {
    pub const FREE: Self = Self { needs_all: false, targets: Vec::new(), freedom: Freedom::Free };

    /// With no targets, it can never go on.
    pub fn any(targets: Vec<NodeId>) -> Self {
        Self { needs_all: false, targets, freedom: Freedom::None }
    }

    pub fn all(targets: Vec<NodeId>) -> Self {
        Self { needs_all: true, ..Self::any(targets) }
    }

    pub fn unproven_if(self, doubt: bool) -> Self {
        Self { freedom: self.freedom.max(if doubt { Freedom::Unproven } else { Freedom::None }), ..self }
    }
}

#[derive(Clone)]
struct Node {
    needs_all: bool,
    freedom: Freedom,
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
        let free = Node { needs_all: false, freedom: Freedom::Free, targets: 0..0 };
        Self { nodes: vec![free; count], targets: Vec::new(), waiter_starts: Vec::new(), waiters: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    fn node(&mut self, Condition { needs_all, mut targets, freedom }: Condition) -> Node {
        targets.sort_unstable();
        targets.dedup();
        let start = self.targets.len() as u32;
        self.targets.extend(targets);
        Node { needs_all, freedom, targets: start..self.targets.len() as u32 }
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
        !self.nodes[id as usize].needs_all && self.targets(id).len() > 1
    }

    /// The nodes that cannot go on, even if every node that can does whatever the others need.
    pub fn stuck(&self, evidence: Evidence) -> Vec<bool> {
        let least = if evidence == Evidence::Proof { Freedom::Unproven } else { Freedom::Free };
        let needs = |node: &Node| {
            if node.freedom >= least {
                0
            } else if node.needs_all {
                node.targets.len() as u32
            } else {
                1
            }
        };
        let mut missing: Vec<_> = self.nodes.iter().map(needs).collect();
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
