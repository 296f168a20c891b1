//! Which operations a thread waits for, where no recorder says so.
//!
//! The stack gives the call, and the MPI's lists give the candidates. Waiting for any one of
//! several candidates is the weaker claim, so it is the one made when they cannot be told apart.

use super::Subject;
use crate::calls::CallKind;
use crate::snapshot::{Capabilities, Operation, OperationFlags, QueueKind, Rank, Status, Thread};

pub struct Awaited<'a> {
    pub subjects: Vec<Subject<'a>>,
    pub needs_all: bool,
    /// The call might be waiting for a request of a kind that no list holds.
    pub is_uncertain: bool,
}

/// `None` if the MPI does not keep what the call waits for.
pub fn awaited<'a>(rank: &'a Rank, thread: &Thread, call: Option<CallKind>) -> Option<Awaited<'a>> {
    use QueueKind::{Receives, Sends};
    let is_alone = rank.threads.iter().filter(|thread| thread.call.is_some()).count() == 1;
    let pick = |queues: &[QueueKind], internal: bool, keep: &dyn Fn(&Operation) -> bool| {
        let mut picked = Vec::new();
        for (scope, &queue) in
            rank.communicators.as_ref()?.iter().flat_map(|scope| queues.iter().map(move |queue| (scope, queue)))
        {
            let operations = if internal {
                scope.queue(queue).known().map(|_| scope.internal(queue))?
            } else {
                scope.queue(queue).known()?
            };
            let open = operations.iter().filter(|operation| operation.status != Status::Complete && keep(operation));
            picked.extend(open.map(|operation| Subject::Operation { scope, queue, operation }));
        }
        Some(picked)
    };
    let has = |operation: &Operation, flag| operation.flags.contains(flag);
    let is_message = |operation: &Operation| !has(operation, OperationFlags::PROBE);
    let keeps_sends = rank.capabilities.contains(Capabilities::BLOCKING_SENDS);
    let everything =
        || Some([pick(&[Sends, Receives], false, &is_message)?, pick(&[Sends, Receives], true, &|_| true)?].concat());
    let call = call.unwrap_or(CallKind::WaitAny);
    let mut subjects = match call {
        CallKind::Send if keeps_sends => pick(&[Sends], false, &|_| true)?,
        CallKind::SendReceive if keeps_sends => pick(&[Sends, Receives], false, &is_message)?,
        CallKind::Receive => pick(&[Receives], false, &is_message)?,
        CallKind::Probe => pick(&[Receives], false, &|operation| !is_message(operation))?,
        CallKind::Collective => {
            let all = [
                pick(&[Sends, Receives], true, &|_| true)?,
                pick(&[Sends], false, &|send| {
                    has(send, OperationFlags::MAYBE_COLLECTIVE) && thread.requests.contains(&send.request)
                })?,
            ]
            .concat();
            // Unnamed traffic may be that of a non-blocking collective begun earlier.
            narrowed(all, |operation| operation.call.is_some())
        }
        CallKind::Poll if thread.call.as_deref().is_some_and(|call| call.contains("probe")) => return None,
        CallKind::WaitOne | CallKind::WaitAll | CallKind::WaitAny | CallKind::Poll => everything()?,
        _ => return None,
    };
    let is_wait = matches!(call, CallKind::WaitOne | CallKind::WaitAll | CallKind::WaitAny);
    let is_marked = |operation: &Operation| has(operation, OperationFlags::AWAITED) && is_alone;
    let is_named = |operation: &Operation| thread.requests.contains(&operation.request);
    let any = |subjects: &[Subject], test: &dyn Fn(&Operation) -> bool| subjects.iter().filter_map(operation).any(test);
    if is_wait && any(&subjects, &is_marked) {
        return Some(Awaited {
            subjects: narrowed(subjects, is_marked),
            needs_all: call == CallKind::WaitAll,
            is_uncertain: false,
        });
    }
    let has_internal = any(&subjects, &|operation| has(operation, OperationFlags::COLLECTIVE));
    let is_uncertain = is_wait && !any(&subjects, &is_named) && !has_internal;
    if call == CallKind::Receive && rank.capabilities.contains(Capabilities::ONE_THREAD_AT_A_TIME) {
        keep_last_pending(&mut subjects);
    }
    // A poll's frames come and go, and a collective holds its requests in a schedule.
    let is_indirect = matches!(call, CallKind::Collective | CallKind::Poll) || (is_wait && has_internal);
    if !is_indirect {
        subjects = narrowed(subjects, is_named);
    }
    (!subjects.is_empty()).then_some(Awaited { subjects, needs_all: false, is_uncertain })
}

fn operation<'a>(subject: &Subject<'a>) -> Option<&'a Operation> {
    if let Subject::Operation { operation, .. } = subject { Some(operation) } else { None }
}

/// Those that pass a test or, if none does, all.
fn narrowed<'a>(mut subjects: Vec<Subject<'a>>, test: impl Fn(&Operation) -> bool) -> Vec<Subject<'a>> {
    if subjects.iter().filter_map(operation).any(&test) {
        subjects.retain(|subject| operation(subject).is_some_and(&test));
    }
    subjects
}

/// A blocking receive is the last that its rank posted, and so the last of its communicator's.
fn keep_last_pending(subjects: &mut Vec<Subject>) {
    subjects.retain(|subject| match subject {
        Subject::Operation { scope, operation, .. } if operation.status == Status::Pending => scope
            .receives
            .seen()
            .iter()
            .rfind(|receive| receive.status == Status::Pending)
            .is_some_and(|last| std::ptr::eq(last, *operation)),
        _ => true,
    });
}
