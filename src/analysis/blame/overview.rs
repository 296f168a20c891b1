//! The wait-for graph with like ranks merged, small enough to draw at any job size.

use crate::analysis::graph::NodeId;
use crate::analysis::job::Job;
use crate::analysis::terms::{Finding, State};
use crate::analysis::waits::Waits;
use crate::snapshot::{Frame, Name, RankRanges, Thread};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// Up to this many causes are each shown by themselves, so that a cycle looks like one.
const MAX_SEPARATE_CAUSES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Cause,
    Victim,
    Bystander,
}

/// Ranks in the same state at the same call site.
pub struct Class<'a> {
    pub ranks: RankRanges,
    pub role: Role,
    pub state: State,
    pub call: Option<&'a Name>,
    pub site: Option<&'a Frame>,
    pub library_call: Option<&'a str>,
    /// The first rank's thread, if the ranks are outside MPI.
    pub outside: Option<&'a Thread>,
}

/// Some rank of one class waits for some rank of another.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    /// It is one of several, any of which would do.
    pub is_choice: bool,
}

pub struct Overview<'a> {
    /// Causes first.
    pub classes: Vec<Class<'a>>,
    pub links: Vec<Link>,
}

impl<'a> Overview<'a> {
    pub(in crate::analysis) fn new(job: &Job<'a>, waits: &Waits<'a>, findings: &[Finding]) -> Self {
        let mut roles = vec![Role::Bystander; job.ranks.len()];
        let victims = findings
            .iter()
            .flat_map(|finding| finding.victims.iter().chain(&finding.ranks))
            .map(|rank| (rank, Role::Victim));
        let foremost = findings.iter().filter(|finding| finding.kind == findings[0].kind && !finding.is_consequence);
        for (&rank, role) in victims.chain(foremost.flat_map(|finding| &finding.ranks).map(|rank| (rank, Role::Cause)))
        {
            job.index(rank).into_iter().for_each(|index| roles[index] = role);
        }
        let are_separate = roles.iter().filter(|&&role| role == Role::Cause).count() <= MAX_SEPARATE_CAUSES;
        let mut members: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, status) in waits.statuses.iter().enumerate() {
            let thread = status.thread.filter(|_| status.state != State::Progressing);
            let call = thread.and_then(|thread| thread.call.as_ref());
            let stack = thread.and_then(|thread| job.snapshot.stack(thread.stack));
            let place = (
                thread.and_then(|thread| job.snapshot.site_of(thread)),
                stack.and_then(|stack| stack.library_call.as_deref()),
            );
            let own = (are_separate && roles[index] == Role::Cause && waits.is_waiter(index)).then_some(index);
            members.entry((roles[index], status.state, call, place, own)).or_default().push(index);
        }
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_unstable_by_key(|((role, ..), indices)| (*role, indices[0]));
        let mut class_of = vec![0; job.ranks.len()];
        let mut classes = Vec::new();
        for ((role, state, call, (site, library_call), _), indices) in members {
            indices.iter().for_each(|&index| class_of[index] = classes.len());
            let outside = waits.statuses[indices[0]].outside.filter(|_| state == State::Outside);
            let ranks = job.numbers(indices).into_iter().collect();
            classes.push(Class { ranks, role, state, call, site, library_call, outside });
        }
        let mut linker = Linker { waits, class_of: &class_of, shared: HashMap::new() };
        let mut links = BTreeMap::new();
        for (index, &from) in class_of.iter().enumerate() {
            for (to, is_choice) in linker.targets(index as NodeId, 0) {
                *links.entry((from, to)).or_insert(true) &= is_choice;
            }
        }
        // A wildcard includes the rank itself, which is not worth an arrow.
        let links = links
            .into_iter()
            .filter(|&((from, to), is_choice)| from != to || !is_choice || classes[from].ranks.count() > 1);
        Self { links: links.map(|((from, to), is_choice)| Link { from, to, is_choice }).collect(), classes }
    }
}

struct Linker<'a, 'b> {
    waits: &'b Waits<'a>,
    class_of: &'b [usize],
    /// The classes behind each node that is not a rank.
    shared: HashMap<NodeId, Vec<(usize, bool)>>,
}

impl Linker<'_, '_> {
    fn targets(&mut self, node: NodeId, depth: u32) -> Vec<(usize, bool)> {
        /// More arrows than this from one wait would not be drawn anyway.
        const MAX_TARGETS: usize = 64;
        /// The nodes of non-blocking collectives may form chains of any length, and cycles.
        const MAX_DEPTH: u32 = 3;
        let (waits, mut found) = (self.waits, Vec::new());
        for &target in waits.graph.targets(node) {
            if let Some(index) = waits.rank_at(target) {
                found.push((self.class_of[index], false));
                continue;
            }
            if !self.shared.contains_key(&target) && depth < MAX_DEPTH {
                let behind = self.targets(target, depth + 1);
                self.shared.insert(target, behind);
            }
            found.extend(self.shared.get(&target).into_iter().flatten());
        }
        found.iter_mut().for_each(|(_, is_choice)| *is_choice |= waits.graph.has_choice(node));
        found.sort_unstable();
        found.dedup();
        found.truncate(MAX_TARGETS);
        found
    }
}
