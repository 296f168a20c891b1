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

impl Cycles {
    pub fn new(graph: &Graph, stuck: &[bool]) -> Self {
        let components = graph.cycles(|from, to| stuck[from as usize] && stuck[to as usize]);
        let mut knots = vec![NONE; stuck.len()];
        for (nodes, number) in components.iter().zip(0..) {
            nodes.iter().for_each(|&node| knots[node as usize] = number);
        }
        let mut is_clear_of_cycles = stuck.to_vec();
        graph.spread(components.iter().flatten().copied(), Graph::waiters, &mut is_clear_of_cycles);
        let has_choice = |nodes: &Vec<NodeId>| nodes.iter().any(|&node| graph.has_choice(node));
        let is_open: Vec<_> = components.iter().map(has_choice).collect();
        let firm = graph.cycles(|from, to| {
            let knot = knots[from as usize];
            knot != NONE && knot == knots[to as usize] && is_open[knot as usize] && !graph.has_choice(from)
        });
        let mut has_firm = vec![false; components.len()];
        firm.iter().for_each(|nodes| has_firm[knots[nodes[0] as usize] as usize] = true);
        let (mut causes, mut held_elsewhere) = (Vec::new(), Vec::new());
        for (number, nodes) in components.into_iter().enumerate() {
            let targets = nodes.iter().flat_map(|&node| graph.targets(node)).map(|&target| target as usize);
            let mut exits = targets.filter(|&target| stuck[target] && knots[target] != number as u32).peekable();
            if !is_open[number] || (!has_firm[number] && exits.peek().is_none()) {
                causes.push(nodes);
            } else if exits.any(|target| !is_clear_of_cycles[target]) {
                // A way out that leads only to ranks that have ended excuses no one.
                held_elsewhere.extend(nodes);
            }
        }
        held_elsewhere.into_iter().for_each(|node| knots[node as usize] = NONE);
        for (nodes, number) in firm.iter().zip(is_open.len() as u32..) {
            let excused = nodes.iter().filter(|&&node| knots[node as usize] == NONE).copied().collect::<Vec<_>>();
            excused.into_iter().for_each(|node| knots[node as usize] = number);
        }
        causes.extend(firm);
        Self { causes, knots }
    }

    pub fn hold_each_other_up(&self, one: NodeId, other: NodeId) -> bool {
        self.knots[one as usize] != NONE && self.knots[one as usize] == self.knots[other as usize]
    }
}
