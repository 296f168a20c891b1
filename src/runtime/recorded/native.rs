//! What the MPI's own lists add to the recorder's table.

use crate::runtime::model::{OperationFlags, Phase, Process, Purpose, Status};
use std::collections::HashMap;

/// Adds what only the MPI's own lists know: unexpected messages, and which requests have matched.
pub fn add_native(process: &mut Process, native: Option<Process>) {
    let natives = native.into_iter().flat_map(|native| native.communicators);
    let mut natives: HashMap<_, _> = natives.map(|native| (native.handle, native)).collect();
    for communicator in process.communicators.iter_mut().filter(|found| found.purpose == Purpose::Object) {
        let Some(native) = natives.remove(&communicator.handle) else { continue };
        communicator.unexpected = native.unexpected.map(|mut messages| {
            messages.retain(|message| !message.facts.flags.contains(OperationFlags::COLLECTIVE));
            messages
        });
        let begun = [native.sends, native.receives]
            .into_iter()
            .flatten()
            .flatten()
            .filter(|native| native.status != Status::Pending);
        let mut begun: HashMap<_, _> =
            begun.map(|native| (native.handle.map_or(native.facts.request, u64::from), native)).collect();
        for recorded in [&mut communicator.sends, &mut communicator.receives].into_iter().flatten().flatten() {
            if let Some(native) = begun.remove(&recorded.facts.request) {
                (recorded.status, recorded.actual) = (native.status, native.actual);
            }
        }
    }
    if process.communicators.iter().all(|communicator| communicator.unexpected.is_none())
        && process.phase != Phase::Finished
    {
        process.notes.push("unexpected messages are kept inside the MPI library, where they cannot be read".into());
    }
}
