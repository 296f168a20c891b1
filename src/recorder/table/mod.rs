//! The table that the recorder keeps in each rank, and that the DLL reads.
//!
//! Every field has a fixed width and natural alignment, addresses included, so the layout is the
//! same on every machine. The header gives each record's size: fields may be appended to a record
//! without a new [`VERSION`]. A record is filled in before its first field is set, and that field
//! is cleared first, so a rank stopped at any instruction shows only whole records.

mod collectives;
mod lane;
mod scopes;
mod traffic;

pub use collectives::*;
pub use lane::*;
pub use scopes::*;
pub use traffic::*;

/// The name of the [`Anchor`] in the recorder. In version 1 it is the table's own.
pub const SYMBOL: &str = "mpiq_recorder_table";
pub const MAGIC: u64 = u64::from_be_bytes(*b"mpiq-rec");
/// The reader also knows version 6, which has no [`Repeat`]s, 5, whose [`LaneCall`] says less, 4, whose [`Lane`]
/// ends before `counted`, 3, which has no collectives there either, and 1, whose records begin as these do.
pub const VERSION: u32 = 7;

pub const CALL_NAME_SIZE: usize = 40;
pub const FREED: usize = 32;
pub const DATATYPE_NAMES: usize = 64;
/// The predefined operators, in the order of [`Table::operators`].
pub const OPERATORS: [&str; 12] = [
    "MPI_MAX",
    "MPI_MIN",
    "MPI_SUM",
    "MPI_PROD",
    "MPI_LAND",
    "MPI_BAND",
    "MPI_LOR",
    "MPI_BOR",
    "MPI_LXOR",
    "MPI_BXOR",
    "MPI_MINLOC",
    "MPI_MAXLOC",
];

/// Ranks and tags, whatever the MPI's own constants are.
pub const ANY: i32 = -1;
pub const NOBODY: i32 = -2;
pub const ROOT: i32 = -3;

pub mod phase {
    pub const HELD: u32 = 1;
    pub const RUNNING: u32 = 2;
    pub const FINALIZING: u32 = 3;
    pub const FINISHED: u32 = 4;
}

/// Why the table does not tell the whole story.
pub mod gap {
    pub const OUT_OF_MEMORY: u32 = 1;
    pub const UNKNOWN_ABI: u32 = 2;
    /// An error handler left a call by `longjmp` or an exception, and the recorder lost track.
    pub const ABANDONED_CALL: u32 = 4;
    /// A communicator from a call that is not wrapped was used. The others are still exact.
    pub const UNKNOWN_COMMUNICATOR: u32 = 8;
    /// The process has loaded two MPIs privately, and calls no longer come to the recorder.
    pub const TWO_MPIS: u32 = 16;
    /// Two threads made communicators at once that other ranks may know by each other's identities.
    pub const CONFUSABLE_COMMUNICATORS: u32 = 32;
}

pub mod abi {
    pub const MPICH: u32 = 1;
    pub const OPEN_MPI: u32 = 2;
    pub const STANDARD: u32 = 3;
}

/// It begins as the header does. Were the table itself exported, each access would need its address first.
#[repr(C)]
pub struct Anchor<Address = u64> {
    pub magic: u64,
    pub version: u32,
    pub reserved: u32,
    pub table: Address,
}

#[repr(C)]
pub struct Header {
    pub magic: u64,
    pub version: u32,
    /// 0 before `MPI_Init`.
    pub phase: u32,
    pub abi: u32,
    pub gaps: u32,
    pub world_rank: i32,
    pub world_size: i32,
    pub thread_multiple: u32,
    pub call_count: u32,
    /// Address of `call_count` names, which a record's `call` indexes. Name 0 is no call.
    pub call_names: u64,
    /// Counts calls begun and ended, except polls that found nothing.
    pub progress: u64,
    /// A request whose handle, under this mask, has the value below finished as it began.
    pub finished_mask: u64,
    pub finished_value: u64,
}

#[repr(C)]
pub struct Table {
    pub header: Header,
    pub null_request: u64,
    pub handle_size: u64,
    /// Address of a 32-bit word. Not 0: the recorder has stopped, and the table is out of date.
    pub stopped: u64,
    /// Addresses of [`Pool`]s.
    pub operations: u64,
    pub scopes: u64,
    pub threads: u64,
    /// Of [`Peer`]s with [`TAG_CLASSES`] classes, and with one.
    pub detailed_peers: u64,
    pub brief_peers: u64,
    /// Address of the [`Lane`].
    pub lane: u64,
    /// Address of the [`LaneState`].
    /// Up to version 5 it is a [`lane_state`] itself, with the address of a frame for `IN_CALL`.
    pub lane_state: u64,
    pub lane_call: LaneCall,
    /// How many scopes the program has freed.
    pub freed_count: u64,
    /// Freed scope `n`, counted from 0, is at `n % FREED`.
    pub freed: [Freed; FREED],
    pub last_error: LastError,
    /// Their handles.
    pub operators: [u64; OPERATORS.len()],
    /// Address of the names that [`Data::datatype`] counts, from 1. Each is as long as a call's.
    pub datatype_names: u64,
    pub datatype_count: u64,
    /// Address of the first of [`PATTERNS`] [`Pattern`]s, and the distance between two. Version 6 ends before this.
    pub patterns: u64,
    pub pattern_size: u32,
    pub reserved: u32,
}

/// The last error that MPI has returned to the program.
#[repr(C)]
pub struct LastError {
    /// 0 if there has been none, and while it is rewritten.
    pub call: u32,
    pub code: i32,
    pub site: u64,
    /// What MPI calls the error's class.
    pub text: [u8; 80],
}

/// What is kept of a scope that the program has freed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Freed {
    /// 0 while it is rewritten.
    pub identity: u64,
    pub collective_count: u64,
}

/// An array of records, which name each other by their numbers, counted from 1.
#[repr(C)]
pub struct Pool {
    pub record_size: u64,
    /// How many records have ever been handed out.
    pub used: u64,
    pub records: u64,
}

pub mod operation {
    pub const SEND: u32 = 1;
    pub const RECEIVE: u32 = 2;
    pub const PROBE: u32 = 3;
    pub const COLLECTIVE: u32 = 4;
    pub const LOCK: u32 = 5;
    /// A request that names `MPI_PROC_NULL`.
    pub const NOTHING: u32 = 6;
    /// A wait for all buffered sends. It has no scope.
    pub const FLUSH: u32 = 7;
}

pub mod flag {
    pub const SYNCHRONOUS: u16 = 1;
    pub const BUFFERED: u16 = 2;
    pub const PERSISTENT: u16 = 4;
    pub const INACTIVE: u16 = 8;
    pub const AWAITED: u16 = 16;
    /// May end without a match: it was cancelled, or a wait on it failed.
    pub const DETACHED: u16 = 32;
    /// A receive matched by `MPI_Mprobe`, or a lock that was granted.
    pub const CLAIMED: u16 = 64;
    pub const EXCLUSIVE: u16 = 128;
    /// A buffered send that has ended for the program. Its message may still be in the buffer.
    pub const IN_BUFFER: u16 = 256;
    /// A call that is under way will end it or put it back.
    pub const IN_CALL: u16 = 512;
    /// A partitioned send, which counts as sent only once all of it is ready.
    pub const PARTITIONED: u16 = 1024;
    /// A persistent request that has never been started.
    pub const UNSTARTED: u16 = 2048;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operation {
    /// 0 while free.
    pub kind: u32,
    pub flags: u16,
    pub call: u16,
    /// A collective's root.
    pub peer: i32,
    pub tag: i32,
    /// The number of its [`Scope`].
    pub scope: u64,
    pub bytes: u64,
    pub buffer: u64,
    pub site: u64,
    pub request: u64,
    /// `progress` when it was started, which gives the matching order.
    pub order: u64,
    /// `progress` when it was last tested.
    pub polled_at: u64,
    /// A send's number within its class of tags, or a collective's within its scope.
    pub serial: u64,
    /// The thread that awaits it, or that last tested it.
    pub waiter: i32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ThreadRecord {
    /// 0 while free.
    pub tid: i32,
    pub call: u16,
    /// Not 0: its call also names requests that were not recorded.
    pub untracked: u16,
    pub site: u64,
    pub polls: u64,
    /// `progress` when it last polled a request that was not recorded. Version 1 ends before this.
    pub untracked_poll_at: u64,
    pub list: RequestList,
}

/// A copy of the array of requests that a thread has last given to MPI. Their [`Operation`]s are
/// not marked, since that would cost more than MPI's own work on a long array.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RequestList {
    pub handles: u64,
    /// `progress` at the call. A later operation with one of these handles is another request.
    pub given_at: u64,
    pub count: u32,
    /// Not 0: the thread waits for them. Otherwise it has polled them.
    pub awaited: u32,
}
