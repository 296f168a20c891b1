//! MPICH with ch4 and no debugger lists, read from its pools with a layout learned from the library.

pub mod layout;
pub mod pools;
pub mod requests;

pub use layout::ANCHOR;

use super::communicators::{Communicators, WORLD_HANDLE};
use super::layout::{Datatypes, INDEX_BITS};
use super::requests::{REQUEST_KIND, collective_names};
use crate::runtime::matching::{ch4, ucx};
use crate::runtime::memory::Memory;
use crate::runtime::model::{Capabilities, Phase, Process, QueueKind};
use crate::runtime::{Error, Lookup, Result, Runtime, awaited};
use layout::{Pools, Variables};
use pools::{COMMUNICATOR_KIND, Pool, REFERENCES};
use requests::{Requests, Unlisted};

const THREAD_MULTIPLE: i32 = 3;
const WORLD_MODEL_FINALIZED: i32 = 2;
/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
const BUILT_IN_COMMUNICATORS: u64 = 2;

struct Pooled {
    anchor: u64,
    variables: Variables,
    communicator: layout::Communicator,
    request: layout::Request,
    communicators: Pool,
    requests: Pool,
    further_requests: Option<u64>,
    datatypes: Datatypes,
    alone: Option<ch4::SelfLists>,
    within_node: Option<ch4::NodeLists>,
    network: Option<ucx::mpich::Network>,
}

pub(in crate::runtime) fn open(lookup: Lookup, anchor: u64) -> Result<Box<dyn Runtime>> {
    let learned = || {
        let all = Pools::as_learned(&lookup)?;
        let pool = |offset| pools::fields(&all, anchor + offset);
        Some(Pooled {
            anchor,
            variables: Variables::as_learned(&lookup)?,
            communicator: layout::Communicator::as_learned(&lookup)?,
            request: layout::Request::as_learned(&lookup)?,
            communicators: Pool {
                fields: pool(all.communicators),
                kind: COMMUNICATOR_KIND,
                block_length: all.communicator_block,
            },
            requests: Pool { fields: pool(all.requests), kind: REQUEST_KIND, block_length: all.request_block },
            further_requests: all.further_requests.map(|offset| anchor + offset),
            datatypes: Datatypes {
                pool: pool(all.datatypes),
                direct: all.direct_datatypes.map(|offset| anchor + offset),
                size: all.datatype_size,
                size_width: 8,
                index_bits: INDEX_BITS,
            },
            alone: ch4::SelfLists::as_learned(&lookup),
            within_node: ch4::NodeLists::as_learned(&lookup),
            network: ucx::mpich::Network::as_learned(&lookup),
        })
    };
    Ok(Box::new(learned().ok_or(Error::Unlearned("MPICH"))?))
}

impl Pooled {
    fn variable(&self, memory: &Memory, offset: Option<u64>) -> Result<Option<i32>> {
        offset.map(|offset| memory.i32(self.anchor + offset)).transpose()
    }

    fn communicator_addresses(&self, memory: &Memory) -> Result<Vec<u64>> {
        let (size, mut addresses) = (self.communicators.object_size(memory)?, Vec::new());
        for index in 0..BUILT_IN_COMMUNICATORS {
            let address = self.anchor + self.communicator.world + index * size;
            if memory.i32(address + REFERENCES)? <= 0 {
                continue;
            } else if memory.uint(address, 4)? != WORLD_HANDLE + index {
                return Err(Error::Damaged("MPI_COMM_WORLD is not where it was learned to be"));
            }
            addresses.push(address);
        }
        Ok([addresses, self.communicators.objects_in_use(memory)?].concat())
    }

    fn read_queues(&self, requests: &mut Requests, process: &mut Process) -> Result<()> {
        let memory = requests.memory;
        if self.further_requests.map(|blocks| memory.word(blocks)).transpose()?.is_some_and(|blocks| blocks != 0) {
            process.notes.push(
                "no information on queues: this MPICH uses several virtual interfaces; `mpiq run` shows them".into(),
            );
            QueueKind::ALL.into_iter().for_each(|queue| requests.communicators.hide(queue, 0));
            return Ok(());
        }
        self.alone.iter().try_for_each(|lists| lists.read(self.anchor, requests))?;
        let node_receives = self.within_node.map_or(Ok(0), |lists| lists.read(self.anchor, requests))?;
        let over_ucx = self.network.map_or(Ok(None), |network| network.read(self.anchor, requests, process))?;
        process.capabilities |= Capabilities::BLOCKING_SENDS;
        process.capabilities.set(Capabilities::UNORDERED_RECEIVES, node_receives > 0 && over_ucx > Some(0));
        let node_size = self.variable(memory, self.variables.node_size)?;
        let is_on_one_node = node_size.is_some() && node_size == self.variable(memory, self.variables.job_size)?;
        if over_ucx.is_some() || (is_on_one_node && self.within_node.is_some()) {
            return requests.add_the_rest(Unlisted::HasMatched);
        }
        process.notes.push(
            "receives from other nodes and unexpected messages are matched inside the network library; `mpiq run` shows receives".into(),
        );
        requests.communicators.hide(QueueKind::Unexpected, 0);
        requests.add_the_rest(Unlisted::MayBePosted)
    }
}

impl Runtime for Pooled {
    fn scan(&self, memory: &Memory) -> Result<Process> {
        let mut process = Process::new("MPICH (ch4, learned layout)", &collective_names());
        let addresses = self.communicator_addresses(memory)?;
        let (fields, rank_map) = (self.communicator.fields(), self.communicator.rank_map());
        let world_model = self.variable(memory, self.variables.world_model_state)?;
        let has_world = addresses.first() == Some(&(self.anchor + self.communicator.world));
        process.phase = match world_model {
            Some(WORLD_MODEL_FINALIZED) if addresses.is_empty() => Phase::Finished,
            Some(1) if addresses.is_empty() => Phase::Finalizing,
            // Without `MPI_Init`, other communicators are a session's.
            Some(0) if has_world && addresses.len() as u64 <= BUILT_IN_COMMUNICATORS => Phase::NotStarted,
            _ if addresses.is_empty() => Phase::NotStarted,
            _ => Phase::Running,
        };
        if process.phase != Phase::Running {
            return Ok(process);
        }
        let level = self.variable(memory, self.variables.thread_level)?.filter(|_| world_model == Some(1));
        process
            .capabilities
            .set(Capabilities::ONE_THREAD_AT_A_TIME, level.is_some_and(|level| level < THREAD_MULTIPLE));
        let communicators = Communicators::read(&fields, Some(&rank_map), memory, &addresses)?;
        process.world = communicators.world();
        let unclaimed = self.requests.objects_in_use(memory)?.into_iter().collect();
        let of_sessions = || self.variables.job_size.map_or(Ok(0), |offset| memory.size(self.anchor + offset));
        let job_size = process.world.map_or_else(of_sessions, |(_, size)| Ok(size))?;
        let mut requests = Requests {
            memory,
            fields: &self.request,
            datatypes: &self.datatypes,
            communicators,
            job_size,
            unclaimed,
            unplaced: Vec::new(),
        };
        self.read_queues(&mut requests, &mut process)?;
        process.unplaced = requests.unplaced;
        process.communicators = requests.communicators.into_visible();
        Ok(process)
    }

    fn request(&self, memory: &Memory, address: u64) -> Result<Option<awaited::Request>> {
        requests::recognise(&self.request, memory, address)
    }

    fn handle_in(&self, memory: &Memory, array: u64, index: u64) -> Result<Option<u64>> {
        self.requests.object(memory, memory.u32(array + 4 * index)?)
    }
}
