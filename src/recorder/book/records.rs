//! The records: what the table shows of each, and then what only the recorder needs.

use super::amounts::Amounts;
use super::groups::Description;
use super::map::Map;
use super::pool::Id;
use crate::system::Frame;
use crate::table;

pub type OperationId = Id<Operation>;
pub type ScopeId = Id<Scope>;
pub type ThreadId = Id<Thread>;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operation {
    pub shown: table::Operation,
    /// Where the program keeps its handle, which tells apart requests that share one.
    pub location: usize,
    /// In the index of requests.
    pub next: Option<OperationId>,
    /// The send of an `MPI_Isendrecv`.
    pub partner: Option<OperationId>,
}

impl Operation {
    #[inline(always)]
    pub fn scope(&self) -> ScopeId {
        Id::from_number(self.shown.scope as u32).unwrap_or_default()
    }

    #[inline(always)]
    pub fn has(&self, flags: u16) -> bool {
        self.shown.flags & flags != 0
    }

    /// Whether only a status can tell which message it took.
    #[inline(always)]
    pub fn is_wildcard_receive(&self) -> bool {
        self.shown.kind == table::operation::RECEIVE && (self.shown.peer == table::ANY || self.shown.tag == table::ANY)
    }
}

#[repr(C)]
#[derive(Default)]
pub struct Scope {
    pub shown: table::Scope,
    pub description: Description,
    /// By rank, once there has been a message; see `traffic.rs`.
    pub peers: Vec<u32>,
    /// Operations that name it, which keep it after the program has freed it.
    pub users: usize,
    /// A window's locks and unfinished synchronisations.
    pub epochs: Vec<OperationId>,
    /// The scope that counts its changes of hints.
    pub hints: Option<ScopeId>,
    /// The number and function of a file's split collective that has begun.
    pub split_collective: Option<(u64, u16)>,
    /// For a partitioned send: whether each partition is ready.
    pub ready: Vec<bool>,
    /// What `shown.peer_counts` point to, and how many collectives have had any.
    pub amounts: [Amounts; table::PEER_COUNTS],
    pub amounts_count: usize,
    pub neighbours: Option<[Vec<u64>; 2]>,
    /// Each site and function that has called a collective, and the last of them.
    pub places: Map<u64, ()>,
    pub last_place: u64,
    /// The record that the last blocking collective had. It may be another operation's by now.
    pub last_blocking: Option<OperationId>,
}

#[repr(C)]
#[derive(Default)]
pub struct Thread {
    pub shown: table::ThreadRecord,
    /// That of the current call.
    pub frame: Frame,
    /// What its last unsuccessful `MPI_Iprobe` asked for.
    pub probe: Option<OperationId>,
    /// What `shown.list` points to, and where the program keeps the original.
    pub handles: Vec<u8>,
    pub handles_location: usize,
    /// A poll's list stays after its call, for the reader.
    pub is_list_of_call: bool,
    /// The handles that `MPI_Start` or `MPI_Startall` was given.
    pub starting: Vec<u8>,
    /// Room for statuses that the program ignores, kept from call to call.
    pub statuses: Vec<[u64; 4]>,
    /// While a tool carries out a call: where the program made it.
    pub site_above_tool: Option<usize>,
    /// The calls that have called the program back, outermost first.
    pub suspended: Vec<SuspendedCall>,
}

pub struct SuspendedCall {
    pub shown: table::ThreadRecord,
    pub frame: Frame,
    pub handles: Vec<u8>,
    pub handles_location: usize,
    pub is_list_of_call: bool,
    /// What it waits for, each with its `order`, by which a record that has been used again is known.
    pub awaited: Vec<(OperationId, u64)>,
}
