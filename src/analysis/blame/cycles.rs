//! Which cycles in the stuck part of the graph are causes.
//!
//! A cycle of waits that have no alternative is a cause. One that depends on a wildcard or on
//! `MPI_Waitany` is a cause only if nothing else holds it up.

use crate::analysis::graph::{Graph, NodeId};

const NONE: u32 = u32::MAX;

pub struct Cycles {
    pub causes: Vec<Vec<NodeId>>,
    /// For each node, the number of the set whose members hold each other up.
    knots: Vec<u32>,
}

/// The largest sets of stuck nodes in which each leads to every other.
struct Components<'a> {
    graph: &'a Graph,
    stuck: &'a [bool],
    nodes: Vec<Vec<NodeId>>,
    /// By node.
    numbers: Vec<u32>,
    /// By component: whether some wait in it has an alternative.
    is_open: Vec<bool>,
}

impl<'a> Components<'a> {
    fn new(graph: &'a Graph, stuck: &'a [bool]) -> Self {
        let nodes = graph.cycles(|from, to| stuck[from as usize] && stuck[to as usize]);
        let mut numbers = vec![NONE; stuck.len()];
        for (members, number) in nodes.iter().zip(0..) {
            for &node in members {
                numbers[node as usize] = number;
            }
        }
        let is_open = nodes.iter().map(|members| members.iter().any(|&node| graph.has_choice(node))).collect();
        Self { graph, stuck, nodes, numbers, is_open }
    }

    /// The cycles inside open components whose waits have no alternative.
    fn firm_cycles(&self) -> Vec<Vec<NodeId>> {
        self.graph.cycles(|from, to| {
            let number = self.numbers[from as usize];
            let is_inside = number != NONE && number == self.numbers[to as usize];
            is_inside && self.is_open[number as usize] && !self.graph.has_choice(from)
        })
    }

    /// The stuck nodes outside a component that it waits for.
    fn exits(&self, number: usize) -> impl Iterator<Item = usize> {
        let targets = self.nodes[number].iter().flat_map(|&node| self.graph.targets(node));
        let is_exit = move |&target: &usize| self.stuck[target] && self.numbers[target] != number as u32;
        targets.map(|&target| target as usize).filter(is_exit)
    }

    /// By node: whether it is stuck, and waits for no cycle.
    fn clear_of_cycles(&self) -> Vec<bool> {
        let mut unreached = self.stuck.to_vec();
        self.graph.spread(self.nodes.iter().flatten().copied(), Graph::waiters, &mut unreached);
        unreached
    }
}

impl Cycles {
    pub fn new(graph: &Graph, stuck: &[bool]) -> Self {
        let components = Components::new(graph, stuck);
        let is_clear_of_cycles = components.clear_of_cycles();
        let firm = components.firm_cycles();
        let mut has_firm = vec![false; components.nodes.len()];
        for nodes in &firm {
            has_firm[components.numbers[nodes[0] as usize] as usize] = true;
        }

        let mut causes = Vec::new();
        let mut knots = components.numbers.clone();
        for (number, nodes) in components.nodes.iter().enumerate() {
            let is_closed_off = || !has_firm[number] && components.exits(number).next().is_none();
            // A way out that leads only to ranks that have ended excuses no one.
            let is_held_elsewhere = || components.exits(number).any(|target| !is_clear_of_cycles[target]);
            if !components.is_open[number] || is_closed_off() {
                causes.push(nodes.clone());
            } else if is_held_elsewhere() {
                nodes.iter().for_each(|&node| knots[node as usize] = NONE);
            }
        }

        // The members of a firm cycle hold each other up, even in a component that is excused.
        for (nodes, number) in firm.iter().zip(components.nodes.len() as u32..) {
            for &node in nodes {
                if knots[node as usize] == NONE {
                    knots[node as usize] = number;
                }
            }
        }
        causes.extend(firm);
        Self { causes, knots }
    }

    pub fn hold_each_other_up(&self, one: NodeId, other: NodeId) -> bool {
        self.knots[one as usize] != NONE && self.knots[one as usize] == self.knots[other as usize]
    }
}
