//! The free lists in which a PML keeps its requests.

use super::layout::Layout;
use crate::runtime::memory::{MAX_ITEMS, Memory};
use crate::runtime::{Error, Result};

pub fn each_item(layout: &Layout, memory: &Memory, pool: u64, mut visit: impl FnMut(u64) -> Result<()>) -> Result<()> {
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
        alignment.is_power_of_two() && alignment <= 1 << 16 && (layout.request.received..1 << 20).contains(&size);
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
