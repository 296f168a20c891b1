//! All that the recorder keeps, but for the threads' own records.

use super::array::{Array, Result, in_order};
use super::lineages::Lineages;
use super::places::Places;
use super::requests::Requests;
use super::scope::Scope;
use super::scopes::{ScopeId, Scopes};
use super::threads::Thread;
use super::worlds::Worlds;
use crate::table::{self, CALL_NAME_SIZE, Header, LastError, Parts, Table, gap};
use std::mem::offset_of;

const MAX_DATATYPE_NAMES: usize = 64;

const EMPTY_TABLE: Table = Table {
    header: Header {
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
    },
    null_request: 0,
    stopped: 0,
    threads: 0,
    requests: 0,
    scopes: 0,
    paths: 0,
    datatype_names: 0,
    freed: 0,
    parts: Parts {
        history: offset_of!(Scope, history) as u32,
        first_collectives: offset_of!(Scope, first_collectives) as u32,
        amounts: offset_of!(Scope, amounts) as u32,
        neighbours: offset_of!(Scope, neighbours) as u32,
        traffic: offset_of!(Scope, traffic) as u32,
        epochs: offset_of!(Scope, epochs) as u32,
        buffered: offset_of!(Scope, buffered) as u32,
        unready: offset_of!(Scope, partitions) as u32,
        outer_calls: Thread::OUTER_CALLS as u32,
        reserved: 0,
    },
    last_error: LastError { call: 0, code: 0, site: 0, text: [0; _] },
    operators: [0; _],
};

/// The table comes first, where debuggers look for it. Each part begins with what the table shows of it.
#[repr(C)]
pub struct Book {
    pub(super) table: Table,
    pub(super) requests: Requests,
    pub(super) scopes: Scopes,
    pub places: Places,
    pub(super) lineages: Lineages,
    pub(super) worlds: Worlds,
    pub(super) datatype_names: Array<[u8; CALL_NAME_SIZE]>,
    pub(super) handle_size: usize,
    pub(super) null_communicator: u64,
    /// Some buffered sends are not kept, so a wait for them cannot be followed.
    pub(super) has_lost_buffered: bool,
}

impl Book {
    pub const fn new() -> Self {
        Self {
            table: EMPTY_TABLE,
            requests: Requests::new(),
            scopes: Scopes::new(),
            places: Places::new(),
            lineages: Lineages::new(),
            worlds: Worlds::new(),
            datatype_names: Array::new(),
            handle_size: 0,
            null_communicator: 0,
            has_lost_buffered: false,
        }
    }

    pub fn progress(&self) -> u64 {
        self.table.header.progress
    }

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

    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id]
    }

    pub fn scope_of(&self, handle: usize) -> Option<ScopeId> {
        self.scopes.with_handle(handle as u64)
    }

    /// The same for a handle that the program has communicated on.
    pub fn used_scope(&mut self, handle: usize) -> Option<ScopeId> {
        let scope = self.scope_of(handle);
        if scope.is_none() {
            self.note_unknown(handle as u64);
        }
        scope
    }

    #[cold]
    fn note_unknown(&mut self, communicator: u64) {
        if ![0, self.null_communicator].contains(&communicator) {
            self.note_gap(gap::UNKNOWN_COMMUNICATOR);
            self.advance();
        }
    }

    pub fn note_error(&mut self, error: LastError) {
        self.table.last_error.call = 0;
        in_order();
        self.table.last_error = LastError { call: 0, ..error };
        in_order();
        self.table.last_error.call = error.call;
    }

    /// 0 if there are too many.
    pub fn number_datatype(&mut self, name: &[u8; CALL_NAME_SIZE]) -> Result<u16> {
        Ok(match self.datatype_names.iter().position(|known| known == name) {
            Some(index) => index as u16 + 1,
            None if self.datatype_names.len() < MAX_DATATYPE_NAMES => self.datatype_names.push(*name)? as u16 + 1,
            None => 0,
        })
    }
}
