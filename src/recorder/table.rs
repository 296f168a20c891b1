//! The table that the recorder keeps in each rank, and that the DLL reads.
//!
//! Every field has a fixed width and natural alignment, addresses included, so the layout is the
//! same on every machine. The header gives each record's size: fields may be appended to a record
//! without a new [`VERSION`]. A record is filled in before its first field is set, and that field
//! is cleared first, so a rank stopped at any instruction shows only whole records.

/// The table's name in the recorder.
pub const SYMBOL: &str = "mpiq_recorder_table";
pub const MAGIC: u64 = u64::from_be_bytes(*b"mpiq-rec");
/// Version 1 lacks the fields that say so.
pub const VERSION: u32 = 2;

/// Chunk `k` of a pool holds `FIRST_CHUNK << k` records. Records never move.
pub const FIRST_CHUNK: u64 = 16;
pub const CHUNKS: usize = 24;
pub const HISTORY: usize = 16;
/// A prime, since programs like tags that are multiples of 2 or 10.
pub const TAG_CLASSES: usize = 13;
pub const CALL_NAME_SIZE: usize = 40;
pub const FREED: usize = 32;
pub const LANE_LENGTH: u32 = 256;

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
    /// An error handler left a call by `longjmp` or an exception.
    pub const ABANDONED_CALL: u32 = 4;
    /// A communicator from a call that is not wrapped was used. The others are still exact.
    pub const UNKNOWN_COMMUNICATOR: u32 = 8;
}

pub mod abi {
    pub const MPICH: u32 = 1;
    pub const OPEN_MPI: u32 = 2;
    pub const STANDARD: u32 = 3;
}

#[repr(C)]
pub struct Table {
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
    pub operations: Pool,
    pub scopes: Pool,
    pub peers: Pool,
    pub threads: Pool,
    /// Address of the [`Lane`], or 0.
    pub lane: u64,
    /// How many scopes the program has freed. Since version 2, as is the next.
    pub freed_count: u64,
    /// Freed scope `n`, counted from 0, is at `n % FREED`.
    pub freed: [Freed; FREED],
}

/// What is kept of a scope that the program has freed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Freed {
    /// 0 while it is rewritten.
    pub identity: u64,
    pub collective_count: u64,
}

#[repr(C)]
pub struct Pool {
    pub record_size: u64,
    /// How many records have ever been handed out.
    pub used: u64,
    pub chunks: [u64; CHUNKS],
}

pub mod operation {
    pub const SEND: u32 = 1;
    pub const RECEIVE: u32 = 2;
    pub const PROBE: u32 = 3;
    pub const COLLECTIVE: u32 = 4;
    pub const LOCK: u32 = 5;
    /// A request that names `MPI_PROC_NULL`.
    pub const NOTHING: u32 = 6;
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
}

#[repr(C)]
pub struct Operation {
    /// 0 while free.
    pub kind: u32,
    pub flags: u16,
    pub call: u16,
    /// A collective's root.
    pub peer: i32,
    pub tag: i32,
    /// Address of its [`Scope`].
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

/// One thread's newest sends and receives. Their indices give their order, which is after that of
/// every [`Operation`]. While one is moved to the pool, it is in both.
///
/// [`Peer`] records lag behind here: they lack a blocking send, and already count an awaited receive.
#[repr(C)]
pub struct Lane {
    pub tid: i32,
    pub record_size: u32,
    /// The records from `start` up to `end` are requests.
    pub start: u32,
    pub end: u32,
    /// The records that the current call waits for, which may be outside those.
    pub awaited_start: u32,
    pub awaited_count: u32,
    pub records: [Recent; LANE_LENGTH as usize],
}

/// An operation in the [`Lane`]. It names no wildcard.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Recent {
    pub kind: u32,
    /// `AWAITED` only if it is a blocking call's. Then the last three fields are stale.
    pub flags: u16,
    pub call: u16,
    pub peer: i32,
    pub tag: i32,
    /// The handle of its [`Scope`].
    pub communicator: u64,
    pub bytes: u64,
    pub buffer: u64,
    pub site: u64,
    pub request: u64,
    /// Where the program keeps the request.
    pub location: u64,
    pub serial: u64,
}

pub mod scope {
    pub const INTRA: u32 = 1;
    pub const INTER: u32 = 2;
    pub const WINDOW: u32 = 3;
    pub const FILE: u32 = 4;
}

/// A communicator, window or file: whatever has a group and a sequence of collectives.
#[repr(C)]
pub struct Scope {
    /// 0 while free.
    pub kind: u32,
    pub rank: i32,
    pub handle: u64,
    /// Derived alike by every member, without a message.
    pub identity: u64,
    /// Not 0: some receives are missing from its [`Peer`] records.
    pub inexact: u32,
    /// Not 0: the program has freed it, and operations still use it.
    pub freed: u32,
    pub group: Group,
    pub remote_group: Group,
    pub collective_count: u64,
    /// Collective `n` is at `n % HISTORY`.
    pub history: [Collective; HISTORY],
    pub name: [u8; 128],
    /// The number of the last collective that returned an error, or 0. Since version 2.
    pub last_failed_collective: u64,
}

/// World ranks: `size` 32-bit ones at `list` or, if that is 0, `first + index * stride`.
/// A negative one is a process of another job.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Group {
    pub list: u64,
    pub size: u32,
    pub first: i32,
    pub stride: i32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Default)]
pub struct Collective {
    /// Counted from 1; 0 while it is rewritten.
    pub number: u64,
    pub root: i32,
    pub call: u32,
}

/// All messages ever exchanged with one peer in one scope, in constant space.
#[repr(C)]
pub struct Peer {
    /// Address of its [`Scope`]; 0 while free.
    pub scope: u64,
    pub rank: i32,
    pub reserved: u32,
    /// By `tag % TAG_CLASSES`.
    pub classes: [Class; TAG_CLASSES],
}

#[repr(C)]
#[derive(Default)]
pub struct Class {
    pub sent: Tally,
    pub received: Tally,
    pub last_bytes: u64,
    pub last_tag: i32,
    pub reserved: u32,
}

impl Class {
    /// Returns the message's number within the class.
    #[inline(always)]
    pub fn count_send(&mut self, tag: i32, bytes: u64) -> u64 {
        self.sent.add(tag, 1);
        (self.last_tag, self.last_bytes) = (tag, bytes);
        self.sent.count
    }
}

/// Wrapping sums over messages of 1, the tag, and the tag squared. A sender's less its receiver's
/// describes the messages that were never received.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub tags: u64,
    pub squares: u64,
}

impl Tally {
    /// Adds a message, or with `u64::MAX` takes one away.
    #[inline(always)]
    pub fn add(&mut self, tag: i32, times: u64) {
        let tags = (tag as u64).wrapping_mul(times);
        self.count = self.count.wrapping_add(times);
        self.tags = self.tags.wrapping_add(tags);
        self.squares = self.squares.wrapping_add(tags.wrapping_mul(tag as u64));
    }
}

#[repr(C)]
pub struct ThreadRecord {
    /// 0 while free.
    pub tid: i32,
    pub call: u16,
    /// Not 0: its call, or its last poll, also names requests that were not recorded.
    pub untracked: u16,
    pub site: u64,
    pub polls: u64,
}
