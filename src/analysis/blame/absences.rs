//! Collectives that members are absent from: whether they are at fault, or those that wait for them.

use super::cause::{Cause, Weight, cause};
use super::meetings::Meeting;
use super::messages::is_plain;
use super::stuck::StuckGraph;
use crate::analysis::graph::NodeId;
use crate::analysis::terms::{Detail, FindingKind, Party, State};
use crate::calls;
use crate::snapshot::Purpose;
use std::collections::{BTreeMap, HashMap};

impl<'a> StuckGraph<'a, '_> {
    pub fn absences(&self, meetings: &[Meeting<'a>]) -> Vec<Cause<'a>> {
        let is_held_up = |meeting: &&Meeting| meeting.absent.iter().any(|&index| self.is_to_blame(index, meeting.node));
        let of_each =
            meetings.iter().filter(is_held_up).flat_map(|meeting| [self.alone(meeting), self.missing(meeting)]);
        of_each.flatten().chain(self.crossings(meetings)).collect()
    }

    fn missing(&self, meeting: &Meeting<'a>) -> Option<Cause<'a>> {
        let is_absent = |node: &NodeId| meeting.absent.binary_search(&(*node as usize)).is_ok();
        let is_behind_another = |index: usize| {
            let targets = self.waits.graph.targets(index as NodeId);
            !targets.is_empty() && targets.iter().all(|target| is_absent(target) && *target != index as NodeId)
        };
        let foremost: Vec<_> = meeting.absent.iter().copied().filter(|&index| !is_behind_another(index)).collect();
        // Collectives entered in different orders are better told as a cycle.
        let are_elsewhere = foremost.iter().all(|&index| self.is_in_collective(index))
            && (meeting.scope.purpose != Purpose::Forming
                || foremost.iter().all(|&index| self.forming(index).is_some()));
        // One that waits for a rank which has not come to any collective either is only held up.
        let are_held_up = foremost.iter().all(|&index| self.waits_for_laggard(index));
        let weight = if are_elsewhere || are_held_up { Weight::Secondary } else { Weight::Missing };
        cause(
            FindingKind::CollectiveMissing,
            weight,
            foremost,
            Detail::Missing { scope: meeting.scope, call: meeting.call.clone() },
        )
    }

    fn waits_for_laggard(&self, index: usize) -> bool {
        let edges = self.waits.edges_of(index);
        !edges.is_empty() && edges.iter().all(|edge| is_plain(edge) && self.gone_on(edge.peer, index).is_none())
    }

    /// That a few made one call too many is a smaller change than that all the rest skipped it.
    fn alone(&self, meeting: &Meeting<'a>) -> Option<Cause<'a>> {
        let have_finalized =
            meeting.absent.iter().all(|&index| self.waits.has_ended(index) && self.waits.state(index) != State::Dead);
        let detail = || Detail::Alone {
            scope: meeting.scope,
            call: meeting.call.clone(),
            ended: self.job.numbers(meeting.absent.iter().copied()),
        };
        let is_alone = meeting.is_whole && have_finalized && meeting.entered < meeting.absent.len();
        is_alone
            .then(|| cause(FindingKind::CollectiveMismatch, Weight::OddCollective, meeting.inside.clone(), detail()))?
    }

    /// Pairs of collectives of which each lacks ranks that are in the other.
    fn crossings(&self, meetings: &[Meeting<'a>]) -> Vec<Cause<'a>> {
        let waiting_in = meetings
            .iter()
            .enumerate()
            .flat_map(|(number, meeting)| meeting.inside.iter().map(move |&index| (index, number)));
        let meeting_of: HashMap<usize, usize> = waiting_in.filter(|&(index, _)| self.is_in_collective(index)).collect();
        let mut strays: BTreeMap<(usize, usize), Vec<usize>> = BTreeMap::new();
        for (lacking, meeting) in meetings.iter().enumerate() {
            for (&index, &holding) in meeting.absent.iter().filter_map(|index| Some((index, meeting_of.get(index)?))) {
                strays.entry((holding, lacking)).or_default().push(index);
            }
        }
        let party = |holding: usize, lacking: usize| {
            let (own, other) = (&meetings[holding], &meetings[lacking]);
            let members = || {
                own.inside.iter().copied().filter(|&index| self.job.scope(index, other.scope.id).is_some()).collect()
            };
            strays.get(&(holding, lacking)).map(|absent| (own, if other.is_whole { absent.clone() } else { members() }))
        };
        let is_apart =
            |&&(one, other): &&(usize, usize)| one < other && meetings[one].scope.id != meetings[other].scope.id;
        strays
            .keys()
            .filter(is_apart)
            .filter_map(|&(one, other)| self.crossing([party(one, other)?, party(other, one)?]))
            .collect()
    }

    fn crossing(&self, mut parties: [(&Meeting<'a>, Vec<usize>); 2]) -> Option<Cause<'a>> {
        parties.sort_by_key(|(_, ranks)| ranks.len());
        let [(odd, few), (usual, many)] = &parties;
        if odd.scope.purpose == Purpose::Forming
            || usual.scope.purpose == Purpose::Forming
            || !self.is_to_blame(*few.first()?, usual.node)
        {
            return None;
        }
        let (kind, mut ranks) = match calls::stem(odd.call) == calls::stem(usual.call) {
            _ if few.len() == many.len() => (FindingKind::Cycle, [&few[..], many].concat()),
            true => (FindingKind::CommunicatorMismatch, few.clone()),
            false => (FindingKind::CollectiveMissing, few.clone()),
        };
        // Without counts, the few may be the last in a call that others have left, and wait for one that skipped it.
        if let (false, &[awaited]) = (odd.is_whole, &odd.absent[..]) {
            ranks.push(awaited);
        }
        let party = |(meeting, ranks): (&Meeting<'a>, Vec<usize>)| Party {
            ranks: self.job.numbers(ranks),
            call: meeting.call.clone(),
            scope: meeting.scope,
        };
        cause(kind, Weight::OddCollective, ranks, Detail::Crossed(parties.map(party).into()))
    }
}
