//! The recorder's operations: those in its pool, and the newer ones in its lane.

use super::{Scan, UNKNOWN_COMMUNICATOR, address, world_root};
use crate::recorder_table::{self as table, flag, operation};
use crate::runtime::model::{self, Operation, OperationFlags, Status};
use crate::runtime::{Error, Result};
use std::mem::offset_of;

const FLAGS: [(u16, OperationFlags); 6] = [
    (flag::SYNCHRONOUS, OperationFlags::SYNCHRONOUS),
    (flag::BUFFERED, OperationFlags::BUFFERED),
    (flag::AWAITED, OperationFlags::AWAITED),
    (flag::DETACHED, OperationFlags::DETACHED),
    (flag::CLAIMED, OperationFlags::CLAIMED),
    (flag::EXCLUSIVE, OperationFlags::EXCLUSIVE),
];

const CLASSES: u32 = table::TAG_CLASSES as u32;

/// A record from either place.
#[derive(Clone, Copy)]
struct Posted {
    kind: u32,
    flags: u16,
    call: model::CallIndex,
    /// Its index among the communicators.
    scope: usize,
    peer: i32,
    tag: i32,
    bytes: u64,
    buffer: u64,
    site: u64,
    request: u64,
    order: u64,
    serial: u64,
    waiter: i32,
}

impl Posted {
    /// Only sends that finished at once share a handle, and their numbers differ.
    fn is_same_request(&self, other: &Self) -> bool {
        let key = |posted: &Self| (posted.request, posted.scope, posted.peer, posted.tag);
        key(self) == key(other) && (self.kind != operation::SEND || self.serial == other.serial)
    }
}

impl Scan<'_> {
    pub(super) fn operations(&mut self) -> Result<()> {
        let mut recent = self.lane()?;
        self.each(at!(self.table, Table.operations), size_of::<table::Operation>(), |scan, record| {
            let Some(posted) = scan.pooled(record)? else { return Ok(()) };
            // The rank may have been stopped while it moved this one out of the lane.
            if posted.order == scan.process.progress {
                recent.retain(|other| !other.is_same_request(&posted));
            }
            scan.add(posted)
        })?;
        recent.into_iter().try_for_each(|posted| self.add(posted))
    }

    fn pooled(&self, record: u64) -> Result<Option<Posted>> {
        let memory = self.memory;
        let (int, long) = (|field| memory.i32(field), |field| memory.uint(field, 8));
        let kind = memory.u32(at!(record, Operation.kind))?;
        if kind == 0 || kind == operation::NOTHING {
            return Ok(None);
        }
        let flags = memory.uint(at!(record, Operation.flags), 2)? as u16;
        if flags & flag::INACTIVE != 0 {
            return Ok(None);
        }
        let has_waiter = flags & flag::AWAITED != 0 || long(at!(record, Operation.polled_at))? == self.process.progress;
        let scope = self.scopes.get(&long(at!(record, Operation.scope))?);
        Ok(Some(Posted {
            kind,
            flags,
            call: self.call(at!(record, Operation.call), 2)?,
            scope: *scope.ok_or(Error::Damaged("an operation has no communicator"))?,
            peer: int(at!(record, Operation.peer))?,
            tag: int(at!(record, Operation.tag))?,
            bytes: long(at!(record, Operation.bytes))?,
            buffer: long(at!(record, Operation.buffer))?,
            site: long(at!(record, Operation.site))?,
            request: long(at!(record, Operation.request))?,
            order: long(at!(record, Operation.order))?,
            serial: long(at!(record, Operation.serial))?,
            waiter: if has_waiter { int(at!(record, Operation.waiter))? } else { 0 },
        }))
    }

    /// Also brings the counts of traffic up to date.
    fn lane(&mut self) -> Result<Vec<Posted>> {
        let (memory, lane) = (self.memory, address(self.memory, at!(self.table, Table.lane))?);
        if lane == 0 {
            return Ok(Vec::new());
        }
        let number = |field| memory.uint(field, 4);
        let (tid, size) = (memory.i32(at!(lane, Lane.tid))?, number(at!(lane, Lane.record_size))?);
        let (requests, first_awaited) =
            (number(at!(lane, Lane.start))?..number(at!(lane, Lane.end))?, number(at!(lane, Lane.awaited_start))?);
        let awaited = first_awaited..first_awaited + number(at!(lane, Lane.awaited_count))?;
        let end = requests.end.max(awaited.end);
        if end > table::LANE_LENGTH.into() || !(size_of::<table::Recent>() as u64..1 << 20).contains(&size) {
            return Err(Error::Damaged("the recorder's lane has an absurd size"));
        }
        let mut found = Vec::new();
        for index in (0..end).filter(|index| requests.contains(index) || awaited.contains(index)) {
            let waiter = if awaited.contains(&index) { tid } else { 0 };
            let order = self.process.progress.wrapping_add(1 + index);
            match self.recent(at!(lane, Lane.records) + index * size, order, waiter)? {
                Some(posted) => found.push(posted),
                None => self.note_unknown_communicator(waiter),
            }
        }
        Ok(found)
    }

    /// `None` if its communicator is not in the table.
    fn recent(&mut self, record: u64, order: u64, waiter: i32) -> Result<Option<Posted>> {
        let memory = self.memory;
        let (int, long) = (|field| memory.i32(field), |field| memory.uint(field, 8));
        let Some(&scope) = self.handles.get(&long(at!(record, Recent.communicator))?) else { return Ok(None) };
        let flags = memory.uint(at!(record, Recent.flags), 2)? as u16;
        let is_blocking = flags & flag::AWAITED != 0;
        let mut posted = Posted {
            kind: memory.u32(at!(record, Recent.kind))?,
            flags: if waiter == 0 { flags } else { flags | flag::AWAITED },
            call: self.call(at!(record, Recent.call), 2)?,
            scope,
            peer: int(at!(record, Recent.peer))?,
            tag: int(at!(record, Recent.tag))?,
            bytes: long(at!(record, Recent.bytes))?,
            buffer: long(at!(record, Recent.buffer))?,
            site: long(at!(record, Recent.site))?,
            request: if is_blocking { 0 } else { long(at!(record, Recent.request))? },
            order,
            serial: long(at!(record, Recent.serial))?,
            waiter,
        };
        let key @ (_, _, class) = (scope, posted.peer, posted.tag as u32 % CLASSES);
        let Ok(world_peer) = model::world_rank(self.process.communicators[scope].peers(), posted.peer) else {
            return Ok(Some(posted));
        };
        if posted.kind == operation::SEND && is_blocking {
            let empty = model::Traffic { world_peer, class, classes: CLASSES, ..model::Traffic::default() };
            let traffic = self.traffic.entry(key).or_insert(empty);
            traffic.sent.add(posted.tag, 1);
            (traffic.last_tag, traffic.last_bytes, posted.serial) = (posted.tag, posted.bytes, traffic.sent.count);
        } else if posted.kind == operation::RECEIVE
            && waiter != 0
            && let Some(traffic) = self.traffic.get_mut(&key)
        {
            traffic.received.add(posted.tag, u64::MAX);
        }
        Ok(Some(posted))
    }

    fn note_unknown_communicator(&mut self, waiter: i32) {
        if !self.process.notes.iter().any(|note| note == UNKNOWN_COMMUNICATOR) {
            self.process.notes.push(UNKNOWN_COMMUNICATOR.into());
        }
        self.process.threads.iter_mut().filter(|thread| thread.tid == waiter).for_each(|thread| thread.untracked = 1);
    }

    fn add(&mut self, posted: Posted) -> Result<()> {
        let Posted { kind, flags, call, peer, tag, request, serial, waiter, .. } = posted;
        let communicator = &mut self.process.communicators[posted.scope];
        if kind == operation::COLLECTIVE {
            let root = world_root(communicator, peer);
            communicator.collectives.push(model::Collective { number: serial, root, waiter, call, pending: 1 });
            return Ok(());
        }
        // A blocking call with a bad rank is about to fail, and a probe of old is no longer one.
        let is_valid = peer >= table::ANY && peer < communicator.peers().map_or(0, |peers| peers.len() as i32);
        if !is_valid || (kind == operation::PROBE && waiter == 0) {
            return Ok(());
        }
        let mut found = Operation::new(request, peer, (tag >= 0).then_some(tag), posted.bytes, posted.buffer);
        (found.sequence, found.facts.site, found.facts.waiter, found.facts.call) =
            (posted.order, posted.site, waiter, call);
        found.facts.flags = FLAGS.iter().filter(|(bit, _)| flags & bit != 0).map(|(_, flag)| *flag).collect();
        found.facts.flags.set(OperationFlags::POLLED, waiter != 0 && flags & flag::AWAITED == 0);
        found.facts.flags.set(OperationFlags::PROBE, kind == operation::PROBE);
        found.facts.flags.set(OperationFlags::LOCK, kind == operation::LOCK);
        if flags & flag::CLAIMED != 0 {
            found.status = Status::Matched;
            found.matched(peer, tag, model::UNKNOWN_LENGTH);
        }
        found.place_in(communicator.peers())?;
        if kind == operation::SEND {
            let field = |field| self.memory.uint(field, 8);
            if request & field(at!(self.table, Table.finished_mask))? == field(at!(self.table, Table.finished_value))? {
                found.status = Status::Complete;
            }
            let traffic = self.traffic.get(&(posted.scope, peer, tag as u32 % CLASSES));
            let later = traffic.map_or(0, |traffic| traffic.sent.count.saturating_sub(serial));
            found.facts.later_sends = later.try_into().unwrap_or(u32::MAX);
        }
        let is_outgoing = [operation::SEND, operation::LOCK].contains(&kind);
        if is_outgoing { &mut communicator.sends } else { &mut communicator.receives }
            .get_or_insert_default()
            .push(found);
        Ok(())
    }
}
