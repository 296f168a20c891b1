//! All that the recorder keeps.

use super::credited::Credited;
use super::known_calls::KnownCalls;
use super::known_peers::KnownPeers;
use super::last_datatype::LastDatatype;
use super::map::{Map, map};
use super::pool::Pool;
use super::records::{Operation, OperationId, Scope, ScopeId, Thread};
use super::request_index::RequestIndex;
use super::traffic::Peers;
use crate::mpi::queries::World;
use crate::table::{self, LaneCall, Table, gap};

const EMPTY_LANE: table::Lane = {
    let unused = table::Recent {
        kind: 0,
        flags: 0,
        call: 0,
        peer: 0,
        tag: 0,
        communicator: 0,
        bytes: 0,
        buffer: 0,
        site: 0,
        request: 0,
        location: 0,
        serial: 0,
    };
    let (record_size, records) = (size_of::<table::Recent>() as u32, [unused; table::LANE_LENGTH as usize]);
    table::Lane {
        tid: 0,
        record_size,
        start: 0,
        end: 0,
        awaited_start: 0,
        awaited_count: 0,
        records,
        counted: 0,
        reserved: 0,
        taken: table::Taken { communicator: 0, peer: table::NOBODY, tag: 0 },
    }
};

/// The table comes first, where debuggers look for it.
#[repr(C)]
pub struct Book {
    pub(super) table: Table,
    pub(super) lane: table::Lane,
    pub(super) known_peers: KnownPeers,
    pub(super) last_datatype: LastDatatype,
    pub(super) known_calls: KnownCalls,
    pub(super) credited: Credited,
    /// A call that was taken for abandoned may yet return. It must not find the lane open, as if it had been left alone.
    pub(super) is_lane_barred: bool,
    /// The record that the lane's call had not shown yet, when the lane was cleared.
    pub(super) draft: u32,
    /// What a call waited for when that was moved out of the lane, in the order of its array.
    pub(super) interrupted: Vec<Option<OperationId>>,
    pub(super) operations: Pool<Operation>,
    pub(super) threads: Pool<Thread>,
    /// The first stands for none, and is never shown.
    pub(super) scopes: Pool<Scope>,
    pub(super) peers: Peers,
    pub(super) requests: RequestIndex,
    pub(super) scopes_by_handle: Map<u64, ScopeId>,
    pub(super) last_used_scope: Option<(usize, ScopeId)>,
    pub(super) null_communicator: usize,
    /// How many requests are wildcard receives, and how many may have been cancelled.
    pub(super) wildcard_requests: usize,
    pub(super) detached_requests: usize,
    /// How many scopes of each lineage were made without a parent's collective.
    pub(super) made: Map<u64, u64>,
    /// By the same key: `progress` when the last call that made such a communicator ended.
    pub(super) last_made_at: Map<u64, u64>,
    /// The last buffered send with each scope, peer and tag.
    pub(super) buffered: Map<[u64; 3], OperationId>,
    pub(super) has_lost_buffered: bool,
    /// Those that are being finalized come last.
    pub(super) open_worlds: Vec<World>,
    pub(super) datatype_names: [[u8; table::CALL_NAME_SIZE]; table::DATATYPE_NAMES],
    /// The communicators that were freed last, oldest first. Others may still be in their last collectives.
    pub(super) lingering: [Option<ScopeId>; 4],
}

impl Book {
    pub const fn new() -> Self {
        let header = table::Header {
            magic: table::MAGIC,
            version: table::VERSION,
            phase: 0,
            abi: 0,
            gaps: 0,
            world_rank: 0,
            world_size: 0,
            thread_multiple: 0,
            call_count: 0,
            call_names: 0,
            progress: 0,
            finished_mask: 0,
            finished_value: 0,
        };
        let table = Table {
            header,
            null_request: 0,
            handle_size: 0,
            stopped: 0,
            operations: 0,
            scopes: 0,
            threads: 0,
            detailed_peers: 0,
            brief_peers: 0,
            lane: 0,
            lane_state: 0,
            lane_call: LaneCall::NONE,
            freed_count: 0,
            freed: [table::Freed { identity: 0, collective_count: 0 }; table::FREED],
            last_error: table::LastError { call: 0, code: 0, site: 0, text: [0; _] },
            operators: [0; _],
            datatype_names: 0,
            datatype_count: 0,
            patterns: 0,
            pattern_size: 0,
            reserved: 0,
        };
        Self {
            table,
            lane: EMPTY_LANE,
            known_peers: KnownPeers::new(),
            last_datatype: LastDatatype::NONE,
            known_calls: KnownCalls::new(),
            credited: Credited::NONE,
            is_lane_barred: false,
            draft: 0,
            interrupted: Vec::new(),
            operations: Pool::new(),
            threads: Pool::new(),
            scopes: Pool::new(),
            peers: Peers::new(),
            requests: RequestIndex::new(),
            scopes_by_handle: map(),
            last_used_scope: None,
            null_communicator: 0,
            wildcard_requests: 0,
            detached_requests: 0,
            made: map(),
            last_made_at: map(),
            buffered: map(),
            has_lost_buffered: false,
            open_worlds: Vec::new(),
            datatype_names: [[0; _]; _],
            lingering: [None; _],
        }
    }

    #[inline(always)]
    pub fn progress(&self) -> u64 {
        self.table.header.progress
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.table.header.progress += 1;
    }

    pub fn note_gap(&mut self, gap: u32) {
        self.table.header.gaps |= gap;
    }

    /// A communicator that is not known leaves the others exact.
    pub fn is_complete(&self) -> bool {
        self.table.header.gaps & !gap::UNKNOWN_COMMUNICATOR == 0
    }

    /// Passes on what was allocated, or notes that the table is no longer complete.
    #[inline(always)]
    pub fn allocated<T>(&mut self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            self.note_gap(gap::OUT_OF_MEMORY);
        }
        result
    }
}
