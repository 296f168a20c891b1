//! The recorder's table, read as one more runtime.

use super::memory::{MAX_ITEMS, Memory, followable};
use super::model::{self, Capabilities, Communicator, Kind, OperationFlags, Phase, Process, Status};
use super::{Error, Result};
use crate::ranks::RankList;
use crate::recorder_table::{self as table, gap};
use std::collections::{BTreeMap, HashMap};
use std::mem::offset_of;
use std::rc::Rc;

const UNKNOWN_COMMUNICATOR: &str = "a communicator made by a call that the recorder does not know is not listed";

/// The address of a field of the record at `$base`.
macro_rules! at {
    ($base:expr, $record:ident.$($field:ident).+) => {
        $base + offset_of!(table::$record, $($field).+) as u64
    };
}

// After the macro, which it uses.
mod operations;

pub struct Recorded {
    table: u64,
}

impl Recorded {
    pub fn at(table: u64) -> Self {
        Self { table }
    }

    pub fn scan(&self, memory: &Memory) -> Result<Process> {
        let (table, process) = (self.table, self.header(memory)?);
        let (scopes, handles, traffic) = Default::default();
        let version = memory.u32(at!(table, Table.version))?;
        let mut scan = Scan { memory, table, version, process, scopes, handles, traffic };
        if scan.process.phase != Phase::NotStarted {
            scan.each(at!(self.table, Table.threads), size_of::<table::ThreadRecord>(), Scan::thread)?;
            scan.each(at!(self.table, Table.scopes), offset_of!(table::Scope, last_failed_collective), Scan::scope)?;
            scan.freed()?;
        }
        if scan.process.phase == Phase::Finished {
            scan.free_all();
        } else if scan.process.phase != Phase::NotStarted {
            scan.each(at!(self.table, Table.peers), size_of::<table::Peer>(), Scan::peer)?;
            scan.operations()?;
        }
        for ((index, ..), traffic) in scan.traffic {
            scan.process.communicators[index].traffic.push(traffic);
        }
        let mut index = 0;
        scan.process.communicators.retain(|communicator| {
            index += 1;
            scan.handles.get(&communicator.handle) == Some(&(index - 1)) || is_in_use(communicator)
        });
        for communicator in &mut scan.process.communicators {
            for queue in [&mut communicator.sends, &mut communicator.receives].into_iter().flatten() {
                queue.sort_unstable_by_key(|operation| operation.sequence);
            }
            communicator.collectives.sort_by_key(|collective| (collective.number, collective.pending == 0));
            communicator.collectives.dedup_by_key(|collective| collective.number);
        }
        Ok(scan.process)
    }

    /// All but the threads and communicators.
    pub fn header(&self, memory: &Memory) -> Result<Process> {
        let base = self.table;
        if memory.uint(at!(base, Table.magic), 8)? != table::MAGIC {
            return Err(Error::Damaged("the recorder's table has the wrong magic number"));
        }
        if !(1..=table::VERSION).contains(&memory.u32(at!(base, Table.version))?) {
            return Err(Error::Unrecorded("it is of another version; use the mpiq that started the job"));
        }
        let gaps = memory.u32(at!(base, Table.gaps))?;
        for (gap, reason) in [
            (gap::UNKNOWN_ABI, "its table is incomplete, as this MPI's binary interface is not one that it knows"),
            (gap::OUT_OF_MEMORY, "its table is incomplete, as it ran out of memory"),
            (gap::ABANDONED_CALL, "its table is incomplete, as an error handler jumped out of an MPI call"),
        ] {
            if gaps & gap != 0 {
                return Err(Error::Unrecorded(reason));
            }
        }
        let mut process = Process::new(
            match memory.u32(at!(base, Table.abi))? {
                table::abi::MPICH => "recorder (MPICH ABI)",
                table::abi::OPEN_MPI => "recorder (Open MPI ABI)",
                table::abi::STANDARD => "recorder (standard ABI)",
                _ => "recorder",
            },
            &[],
        );
        process.phase = match memory.u32(at!(base, Table.phase))? {
            0 => return Ok(process),
            table::phase::HELD => Phase::Held,
            table::phase::RUNNING => Phase::Running,
            table::phase::FINALIZING => Phase::Finalizing,
            table::phase::FINISHED => Phase::Finished,
            _ => return Err(Error::Damaged("the recorder's table is in no known phase")),
        };
        if gaps & gap::UNKNOWN_COMMUNICATOR != 0 {
            process.notes.push(UNKNOWN_COMMUNICATOR.into());
        }
        process.capabilities = Capabilities::PROGRESS_COUNT | Capabilities::BLOCKING_SENDS | Capabilities::RECORDED;
        process
            .capabilities
            .set(Capabilities::ONE_THREAD_AT_A_TIME, memory.u32(at!(base, Table.thread_multiple))? == 0);
        process.world = Some((memory.size(at!(base, Table.world_rank))?, memory.size(at!(base, Table.world_size))?));
        process.progress = memory.uint(at!(base, Table.progress), 8)?;
        let names = address(memory, at!(base, Table.call_names))?;
        for index in 1..u64::from(memory.u32(at!(base, Table.call_count))? as u16) {
            let mut name = [0; table::CALL_NAME_SIZE];
            memory.read(names + index * name.len() as u64, &mut name)?;
            process.calls.push(name);
        }
        Ok(process)
    }
}

/// One that the program has freed stays in the table for as long as an inactive request names it.
fn is_in_use(communicator: &Communicator) -> bool {
    [&communicator.sends, &communicator.receives].into_iter().flatten().any(|queue| !queue.is_empty())
        || communicator.collectives.iter().any(|collective| collective.pending != 0)
}

/// Addresses in the table are 64 bits wide on every machine.
fn address(memory: &Memory, field: u64) -> Result<u64> {
    followable(memory.uint(field, 8)?)
}

struct Scan<'a> {
    memory: &'a Memory<'a>,
    table: u64,
    version: u32,
    process: Process,
    /// From a scope's address to its index among the communicators.
    scopes: HashMap<u64, usize>,
    /// The same from its handle, unless the program has freed it.
    handles: HashMap<u64, usize>,
    /// By that index, the peer, and the class of tags.
    traffic: BTreeMap<(usize, i32, u32), model::Traffic>,
}

impl Scan<'_> {
    /// `least_size` is as much of each record as `visit` reads.
    fn each(
        &mut self,
        pool: u64,
        least_size: usize,
        mut visit: impl FnMut(&mut Self, u64) -> Result<()>,
    ) -> Result<()> {
        let memory = self.memory;
        let (size, mut left) = (memory.uint(at!(pool, Pool.record_size), 8)?, memory.uint(at!(pool, Pool.used), 8)?);
        if left > MAX_ITEMS || !(least_size as u64..1 << 20).contains(&size) {
            return Err(Error::Damaged("a pool of the recorder's has an absurd size"));
        }
        for chunk in 0.. {
            let count = left.min(table::FIRST_CHUNK << chunk);
            if count == 0 {
                break;
            }
            let records = address(memory, at!(pool, Pool.chunks) + 8 * chunk)?;
            (0..count).try_for_each(|index| visit(self, records + index * size))?;
            left -= count;
        }
        Ok(())
    }

    fn call(&self, field: u64, width: u64) -> Result<model::CallIndex> {
        let call = self.memory.uint(field, width)?;
        if call < self.process.calls.len() as u64 {
            Ok(call as u16)
        } else {
            Err(Error::Damaged("a record names no known call"))
        }
    }

    fn thread(&mut self, record: u64) -> Result<()> {
        let (memory, tid) = (self.memory, self.memory.i32(at!(record, ThreadRecord.tid))?);
        if tid != 0 {
            self.process.threads.push(model::ThreadFacts {
                tid,
                call: self.call(at!(record, ThreadRecord.call), 2)?,
                untracked: memory.uint(at!(record, ThreadRecord.untracked), 2)? as u16,
                site: memory.uint(at!(record, ThreadRecord.site), 8)?,
                polls: memory.uint(at!(record, ThreadRecord.polls), 8)?,
            });
        }
        Ok(())
    }

    fn freed(&mut self) -> Result<()> {
        if self.version < 2 {
            return Ok(());
        }
        let (memory, count) = (self.memory, self.memory.uint(at!(self.table, Table.freed_count), 8)?);
        for slot in 0..count.min(table::FREED as u64) {
            let entry = at!(self.table, Table.freed) + slot * size_of::<table::Freed>() as u64;
            let identity = memory.uint(at!(entry, Freed.identity), 8)?;
            let collective_count = memory.uint(at!(entry, Freed.collective_count), 8)?;
            self.process.freed.extend((identity != 0).then_some(model::FreedFacts { identity, collective_count }));
        }
        let is_whole = self.process.freed.len() as u64 == count;
        self.process.freed_list = if is_whole { model::FreedList::All } else { model::FreedList::Newest };
        Ok(())
    }

    /// `MPI_Finalize` frees whatever is left.
    fn free_all(&mut self) {
        for Communicator { identity, collective_count, .. } in std::mem::take(&mut self.process.communicators) {
            self.process.freed.push(model::FreedFacts { identity, collective_count });
        }
    }

    fn group(&self, group: u64) -> Result<Rc<RankList>> {
        let memory = self.memory;
        let size = memory.size(at!(group, Group.size))?;
        Ok(Rc::new(match address(memory, at!(group, Group.list))? {
            0 => RankList::strided(memory.i32(at!(group, Group.first))?, size, memory.i32(at!(group, Group.stride))?),
            list => (0..u64::from(size))
                .map(|index| Ok(memory.i32(list + 4 * index)?.try_into().ok()))
                .collect::<Result<_>>()?,
        }))
    }

    fn scope(&mut self, record: u64) -> Result<()> {
        let memory = self.memory;
        let kind = match memory.u32(at!(record, Scope.kind))? {
            0 => return Ok(()),
            table::scope::INTRA => Kind::Intra,
            table::scope::INTER => Kind::Inter,
            table::scope::WINDOW => Kind::Window,
            table::scope::FILE => Kind::File,
            _ => return Err(Error::Damaged("a recorded communicator is of no known kind")),
        };
        let (group, identity) = (self.group(at!(record, Scope.group))?, memory.uint(at!(record, Scope.identity), 8)?);
        let mut communicator = Communicator {
            handle: memory.uint(at!(record, Scope.handle), 8)?,
            context: identity,
            identity,
            kind,
            name: memory.string(at!(record, Scope.name), 128)?,
            rank: memory.u32(at!(record, Scope.rank))?,
            size: group.len(),
            group: Some(group),
            remote_group: (kind == Kind::Inter).then(|| self.group(at!(record, Scope.remote_group))).transpose()?,
            sends: Some(Vec::new()),
            receives: Some(Vec::new()),
            collective_count: memory.uint(at!(record, Scope.collective_count), 8)?,
            traffic_inexact: memory.u32(at!(record, Scope.inexact))? != 0,
            ..Communicator::default()
        };
        if self.version >= 2 {
            communicator.last_failed_collective = memory.uint(at!(record, Scope.last_failed_collective), 8)?;
        }
        if communicator.rank >= communicator.size {
            return Err(Error::Damaged("a communicator's rank is beyond its size"));
        }
        for slot in 0..table::HISTORY {
            let entry = at!(record, Scope.history) + (slot * size_of::<table::Collective>()) as u64;
            let number = memory.uint(at!(entry, Collective.number), 8)?;
            if (1..=communicator.collective_count).contains(&number) {
                let root = world_root(&communicator, memory.i32(at!(entry, Collective.root))?);
                let call = self.call(at!(entry, Collective.call), 4)?;
                communicator.collectives.push(model::Collective { number, root, call, ..Default::default() });
            }
        }
        if memory.u32(at!(record, Scope.freed))? == 0 {
            self.handles.insert(communicator.handle, self.process.communicators.len());
        }
        self.scopes.insert(record, self.process.communicators.len());
        self.process.communicators.push(communicator);
        Ok(())
    }

    fn tally(&self, tally: u64) -> Result<model::Tally> {
        let sum = |field| self.memory.uint(field, 8);
        Ok(model::Tally {
            count: sum(at!(tally, Tally.count))?,
            tags: sum(at!(tally, Tally.tags))?,
            squares: sum(at!(tally, Tally.squares))?,
        })
    }

    fn peer(&mut self, record: u64) -> Result<()> {
        let memory = self.memory;
        let scope = memory.uint(at!(record, Peer.scope), 8)?;
        let Some(&index) = self.scopes.get(&scope) else { return Ok(()) };
        let rank = memory.size(at!(record, Peer.rank))? as i32;
        let world_peer = model::world_rank(self.process.communicators[index].peers(), rank)?;
        let classes = table::TAG_CLASSES as u32;
        for class in 0..classes {
            let entry = at!(record, Peer.classes) + u64::from(class) * size_of::<table::Class>() as u64;
            let (sent, received) = (self.tally(at!(entry, Class.sent))?, self.tally(at!(entry, Class.received))?);
            if sent.count != 0 || received.count != 0 {
                let (last_tag, last_bytes) =
                    (memory.i32(at!(entry, Class.last_tag))?, memory.uint(at!(entry, Class.last_bytes), 8)?);
                let traffic = model::Traffic { sent, received, last_bytes, last_tag, world_peer, class, classes };
                self.traffic.insert((index, rank, class), traffic);
            }
        }
        Ok(())
    }
}

fn world_root(communicator: &Communicator, root: i32) -> i32 {
    let world = match root {
        table::ROOT => communicator.group.as_ref().and_then(|group| group.get(communicator.rank)),
        _ => u32::try_from(root).ok().and_then(|root| communicator.peers()?.get(root)),
    };
    world.map_or(model::UNKNOWN, |world| world as i32)
}

/// Adds what only the MPI's own lists know: unexpected messages, and which requests have matched.
pub fn add_native(process: &mut Process, native: Option<Process>) {
    let natives = native.into_iter().flat_map(|native| native.communicators);
    let mut natives: HashMap<_, _> = natives.map(|native| (native.handle, native)).collect();
    for communicator in &mut process.communicators {
        let Some(native) = natives.remove(&communicator.handle) else { continue };
        communicator.unexpected = native.unexpected.map(|mut messages| {
            messages.retain(|message| !message.facts.flags.contains(OperationFlags::COLLECTIVE));
            messages
        });
        let begun = [native.sends, native.receives]
            .into_iter()
            .flatten()
            .flatten()
            .filter(|native| native.status != Status::Pending);
        let mut begun: HashMap<_, _> = begun.map(|native| (native.facts.request, native)).collect();
        for recorded in [&mut communicator.sends, &mut communicator.receives].into_iter().flatten().flatten() {
            if let Some(native) = begun.remove(&recorded.facts.request) {
                (recorded.status, recorded.actual) = (native.status, native.actual);
            }
        }
    }
    if process.communicators.iter().all(|communicator| communicator.unexpected.is_none())
        && process.phase != Phase::Finished
    {
        process.notes.push("unexpected messages are kept inside the MPI library, where they cannot be read".into());
    }
}
