//! What the lane's thread is doing, whichever version of the table tells it.

use super::scan::{Version, address};
use crate::recorder_table::{self as table, Span, lane_state};
use crate::runtime::Result;
use crate::runtime::memory::Memory;
use std::ops::Range;

pub struct LaneCall<'a> {
    memory: &'a Memory<'a>,
    version: Version,
    table: u64,
    /// The address of the table's record of it.
    pub record: u64,
    state: u64,
}

impl<'a> LaneCall<'a> {
    pub fn read(memory: &'a Memory<'a>, table: u64, version: Version) -> Result<Self> {
        let (record, field) = (at!(table, Table.lane_call), at!(table, Table.lane_state));
        let state = match version {
            Version::First => lane_state::CLOSED,
            Version::Third | Version::Fifth => memory.uint(field, 8)?.min(lane_state::IN_CALL),
            Version::Sixth | Version::Current => memory.uint(at!(address(memory, field)?, LaneState.state), 8)?,
        };
        Ok(Self { memory, version, table, record, state })
    }

    pub fn is_under_way(&self) -> bool {
        self.state >= lane_state::IN_CALL
    }

    /// What the table's count of progress lacks.
    pub fn uncounted_progress(&self) -> u64 {
        (self.state == lane_state::ENDED).into()
    }

    /// The indices of the lane's requests.
    pub fn requests(&self, lane: u64) -> Result<Range<u32>> {
        let (start, end) = (self.memory.u32(at!(lane, Lane.start))?, self.memory.u32(at!(lane, Lane.end))?);
        Ok(start..lane_state::posted_record(self.state).map_or(end, |posted| posted.min(end)))
    }

    /// The indices of the records that it waits for.
    pub fn awaited(&self, lane: u64) -> Result<Range<u32>> {
        let memory = self.memory;
        if self.version < Version::Sixth {
            let start = memory.u32(at!(lane, Lane.awaited_start))?;
            return Ok(start..start.saturating_add(memory.u32(at!(lane, Lane.awaited_count))?));
        }
        let start = memory.uint(at!(self.record, LaneCall.awaited.start), 1)? as u8;
        let count = memory.uint(at!(self.record, LaneCall.awaited.count), 1)? as u8;
        Ok(if self.is_under_way() { Span { start, count } } else { Span::EMPTY }.indices())
    }

    /// The handle of the request that is at this index and this address.
    pub fn handle(&self, index: u32, recent: u64) -> Result<u64> {
        if self.version < Version::Sixth {
            return self.memory.uint(at!(recent, Recent.request), 8);
        }
        let state = address(self.memory, at!(self.table, Table.lane_state))?;
        self.memory.uint(at!(state, LaneState.requests) + 8 * u64::from(index), 8)
    }

    /// Where the blocking send or receive whose record is at this address was called.
    pub fn blocking_site(&self, recent: u64) -> Result<u64> {
        let field =
            if self.version >= Version::Sixth { at!(self.record, LaneCall.site) } else { at!(recent, Recent.site) };
        self.memory.uint(field, 8)
    }
}
