//! The newest operations, which are not in the pool.

use super::first_table;
use super::lane_call::LaneCall;
use super::operations::Posted;
use super::scan::{Scan, UNKNOWN_COMMUNICATOR, Version, address};
use crate::recorder_table::{self as table, Operation, TAG_CLASSES, flag, operation};
use crate::runtime::model;
use crate::runtime::{Error, Result};
use std::mem::offset_of;

const CLASSES: u32 = TAG_CLASSES as u32;

/// Whether the counts of traffic include a request that no call waits for.
#[derive(Clone, Copy)]
enum Counting {
    Done,
    Due,
    /// As in earlier versions of the table.
    DoneIfSend,
}

impl Counting {
    fn includes(self, posted: &Operation, is_blocking: bool) -> bool {
        let is_send = posted.kind == operation::SEND;
        match self {
            _ if is_blocking => !is_send,
            _ if posted.waiter != 0 => true,
            Self::Done => true,
            Self::Due => false,
            Self::DoneIfSend => is_send,
        }
    }
}

impl Scan<'_> {
    fn scope_with_handle(&self, handle: u64) -> Option<usize> {
        let communicators = &self.process.communicators;
        (0..communicators.len())
            .find(|index| communicators[*index].handle == handle && !self.freed_scopes.contains(index))
    }

    /// Also brings the counts of traffic up to date.
    pub fn lane(&mut self) -> Result<Vec<Posted>> {
        let field = match self.version {
            Version::First => self.table + offset_of!(first_table::Table, lane) as u64,
            _ => at!(self.table, Table.lane),
        };
        let (memory, lane) = (self.memory, address(self.memory, field)?);
        if lane == 0 {
            return Ok(Vec::new());
        }
        let call = LaneCall::read(memory, self.table, self.version)?;
        let (tid, size) = (memory.i32(at!(lane, Lane.tid))?, memory.uint(at!(lane, Lane.record_size), 4)?);
        let (requests, awaited) = (call.requests(lane)?, call.awaited(lane)?);
        let end = requests.end.max(awaited.end);
        if end > table::LANE_LENGTH || !(size_of::<table::Recent>() as u64..1 << 20).contains(&size) {
            return Err(Error::Damaged("the recorder's lane has an absurd size"));
        }
        let counted = (self.version >= Version::Fifth).then(|| memory.u32(at!(lane, Lane.counted))).transpose()?;
        let mut found = Vec::new();
        for index in (0..end).filter(|index| requests.contains(index) || awaited.contains(index)) {
            let waiter = if awaited.contains(&index) { tid } else { 0 };
            let counting = match counted {
                Some(counted) if index < counted => Counting::Done,
                Some(_) => Counting::Due,
                None => Counting::DoneIfSend,
            };
            let record = at!(lane, Lane.records) + u64::from(index) * size;
            match self.recent(&call, index, record, waiter, counting)? {
                Some(posted) => found.push(posted),
                None => self.note_unknown_communicator(waiter),
            }
        }
        if self.version >= Version::Fifth {
            self.count_taken(at!(lane, Lane.taken))?;
        }
        if call.is_under_way() && awaited.is_empty() {
            found.extend(self.lane_collective(call.record, tid)?);
        }
        Ok(found)
    }

    fn count_taken(&mut self, record: u64) -> Result<()> {
        let (peer, tag) = (self.memory.i32(at!(record, Taken.peer))?, self.memory.i32(at!(record, Taken.tag))?);
        let scope = self.scope_with_handle(self.memory.uint(at!(record, Taken.communicator), 8)?);
        if let Some(traffic) =
            scope.and_then(|scope| self.traffic_with(scope, &Operation { peer, tag, ..Operation::default() }))
        {
            traffic.received.add(tag, 1);
        }
        Ok(())
    }

    /// The counts that a message belongs to. `None` if it has a wildcard, or no peer.
    fn traffic_with(&mut self, scope: usize, message: &Operation) -> Option<&mut model::Traffic> {
        if message.peer < 0 || message.tag < 0 {
            return None;
        }
        let key @ (_, _, class) = self.traffic_key(scope, message);
        let world_peer = model::world_rank(self.process.communicators[scope].peers(), message.peer).ok()?;
        let empty = model::Traffic { world_peer, class, classes: CLASSES, ..model::Traffic::default() };
        Some(self.traffic.entry(key).or_insert(empty))
    }

    /// The lane's call, if it is a collective. That has no record but its entry in its scope's history.
    fn lane_collective(&self, call: u64, waiter: i32) -> Result<Option<Posted>> {
        let memory = self.memory;
        let Some(&scope) = self.scopes.get(&memory.uint(at!(call, LaneCall.scope), 4)?) else { return Ok(None) };
        let record = Operation {
            kind: operation::COLLECTIVE,
            call: self.call(at!(call, LaneCall.call), 2)?,
            serial: self.process.communicators[scope].collective_count,
            waiter,
            ..Operation::default()
        };
        Ok(Some(Posted { record, scope: Some(scope) }))
    }

    /// `None` if its communicator is not in the table.
    fn recent(
        &mut self,
        call: &LaneCall,
        index: u32,
        record: u64,
        waiter: i32,
        counting: Counting,
    ) -> Result<Option<Posted>> {
        let memory = self.memory;
        let (int, long) = (|field| memory.i32(field), |field| memory.uint(field, 8));
        let Some(scope) = self.scope_with_handle(long(at!(record, Recent.communicator))?) else { return Ok(None) };
        let flags = memory.uint(at!(record, Recent.flags), 2)? as u16;
        let is_blocking = flags & flag::AWAITED != 0;
        let mut posted = Operation {
            kind: memory.u32(at!(record, Recent.kind))?,
            flags: if waiter == 0 { flags } else { flags | flag::AWAITED },
            call: self.call(at!(record, Recent.call), 2)?,
            peer: int(at!(record, Recent.peer))?,
            tag: int(at!(record, Recent.tag))?,
            bytes: long(at!(record, Recent.bytes))?,
            buffer: long(at!(record, Recent.buffer))?,
            site: if is_blocking { call.blocking_site(record)? } else { long(at!(record, Recent.site))? },
            request: if is_blocking { 0 } else { call.handle(index, record)? },
            order: self.process.progress.wrapping_add(1 + u64::from(index)),
            waiter,
            ..Operation::default()
        };
        let is_counted = counting.includes(&posted, is_blocking);
        match (posted.kind, is_counted) {
            (operation::COLLECTIVE, _) => {
                (posted.peer, posted.serial) = (posted.bytes as i32, long(at!(record, Recent.serial))?);
            }
            (operation::SEND, true) => posted.serial = long(at!(record, Recent.serial))?,
            (operation::SEND, false) => {
                if let Some(traffic) = self.traffic_with(scope, &posted) {
                    traffic.sent.add(posted.tag, 1);
                    (traffic.last_tag, traffic.last_bytes) = (posted.tag, posted.bytes);
                    posted.serial = traffic.sent.count;
                }
            }
            (operation::RECEIVE, true) => {
                if let Some(traffic) = self.traffic_with(scope, &posted) {
                    traffic.received.add(posted.tag, u64::MAX);
                }
            }
            _ => {}
        }
        Ok(Some(Posted { record: posted, scope: Some(scope) }))
    }

    fn note_unknown_communicator(&mut self, waiter: i32) {
        if !self.process.notes.iter().any(|note| note == UNKNOWN_COMMUNICATOR) {
            self.process.notes.push(UNKNOWN_COMMUNICATOR.into());
        }
        self.note_untracked(waiter);
    }
}
