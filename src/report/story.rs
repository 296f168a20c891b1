//! A diagnosis in sentences and rows, from which each report takes what it has room for.

use super::words::{self, rank_list};
use crate::analysis::{
    Caveat, Class, Detail, Diagnosis, Finding, FindingKind, NearMiss, Role, Standing, State, Subject, Verdict,
};
use crate::snapshot::select::RankRanges;
use crate::snapshot::{Kind, Name, OperationFlags, Phase, QueueKind, Rank, Snapshot};
use std::collections::HashMap;

const MAX_ROWS: usize = 6;
const MAX_FRAMES: usize = 4;
const MAX_NOTES_OF_A_KIND: usize = 2;

/// Ranks, call, what for, and where.
pub type Row = [String; 4];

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

fn subjects<'a>(diagnosis: &'a Diagnosis, finding: &'a Finding) -> impl Iterator<Item = Option<Subject<'a>>> {
    finding.ranks.iter().map(|&rank| diagnosis.standing(rank)?.subject)
}

/// Whether every rank of a finding waits in one kind of the program's own messages.
fn all_wait_in(diagnosis: &Diagnosis, finding: &Finding, wanted: QueueKind) -> bool {
    let is_other = OperationFlags::COLLECTIVE | OperationFlags::LOCK;
    subjects(diagnosis, finding).all(|subject| matches!(subject, Some(Subject::Operation { queue, operation, .. }) if queue == wanted && !operation.flags.intersects(is_other)))
}

pub fn summary(diagnosis: &Diagnosis, finding: &Finding) -> String {
    let (snapshot, ranks, count) = (diagnosis.snapshot, rank_list(&finding.ranks), finding.ranks.len());
    let verb = |one: &'static str, many: &'static str| if count == 1 { one } else { many };
    match (&finding.detail, finding.kind) {
        (Detail::NearMiss(miss), _) => near_miss(diagnosis, miss),
        (Detail::Missing { scope, call }, _) => {
            format!("{ranks} never entered {call} on {}", words::scope(snapshot, scope))
        }
        (Detail::Mismatch { scope, number, camps }, _) => {
            let called = camps.iter().take(3).rev().map(|camp| {
                let root = camp.root.map(|root| format!(" with root {root}")).unwrap_or_default();
                format!("{} called {}{root}", rank_list(&camp.ranks), camp.call)
            });
            let number = number.map(|number| format!(" as collective {number}")).unwrap_or_default();
            format!("{}{number} on {}", called.collect::<Vec<_>>().join(", but "), words::scope(snapshot, scope))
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
        (_, FindingKind::Finalized) if finding.victims.is_empty() => {
            format!("{ranks} {} reached MPI_Finalize", verb("has", "have"))
        }
        (_, FindingKind::Finalized) => format!(
            "{ranks} {} reached MPI_Finalize, and others still wait for {}",
            verb("has", "have"),
            verb("it", "them")
        ),
        (_, FindingKind::Dead) => format!("{ranks} {} dead", verb("is", "are")),
        (_, FindingKind::OutsideMpi) => {
            let has_both = finding
                .ranks
                .iter()
                .all(|&rank| diagnosis.standing(rank).is_some_and(|standing| standing.state != State::Outside));
            let who =
                if has_both { format!("a thread of {ranks} is") } else { format!("{ranks} {}", verb("is", "are")) };
            format!("{who} outside MPI, and may yet come back")
        }
        _ => format!("the operations of {ranks} match, but do not complete"),
    }
}

fn near_miss(diagnosis: &Diagnosis, miss: &NearMiss) -> String {
    let NearMiss { sender, receiver, tag, .. } = miss;
    let scope = |scope| words::scope(diagnosis.snapshot, scope);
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

pub fn advice(diagnosis: &Diagnosis, finding: &Finding) -> &'static str {
    let is_python = |rank: &Rank| {
        rank.executable
            .as_deref()
            .and_then(|path| path.rsplit('/').next())
            .is_some_and(|name| name.starts_with("python"))
    };
    let in_collective = |subject: Option<Subject>| match subject {
        Some(Subject::Operation { operation, .. }) => operation.flags.contains(OperationFlags::COLLECTIVE),
        subject => subject.is_some(),
    };
    let has_lock = || {
        subjects(diagnosis, finding)
            .any(|subject| matches!(subject, Some(Subject::Operation { scope, .. }) if scope.kind == Kind::Window))
    };
    match finding.kind {
        FindingKind::Cycle | FindingKind::CollectiveMissing if has_lock() => {
            "end each lock or access epoch before calling anything that waits for other ranks."
        }
        FindingKind::Cycle if all_wait_in(diagnosis, finding, QueueKind::Sends) => {
            "MPI_Sendrecv, or post the receives first. Small messages hide this fault, because MPI buffers them."
        }
        FindingKind::Cycle if all_wait_in(diagnosis, finding, QueueKind::Receives) => {
            "MPI_Sendrecv, or MPI_Irecv and then send before waiting."
        }
        FindingKind::Cycle if subjects(diagnosis, finding).all(in_collective) => {
            "call collectives in the same order, with the same root, on every rank."
        }
        FindingKind::Cycle => "reorder these calls, or make one of them non-blocking.",
        FindingKind::TagMismatch => "compare how the two sides compute the tag.",
        FindingKind::CommunicatorMismatch => {
            "use the same communicator on both sides; a library should not assume MPI_COMM_WORLD."
        }
        FindingKind::CollectiveMismatch => {
            "find the branch that leads these ranks to another call; on an error, call MPI_Abort."
        }
        FindingKind::CollectiveMissing => {
            "every member must make the call; look for a condition on the rank, or an early return."
        }
        FindingKind::Finalized if diagnosis.snapshot.ranks.first().is_some_and(is_python) => {
            "look for a traceback in the job's output, and run `python -m mpi4py script.py`, which aborts the job on an exception."
        }
        FindingKind::Finalized => {
            "look for an error in that rank's output, and call MPI_Abort instead of MPI_Finalize on that path."
        }
        FindingKind::Dead => {
            "look for a crash or an out-of-memory kill in the job's output and in that node's kernel log."
        }
        FindingKind::OutsideMpi => {
            "look again later. If the stack has not changed, the fault is in that code, not in MPI."
        }
        FindingKind::Transport => {
            "check the network, the file system and stopped processes, or run with another transport."
        }
    }
}

pub fn state(state: State) -> &'static str {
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

pub fn class_call<'a>(class: &Class<'a>) -> &'a str {
    match (class.call, class.state) {
        (Some(call), State::Blocked | State::InMpi) => call,
        _ => state(class.state),
    }
}

fn subject(diagnosis: &Diagnosis, standing: &Standing) -> String {
    let scope = |scope| words::scope(diagnosis.snapshot, scope);
    let own_call = standing.thread.and_then(|thread| thread.call.as_ref());
    let other_call = |call: Option<&Name>| {
        call.filter(|&call| Some(call) != own_call).map(|call| format!("{call}: ")).unwrap_or_default()
    };
    match standing.subject {
        Some(Subject::Operation { scope: on, operation, .. })
            if operation.flags.contains(OperationFlags::COLLECTIVE) =>
        {
            scope(on)
        }
        Some(Subject::Operation { scope: on, queue, operation }) => {
            format!("{}{}, {}", other_call(operation.call.as_ref()), words::operation(queue, operation), scope(on))
        }
        Some(Subject::Collective { scope: on, call, root }) => {
            format!(
                "{}{}{}",
                other_call(Some(call)),
                root.map(|root| format!("root {root}, ")).unwrap_or_default(),
                scope(on)
            )
        }
        None => String::new(),
    }
}

/// A row for like ranks, described by the first of them.
fn row(diagnosis: &Diagnosis, ranks: &RankRanges) -> Row {
    let first = ranks.0[0].0;
    let Some(standing) = diagnosis.standing(first) else { return Row::default() };
    let thread = standing.thread.filter(|_| standing.state != State::Progressing);
    let call = match (thread.and_then(|thread| thread.call.as_deref()), standing.state) {
        (Some(call), State::Blocked | State::InMpi) => call,
        (_, other) => state(other),
    };
    let mut what = subject(diagnosis, standing);
    let last = ranks.0[ranks.0.len() - 1].1;
    if !what.is_empty() && diagnosis.standing(last).is_some_and(|last| subject(diagnosis, last) != what) {
        what = format!("rank {first}: {what}");
    }
    let site = thread.and_then(|thread| diagnosis.snapshot.site(thread.stack)).map(words::site);
    [words::ranks(ranks), call.into(), what, site.unwrap_or_default()]
}

fn capped(diagnosis: &Diagnosis, groups: &[&RankRanges]) -> Vec<Row> {
    let shown = if groups.len() > MAX_ROWS { MAX_ROWS - 1 } else { groups.len() };
    let mut rows: Vec<_> = groups[..shown].iter().map(|ranks| row(diagnosis, ranks)).collect();
    let rest: u64 = groups[shown..].iter().map(|ranks| ranks.count()).sum();
    rows.extend((rest > 0).then(|| [format!("{rest} more"), String::new(), String::new(), String::new()]));
    rows
}

/// A finding's own ranks: each by itself if they are few, and folded by call site if not.
pub fn rows(diagnosis: &Diagnosis, finding: &Finding) -> Vec<Row> {
    let mut groups: HashMap<_, Vec<u32>> = HashMap::new();
    for (&rank, standing) in finding.ranks.iter().filter_map(|rank| Some((rank, diagnosis.standing(*rank)?))) {
        let own = (finding.ranks.len() <= MAX_ROWS && standing.subject.is_some()).then_some(rank);
        let place = standing.thread.map(|thread| (&thread.call, diagnosis.snapshot.site(thread.stack)));
        groups.entry((standing.state, place, own)).or_default().push(rank);
    }
    let mut groups: Vec<RankRanges> = groups.into_values().map(RankRanges::from_iter).collect();
    groups.sort_by_key(|ranks| ranks.0[0]);
    capped(diagnosis, &Vec::from_iter(&groups))
}

/// The ranks of one role, without the classes that `shown` findings have covered.
pub fn role_rows(diagnosis: &Diagnosis, role: Role, shown: &[Finding]) -> Vec<Row> {
    let is_shown = |ranks: &RankRanges| {
        shown.iter().any(|finding| {
            ranks
                .0
                .iter()
                .flat_map(|&(first, last)| first..=last)
                .all(|rank| finding.ranks.binary_search(&rank).is_ok())
        })
    };
    let classes = diagnosis.overview.classes.iter().filter(|class| class.role == role && class.state != State::Unread);
    capped(diagnosis, &classes.map(|class| &class.ranks).filter(|ranks| !is_shown(ranks)).collect::<Vec<_>>())
}

/// The top of the stack of the first thread that a finding blames for being outside MPI.
pub fn outside_stack(diagnosis: &Diagnosis, finding: &Finding) -> Vec<String> {
    let thread = finding
        .ranks
        .first()
        .filter(|_| finding.kind == FindingKind::OutsideMpi)
        .and_then(|&rank| diagnosis.standing(rank)?.outside);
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

fn caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::CoreFiles => "core files give one look, so this assumes that the job was hung when they were written, with no message in flight".into(),
        Caveat::SingleLook => "this snapshot holds one look at a live job, which proves nothing; `mpiq why --save` takes two".into(),
        Caveat::NoProgressCount => "no proof: this MPI keeps no count of completed operations, so a tight loop would look the same; `mpiq run` gives one".into(),
        Caveat::Starved(ranks) => format!("no proof: {} hardly ran between the looks; try a longer --interval", words::ranks(ranks)),
        Caveat::Stopped(ranks) => format!("{}: stopped by a signal; SIGCONT resumes a process", words::ranks(ranks)),
        Caveat::UncertainRequests(ranks) => format!("no proof: this MPI does not keep which requests the calls of {} wait for; `mpiq run` does", words::ranks(ranks)),
        Caveat::NotKept(ranks) => format!("cannot see what the calls of {} wait for, as that is not kept", words::ranks(ranks)),
    }
}

/// Each distinct text that ranks have, with those ranks.
pub fn by_text<'a>(ranks: &'a [Rank], texts: impl Fn(&'a Rank) -> &'a [Name]) -> Vec<String> {
    let mut groups: HashMap<&str, Vec<u32>> = HashMap::new();
    for rank in ranks {
        texts(rank).iter().for_each(|text| groups.entry(text).or_default().extend(rank.rank));
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_unstable_by_key(|(text, ranks)| (ranks.first().copied(), *text));
    groups
        .into_iter()
        .map(|(text, ranks)| if ranks.is_empty() { text.into() } else { format!("{}: {text}", rank_list(&ranks)) })
        .collect()
}

/// What was assumed, and what could not be seen.
pub fn notes(diagnosis: &Diagnosis) -> Vec<String> {
    let snapshot = diagnosis.snapshot;
    let few = |mut lines: Vec<String>| {
        let more = lines.len().saturating_sub(MAX_NOTES_OF_A_KIND);
        lines.truncate(MAX_NOTES_OF_A_KIND);
        lines
            .last_mut()
            .into_iter()
            .filter(|_| more > 0)
            .for_each(|last| *last += &format!(" (and {more} more like this)"));
        lines
    };
    let mut notes = Vec::from_iter(aborting(snapshot));
    notes.extend(diagnosis.caveats.iter().map(caveat));
    notes.extend((!diagnosis.unread.0.is_empty()).then(|| format!("not read: {}", words::ranks(&diagnosis.unread))));
    notes.extend(few(snapshot.problems.clone()));
    notes.extend(few(by_text(&snapshot.ranks, |rank| if rank.dead { &[] } else { rank.error.as_slice() })));
    let is_held = |rank: &&Rank| rank.phase == Some(Phase::Held);
    let held: Vec<_> = snapshot.ranks.iter().filter(is_held).filter_map(|rank| rank.rank).collect();
    notes.extend(
        (!held.is_empty()).then(|| format!("{}: held at MPIR_debug_gate; `mpiq release` opens it", rank_list(&held))),
    );
    if diagnosis.caveats.iter().any(|caveat| matches!(caveat, Caveat::NotKept(_)))
        && !snapshot.ranks.iter().all(Rank::is_recorded)
    {
        notes.extend(few(by_text(&snapshot.ranks, |rank| &rank.notes)));
        notes.push("start the job with `mpiq run -- mpiexec ...` to see more".into());
    }
    notes
}

pub fn aborting(snapshot: &Snapshot) -> Option<String> {
    const ABORTING: i32 = 2;
    let launcher = snapshot.launcher.as_ref().filter(|launcher| launcher.debug_state == Some(ABORTING));
    let by_launcher = launcher.map(|launcher| {
        format!(
            "the job is aborting (MPIR_debug_state 2): {}",
            launcher.abort_string.as_deref().unwrap_or("no reason given")
        )
    });
    by_launcher.or_else(|| {
        by_text(&snapshot.ranks, |rank| rank.abort_string.as_slice())
            .first()
            .map(|text| format!("the job is aborting: {text}"))
    })
}
