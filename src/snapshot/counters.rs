//! What the kernel knows of a live rank, whatever MPI does.

use super::encoding::is_default;
use bitflags::bitflags;
use serde::{Deserialize, Serialize};

/// Each counts from the process's start, so only a difference between two looks means anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub threads: Vec<ThreadCounters>,
    pub major_faults: u64,
    pub resident_bytes: u64,
    /// Sent and received over its TCP sockets.
    pub socket_bytes: u64,
    /// The processor ticks and the bytes of I/O of its child processes, added up.
    pub children_work: u64,
    /// One runs, or sleeps until a set time.
    #[serde(skip_serializing_if = "is_default")]
    pub has_working_child: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadCounters {
    pub tid: i32,
    pub cpu_ticks: u64,
    pub io_bytes: u64,
}

bitflags! {
    /// What may get a rank going again, and is on no list of MPI's.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Pending: u8 {
        /// A thread waits for a page, or pages came in between the looks.
        const PAGE_FAULT = 1;
        /// Its sockets moved data between the looks, or have some on its way.
        const SOCKET_DATA = 2;
        /// A timer is armed, or may be, and its signal has a handler.
        const TIMER = 4;
        /// A child process is at work, and the rank has a handler for a signal that it may send.
        const CHILD_SIGNAL = 8;
        /// MPI may run a function of the program's while a call waits.
        const PROGRESS_HOOK = 16;
        /// Another rank may end its wait by revoking the communicator.
        const REVOKE = 32;
    }
}
