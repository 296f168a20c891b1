//! Who is missing from a collective, and who called something else.

use super::Camp;
use super::job::Job;
use crate::calls;
use crate::snapshot::{Communicator, Name};
use std::collections::BTreeMap;

/// One collective, as the recorder saw it in all members.
pub struct Attendance {
    pub members: Vec<usize>,
    /// Those that have not entered it, have no record of its communicator, or are dead.
    pub missing: Vec<usize>,
    /// Those that have entered it and not finished it.
    pub inside: Vec<usize>,
    pub has_unread: bool,
    /// The first collective up to this one on which the members disagree.
    pub mismatch: Option<(u64, Vec<Camp>)>,
}

pub fn attendance(job: &Job, scope: &Communicator, number: u64) -> Attendance {
    let (members, has_unread) = job.all_members(scope);
    let mut found = Attendance { members, missing: Vec::new(), inside: Vec::new(), has_unread, mismatch: None };
    let mut calls: BTreeMap<u64, Camps> = BTreeMap::new();
    for &member in &found.members {
        let rank = &job.ranks[member];
        let record = job.scope(member, scope.id);
        if !rank.dead && (rank.communicators.is_none() || !rank.is_recorded()) {
            found.has_unread = true;
        } else if record.and_then(|record| record.collective_count) < Some(number) {
            found.missing.push(member);
        }
        for collective in
            record.iter().flat_map(|record| &record.collectives).filter(|collective| collective.number <= number)
        {
            calls.entry(collective.number).or_default().add(&collective.call, collective.root, job.number(member));
            found.inside.extend((collective.number == number && collective.pending).then_some(member));
        }
    }
    found.mismatch = calls.into_iter().find_map(|(number, camps)| Some((number, camps.disagreement()?)));
    found
}

/// Sorts ranks by what they called.
#[derive(Default)]
pub struct Camps(BTreeMap<(Name, Option<u32>), Vec<u32>>);

impl Camps {
    pub fn add(&mut self, call: &Name, root: Option<u32>, rank: u32) {
        // A call and its large-count form match.
        let call = call.strip_suffix("_c").map_or_else(|| call.clone(), Name::from);
        self.0.entry((call, root)).or_default().push(rank);
    }

    /// The majority first; of equal camps, the one with the lowest rank.
    pub fn disagreement(self) -> Option<Vec<Camp>> {
        let mut camps: Vec<_> = self.0.into_iter().map(|((call, root), ranks)| Camp { call, root, ranks }).collect();
        camps.iter_mut().for_each(|camp| camp.ranks.sort_unstable());
        camps.sort_by_key(|camp| (std::cmp::Reverse(camp.ranks.len()), camp.ranks[0]));
        // On an intercommunicator, most of the root's own group name no root. That is no dissent.
        let rooted: Vec<_> =
            camps.iter().filter(|camp| camp.root.is_some()).map(|camp| camp.call.clone()).take(64).collect();
        camps.retain(|camp| {
            camp.root.is_some() || !rooted.iter().any(|call| calls::stem(call) == calls::stem(&camp.call))
        });
        (camps.len() > 1).then_some(camps)
    }
}
