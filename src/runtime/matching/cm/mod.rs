//! Open MPI's pml cm, as far as its own requests go. The network library does the matching.
//!
//! No ordinary build has DWARF for these requests. Their layouts follow from the base classes.

mod ofi;

use crate::runtime::memory::{Memory, length};
use crate::runtime::model::{Capabilities, Operation, OperationFlags, Process, QueueKind, UNKNOWN};
use crate::runtime::openmpi::communicators::Communicators;
use crate::runtime::openmpi::layout::Layout;
use crate::runtime::openmpi::pools::each_item;
use crate::runtime::openmpi::requests::{ACTIVE, BUFFERED, SYNCHRONOUS, operation};
use crate::runtime::stacks::Stacks;
use crate::runtime::{Error, Lookup, Result};
use ofi::Ofi;

/// After the base request.
const KIND: u64 = 8;
const COMMUNICATOR: u64 = 16;
const CONVERTOR: u64 = 32;
/// Persistent and buffered requests are heavy, and keep their arguments.
const HEAVY_SEND: i32 = 0;
const THIN_SEND: i32 = 1;
const HEAVY_RECEIVE: i32 = 2;
const THIN_RECEIVE: i32 = 3;
/// After a heavy request's buffer and count.
const PEER: u64 = 16;
const TAG: u64 = 20;

struct Scan<'a> {
    layout: &'a Layout,
    memory: &'a Memory<'a>,
    communicators: &'a mut Communicators,
    ofi: Ofi,
    /// Fields of a convertor, which describes a message's data.
    bytes: u64,
    buffer: u64,
}

pub fn read(layout: &Layout, memory: &Memory, communicators: &mut Communicators, process: &mut Process) -> Result<()> {
    let Some(ofi) = Ofi::find(memory) else {
        process.notes.push(
            "no information on queues: pml cm is read only over libfabric; start the job with `mpiq run -- mpiexec ...`".into(),
        );
        return Ok(());
    };
    let lookup = Lookup::new(memory.target(), layout.state);
    let (bytes, buffer) =
        (lookup.need("opal_convertor_t", "local_size")?, lookup.need("opal_convertor_t", "pBaseBuf")?);
    let mut scan = Scan { layout, memory, communicators, ofi, bytes, buffer };
    for pool in [layout.send_pool, layout.receive_pool] {
        each_item(layout, memory, pool, |request| scan.add_pooled(request))?;
    }
    let stacks = Stacks::find(memory)?;
    stacks.places(ofi::REQUEST_SIZE).try_for_each(|place| scan.add_if_blocking_receive(place))?;
    stacks.note_gaps("blocking receives", process);
    communicators.sort_queues();
    process.capabilities |= Capabilities::UNORDERED_RECEIVES;
    process.notes.push(
        "pml cm keeps no unexpected messages, no blocking sends, and no peer or tag of most other sends; `mpiq run` shows sends".into(),
    );
    Ok(())
}

impl Scan<'_> {
    fn is_under_way(&self, request: u64) -> Result<bool> {
        let fields = &self.layout.request;
        Ok(self.memory.i32(request + fields.state)? == ACTIVE && self.memory.word(request + fields.complete)? != 1)
    }

    fn add_pooled(&mut self, request: u64) -> Result<()> {
        let (memory, opal) = (self.memory, &self.layout.opal);
        if !self.is_under_way(request)? {
            return Ok(());
        }
        let unknown = || Error::Missing("a known layout of mca_pml_cm_request_t".into());
        let own = request + opal.size_as(memory, request, "ompi_request_t")?.ok_or_else(unknown)?;
        let (communicator, convertor) = (memory.pointer(own + COMMUNICATOR)?, own + CONVERTOR);
        let rest = convertor + opal.size_as(memory, convertor, "opal_convertor_t")?.ok_or_else(unknown)?;
        let with_arguments =
            |at| Ok::<_, Error>(operation(request, memory.i32(at + PEER)?, memory.i32(at + TAG)?, 0, 0));
        let kind = memory.i32(own + KIND)?;
        // A send's mode comes before the rest.
        let (queue, mut found) = match kind {
            HEAVY_SEND => (QueueKind::Sends, with_arguments(rest + 8)?),
            THIN_SEND => (QueueKind::Sends, Operation::without_tag(request, UNKNOWN, 0, 0)),
            HEAVY_RECEIVE => (QueueKind::Receives, with_arguments(rest)?),
            THIN_RECEIVE => {
                // The receive of a claimed message leaves this part as it was.
                let receive = self
                    .ofi
                    .receive(self.layout, memory, rest)?
                    .filter(|found| (found.owner, found.communicator) == (request, communicator));
                (
                    QueueKind::Receives,
                    receive.map_or(Operation::without_tag(request, UNKNOWN, 0, 0), |found| found.operation),
                )
            }
            _ => return Err(unknown()),
        };
        if queue == QueueKind::Sends {
            found.facts.flags.set(OperationFlags::SYNCHRONOUS, memory.i32(rest)? == SYNCHRONOUS);
            found.facts.flags.set(OperationFlags::BUFFERED, memory.i32(rest)? == BUFFERED);
        }
        self.add(queue, communicator, convertor, found)
    }

    fn add_if_blocking_receive(&mut self, place: u64) -> Result<()> {
        match self.ofi.receive(self.layout, self.memory, place)? {
            // What an earlier call has left behind may point anywhere.
            Some(found) if self.is_under_way(found.owner) == Ok(true) => {
                self.add(QueueKind::Receives, found.communicator, found.convertor, found.operation)
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, queue: QueueKind, communicator: u64, convertor: u64, mut found: Operation) -> Result<()> {
        found.bytes = length(self.memory.word(convertor + self.bytes)?, 1)?;
        found.buffer = self.memory.word(convertor + self.buffer)?;
        // Anything but 0 and 1 points to whoever waits for it.
        let completion = self.memory.word(found.facts.request + self.layout.request.complete)?;
        found.facts.flags.set(OperationFlags::AWAITED, completion > 1);
        self.communicators.add_operation(queue, communicator, found)
    }
}
