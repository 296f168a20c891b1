//! Threads, and the operations of their calls, of requests and of scopes.

use super::lists::{list, list_at, part};
use crate::recorder_table::{self as table, Operation, flag, usage};
use crate::runtime::Result;
use crate::runtime::model::ThreadFacts;
use crate::runtime::recorded::operations::Posted;
use crate::runtime::recorded::scan::{Named, Scan};

pub fn add_thread(scan: &mut Scan, record: u64) -> Result<()> {
    let (memory, call) = (scan.memory, at!(record, Thread.call));
    let tid = memory.i32(at!(record, Thread.tid))?;
    if tid == 0 {
        return Ok(());
    }
    scan.process.threads.push(ThreadFacts {
        tid,
        call: scan.call(at!(call, Call.function), 2)?,
        untracked: (scan.long(at!(record, Thread.untracked_poll_at))? == scan.process.progress).into(),
        site: scan.long(at!(call, Call.site))?,
        polls: scan.long(at!(record, Thread.polls))?,
    });
    let named_at = scan.long(at!(call, Call.named_at))?;
    let is_awaited = match memory.u32(at!(call, Call.usage))? {
        usage::WAITING => true,
        usage::POLLING => false,
        usage::POLLED if named_at == scan.process.progress => false,
        _ => return Ok(()),
    };
    let (null, named) =
        (scan.long(at!(scan.table, Table.null_request))?, Named { tid, is_awaited, named_at, is_found: false });
    list(memory, at!(call, Call.handles))?.try_for_each(|handle| scan.name_request(scan.long(handle)?, null, named))
}

/// `None` if the record is free.
fn posted(scan: &Scan, at: u64) -> Result<Option<Posted>> {
    let memory = scan.memory;
    let kind = memory.u32(at!(at, Operation.kind))?;
    if kind == 0 {
        return Ok(None);
    }
    let record = Operation {
        kind,
        flags: memory.uint(at!(at, Operation.flags), 2)? as u16,
        function: scan.call(at!(at, Operation.function), 2)?,
        peer: memory.i32(at!(at, Operation.peer))?,
        tag: memory.i32(at!(at, Operation.tag))?,
        scope: memory.u32(at!(at, Operation.scope))?,
        poller: memory.i32(at!(at, Operation.poller))?,
        polled_at: scan.long(at!(at, Operation.polled_at))?,
        bytes: scan.long(at!(at, Operation.bytes))?,
        buffer: scan.long(at!(at, Operation.buffer))?,
        site: scan.long(at!(at, Operation.site))?,
        order: scan.long(at!(at, Operation.order))?,
        serial: scan.long(at!(at, Operation.serial))?,
    };
    let waiter = if record.polled_at == scan.process.progress { record.poller } else { 0 };
    Ok(Some(Posted { record, scope: scan.scopes.get(&record.scope.into()).copied(), waiter, ..Posted::default() }))
}

/// `waiter` is 0 for an outer call, whose thread does not wait for it now.
fn of_call(scan: &Scan, call: u64, waiter: i32, all: &mut Vec<Posted>) -> Result<()> {
    if scan.call(at!(call, Call.function), 2)? == 0 {
        return Ok(());
    }
    for index in 0..scan.memory.uint(at!(call, Call.operation_count), 2)?.min(2) {
        let found = posted(scan, at!(call, Call.operations) + index * size_of::<Operation>() as u64)?;
        all.extend(found.map(|found| Posted { waiter, is_awaited: waiter != 0, ..found }));
    }
    Ok(())
}

pub fn of_thread(scan: &Scan, record: u64, all: &mut Vec<Posted>) -> Result<()> {
    let (tid, innermost) = (scan.memory.i32(at!(record, Thread.tid))?, at!(record, Thread.call));
    if tid == 0 {
        return Ok(());
    }
    of_call(scan, innermost, tid, all)?;
    let is_in_call = scan.call(at!(innermost, Call.function), 2)? != 0;
    for outer in list(scan.memory, part!(scan, record, outer_calls))? {
        if !is_in_call || scan.long(at!(outer, Call.frame))? != scan.long(at!(innermost, Call.frame))? {
            of_call(scan, outer, 0, all)?;
        }
    }
    all.extend(posted(scan, at!(record, Thread.probe))?.filter(|probe| probe.waiter != 0));
    Ok(())
}

pub fn of_requests(scan: &mut Scan, all: &mut Vec<Posted>) -> Result<()> {
    for record in list_at(scan.memory, at!(scan.table, Table.requests))? {
        let Some(found) = posted(scan, at!(record, Request.operation))? else { continue };
        let handle = scan.long(at!(record, Request.handle))?;
        // A poll marks only one of the two.
        if found.record.has(flag::PAIRED) && found.waiter != 0 {
            let named = Named { tid: found.waiter, is_awaited: false, named_at: u64::MAX, is_found: true };
            scan.named.entry(handle).or_insert(named);
        }
        all.push(Posted { handle, ..found });
    }
    Ok(())
}

/// `waits` are the calls' waits for epochs.
pub fn of_scope(scan: &Scan, record: u64, waits: &[Posted], all: &mut Vec<Posted>) -> Result<()> {
    for at in list(scan.memory, part!(scan, record, epochs))?.chain(list(scan.memory, part!(scan, record, buffered))?) {
        let Some(found) = posted(scan, at)? else { continue };
        let is_for_it = |wait: &&Posted| {
            wait.is_awaited && wait.scope == found.scope && found.record.is_epoch_of(wait.record.peer, wait.record.tag)
        };
        all.push(waits.iter().find(is_for_it).map_or(found, |wait| Posted {
            waiter: wait.waiter,
            is_awaited: true,
            ..found
        }));
    }
    Ok(())
}
