//! What to try, for each kind of finding.

use super::story::{all_wait_in, subjects, unready};
use crate::analysis::{Detail, Diagnosis, Finding, FindingKind};
use crate::snapshot::{Kind, OperationFlags, Purpose, QueueKind, Rank, Request};

pub fn of(diagnosis: &Diagnosis, finding: &Finding) -> &'static str {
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
