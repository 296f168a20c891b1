//! The recorder's operations.

use super::scan::{Pool, Scan, world_root};
use crate::recorder_table::{self as table, TAG_CLASSES, flag, operation};
use crate::runtime::model::{self, Operation, OperationFlags, Status};
use crate::runtime::{Error, Result};

const FLAGS: [(u16, OperationFlags); 7] = [
    (flag::SYNCHRONOUS, OperationFlags::SYNCHRONOUS),
    (flag::BUFFERED, OperationFlags::BUFFERED),
    (flag::AWAITED, OperationFlags::AWAITED),
    (flag::DETACHED, OperationFlags::DETACHED),
    (flag::CLAIMED, OperationFlags::CLAIMED),
    (flag::EXCLUSIVE, OperationFlags::EXCLUSIVE),
    (flag::IN_BUFFER, OperationFlags::IN_BUFFER),
];

/// An operation that is under way.
#[derive(Clone, Copy)]
pub struct Posted {
    /// Its `waiter` is 0 unless a thread waits for it or polls it.
    pub record: table::Operation,
    /// Its index among the communicators. A flush has none.
    pub scope: Option<usize>,
}

/// Only sends and collectives that finished at once share a handle, and their numbers differ.
fn is_same_request(one: &Posted, other: &Posted) -> bool {
    let key = |&Posted { record, scope }: &Posted| (record.kind, record.request, scope, record.peer, record.tag);
    key(one) == key(other) && (one.record.kind == operation::RECEIVE || one.record.serial == other.record.serial)
}

impl Scan<'_> {
    pub fn operations(&mut self) -> Result<()> {
        let (mut buffered, mut flush) = (Vec::new(), None);
        let mut recent = self.lane()?;
        self.each(Pool::Operations, |scan, record, _| {
            let pooled = scan.pooled(record)?;
            // The rank may have been stopped while it moved this one out of the lane.
            if let Some(newest) = pooled.filter(|posted| posted.record.order == scan.process.progress) {
                recent.retain(|other| !is_same_request(other, &newest));
            }
            match pooled {
                Some(Posted { record, .. }) if record.kind == operation::FLUSH => {
                    flush = flush.or((record.waiter != 0).then_some(record))
                }
                Some(posted) if posted.record.flags & (flag::BUFFERED | flag::IN_BUFFER) != 0 => buffered.push(posted),
                Some(posted) => scan.add(posted)?,
                None => {}
            }
            Ok(())
        })?;
        recent.into_iter().try_for_each(|posted| self.add(posted))?;
        for mut send in buffered {
            if let Some(flush) = flush {
                let flags = flag::IN_BUFFER | (flush.flags & flag::AWAITED);
                send.record = table::Operation { flags, waiter: flush.waiter, ..send.record };
            } else if send.record.flags & flag::IN_BUFFER != 0 {
                continue;
            }
            self.add(send)?;
        }
        for listed in std::mem::take(&mut self.listed).into_values().filter(|listed| !listed.is_found) {
            self.note_untracked(listed.tid);
        }
        Ok(())
    }

    fn pooled(&mut self, at: u64) -> Result<Option<Posted>> {
        let memory = self.memory;
        let (int, long) = (|field| memory.i32(field), |field| memory.uint(field, 8));
        let kind = memory.u32(at!(at, Operation.kind))?;
        if kind == 0 || (kind == operation::NOTHING && self.listed.is_empty()) {
            return Ok(None);
        }
        let mut flags = memory.uint(at!(at, Operation.flags), 2)? as u16;
        if flags & flag::UNSTARTED != 0 {
            self.unstarted(at, kind)?;
        }
        let is_idle = kind == operation::NOTHING || flags & flag::INACTIVE != 0;
        if is_idle && self.listed.is_empty() {
            return Ok(None);
        }
        let (request, order) = (long(at!(at, Operation.request))?, long(at!(at, Operation.order))?);
        let has_waiter = flags & flag::AWAITED != 0 || long(at!(at, Operation.polled_at))? == self.process.progress;
        let mut waiter = if has_waiter { int(at!(at, Operation.waiter))? } else { 0 };
        if let Some(listed) = self.listed.get_mut(&request).filter(|listed| order <= listed.given_at) {
            (listed.is_found, waiter) = (true, listed.tid);
            flags |= if listed.is_awaited { flag::AWAITED } else { 0 };
        }
        if is_idle {
            return Ok(None);
        }
        let scope = self.scopes.get(&long(at!(at, Operation.scope))?).copied();
        if scope.is_none() && kind != operation::FLUSH {
            return Err(Error::Damaged("an operation has no communicator"));
        }
        let record = table::Operation {
            kind,
            flags,
            call: self.call(at!(at, Operation.call), 2)?,
            peer: int(at!(at, Operation.peer))?,
            tag: int(at!(at, Operation.tag))?,
            bytes: long(at!(at, Operation.bytes))?,
            buffer: long(at!(at, Operation.buffer))?,
            site: long(at!(at, Operation.site))?,
            request,
            order,
            serial: long(at!(at, Operation.serial))?,
            waiter,
            ..table::Operation::default()
        };
        Ok(Some(Posted { record, scope }))
    }

    fn unstarted(&mut self, at: u64, kind: u32) -> Result<()> {
        const MAX_LISTED: usize = 64;
        let memory = self.memory;
        let call = self.call(at!(at, Operation.call), 2)?;
        let scope = self.scopes.get(&memory.uint(at!(at, Operation.scope), 8)?);
        let Some(communicator) = scope.map(|&scope| &mut self.process.communicators[scope]) else { return Ok(()) };
        let (site, tag) = (memory.uint(at!(at, Operation.site), 8)?, memory.i32(at!(at, Operation.tag))?);
        if let Ok(world_peer) = model::world_rank(communicator.peers(), memory.i32(at!(at, Operation.peer))?)
            && kind != operation::NOTHING
            && communicator.unstarted.len() < MAX_LISTED
        {
            let is_send = (kind == operation::SEND).into();
            communicator.unstarted.push(model::Unstarted { site, world_peer, tag, call, is_send });
        }
        Ok(())
    }

    /// Where an operation's message is counted. Some peers have a single class of tags.
    pub fn traffic_key(&self, scope: usize, record: &table::Operation) -> (usize, i32, u32) {
        let has_one_class = self.traffic.get(&(scope, record.peer, 0)).is_some_and(|traffic| traffic.classes == 1);
        (scope, record.peer, if has_one_class { 0 } else { record.tag as u32 % TAG_CLASSES as u32 })
    }

    /// How many messages of its class of tags have followed a send.
    fn later_sends(&self, scope: usize, send: &table::Operation) -> u32 {
        let traffic = self.traffic.get(&self.traffic_key(scope, send));
        traffic.map_or(0, |traffic| traffic.sent.count.saturating_sub(send.serial)).try_into().unwrap_or(u32::MAX)
    }

    fn add(&mut self, posted: Posted) -> Result<()> {
        let Posted { record, scope: Some(scope) } = posted else { return Ok(()) };
        let table::Operation { kind, flags, call, peer, tag, request, serial, waiter, .. } = record;
        let communicator = &mut self.process.communicators[scope];
        if kind == operation::COLLECTIVE {
            let in_history =
                communicator.collectives.iter().take(table::HISTORY).find(|known| known.number == serial).copied();
            let root = world_root(communicator, peer);
            let known = in_history.unwrap_or(model::Collective { site: record.site, root, ..Default::default() });
            communicator.collectives.push(model::Collective { number: serial, waiter, call, pending: 1, ..known });
            return Ok(());
        }
        // A blocking call with a bad rank is about to fail, and a probe of old is no longer one.
        let is_valid = peer >= table::ANY && peer < communicator.peers().map_or(0, |peers| peers.len() as i32);
        if !is_valid || (kind == operation::PROBE && waiter == 0) {
            return Ok(());
        }
        let mut found = Operation::new(request, peer, (tag >= 0).then_some(tag), record.bytes, record.buffer);
        found.sequence = record.order;
        (found.facts.site, found.facts.waiter, found.facts.call) = (record.site, waiter, call);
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
            if self.is_finished(request)? && flags & flag::IN_BUFFER == 0 {
                found.status = Status::Complete;
            }
            found.facts.later_sends = self.later_sends(scope, &record);
        }
        let communicator = &mut self.process.communicators[scope];
        let is_outgoing = [operation::SEND, operation::LOCK].contains(&kind);
        let queue = if is_outgoing { &mut communicator.sends } else { &mut communicator.receives };
        queue.get_or_insert_default().push(found);
        Ok(())
    }
}
