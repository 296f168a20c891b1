//! The table that the recorder keeps in each rank, and that the DLL reads.
//!
//! Every field has a fixed width and natural alignment, addresses included, so the layout is the
//! same on every machine. The header gives each record's size: fields may be appended to a record
//! without a new [`VERSION`]. A record is filled in before its first field is set, and that field
//! is cleared first, so a rank stopped at any instruction shows only whole records.

/// The name of the [`Anchor`] in the recorder. In version 1 it is the table's own.
pub const SYMBOL: &str = "mpiq_recorder_table";
pub const MAGIC: u64 = u64::from_be_bytes(*b"mpiq-rec");
/// The reader also knows version 6, which has no [`Repeat`]s, 5, whose [`LaneCall`] says less, 4, whose [`Lane`]
/// ends before `counted`, 3, which has no collectives there either, and 1, whose records begin as these do.
pub const VERSION: u32 = 7;

pub const HISTORY: usize = 16;
/// More than the history holds, so that the next [`Repeat`] is filled in where no reader looks.
pub const REPEATS: usize = 2 * HISTORY;
pub const PATTERNS: usize = 256;
/// A prime, since programs like tags that are multiples of 2 or 10.
pub const TAG_CLASSES: usize = 13;
pub const CALL_NAME_SIZE: usize = 40;
pub const FREED: usize = 32;
/// How many of a scope's last collectives with a count for each peer keep those counts.
pub const PEER_COUNTS: usize = 4;
pub const DEBUTS: usize = 8;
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
    /// An error handler left a call by `longjmp` or an exception, and the recorder lost track.
    pub const ABANDONED_CALL: u32 = 4;
    /// A communicator from a call that is not wrapped was used. The others are still exact.
    pub const UNKNOWN_COMMUNICATOR: u32 = 8;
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

/// One thread's newest operations. Their indices give their order, which is after that of
/// every [`Operation`]. While one is made an [`Operation`], it is shown as both.
///
/// [`Peer`] records count the requests here that are awaited or before `counted`, and a blocking receive.
/// So they already count some receives that have not ended, but none that has a wildcard. See also [`Taken`].
#[repr(C)]
pub struct Lane {
    pub tid: i32,
    pub record_size: u32,
    /// The records from `start` up to `end` are requests.
    pub start: u32,
    pub end: u32,
    /// Up to version 5, these two stand for [`LaneCall::awaited`].
    pub awaited_start: u32,
    pub awaited_count: u32,
    pub records: [Recent; LANE_LENGTH as usize],
    /// Earlier versions count each send request at once, and a receive when it is awaited.
    pub counted: u32,
    pub reserved: u32,
    pub taken: Taken,
}

/// The message that the [`Lane`]'s last wildcard has taken, for as long as no [`Peer`] record counts it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Taken {
    pub communicator: u64,
    /// Negative if there is none.
    pub peer: i32,
    pub tag: i32,
}

/// The call of the [`Lane`]'s thread, which its [`ThreadRecord`] does not show. It holds only during a call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaneCall {
    pub site: u64,
    pub call: u16,
    /// The records that it waits for, which may be outside the lane's requests.
    pub awaited: Span,
    /// If it is a collective: the number of the [`Scope`] whose last one it is. Otherwise 0.
    pub scope: u32,
}

impl LaneCall {
    pub const NONE: Self = Self { site: 0, call: 0, awaited: Span::EMPTY, scope: 0 };
}

/// Records of the [`Lane`] that follow each other.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u8,
    pub count: u8,
}

impl Span {
    pub const EMPTY: Self = Self { start: 0, count: 0 };

    pub fn indices(self) -> std::ops::Range<u32> {
        self.start.into()..u32::from(self.start) + u32::from(self.count)
    }
}

/// All that a call in the [`Lane`] may have to write when it ends.
#[repr(C)]
pub struct LaneState<Word = u64> {
    pub state: Word,
    /// The address of the last call's frame, or 0 if that call was moved out of the lane.
    pub frame: Word,
    /// The handles of the records.
    pub requests: [Word; LANE_LENGTH as usize],
}

/// In the even ones, a call may begin in the lane.
pub mod lane_state {
    pub const OPEN: u64 = 0;
    /// The lane is empty, and the next call must go the general way.
    pub const CLOSED: u64 = 1;
    /// A call has ended, and [`super::Header::progress`] does not count that yet.
    pub const ENDED: u64 = 2;
    pub const IN_CALL: u64 = 3;
    const FIRST_POSTING: u64 = 5;

    /// In a call that makes a request of this record. Until it ends, the requests end before that record.
    #[inline(always)]
    pub fn posting(record: u32) -> u64 {
        FIRST_POSTING + 2 * u64::from(record)
    }

    pub fn posted_record(state: u64) -> Option<u32> {
        state.checked_sub(FIRST_POSTING).map(|twice| (twice / 2) as u32)
    }
}

/// An operation in the [`Lane`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Recent {
    pub kind: u32,
    /// `AWAITED` only if it is a blocking call's. Then its site is the [`LaneCall`]'s, and the rest is stale.
    pub flags: u16,
    pub call: u16,
    /// Both are 0 for a collective.
    pub peer: i32,
    pub tag: i32,
    /// The handle of its [`Scope`].
    pub communicator: u64,
    /// Or a collective's root.
    pub bytes: u64,
    pub buffer: u64,
    pub site: u64,
    /// Up to version 5. Now it is in the [`LaneState`].
    pub request: u64,
    /// Where the program keeps the request.
    pub location: u64,
    /// As in [`Operation`], if it is a collective, or a send that has been counted.
    pub serial: u64,
}

impl Recent {
    /// Only a receive can have one.
    #[inline(always)]
    pub fn has_wildcard(&self) -> bool {
        self.peer | self.tag < 0
    }

    /// As [`Operation`] has them.
    pub fn peer_and_bytes(&self) -> (i32, u64) {
        if self.kind == operation::COLLECTIVE { (self.bytes as i32, 0) } else { (self.peer, self.bytes) }
    }
}

pub mod scope {
    pub const INTRA: u32 = 1;
    pub const INTER: u32 = 2;
    pub const WINDOW: u32 = 3;
    pub const FILE: u32 = 4;
}

/// What a scope stands for. The program has handles only for the first kind.
pub mod purpose {
    pub const OBJECT: u32 = 0;
    /// A communicator that its own members are making.
    pub const FORMING: u32 = 1;
    /// The starts of one persistent collective, which have no order with other collectives.
    pub const PERSISTENT_COLLECTIVE: u32 = 2;
    /// One partitioned send and its receive, which match no other.
    pub const PARTITIONED: u32 = 3;
    /// Changes of hints, which many MPIs let a rank make alone.
    pub const HINTS: u32 = 4;
}

/// Whatever has a group, and its own messages and sequence of collectives.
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
    /// Collective `n` is at `n % HISTORY`, unless it is among the `repeats`.
    pub history: [Collective; HISTORY],
    pub name: [u8; 128],
    /// The number of the last collective that returned an error, or 0. Version 1 ends before this.
    pub last_failed_collective: u64,
    pub purpose: u32,
    /// For a partitioned send that has started: how many partitions are not ready, and the first.
    pub unready_count: u32,
    pub first_unready: u32,
    /// The call that made it, or 0, and that call's return address.
    pub made_by: u32,
    pub made_at: u64,
    /// Goes with `history`.
    pub given: [Given; HISTORY],
    pub peer_counts: [PeerCounts; PEER_COUNTS],
    /// How many different places have called collectives. Debut `n`, counted from 0, is at `n % DEBUTS`.
    pub debut_count: u64,
    pub debuts: [Debut; DEBUTS],
    /// The first collective that a thread began while another was in one, or 0.
    pub overlap: u64,
    /// Its ranks that this one receives from and sends to in neighbourhood collectives, once it has called one.
    pub sources: List,
    pub destinations: List,
    /// The collectives after this one are among the `repeats`. Version 6 ends before this.
    pub settled_count: u64,
    /// Collective `n` is at `n % REPEATS`.
    pub repeats: [Repeat; REPEATS],
}

/// The numbers of those of a scope's last [`HISTORY`] collectives that are [`Repeat`]s.
pub fn unsettled(settled_count: u64, collective_count: u64) -> impl Iterator<Item = u64> {
    let forgotten_count = collective_count.saturating_sub(HISTORY as u64);
    (settled_count.max(forgotten_count)..collective_count).map(|earlier| earlier + 1)
}

impl Default for Scope {
    fn default() -> Self {
        let (group, history, given, peer_counts, debuts, sources, destinations, repeats) = Default::default();
        Self {
            kind: 0,
            rank: 0,
            handle: 0,
            identity: 0,
            inexact: 0,
            freed: 0,
            group,
            remote_group: group,
            collective_count: 0,
            history,
            name: [0; 128],
            last_failed_collective: 0,
            purpose: purpose::OBJECT,
            unready_count: 0,
            first_unready: 0,
            made_by: 0,
            made_at: 0,
            given,
            peer_counts,
            debut_count: 0,
            debuts,
            overlap: 0,
            sources,
            destinations,
            settled_count: 0,
            repeats,
        }
    }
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
    /// Counted from 1. While it is rewritten, it is 0 or beyond one of its scope's counts.
    pub number: u64,
    pub root: i32,
    pub call: u32,
}

/// Where a collective was called, and what with.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Given {
    pub site: u64,
    /// A handle, or 0.
    pub operator: u64,
    /// Or the only data that the call has.
    pub sent: Data,
    pub received: Data,
}

/// What the collectives of one line have in common. It stays the same for as long as a [`Repeat`] names it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pattern {
    pub call: LaneCall,
    pub given: Given,
}

/// A collective that differs from its [`Pattern`] only in this.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Repeat {
    /// Its index.
    pub pattern: u32,
    pub root: i32,
    /// Each is the count of its [`Data`], if that is uniform.
    pub sent: i32,
    pub received: i32,
}

impl Repeat {
    /// From what its pattern was given.
    #[inline(always)]
    pub fn given(&self, pattern: Given) -> Given {
        let counted = |data, count| Data { count: i64::from(count) as u64, ..data };
        Given { sent: counted(pattern.sent, self.sent), received: counted(pattern.received, self.received), ..pattern }
    }
}

pub mod form {
    /// The call has no such data, ignores it in this rank, or it is not known.
    pub const NONE: u16 = 0;
    /// The same for every peer.
    pub const UNIFORM: u16 = 1;
    /// See [`super::PeerCounts`].
    pub const PER_PEER: u16 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Data {
    /// Of a uniform one. This and the bytes for a peer may be negative, which MPI will refuse.
    pub count: u64,
    /// The bytes of one item, or 0 if they differ. This and `datatype` may be 0 if there is no item.
    pub size: u32,
    /// The basic types that it is made of, or 0 if they are not known.
    pub datatype: u16,
    pub form: u16,
}

/// The bytes of one collective for each member, or for each neighbour.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PeerCounts {
    /// 0 while it is rewritten.
    pub number: u64,
    pub sent: List,
    pub received: List,
}

/// Of 64-bit items. It is not there if its address is 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct List {
    pub address: u64,
    pub length: u64,
}

/// The first collective that one place in the program called.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Debut {
    /// 0 while it is rewritten.
    pub number: u64,
    pub site: u64,
    pub root: i32,
    pub call: u32,
}

/// All messages ever exchanged with one peer in one scope, in constant space.
#[repr(C)]
pub struct Peer<const CLASSES: usize> {
    /// The number of its [`Scope`]; 0 while free.
    pub scope: u64,
    pub rank: i32,
    pub reserved: u32,
    /// By `tag % CLASSES`.
    pub classes: [Class; CLASSES],
}

impl<const CLASSES: usize> Default for Peer<CLASSES> {
    fn default() -> Self {
        Self { scope: 0, rank: 0, reserved: 0, classes: [Class::default(); CLASSES] }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Class {
    pub sent: Tally,
    pub received: Tally,
    pub last_bytes: u64,
    pub last_tag: i32,
    pub reserved: u32,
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
