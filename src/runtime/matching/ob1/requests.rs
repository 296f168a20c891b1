//! Sends and receives, from the two pools that hold them.

use crate::runtime::Result;
use crate::runtime::memory::{Memory, length};
use crate::runtime::model::{OperationFlags, QueueKind, Status};
use crate::runtime::openmpi::communicators::Communicators;
use crate::runtime::openmpi::layout::Layout;
use crate::runtime::openmpi::pools::each_item;
use crate::runtime::openmpi::requests::{ACTIVE, BUFFERED, SYNCHRONOUS, operation};

const SEND: i32 = 1;
const RECEIVE: i32 = 2;
pub const PROBE: i32 = 4;
const MATCHED_PROBE: i32 = 6;
const PROC_NULL: i32 = -2;

pub fn read_pools(layout: &Layout, memory: &Memory, communicators: &mut Communicators) -> Result<()> {
    for pool in [layout.send_pool, layout.receive_pool] {
        each_item(layout, memory, pool, |request| add(layout, memory, communicators, request))?;
    }
    Ok(())
}

/// Adds a request to its communicator, if it is a send, receive or blocking probe under way.
pub fn add(layout: &Layout, memory: &Memory, communicators: &mut Communicators, request: u64) -> Result<()> {
    let fields = &layout.request;
    let (int, word) = (|field| memory.i32(request + field), |field| memory.word(request + field));
    if int(fields.state)? != ACTIVE {
        return Ok(());
    }
    // 0 is pending and 1 complete; anything else points to whoever waits for it.
    let (kind, peer, completion) = (int(fields.kind)?, int(fields.peer)?, word(fields.complete)?);
    let complete = completion == 1;
    let is_probe = [PROBE, MATCHED_PROBE].contains(&kind) && !complete;
    if !(is_probe || [SEND, RECEIVE].contains(&kind)) || peer == PROC_NULL || (complete && int(fields.cancelled)? != 0)
    {
        return Ok(());
    }
    let bytes = match kind {
        SEND => length(word(fields.send_bytes)?, 1)?,
        RECEIVE => length(
            word(fields.count)?,
            memory.word(memory.pointer(request + fields.datatype)? + fields.datatype_size)?,
        )?,
        _ => 0,
    };
    let mut operation = operation(request, peer, int(fields.tag)?, bytes, word(fields.buffer)?);
    operation.sequence = memory.uint(request + fields.sequence, 8)?;
    operation.facts.flags.set(OperationFlags::PROBE, is_probe);
    operation.facts.flags.set(OperationFlags::AWAITED, completion > 1);
    if kind == SEND {
        operation.facts.flags.set(OperationFlags::SYNCHRONOUS, int(fields.send_mode)? == SYNCHRONOUS);
        operation.facts.flags.set(OperationFlags::BUFFERED, int(fields.send_mode)? == BUFFERED);
    } else if int(fields.source)? >= 0 {
        operation.status = Status::Matched;
        let bytes = word(if complete { fields.received } else { fields.incoming_bytes })?;
        operation.matched(int(fields.source)?, int(fields.matched_tag)?, bytes);
    }
    if complete {
        operation.status = Status::Complete;
    }
    let queue = if kind == SEND { QueueKind::Sends } else { QueueKind::Receives };
    communicators.add_operation(queue, memory.pointer(request + fields.communicator)?, operation)
}
