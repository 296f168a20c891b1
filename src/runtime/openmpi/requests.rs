//! Sends and receives, from the two pools that hold them.

use super::communicators::Communicators;
use super::layout::Layout;
use crate::runtime::memory::{MAX_ITEMS, Memory, length};
use crate::runtime::model::{CallIndex, Operation, OperationFlags, QueueKind, Status};
use crate::runtime::{Error, Result, awaited};

/// By tag, from -10 down.
pub const COLLECTIVES: [&str; 17] = [
    "MPI_Allgather",
    "MPI_Allgatherv",
    "MPI_Allreduce",
    "MPI_Alltoall",
    "MPI_Alltoallv",
    "MPI_Alltoallw",
    "MPI_Barrier",
    "MPI_Bcast",
    "MPI_Exscan",
    "MPI_Gather",
    "MPI_Gatherv",
    "MPI_Reduce",
    "MPI_Reduce_scatter",
    "MPI_Reduce_scatter_block",
    "MPI_Scan",
    "MPI_Scatter",
    "MPI_Scatterv",
];

const ACTIVE: i32 = 2;
/// Of `ompi_request_t`: I/O, generalized, one-sided and partitioned.
const UNQUEUED_TYPES: [i32; 4] = [1, 2, 3, 8];
/// A non-blocking collective, and the making of a communicator.
const COLLECTIVE_TYPES: [i32; 2] = [4, 7];
const SEND: i32 = 1;
const RECEIVE: i32 = 2;
pub const PROBE: i32 = 4;
const MATCHED_PROBE: i32 = 6;
const SYNCHRONOUS: i32 = 0;
const BUFFERED: i32 = 2;
/// Both `MPI_ANY_SOURCE` and `MPI_ANY_TAG`.
const ANY: i32 = -1;
const PROC_NULL: i32 = -2;

/// An operation from Open MPI's own constants, in which tags below -1 are internal.
pub fn operation(request: u64, peer: i32, tag: i32, bytes: u64, buffer: u64) -> Operation {
    let mut operation = Operation::new(request, peer, (tag != ANY).then_some(tag), bytes, buffer);
    if tag < ANY {
        operation.facts.flags |= OperationFlags::COLLECTIVE;
        operation.facts.call = if (-26..=-10).contains(&tag) { (-9 - tag) as CallIndex } else { 0 };
    }
    operation
}

pub fn read_pools(layout: &Layout, memory: &Memory, communicators: &mut Communicators) -> Result<()> {
    for pool in [layout.send_pool, layout.receive_pool] {
        each_item(layout, memory, pool, |request| add(layout, memory, communicators, request))?;
    }
    Ok(())
}

fn each_item(layout: &Layout, memory: &Memory, pool: u64, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
    let (fields, opal) = (&layout.pool, &layout.opal);
    let mut chunks = Vec::new();
    opal.walk(memory, pool + fields.chunks, |chunk| {
        chunks.push(chunk);
        Ok(())
    })?;
    let word = |field| memory.word(pool + field);
    let (mut left, per_chunk, alignment) = (word(fields.allocated)?, word(fields.per_chunk)?, word(fields.alignment)?);
    let (size, class) = (word(fields.item_size)?, word(fields.class)?);
    let sane =
        alignment.is_power_of_two() && alignment <= 1 << 16 && (layout.request.sequence..1 << 20).contains(&size);
    if !sane || left > MAX_ITEMS || per_chunk > MAX_ITEMS {
        return Err(Error::Damaged("a pool of requests has an absurd size"));
    }
    let damaged = Error::Damaged("a pool of requests does not add up");
    // Chunks store no count. Only the first has a size of its own, and a full pool's last is cut.
    let is_full = word(fields.limit)? == left;
    for (index, chunk) in chunks.iter().enumerate() {
        let later = (chunks.len() - 1 - index) as u64;
        let least = left.saturating_sub(later * per_chunk);
        let (least, most) = match index {
            0 if is_full && later > 0 => (least, left.saturating_sub((later - 1) * per_chunk + 1)),
            0 => (least, least),
            _ => (left.min(per_chunk), left.min(per_chunk)),
        };
        let first = (chunk + opal.pool_item_size).next_multiple_of(alignment);
        for position in 0..most {
            let item = first + position * size.next_multiple_of(alignment);
            if memory.word(item + opal.object_class)? != class {
                if position < least {
                    return Err(damaged);
                }
                break;
            }
            visit(item)?;
            left -= 1;
        }
    }
    if left == 0 { Ok(()) } else { Err(damaged) }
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

/// `None` if there is no request at the address.
pub fn recognise(layout: &Layout, memory: &Memory, request: u64) -> Result<Option<awaited::Request>> {
    if !layout.opal.descends_from(memory, request, "ompi_request_t")? {
        return Ok(None);
    }
    // Its type is the first field after those of a pool's item.
    let kind = memory.i32(request + layout.opal.pool_item_size)?;
    Ok(Some(if memory.word(request + layout.request.complete)? == 1 {
        awaited::Request::Plain
    } else if UNQUEUED_TYPES.contains(&kind) {
        awaited::Request::Other
    } else if COLLECTIVE_TYPES.contains(&kind) {
        awaited::Request::OtherOrCollective
    } else {
        awaited::Request::Plain
    }))
}
