//! A diagnosis in sentences.

use super::words::{self, is_or_are, rank_list};
use super::{names, scopes, threads};
use crate::analysis::{Detail, Diagnosis, Finding, FindingKind, NearMiss, State, UnreadySend, Verdict};
use crate::snapshot::{OperationFlags, Purpose, QueueKind, Request};
use std::collections::BTreeMap;

pub fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Deadlock => "Deadlock",
        Verdict::Stalled => "Stalled",
        Verdict::Waiting => "Waiting",
        Verdict::Progressing => "Progressing",
        Verdict::Finished => "Finished",
        Verdict::Unknown => "Unknown",
    }
}

/// What follows the verdict on the first line.
pub fn headline(diagnosis: &Diagnosis) -> String {
    let has = |state| diagnosis.overview.classes.iter().any(|class| class.state == state);
    let text = match (diagnosis.verdict, diagnosis.findings.first()) {
        (Verdict::Progressing, _) => "operations completed between two looks".into(),
        (Verdict::Finished, _) => "MPI has ended in every rank".into(),
        (Verdict::Unknown, Some(finding)) if tells_of_all_outside(diagnosis) => {
            let mpi = if diagnosis.lacks_mpi { "this job uses no MPI" } else { "no rank is waiting in MPI" };
            format!("{mpi}; {}", summary(diagnosis, finding))
        }
        (Verdict::Unknown, _) if has(State::InMpi) => "what the ranks wait for cannot be seen".into(),
        (Verdict::Unknown, _) if !diagnosis.unread.0.is_empty() => {
            "the answer depends on ranks that were not read".into()
        }
        (Verdict::Unknown, _) => "no rank is waiting in MPI".into(),
        (_, Some(finding)) => summary(diagnosis, finding),
        (_, None) => "ranks wait, and nothing moves".into(),
    };
    format!("{text} ({} of {} ranks read)", u64::from(diagnosis.size) - diagnosis.unread.count(), diagnosis.size)
}

/// Whether no rank is in MPI, so that the headline says what they do instead.
pub fn tells_of_all_outside(diagnosis: &Diagnosis) -> bool {
    let is_whole = diagnosis.unread.0.is_empty() || diagnosis.lacks_mpi;
    is_whole && diagnosis.overview.classes.iter().all(|class| matches!(class.state, State::Outside | State::Unread))
}

/// Whether a finding's sentence sets its ranks against its victims.
pub fn names_victims(diagnosis: &Diagnosis, finding: &Finding) -> bool {
    matches!(finding.detail, Detail::Elsewhere { .. } | Detail::Mismatch { .. } | Detail::Apart)
        || by_library_calls(diagnosis, finding).is_some()
}

/// For ranks whose collectives do not fit because they have called different functions of a library's.
fn by_library_calls(diagnosis: &Diagnosis, finding: &Finding) -> Option<String> {
    const MAX_CAMPS: usize = 3;
    if !matches!(finding.kind, FindingKind::CollectiveMismatch | FindingKind::CollectiveMissing) {
        return None;
    }
    let mut camps: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for &rank in finding.ranks.iter().chain(&finding.victims) {
        let stack = diagnosis.snapshot.stack(diagnosis.status(rank)?.thread?.stack)?;
        camps.entry(stack.library_call.as_deref()?).or_default().push(rank);
    }
    let mut camps: Vec<_> = camps.into_iter().map(|(call, ranks)| (names::short(call), ranks)).collect();
    camps.sort_by_key(|(_, ranks)| (!ranks.contains(&finding.ranks[0]), ranks.len()));
    let clause =
        |(call, ranks): &(String, Vec<u32>)| format!("{} {} in {call}", rank_list(ranks), is_or_are(ranks.len()));
    let (last, others) = camps.split_last().filter(|(_, others)| (1..MAX_CAMPS).contains(&others.len()))?;
    let others: Vec<_> = others.iter().map(clause).collect();
    (camps[0].0 != last.0).then(|| format!("{}, but {}", others.join(" and "), clause(last)))
}

/// Where the first of some ranks is, if they all are there.
fn shared_site(diagnosis: &Diagnosis, ranks: &[u32]) -> Option<String> {
    let mut sites = ranks.iter().map(|&rank| diagnosis.snapshot.site(diagnosis.status(rank)?.thread?.stack));
    let first = sites.next()??;
    sites.all(|site| site == Some(first)).then(|| words::site(first))
}

pub fn subjects<'a>(diagnosis: &'a Diagnosis, finding: &'a Finding) -> impl Iterator<Item = Option<Request<'a>>> {
    finding.ranks.iter().map(|&rank| diagnosis.status(rank)?.request)
}

/// A send between a finding's own ranks, or to one behind them, that lacks a partition.
pub fn unready(diagnosis: &Diagnosis, finding: &Finding) -> Option<UnreadySend> {
    finding.ranks.iter().find_map(|&rank| diagnosis.unready(rank))
}

/// Whether every rank of a finding waits in one kind of the program's own messages.
pub fn all_wait_in(diagnosis: &Diagnosis, finding: &Finding, wanted: QueueKind) -> bool {
    let is_other = OperationFlags::COLLECTIVE | OperationFlags::LOCK;
    subjects(diagnosis, finding).all(|subject| matches!(subject, Some(Request::Operation { queue, operation, .. }) if queue == wanted && !operation.flags.intersects(is_other)))
}

pub fn summary(diagnosis: &Diagnosis, finding: &Finding) -> String {
    let (snapshot, ranks, count) = (diagnosis.snapshot, rank_list(&finding.ranks), finding.ranks.len());
    let verb = |one: &'static str, many: &'static str| if count == 1 { one } else { many };
    match (&finding.detail, finding.kind) {
        _ if let Some(sentence) = by_library_calls(diagnosis, finding) => sentence,
        (Detail::Apart, _) => {
            let doing = shared_doing(diagnosis, finding).map(|doing| doing + " ").unwrap_or_default();
            let [odd, usual] = [&finding.ranks, &finding.victims]
                .map(|ranks| shared_site(diagnosis, ranks).map_or("elsewhere".into(), |site| format!("at {site}")));
            format!("{ranks} {} {doing}{odd}, but {} are {usual}", is_or_are(count), rank_list(&finding.victims))
        }
        (Detail::NearMiss(miss), _) => near_miss(diagnosis, miss),
        (Detail::Elsewhere { call }, _) => {
            let own = diagnosis.status(finding.ranks[0]).and_then(|status| status.thread?.call.as_deref());
            let is_shared =
                |&rank: &u32| diagnosis.status(rank).and_then(|status| status.thread?.call.as_deref()) == own;
            let place = own.filter(|_| finding.ranks.iter().all(is_shared)).unwrap_or("other calls");
            let others = if finding.victims.len() == 1 { "is" } else { "are" };
            format!("{ranks} {} in {place}, but {} {others} in {call}", verb("is", "are"), rank_list(&finding.victims))
        }
        (Detail::Missing { scope, call }, _) => {
            let did = if scope.purpose == Purpose::PersistentCollective { "started" } else { "entered" };
            format!("{ranks} never {did} {} on {}", words::collective(scope, call), scopes::name(snapshot, scope))
        }
        (Detail::Mismatch { scope, number, callers }, _) => {
            let called = callers.iter().take(3).rev().map(|callers| {
                let root = callers.root.map(|root| format!(" with root {root}")).unwrap_or_default();
                let tag = callers.tag.as_ref().map(|tag| format!(" with {tag}")).unwrap_or_default();
                format!("{} called {}{root}{tag}", rank_list(&callers.ranks), callers.call)
            });
            let mut called: Vec<_> = called.collect();
            let majority = called.pop().unwrap_or_default();
            let number = number.map(|number| format!(" as collective {number}")).unwrap_or_default();
            format!("{}, but {majority}{number} on {}", called.join(" and "), scopes::name(snapshot, scope))
        }
        (_, FindingKind::Cycle)
            if let Some(UnreadySend { sender, receiver, partitions }) = unready(diagnosis, finding) =>
        {
            format!(
                "rank {sender} never marked {} of its send to rank {receiver} as ready",
                words::partitions(partitions)
            )
        }
        (_, FindingKind::Cycle) => match (
            count,
            all_wait_in(diagnosis, finding, QueueKind::Sends),
            all_wait_in(diagnosis, finding, QueueKind::Receives),
        ) {
            (1, true, _) => format!("{ranks} sends to itself, and has posted no receive"),
            (1, ..) => format!("{ranks} waits for itself"),
            (2, true, _) => format!("{ranks} send to each other, and neither receives"),
            (2, _, true) => format!("{ranks} wait to receive from each other, and neither sends"),
            (_, true, _) => format!("{ranks} send in a cycle, and none receives"),
            (_, _, true) => format!("{ranks} wait to receive in a cycle, and none sends"),
            _ => format!("{ranks} wait for each other"),
        },
        (_, FindingKind::Finalized) => {
            let reached = format!("{ranks} {} reached {}", verb("has", "have"), ending_call(diagnosis, finding));
            if finding.victims.is_empty() {
                reached
            } else {
                format!("{reached}, and others still wait for {}", verb("it", "them"))
            }
        }
        (_, FindingKind::Dead) => format!("{ranks} {} dead", verb("is", "are")),
        (_, FindingKind::OutsideMpi) => outside(diagnosis, finding),
        _ => format!("the operations of {ranks} match, but do not complete"),
    }
}

fn ending_call(diagnosis: &Diagnosis, finding: &Finding) -> &'static str {
    const OF_SESSION: &str = "MPI_Session_finalize";
    let call_of = |rank| diagnosis.status(rank)?.thread?.call.as_deref();
    if finding.ranks.iter().all(|&rank| call_of(rank) == Some(OF_SESSION)) { OF_SESSION } else { "MPI_Finalize" }
}

fn outside(diagnosis: &Diagnosis, finding: &Finding) -> String {
    let mut statuses = finding.ranks.iter().filter_map(|&rank| diagnosis.status(rank));
    let is_under_mpi = statuses.clone().all(|status| status.outside.is_some_and(|thread| thread.blocked.is_some()));
    let ranks = rank_list(&finding.ranks);
    let who = if statuses.all(|status| status.state != State::Outside) && !is_under_mpi {
        format!("a thread of {ranks} is")
    } else {
        format!("{ranks} {}", is_or_are(finding.ranks.len()))
    };
    match shared_doing(diagnosis, finding) {
        Some(work) if is_under_mpi => format!("{who} {work}, and may yet go on"),
        Some(doing) if tells_of_all_outside(diagnosis) => format!("{who} {doing}"),
        Some(doing) => format!("{who} outside MPI, {doing}"),
        None if tells_of_all_outside(diagnosis) => format!("{who} in the program's own code"),
        None => format!("{who} outside MPI, and may yet come back"),
    }
}

/// What all of a finding's ranks do instead of waiting in MPI, if they do the same.
fn shared_doing(diagnosis: &Diagnosis, finding: &Finding) -> Option<String> {
    let mut all =
        finding.ranks.iter().map(|&rank| threads::doing(diagnosis.snapshot, diagnosis.status(rank)?.outside?));
    let first = all.next()??;
    all.all(|doing| doing.as_ref() == Some(&first)).then_some(first)
}

pub fn parting(diagnosis: &Diagnosis) -> Option<String> {
    let parting = diagnosis.parting.as_ref().filter(|_| diagnosis.verdict != Verdict::Finished)?;
    Some(format!("They part ways in {}.", words::function(parting.function, parting.file)))
}

fn near_miss(diagnosis: &Diagnosis, miss: &NearMiss) -> String {
    let NearMiss { sender, receiver, tag, .. } = miss;
    let scope = |scope| scopes::name(diagnosis.snapshot, scope);
    let sent = format!("rank {sender} {}", if miss.send.is_some() { "sends" } else { "sent" });
    let length = miss.bytes.map(|bytes| format!(" ({})", words::bytes(bytes))).unwrap_or_default();
    if std::ptr::eq(miss.sent_on, miss.received_on) {
        format!(
            "rank {receiver} waits for {}, but {sent} tag {tag}{length} on {}",
            words::tag(miss.receive.tag),
            scope(miss.sent_on)
        )
    } else {
        format!(
            "rank {receiver} receives on {}, but {sent} tag {tag}{length} on {}",
            scope(miss.received_on),
            scope(miss.sent_on)
        )
    }
}
