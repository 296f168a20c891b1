//! What the words on a waiting thread's stack lead to.
//!
//! Some are left over from earlier calls, so a request among them is not sure to be awaited. But
//! the awaited ones are there too, and if one is in no queue, the queues do not explain the wait.

use super::Runtime;
use super::memory::{MAX_ITEMS, Memory};
use super::model::{OperationFlags, Process};

/// MPICH keeps a wait's array of requests on the stack up to this length. It has NULL for those
/// that have ended, so no longer gap is believed.
const SHORT_ARRAY: u64 = 64;

pub enum Request {
    /// It has ended, or the word that points to it says all there is to say.
    Plain,
    /// It stands for the one that a queue holds at this address.
    Queued(u64),
    /// No queue holds it, as for I/O.
    Other,
    /// The same, unless it is a non-blocking collective's.
    OtherOrCollective,
}

#[derive(Default)]
pub struct Found {
    /// Queued requests, beyond those that the words point to directly.
    pub requests: Vec<u64>,
    pub has_other: bool,
}

pub(super) fn follow(runtime: &dyn Runtime, memory: &Memory, process: &Process, words: &[u64]) -> Found {
    let queues = process.communicators.iter().flat_map(|communicator| [&communicator.sends, &communicator.receives]);
    let has_collective = queues.flatten().flatten().any(|found| found.facts.flags.contains(OperationFlags::COLLECTIVE));
    let (mut found, mut budget) = (Found::default(), MAX_ITEMS);
    for &word in words.iter().filter(|&&word| word < 1 << 62 && word % memory.pointer_size() == 0) {
        let direct = runtime.request(memory, word).ok().flatten();
        let is_direct = direct.is_some();
        let requests = direct.map_or_else(|| array(runtime, memory, word, &mut budget), |request| vec![request]);
        let is_named = is_direct || requests.len() as u64 > SHORT_ARRAY;
        for request in requests {
            match request {
                Request::Queued(address) if is_named => found.requests.push(address),
                Request::Other => found.has_other = true,
                Request::OtherOrCollective => found.has_other |= !has_collective,
                _ => {}
            }
        }
    }
    found
}

/// The requests that the pointers from `start` on lead to, up to the first that leads elsewhere.
fn array(runtime: &dyn Runtime, memory: &Memory, start: u64, budget: &mut u64) -> Vec<Request> {
    let (mut requests, mut gap) = (Vec::new(), 0);
    for index in 0..*budget {
        *budget -= 1;
        let Ok(pointer) = memory.pointer(start + index * memory.pointer_size()) else { break };
        if pointer == 0 && gap < SHORT_ARRAY {
            gap += 1;
            continue;
        }
        let Ok(Some(request)) = runtime.request(memory, pointer) else { break };
        requests.push(request);
        gap = 0;
    }
    requests
}
