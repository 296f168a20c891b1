//! A diagnosis in sentences.

use super::words::{self, rank_list};
use crate::analysis::{Detail, Diagnosis, Finding, FindingKind, NearMiss, State, UnreadySend, Verdict};
use crate::snapshot::{Kind, OperationFlags, Purpose, QueueKind, Rank, Request};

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

fn subjects<'a>(diagnosis: &'a Diagnosis, finding: &'a Finding) -> impl Iterator<Item = Option<Request<'a>>> {
    finding.ranks.iter().map(|&rank| diagnosis.status(rank)?.request)
}

/// A send between a finding's own ranks, or to one behind them, that lacks a partition.
fn unready(diagnosis: &Diagnosis, finding: &Finding) -> Option<UnreadySend> {
    finding.ranks.iter().find_map(|&rank| diagnosis.unready(rank))
}

/// Whether every rank of a finding waits in one kind of the program's own messages.
fn all_wait_in(diagnosis: &Diagnosis, finding: &Finding, wanted: QueueKind) -> bool {
    let is_other = OperationFlags::COLLECTIVE | OperationFlags::LOCK;
    subjects(diagnosis, finding).all(|subject| matches!(subject, Some(Request::Operation { queue, operation, .. }) if queue == wanted && !operation.flags.intersects(is_other)))
}

pub fn summary(diagnosis: &Diagnosis, finding: &Finding) -> String {
    let (snapshot, ranks, count) = (diagnosis.snapshot, rank_list(&finding.ranks), finding.ranks.len());
    let verb = |one: &'static str, many: &'static str| if count == 1 { one } else { many };
    match (&finding.detail, finding.kind) {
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
            format!("{ranks} never {did} {} on {}", words::collective(scope, call), words::scope(snapshot, scope))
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
            format!("{}, but {majority}{number} on {}", called.join(" and "), words::scope(snapshot, scope))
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
        (_, FindingKind::OutsideMpi) if let Some(work) = shared_other_work(diagnosis, finding) => {
            format!("{ranks} {} {work}, and may yet go on", verb("is", "are"))
        }
        (_, FindingKind::OutsideMpi) => {
            let has_both = finding
                .ranks
                .iter()
                .all(|&rank| diagnosis.status(rank).is_some_and(|status| status.state != State::Outside));
            let who =
                if has_both { format!("a thread of {ranks} is") } else { format!("{ranks} {}", verb("is", "are")) };
            format!("{who} outside MPI, and may yet come back")
        }
        _ => format!("the operations of {ranks} match, but do not complete"),
    }
}

fn ending_call(diagnosis: &Diagnosis, finding: &Finding) -> &'static str {
    const OF_SESSION: &str = "MPI_Session_finalize";
    let call_of = |rank| diagnosis.status(rank)?.thread?.call.as_deref();
    if finding.ranks.iter().all(|&rank| call_of(rank) == Some(OF_SESSION)) { OF_SESSION } else { "MPI_Finalize" }
}

/// What all of a finding's ranks do under an MPI call, if they do the same.
fn shared_other_work(diagnosis: &Diagnosis, finding: &Finding) -> Option<String> {
    let mut works = finding.ranks.iter().map(|&rank| words::other_work(diagnosis.status(rank)?.outside?));
    let first = works.next()??;
    works.all(|work| work.as_ref() == Some(&first)).then_some(first)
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
    let in_collective = |subject: Option<Request>| match subject {
        Some(Request::Operation { operation, .. }) => operation.flags.contains(OperationFlags::COLLECTIVE),
        subject => subject.is_some(),
    };
    let has_lock = || {
        subjects(diagnosis, finding)
            .any(|subject| matches!(subject, Some(Request::Operation { scope, .. }) if scope.kind == Kind::Window))
    };
    match finding.kind {
        FindingKind::Cycle if unready(diagnosis, finding).is_some() => {
            "call MPI_Pready for every partition after each MPI_Start, and before waiting."
        }
        FindingKind::CollectiveMismatch if matches!(finding.detail, Detail::Mismatch { scope, .. } if scope.purpose == Purpose::Forming) => {
            "give the same tag in every member of the group."
        }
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
