//! The first collective that the members of a communicator made from different places, or with different arguments.
//!
//! An extra collective pairs with the wrong one, and all may seem well for a while. Different places
//! are legal, so this is a lead and never proof.

use super::job::Job;
use crate::calls;
use crate::snapshot::{Collective, Communicator, StackId};
use std::collections::{BTreeMap, BTreeSet};

const LAST_CALLS: usize = 3;

pub struct History<'a> {
    pub scope: &'a Communicator,
    /// The collective at which the members first differed, as far as their records go back.
    pub number: u64,
    /// By their first ranks.
    pub camps: Vec<Camp<'a>>,
}

/// Ranks that made that collective alike. The calls are those of the first of them.
pub struct Camp<'a> {
    pub ranks: Vec<u32>,
    /// `None` if its record is gone. It was then from another place than the other camps'.
    pub first: Option<&'a Collective>,
    /// Oldest first.
    pub last: &'a [Collective],
    /// Its next collective is the one that another camp made here, and no other camp has been at this one's place.
    pub made_extra: bool,
}

type Likeness<'a> = (&'a str, Option<StackId>);

/// Calls through one wrapper or interpreter share a place, so those arguments count that all must agree on.
type Key<'a> = (Likeness<'a>, Option<u32>, Option<u64>, Option<&'a str>);

fn likeness(collective: &Collective) -> Likeness<'_> {
    (calls::stem(&collective.call), collective.made_at)
}

fn key(collective: &Collective) -> Key<'_> {
    let given = collective.given.as_deref();
    let has_one_size =
        !collective.call.trim_end_matches("_c").ends_with(['v', 'w']) && !collective.call.contains("educe_scatter");
    let data = given
        .filter(|_| has_one_size && !calls::is_among_neighbours(&collective.call))
        .and_then(|given| given.sent.as_ref().or(given.received.as_ref()));
    (
        likeness(collective),
        collective.root,
        data.and_then(|data| data.uniform_bytes()),
        given.and_then(|given| given.operator.as_deref()),
    )
}

fn debuts(record: &Communicator) -> &[Collective] {
    record.details.as_ref().map_or(&[], |details| &details.debuts)
}

fn known_at(record: &Communicator, number: u64) -> Option<&Collective> {
    record.collective(number).or_else(|| debuts(record).iter().find(|debut| debut.number == number))
}

/// Whether a member is known to have made this collective from a place that it had used before.
fn was_repeat(record: &Communicator, number: u64) -> bool {
    let has_gap = record.details.as_ref().is_none_or(|details| details.has_older_debuts)
        && debuts(record).first().is_none_or(|oldest| oldest.number > number);
    record.collective_count >= Some(number) && !has_gap
}

pub fn find<'a>(job: &Job<'a>, scope: &'a Communicator) -> Option<History<'a>> {
    if scope.collectives.iter().all(|collective| collective.made_at.is_none()) || scope.remote_group.is_some() {
        return None;
    }
    let members = job.all_members(scope).0.into_iter();
    let records: Vec<_> = members.filter_map(|index| Some((job.number(index), job.record(index, scope.id)?))).collect();
    let numbers = records
        .iter()
        .flat_map(|(_, record)| record.collectives.iter().chain(debuts(record)))
        .map(|collective| collective.number);
    let numbers: BTreeSet<_> = numbers.collect();
    numbers.into_iter().take(256).find_map(|number| Some(History { scope, number, camps: camps_at(&records, number)? }))
}

/// `None` if the members made that collective alike, or differ only as a root may from the rest.
fn camps_at<'a>(records: &[(u32, &'a Communicator)], number: u64) -> Option<Vec<Camp<'a>>> {
    let has_all_arguments =
        records.iter().all(|(_, record)| record.collective(number).is_some() || record.collective_count < Some(number));
    let mut by_key: BTreeMap<Option<Key>, Vec<(u32, &Communicator)>> = BTreeMap::new();
    for &(rank, record) in records {
        let known = known_at(record, number);
        let key = known.map(|own| if has_all_arguments { key(own) } else { (likeness(own), own.root, None, None) });
        if known.is_some() || was_repeat(record, number) {
            by_key.entry(key).or_default().push((rank, record));
        }
    }
    let is_roots_own = |(key, ranks): (&Option<Key>, &Vec<(u32, _)>)| matches!((key, &ranks[..]), (Some((_, Some(root), ..)), [(only, _)]) if root == only);
    let mut but_for_places =
        by_key.keys().flatten().map(|&((call, _), root, bytes, operator)| (call, root, bytes, operator));
    let first = but_for_places.next()?;
    let are_calls_alike = but_for_places.all(|other| other == first);
    if by_key.len() < 2 || (are_calls_alike && by_key.len() == 2 && by_key.iter().any(is_roots_own)) {
        return None;
    }
    let firsts: Vec<_> = by_key.values().map(|members| members[0].1).collect();
    let camp = |members: Vec<(u32, &'a Communicator)>| {
        let record = members[0].1;
        let last = &record.collectives[record.collectives.len().saturating_sub(LAST_CALLS)..];
        let others: Vec<_> = firsts.iter().copied().filter(|other| !std::ptr::eq(*other, record)).collect();
        let mut ranks: Vec<_> = members.into_iter().map(|(rank, _)| rank).collect();
        ranks.sort_unstable();
        Camp { ranks, first: known_at(record, number), last, made_extra: made_extra(record, &others, number).is_some() }
    };
    let mut camps: Vec<_> = by_key.into_values().take(64).map(camp).collect();
    camps.sort_by_key(|camp| camp.ranks[0]);
    Some(camps)
}

fn made_extra(record: &Communicator, others: &[&Communicator], number: u64) -> Option<()> {
    let (own, next) = (likeness(known_at(record, number)?), likeness(known_at(record, number.saturating_add(1))?));
    let &[other] = others else { return None };
    let has_been_there = other.collectives.iter().chain(debuts(other)).any(|collective| likeness(collective) == own);
    (!has_been_there && likeness(known_at(other, number)?) == next).then_some(())
}
