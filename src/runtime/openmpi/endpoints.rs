//! Which rank of a communicator a transport's endpoint belongs to.
//!
//! Each `ompi_proc_t` ends in a few slots for transports. Which is whose depends on the build, so all are read.

use super::groups;
use super::layout::Layout;
use crate::runtime::memory::Memory;
use crate::runtime::{Error, Result};
use std::collections::HashMap;
use std::collections::hash_map::Entry;

#[derive(Default)]
pub struct Endpoints {
    /// For each group that was asked about, ranks by what their slots hold.
    by_group: HashMap<u64, HashMap<u64, u32>>,
}

impl Endpoints {
    pub fn of_peers(&mut self, layout: &Layout, memory: &Memory, communicator: u64) -> Result<&HashMap<u64, u32>> {
        // An intracommunicator's remote group is its own.
        let group = memory.pointer(communicator + layout.communicator.remote_group)?;
        Ok(match self.by_group.entry(group) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(read_slots(layout, memory, group)?),
        })
    }
}

fn read_slots(layout: &Layout, memory: &Memory, group: u64) -> Result<HashMap<u64, u32>> {
    let mut ranks = HashMap::new();
    for (rank, process) in groups::processes(&layout.group, memory, group)? {
        let size_as =
            |name| layout.opal.size_as(memory, process, name)?.ok_or(Error::Damaged("a group holds no process"));
        for slot in (size_as("opal_proc_t")?..size_as("ompi_proc_t")?).step_by(memory.pointer_size() as usize) {
            ranks.insert(memory.word(process + slot)?, rank);
        }
    }
    Ok(ranks)
}
