//! The table's arrays, and the parts that go with its records.

use crate::recorder_table as table;
use crate::runtime::Result;
use crate::runtime::memory::Memory;
use crate::runtime::recorded::scan::{address, items};

/// The address of a part of the scope or thread at `$record`.
macro_rules! part {
    ($scan:expr, $record:expr, $part:ident) => {
        $record + u64::from($scan.memory.u32(at!($scan.table, Table.parts.$part))?)
    };
}
pub(super) use part;

/// The addresses of its items.
pub fn list(memory: &Memory, record: u64) -> Result<impl ExactSizeIterator<Item = u64> + Clone + use<>> {
    let field = |field| memory.uint(field, 8);
    items(field(at!(record, List.address))?, field(at!(record, List.length))?, field(at!(record, List.item_size))?)
}

/// The same for the one that a field points to.
pub fn list_at(memory: &Memory, field: u64) -> Result<impl ExactSizeIterator<Item = u64> + Clone + use<>> {
    list(memory, address(memory, field)?)
}

pub fn peer_lists(memory: &Memory, record: u64) -> Result<[Vec<u64>; 2]> {
    let all = list(memory, at!(record, PeerLists.items))?.map(|item| memory.uint(item, 8));
    let (mut first, split) = (all.collect::<Result<Vec<_>>>()?, memory.uint(at!(record, PeerLists.split), 8)?);
    let second = first.split_off(split.min(first.len() as u64) as usize);
    Ok([first, second])
}
