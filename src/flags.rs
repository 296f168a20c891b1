//! The sets of flags that the DLL gives, and that snapshots keep.

use bitflags::bitflags;

bitflags! {
    /// What a rank's runtime keeps.
    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Capabilities: u32 {
        const PROGRESS_COUNT = 1;
        const BLOCKING_SENDS = 2;
        /// Threads' calls, collective counts and traffic.
        const RECORDED = 4;
        /// The thread level is known, and is below `MPI_THREAD_MULTIPLE`.
        const ONE_THREAD_AT_A_TIME = 8;
    }

    #[repr(transparent)]
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct OperationFlags: u16 {
        /// Traffic inside a collective call, which `call` names if it can.
        const COLLECTIVE = 1;
        /// The runtime does not keep whose it is, and its tag is one that collectives use.
        const MAYBE_COLLECTIVE = 2;
        const PROBE = 4;
        const SYNCHRONOUS = 8;
        const BUFFERED = 16;
        const AWAITED = 32;
        /// Tested, without success, since the rank last made progress.
        const POLLED = 64;
        /// Cancelled or freed by the program, or otherwise free to end without a match.
        const DETACHED = 128;
        /// A lock on a window, which `peer` owns.
        const LOCK = 256;
        const EXCLUSIVE = 512;
        /// Matched already, by `MPI_Mprobe`.
        const CLAIMED = 1024;
        /// A buffered send, while a flush or detach waits for it to leave the buffer.
        const IN_BUFFER = 2048;
    }
}
