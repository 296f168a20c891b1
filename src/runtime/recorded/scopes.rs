//! Communicators, windows, files and the like, with their counts of traffic.

use super::scan::{Pool, Scan, Version, address};
use crate::ranks::RankList;
use crate::recorder_table::{self as table, TAG_CLASSES, purpose};
use crate::runtime::model::{self, Communicator, Kind, Purpose};
use crate::runtime::{Error, Result};
use std::mem::offset_of;
use std::rc::Rc;

impl Scan<'_> {
    pub fn scopes(&mut self) -> Result<()> {
        self.each(Pool::Scopes, Self::scope)?;
        if self.version != Version::First { self.freed() } else { Ok(()) }
    }

    pub fn peers(&mut self) -> Result<()> {
        self.each(Pool::DetailedPeers, |scan, record, _| scan.peer(record, TAG_CLASSES as u32))?;
        self.each(Pool::BriefPeers, |scan, record, _| scan.peer(record, 1))
    }

    fn freed(&mut self) -> Result<()> {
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
    pub fn free_all(&mut self) {
        let all = std::mem::take(&mut self.process.communicators).into_iter().enumerate();
        for (_, Communicator { identity, collective_count, .. }) in
            all.filter(|(index, _)| !self.freed_scopes.contains(index))
        {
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

    fn scope(&mut self, record: u64, reference: u64) -> Result<()> {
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
        if self.version != Version::First {
            self.add_later_fields(record, &mut communicator)?;
        }
        if communicator.rank >= communicator.size {
            return Err(Error::Damaged("a communicator's rank is beyond its size"));
        }
        self.add_history(record, &mut communicator)?;
        if memory.u32(at!(record, Scope.freed))? != 0 {
            self.freed_scopes.insert(self.process.communicators.len());
        }
        self.scopes.insert(reference, self.process.communicators.len());
        self.process.communicators.push(communicator);
        Ok(())
    }

    fn add_later_fields(&self, record: u64, communicator: &mut Communicator) -> Result<()> {
        let memory = self.memory;
        communicator.last_failed_collective = memory.uint(at!(record, Scope.last_failed_collective), 8)?;
        communicator.purpose = match memory.u32(at!(record, Scope.purpose))? {
            purpose::OBJECT => Purpose::Object,
            purpose::FORMING => Purpose::Forming,
            purpose::PERSISTENT_COLLECTIVE => Purpose::PersistentCollective,
            purpose::PARTITIONED => Purpose::Partitioned,
            purpose::HINTS => Purpose::Hints,
            _ => return Err(Error::Damaged("a recorded communicator has no known purpose")),
        };
        communicator.unready.count = memory.u32(at!(record, Scope.unready_count))?;
        communicator.unready.first = memory.u32(at!(record, Scope.first_unready))?;
        communicator.made_by = self.call(at!(record, Scope.made_by), 4)?;
        communicator.made_at = memory.uint(at!(record, Scope.made_at), 8)?;
        communicator.overlap = memory.uint(at!(record, Scope.overlap), 8)?;
        self.add_neighbours(record, communicator)?;
        self.add_debuts(record, communicator)
    }

    fn tally(&self, tally: u64) -> Result<model::Tally> {
        let sum = |field| self.memory.uint(field, 8);
        Ok(model::Tally {
            count: sum(at!(tally, Tally.count))?,
            tags: sum(at!(tally, Tally.tags))?,
            squares: sum(at!(tally, Tally.squares))?,
        })
    }

    fn peer(&mut self, record: u64, classes: u32) -> Result<()> {
        type Peer = table::Peer<1>;
        let memory = self.memory;
        let scope = memory.uint(record + offset_of!(Peer, scope) as u64, 8)?;
        let Some(&index) = self.scopes.get(&scope) else { return Ok(()) };
        let rank = memory.size(record + offset_of!(Peer, rank) as u64)? as i32;
        let world_peer = model::world_rank(self.process.communicators[index].peers(), rank)?;
        for class in 0..classes {
            let entry = record + offset_of!(Peer, classes) as u64 + u64::from(class) * size_of::<table::Class>() as u64;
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
