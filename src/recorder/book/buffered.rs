//! A scope's buffered sends that have ended, which a flush or a detach of their buffer waits for.

use super::array::{Array, Result, in_order, show};
use super::map::Map;
use crate::table::{Operation, flag};

const MAX_KEPT: usize = 4096;

/// Messages with one envelope leave in order, so the last stands for them all.
#[repr(C)]
#[derive(Default)]
pub struct Buffered {
    sends: Array<Operation>,
    by_envelope: Map<u32>,
}

impl Buffered {
    /// False if there are too many.
    pub fn keep(&mut self, send: Operation) -> Result<bool> {
        let copy = Operation { flags: flag::IN_BUFFER, polled_at: 0, ..send };
        let envelope = (send.peer as u64) << 32 | send.tag as u64;
        match self.by_envelope.get(envelope) {
            Some(index) => {
                let earlier = &mut self.sends[index as usize];
                earlier.kind = 0;
                in_order();
                show(earlier, copy);
            }
            None if self.sends.len() < MAX_KEPT => self.by_envelope.insert(envelope, self.sends.push(copy)?)?,
            None => return Ok(false),
        }
        Ok(true)
    }

    pub fn is_empty(&self) -> bool {
        self.sends.is_empty()
    }

    /// Returns whether there were any.
    pub fn forget(&mut self) -> bool {
        let had_any = !self.is_empty();
        self.sends.truncate(0);
        self.by_envelope = Map::new();
        had_any
    }
}
