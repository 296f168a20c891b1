//! A group's members as world ranks.

use super::layout::GroupFields;
use crate::ranks::RankList;
use crate::runtime::memory::{Memory, followable};
use crate::runtime::{Error, Result};
use std::collections::HashMap;
use std::rc::Rc;

const DENSE: u32 = 4;
const SPORADIC: u32 = 8;
const STRIDED: u32 = 0x10;
const BITMAP: u32 = 0x20;
const MAX_PARENTS: usize = 64;

pub struct Groups<'a> {
    fields: &'a GroupFields,
    memory: &'a Memory<'a>,
    own_job: Option<u32>,
    /// Duplicates share their parent's group, which is then read once.
    by_address: HashMap<u64, Rc<RankList>>,
}

impl<'a> Groups<'a> {
    pub fn new(fields: &'a GroupFields, memory: &'a Memory<'a>) -> Self {
        Self { fields, memory, own_job: None, by_address: HashMap::new() }
    }

    /// The first group read must be one that holds this process.
    pub fn read(&mut self, group: u64) -> Result<Rc<RankList>> {
        self.read_below(group, 0)
    }

    fn read_below(&mut self, group: u64, depth: usize) -> Result<Rc<RankList>> {
        if let Some(list) = self.by_address.get(&group) {
            return Ok(list.clone());
        }
        let (memory, fields) = (self.memory, self.fields);
        let (size, flags) = (memory.size(group + fields.size)?, memory.u32(group + fields.flags)?);
        let list = match fields.parent_and_sparse_data {
            _ if flags & DENSE != 0 || size == 0 => self.dense(group, size)?,
            Some((parent, data)) if depth < MAX_PARENTS => {
                let parent = self.read_below(memory.pointer(group + parent)?, depth + 1)?;
                let indices = sparse_indices(memory, flags, group + data, size)?;
                indices.into_iter().map(|index| parent.get(index)).collect()
            }
            _ => return Err(Error::Damaged("a group is of no known kind")),
        };
        Ok(self.by_address.entry(group).or_insert(list.into()).clone())
    }

    fn dense(&mut self, group: u64, size: u32) -> Result<RankList> {
        let entries = self.memory.pointer(group + self.fields.processes)?;
        if self.own_job.is_none() {
            self.own_job = self.name(entries, self.memory.size(group + self.fields.own_rank)?)?.0;
        }
        let member = |index| {
            let (job, rank) = self.name(entries, index)?;
            Ok((job.is_none() || job == self.own_job).then_some(rank))
        };
        (0..size).map(member).collect()
    }

    /// A member's job and rank. Until it is first used, its entry holds these, not a pointer.
    fn name(&self, entries: u64, index: u32) -> Result<(Option<u32>, u32)> {
        let memory = self.memory;
        let entry = memory.word(entries + u64::from(index) * memory.pointer_size())?;
        Ok(if entry & 1 == 0 {
            let name = followable(entry)? + self.fields.process_name;
            (Some(memory.u32(name)?), memory.u32(name + 4)?)
        } else if memory.pointer_size() == 4 {
            (None, (entry >> 1) as u32)
        } else {
            (Some(entry as u32 & 0xffff_0000 | (entry as u32 & 0xffff) >> 1), (entry >> 32) as u32)
        })
    }
}

/// The ranks in a group that this process has had to do with, and their `ompi_proc_t`s.
/// A sparse group keeps none.
pub fn processes(fields: &GroupFields, memory: &Memory, group: u64) -> Result<Vec<(u32, u64)>> {
    if memory.u32(group + fields.flags)? & DENSE == 0 {
        return Ok(Vec::new());
    }
    let (entries, mut found) = (memory.pointer(group + fields.processes)?, Vec::new());
    for rank in 0..memory.size(group + fields.size)? {
        let entry = memory.word(entries + u64::from(rank) * memory.pointer_size())?;
        if entry & 1 == 0 {
            found.push((rank, followable(entry)?));
        }
    }
    Ok(found)
}

/// The members' ranks in the parent group.
fn sparse_indices(memory: &Memory, flags: u32, data: u64, size: u32) -> Result<Vec<u32>> {
    let size = size as usize;
    let mut indices = Vec::new();
    if flags & STRIDED != 0 {
        let (first, stride) = (memory.u32(data)?, memory.u32(data + 4)?);
        indices.extend((0..size as u32).map(|index| first.wrapping_add(index.wrapping_mul(stride))));
    } else if flags & (SPORADIC | BITMAP) != 0 {
        let (items, count) = (memory.pointer(data)?, memory.size(data + memory.pointer_size())?);
        for item in 0..count {
            let room = size - indices.len();
            if flags & SPORADIC != 0 {
                let run = items + 8 * u64::from(item);
                let first = memory.size(run)?;
                indices.extend((first..first + memory.size(run + 4)?).take(room));
            } else {
                let byte = memory.uint(items + u64::from(item), 1)?;
                indices.extend((0..8).filter(|bit| byte >> bit & 1 != 0).map(|bit| 8 * item + bit).take(room));
            }
        }
    }
    if indices.len() == size { Ok(indices) } else { Err(Error::Damaged("a sparse group does not add up")) }
}
