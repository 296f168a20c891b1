//! Where ranks stand, with like ranks folded into one row.

use super::words;
use crate::analysis::{Class, Diagnosis, Finding, FindingKind, Role, State};
use crate::snapshot::{Name, OperationFlags, Purpose, RankRanges, Request};
use std::collections::HashMap;

const MAX_ROWS: usize = 6;
const MAX_FRAMES: usize = 4;

/// Ranks, call, what for, and where.
pub type Row = [String; 4];

fn state(state: State) -> &'static str {
    match state {
        State::Progressing => "progressing",
        State::Blocked => "blocked",
        State::Polling => "polling",
        State::InMpi => "in MPI",
        State::Outside => "outside MPI",
        State::Finalizing => "MPI_Finalize",
        State::Finished => "past MPI_Finalize",
        State::Dead => "dead",
        State::Unread => "not read",
    }
}

/// The call that holds a rank up, or else its state.
fn activity(call: Option<&Name>, its_state: State) -> &str {
    match (call, its_state) {
        (Some(call), State::Blocked | State::InMpi | State::Outside) => call,
        _ => state(its_state),
    }
}

/// The ranks, their activity and their site, for a node of the graph.
pub fn label(class: &Class) -> [String; 3] {
    let site = class.site.map(words::site).unwrap_or_default();
    [words::ranks(&class.ranks), activity(class.call, class.state).into(), site]
}

fn subject(diagnosis: &Diagnosis, rank: u32) -> String {
    let Some(status) = diagnosis.status(rank) else { return String::new() };
    let scope = |scope| words::scope(diagnosis.snapshot, scope);
    let own_call = status.thread.and_then(|thread| thread.call.as_ref());
    let other_call = |call: Option<&Name>| {
        call.filter(|&call| Some(call) != own_call).map(|call| format!("{call}: ")).unwrap_or_default()
    };
    match status.request {
        Some(Request::Operation { scope: on, operation, .. })
            if operation.flags.contains(OperationFlags::COLLECTIVE) =>
        {
            scope(on)
        }
        Some(Request::Operation { scope: on, queue, operation }) => {
            let among = if status.candidates > 1 { format!(" (one of {})", status.candidates) } else { String::new() };
            let (call, what) = (other_call(operation.call.as_ref()), words::operation(queue, operation));
            let unready =
                diagnosis.unready(rank).map(|send| format!("; {} not ready", words::partitions(send.partitions)));
            format!("{call}{what}, {}{among}{}", scope(on), unready.unwrap_or_default())
        }
        Some(Request::Collective { scope: on, .. }) if on.purpose == Purpose::Forming => {
            format!("{}, {}", on.name, scope(on))
        }
        Some(Request::Collective { scope: on, collective }) => {
            format!(
                "{}{}{}",
                other_call(Some(&collective.call)),
                collective.root.map(|root| format!("root {root}, ")).unwrap_or_default(),
                scope(on)
            )
        }
        None => status.thread.and_then(words::other_work).unwrap_or_default(),
    }
}

/// A row for like ranks, described by the first of them.
fn row(diagnosis: &Diagnosis, ranks: &RankRanges) -> Row {
    let first = ranks.0[0].0;
    let Some(status) = diagnosis.status(first) else { return Row::default() };
    let thread = status.thread.filter(|_| status.state != State::Progressing);
    let call = activity(thread.and_then(|thread| thread.call.as_ref()), status.state);
    let mut what = subject(diagnosis, first);
    let last = ranks.0[ranks.0.len() - 1].1;
    if !what.is_empty() && subject(diagnosis, last) != what {
        what = format!("rank {first}: {what}");
    }
    let site = thread.and_then(|thread| diagnosis.snapshot.site(thread.stack)).map(words::site);
    [words::ranks(ranks), call.into(), what, site.unwrap_or_default()]
}

fn capped(diagnosis: &Diagnosis, groups: &[RankRanges]) -> Vec<Row> {
    let shown = if groups.len() > MAX_ROWS { MAX_ROWS - 1 } else { groups.len() };
    let mut rows: Vec<_> = groups[..shown].iter().map(|ranks| row(diagnosis, ranks)).collect();
    let rest: u64 = groups[shown..].iter().map(RankRanges::count).sum();
    rows.extend((rest > 0).then(|| [format!("{rest} more"), String::new(), String::new(), String::new()]));
    rows
}

/// A finding's own ranks: each by itself if they are few, and folded by call site if not.
pub fn of_finding(diagnosis: &Diagnosis, finding: &Finding) -> Vec<Row> {
    let mut groups: HashMap<_, Vec<u32>> = HashMap::new();
    for (&rank, status) in finding.ranks.iter().filter_map(|rank| Some((rank, diagnosis.status(*rank)?))) {
        let own = (finding.ranks.len() <= MAX_ROWS && status.request.is_some()).then_some(rank);
        let place = status.thread.map(|thread| (&thread.call, diagnosis.snapshot.site(thread.stack)));
        groups.entry((status.state, place, own)).or_default().push(rank);
    }
    let mut groups: Vec<RankRanges> = groups.into_values().map(RankRanges::from_iter).collect();
    groups.sort_by_key(|ranks| ranks.0[0]);
    capped(diagnosis, &groups)
}

/// The ranks of one role, without those that `shown` findings have covered.
pub fn of_role(diagnosis: &Diagnosis, role: Role, shown: &[Finding]) -> Vec<Row> {
    let is_new = |rank: &u32| shown.iter().all(|finding| finding.ranks.binary_search(rank).is_err());
    let rest = |class: &Class| class.ranks.0.iter().flat_map(|&(first, last)| first..=last).filter(is_new).collect();
    let classes = diagnosis.overview.classes.iter().filter(|class| class.role == role && class.state != State::Unread);
    let groups: Vec<_> = classes.map(rest).filter(|ranks: &RankRanges| !ranks.0.is_empty()).collect();
    capped(diagnosis, &groups)
}

/// The top of the stack of the first thread that a finding blames for being outside MPI.
pub fn outside_stack(diagnosis: &Diagnosis, finding: &Finding) -> Vec<String> {
    let thread = finding
        .ranks
        .first()
        .filter(|_| finding.kind == FindingKind::OutsideMpi)
        .and_then(|&rank| diagnosis.status(rank)?.outside);
    let Some(stack) = thread.and_then(|thread| diagnosis.snapshot.stack(thread.stack)) else { return Vec::new() };
    let first = stack.site.unwrap_or(0).saturating_sub(1) as usize;
    let own = stack
        .frames
        .iter()
        .skip(first)
        .enumerate()
        .take_while(|(index, frame)| *index < 2 || frame.line.is_some() || frame.offset.is_some());
    own.take(MAX_FRAMES).map(|(_, frame)| words::frame(frame)).collect()
}
