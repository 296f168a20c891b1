//! A communicator's members as world ranks.

use super::layout::RankMap;
use crate::ranks::RankList;
use crate::runtime::memory::Memory;
use crate::runtime::{Error, Result};
use std::collections::HashMap;
use std::rc::Rc;

pub struct Groups<'a> {
    map: &'a RankMap,
    memory: &'a Memory<'a>,
    /// Duplicates share their parent's table, which is then read once.
    by_table: HashMap<(u64, u32), Rc<RankList>>,
}

/// The local group, and an intercommunicator's remote one.
type Sides = (Rc<RankList>, Option<Rc<RankList>>);

pub struct Shape {
    pub rank: u32,
    pub size: u32,
    pub remote_size: Option<u32>,
}

impl<'a> Groups<'a> {
    pub fn new(map: &'a RankMap, memory: &'a Memory<'a>) -> Self {
        Self { map, memory, by_table: HashMap::new() }
    }

    /// `None`: the communicator is not yet filled in.
    pub fn read(&mut self, comm: u64, shape: &Shape) -> Result<Option<Sides>> {
        let inter = shape.remote_size.is_some();
        let (own_field, remote_field) = match *self.map {
            // In these two, an intracommunicator has only the remote side.
            RankMap::Connections { remote, local, .. } | RankMap::Formula { remote, local, .. } => {
                (if inter { local } else { remote }, remote)
            }
            RankMap::Groups { remote, local, .. } => (local, remote),
        };
        let own_job = match *self.map {
            RankMap::Connections { table, job, .. } => match self.memory.pointer(comm + own_field)? {
                0 => return Ok(None),
                own => self.memory.word(self.connection(own + table, shape.rank)? + job)?,
            },
            _ => 0,
        };
        let Some(own) = self.side(comm + own_field, shape.size, own_job)? else { return Ok(None) };
        Ok(match shape.remote_size {
            Some(size) => self.side(comm + remote_field, size, own_job)?.map(|remote| (own, Some(remote))),
            None => Some((own, None)),
        })
    }

    fn connection(&self, table: u64, index: u32) -> Result<u64> {
        self.memory.pointer(table + u64::from(index) * self.memory.pointer_size())
    }

    fn side(&mut self, field: u64, size: u32, own_job: u64) -> Result<Option<Rc<RankList>>> {
        let memory = self.memory;
        let base = if matches!(self.map, RankMap::Formula { .. }) { field } else { memory.pointer(field)? };
        if base == 0 {
            return Ok(None);
        }
        if let Some(list) = self.by_table.get(&(base, size)) {
            return Ok(Some(list.clone()));
        }
        let list = match *self.map {
            RankMap::Connections { table, job, rank, .. } => members(size, |index| {
                let connection = self.connection(base + table, index as u32)?;
                Ok(if memory.word(connection + job)? == own_job { memory.i32(connection + rank)?.into() } else { -1 })
            })?,
            RankMap::Formula { mode, job, regular, irregular, .. } => {
                let mode = memory.u32(base + mode)?;
                // Odd modes imply this job.
                let foreign = mode % 2 == 0 && mode < 10 && memory.i32(base + job)? != 0;
                match mode {
                    11 => return Ok(None),
                    _ if foreign => RankList::strided(-1, size, 0),
                    _ => formula(memory, mode, base + regular, base + irregular, size)?,
                }
            }
            RankMap::Groups { use_map, map, .. } if memory.uint(base + use_map, 1)? != 0 => {
                let table = memory.pointer(base + map)?;
                members(size, |index| memory.int(table + 8 * index, 8))?
            }
            RankMap::Groups { map, .. } => {
                let (first, stride) = (memory.int(base + map, 8)?, memory.int(base + map + 8, 8)?);
                // High bits name another job.
                match (i32::try_from(first), i32::try_from(stride)) {
                    (Ok(first), Ok(stride)) => RankList::strided(first, size, stride),
                    _ => members(size, |index| Ok(first.wrapping_add(stride.wrapping_mul(index as i64))))?,
                }
            }
        };
        Ok(Some(self.by_table.entry((base, size)).or_insert(list.into()).clone()))
    }
}

fn members(size: u32, member: impl Fn(u64) -> Result<i64>) -> Result<RankList> {
    (0..size).map(|index| Ok(u32::try_from(member(index.into())?).ok())).collect()
}

fn formula(memory: &Memory, mode: u32, regular: u64, irregular: u64, size: u32) -> Result<RankList> {
    let parameter = |index: u64| memory.i32(regular + 4 * index);
    let table = || memory.pointer(irregular + memory.pointer_size());
    match mode {
        0 | 1 => Ok(RankList::strided(0, size, 1)),
        2 | 3 => Ok(RankList::strided(parameter(0)?, size, 1)),
        4 | 5 => Ok(RankList::strided(parameter(0)?, size, parameter(1)?)),
        6 | 7 => {
            let (offset, stride, block) =
                (i64::from(parameter(0)?), i64::from(parameter(1)?), i64::from(parameter(2)?));
            members(size, |index| {
                let blocks = (index as i64).checked_div(block).ok_or(Error::Damaged("a rank map has empty blocks"))?;
                Ok(blocks * (stride - block) + index as i64 + offset)
            })
        }
        8 | 9 => {
            let table = table()?;
            members(size, |index| memory.int(table + 4 * index, 4))
        }
        10 => {
            let table = table()?;
            members(size, |index| {
                if memory.i32(table + 8 * index)? == 0 { memory.int(table + 8 * index + 4, 4) } else { Ok(-1) }
            })
        }
        _ => Err(Error::Damaged("a rank map has an unknown mode")),
    }
}
