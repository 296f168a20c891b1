//! The recorder's operations.

use super::scan::{Scan, world_root};
use crate::recorder_table::{self as table, TAG_CLASSES, flag, operation};
use crate::runtime::model::{self, Operation, OperationFlags, Status};
use crate::runtime::{Error, Result};

const FLAGS: [(u16, OperationFlags); 6] = [
    (flag::SYNCHRONOUS, OperationFlags::SYNCHRONOUS),
    (flag::BUFFERED, OperationFlags::BUFFERED),
    (flag::DETACHED, OperationFlags::DETACHED),
    (flag::CLAIMED, OperationFlags::CLAIMED),
    (flag::EXCLUSIVE, OperationFlags::EXCLUSIVE),
    (flag::IN_BUFFER, OperationFlags::IN_BUFFER),
];

#[derive(Clone, Copy, Default)]
pub struct Posted {
    pub record: table::Operation,
    /// That of its request, or 0.
    pub handle: u64,
    /// Its index among the communicators. A flush has none.
    pub scope: Option<usize>,
    /// The thread that waits for it or polls it, or 0.
    pub waiter: i32,
    pub is_awaited: bool,
}

impl Scan<'_> {
    /// Adds the thread that has named its request. `None` if it is not under way.
    pub fn if_under_way(&mut self, mut posted: Posted) -> Result<Option<Posted>> {
        let record = posted.record;
        if let Some(named) = self.named.get_mut(&posted.handle).filter(|named| record.order <= named.named_at) {
            (named.is_found, posted.waiter, posted.is_awaited) =
                (true, named.tid, posted.is_awaited || named.is_awaited);
        }
        if record.kind == operation::NOTHING {
            return Ok(None);
        } else if let Some(scope) = posted.scope.filter(|_| record.has(flag::UNSTARTED)) {
            self.add_unstarted(scope, &record);
        }
        match posted.scope {
            _ if record.has(flag::INACTIVE) => Ok(None),
            None if record.kind != operation::FLUSH => Err(Error::Damaged("an operation has no communicator")),
            _ => Ok(Some(posted)),
        }
    }

    fn add_unstarted(&mut self, scope: usize, record: &table::Operation) {
        const MAX_LISTED: usize = 64;
        let (&table::Operation { site, tag, function, .. }, communicator) =
            (record, &mut self.process.communicators[scope]);
        if let Ok(world_peer) = model::world_rank(communicator.peers(), record.peer)
            && communicator.unstarted.len() < MAX_LISTED
        {
            let is_send = (record.kind == operation::SEND).into();
            communicator.unstarted.push(model::Unstarted { site, world_peer, tag, call: function, is_send });
        }
    }

    pub fn add_operations(&mut self, all: Vec<Posted>) -> Result<()> {
        let flush = all.iter().find(|posted| posted.record.kind == operation::FLUSH && posted.waiter != 0).copied();
        for mut posted in all {
            match flush {
                Some(Posted { waiter, is_awaited, .. }) if posted.record.has(flag::BUFFERED | flag::IN_BUFFER) => {
                    (posted.record.flags, posted.waiter, posted.is_awaited) = (flag::IN_BUFFER, waiter, is_awaited);
                }
                None if posted.record.has(flag::IN_BUFFER) => continue,
                _ => {}
            }
            self.add(posted)?;
        }
        for named in std::mem::take(&mut self.named).into_values().filter(|named| !named.is_found) {
            self.note_untracked(named.tid);
        }
        Ok(())
    }

    /// Where an operation's message is counted. Some peers have a single class of tags.
    pub fn traffic_key(&self, scope: usize, peer: i32, tag: i32) -> (usize, i32, u32) {
        let has_one_class = self.traffic.get(&(scope, peer, 0)).is_some_and(|traffic| traffic.classes == 1);
        (scope, peer, if has_one_class { 0 } else { tag as u32 % TAG_CLASSES as u32 })
    }

    /// How many messages of its class of tags have followed a send.
    fn later_sends(&self, scope: usize, send: &table::Operation) -> u32 {
        let traffic = self.traffic.get(&self.traffic_key(scope, send.peer, send.tag));
        traffic.map_or(0, |traffic| traffic.sent.count.saturating_sub(send.serial)).try_into().unwrap_or(u32::MAX)
    }

    fn add(&mut self, posted: Posted) -> Result<()> {
        let Posted { record, handle, scope: Some(scope), waiter, is_awaited } = posted else { return Ok(()) };
        let table::Operation { kind, function: call, peer, tag, serial, .. } = record;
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
        if !is_valid
            || [operation::FLUSH, operation::EPOCHS].contains(&kind)
            || (kind == operation::PROBE && waiter == 0)
        {
            return Ok(());
        }
        let mut found = Operation::new(handle, peer, (tag >= 0).then_some(tag), record.bytes, record.buffer);
        found.sequence = record.order;
        (found.facts.site, found.facts.waiter, found.facts.call) = (record.site, waiter, call);
        found.facts.flags = FLAGS.iter().filter(|(bit, _)| record.has(*bit)).map(|(_, flag)| *flag).collect();
        found.facts.flags.set(OperationFlags::AWAITED, is_awaited);
        found.facts.flags.set(OperationFlags::POLLED, waiter != 0 && !is_awaited);
        found.facts.flags.set(OperationFlags::PROBE, kind == operation::PROBE);
        found.facts.flags.set(OperationFlags::LOCK, kind == operation::LOCK);
        if record.has(flag::CLAIMED) {
            found.status = Status::Matched;
            found.matched(peer, tag, model::UNKNOWN_LENGTH);
        }
        found.place_in(communicator.peers())?;
        if kind == operation::SEND {
            if self.is_finished(handle)? && !record.has(flag::IN_BUFFER) {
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
