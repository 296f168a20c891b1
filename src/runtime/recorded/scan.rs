//! One scan of the table, and the walk of its pools.

use super::first_table::{self, FIRST_CHUNK};
use crate::recorder_table as table;
use crate::runtime::memory::{MAX_ITEMS, Memory, followable};
use crate::runtime::model::{self, CallIndex, Communicator, Process, Traffic};
use crate::runtime::{Error, Result};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::offset_of;

pub const UNKNOWN_COMMUNICATOR: &str = "a communicator made by a call that the recorder does not know is not listed";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Version {
    First,
    /// And the fourth, which is read in the same way.
    Third,
    Fifth,
    Sixth,
    Current,
}

#[derive(Clone, Copy)]
pub enum Pool {
    Operations,
    Scopes,
    Threads,
    DetailedPeers,
    BriefPeers,
}

/// A request in a thread's array.
#[derive(Clone, Copy)]
pub struct Listed {
    pub tid: i32,
    pub is_awaited: bool,
    pub given_at: u64,
    pub is_found: bool,
}

/// Where the names of operators and datatypes are among those of calls.
#[derive(Default)]
pub struct Names {
    /// The handles of the predefined ones.
    pub operators: Vec<u64>,
    pub first_operator: usize,
    pub first_datatype: usize,
}

pub struct Scan<'a> {
    pub memory: &'a Memory<'a>,
    pub table: u64,
    pub version: Version,
    pub process: Process,
    /// From what records call a scope to its index among the communicators.
    pub scopes: HashMap<u64, usize>,
    /// The indices of those that the program has freed.
    pub freed_scopes: HashSet<usize>,
    /// By that index, the peer, and the class of tags.
    pub traffic: BTreeMap<(usize, i32, u32), Traffic>,
    /// By handle.
    pub listed: HashMap<u64, Listed>,
    pub names: Names,
}

/// Addresses in the table are 64 bits wide on every machine.
pub fn address(memory: &Memory, field: u64) -> Result<u64> {
    followable(memory.uint(field, 8)?)
}

impl<'a> Scan<'a> {
    pub fn new(memory: &'a Memory<'a>, table: u64, version: Version, process: Process) -> Self {
        let (scopes, freed_scopes, traffic, listed, names) = Default::default();
        Self { memory, table, version, process, scopes, freed_scopes, traffic, listed, names }
    }

    fn pool(&self, pool: Pool) -> Result<Option<u64>> {
        let base = self.table;
        let (first, current) = match pool {
            Pool::Operations => (Some(offset_of!(first_table::Table, operations)), at!(base, Table.operations)),
            Pool::Scopes => (Some(offset_of!(first_table::Table, scopes)), at!(base, Table.scopes)),
            Pool::Threads => (Some(offset_of!(first_table::Table, threads)), at!(base, Table.threads)),
            Pool::DetailedPeers => (Some(offset_of!(first_table::Table, peers)), at!(base, Table.detailed_peers)),
            Pool::BriefPeers => (None, at!(base, Table.brief_peers)),
        };
        match self.version {
            Version::First => Ok(first.map(|offset| base + offset as u64)),
            _ => address(self.memory, current).map(Some),
        }
    }

    /// Gives `visit` each record's address, and what other records call it.
    pub fn each(&mut self, pool: Pool, mut visit: impl FnMut(&mut Self, u64, u64) -> Result<()>) -> Result<()> {
        /// The size of the smallest record of either version.
        const LEAST_SIZE: u64 = 24;
        let (memory, Some(pool)) = (self.memory, self.pool(pool)?) else { return Ok(()) };
        let (size, mut left) = (memory.uint(at!(pool, Pool.record_size), 8)?, memory.uint(at!(pool, Pool.used), 8)?);
        if left > MAX_ITEMS || !(LEAST_SIZE..1 << 20).contains(&size) {
            return Err(Error::Damaged("a pool of the recorder's has an absurd size"));
        }
        let mut chunk = 0;
        while left > 0 {
            let count = if self.version == Version::First { left.min(FIRST_CHUNK << chunk) } else { left };
            let records = address(memory, at!(pool, Pool.records) + 8 * chunk)?;
            for index in 0..count {
                let record = records + index * size;
                visit(self, record, if self.version == Version::First { record } else { index + 1 })?;
            }
            (left, chunk) = (left - count, chunk + 1);
        }
        Ok(())
    }

    pub fn call(&self, field: u64, width: u64) -> Result<CallIndex> {
        let call = self.memory.uint(field, width)?;
        if call < self.process.calls.len() as u64 {
            Ok(call as u16)
        } else {
            Err(Error::Damaged("a record names no known call"))
        }
    }

    /// Whether a request with this handle finished as it began.
    pub fn is_finished(&self, request: u64) -> Result<bool> {
        let field = |field| self.memory.uint(field, 8);
        Ok(request & field(at!(self.table, Header.finished_mask))? == field(at!(self.table, Header.finished_value))?)
    }

    pub fn note_untracked(&mut self, tid: i32) {
        self.process.threads.iter_mut().filter(|thread| thread.tid == tid).for_each(|thread| thread.untracked = 1);
    }
}

pub fn world_root(communicator: &Communicator, root: i32) -> i32 {
    let world = match root {
        table::ROOT => communicator.group.as_ref().and_then(|group| group.get(communicator.rank)),
        _ => u32::try_from(root).ok().and_then(|root| communicator.peers()?.get(root)),
    };
    world.map_or(model::UNKNOWN, |world| world as i32)
}
