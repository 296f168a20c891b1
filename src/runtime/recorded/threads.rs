//! The threads that have used MPI, and the arrays of requests that they have given to it.

use super::lane_call::LaneCall;
use super::scan::{Listed, Pool, Scan, Version, address};
use crate::recorder_table as table;
use crate::runtime::memory::MAX_ITEMS;
use crate::runtime::model::ThreadFacts;
use crate::runtime::{Error, Result};

impl Scan<'_> {
    pub fn threads(&mut self) -> Result<()> {
        self.each(Pool::Threads, |scan, record, _| scan.thread(record))
    }

    fn thread(&mut self, record: u64) -> Result<()> {
        let (memory, tid) = (self.memory, self.memory.i32(at!(record, ThreadRecord.tid))?);
        if tid == 0 {
            return Ok(());
        }
        let mut thread = ThreadFacts {
            tid,
            call: self.call(at!(record, ThreadRecord.call), 2)?,
            untracked: memory.uint(at!(record, ThreadRecord.untracked), 2)? as u16,
            site: memory.uint(at!(record, ThreadRecord.site), 8)?,
            polls: memory.uint(at!(record, ThreadRecord.polls), 8)?,
        };
        if self.version != Version::First {
            let has_polled = memory.uint(at!(record, ThreadRecord.untracked_poll_at), 8)? == self.process.progress;
            thread.untracked = (has_polled || (thread.untracked != 0 && thread.call != 0)).into();
            self.request_list(at!(record, ThreadRecord.list), tid)?;
            self.add_lane_call(&mut thread)?;
        }
        self.process.threads.push(thread);
        Ok(())
    }

    fn add_lane_call(&self, thread: &mut ThreadFacts) -> Result<()> {
        let (memory, call) = (self.memory, LaneCall::read(self.memory, self.table, self.version)?);
        let lane = address(memory, at!(self.table, Table.lane))?;
        if call.is_under_way() && memory.i32(at!(lane, Lane.tid))? == thread.tid {
            thread.call = self.call(at!(call.record, LaneCall.call), 2)?;
            thread.site = memory.uint(at!(call.record, LaneCall.site), 8)?;
        }
        Ok(())
    }

    fn request_list(&mut self, list: u64, tid: i32) -> Result<()> {
        let memory = self.memory;
        let (count, given_at) =
            (memory.uint(at!(list, RequestList.count), 4)?, memory.uint(at!(list, RequestList.given_at), 8)?);
        let is_awaited = memory.u32(at!(list, RequestList.awaited))? != 0;
        if count == 0 || (!is_awaited && given_at != self.process.progress) {
            return Ok(());
        }
        let (size, null) =
            (memory.uint(at!(self.table, Table.handle_size), 8)?, memory.uint(at!(self.table, Table.null_request), 8)?);
        if count > MAX_ITEMS || ![4, 8].contains(&size) {
            return Err(Error::Damaged("an array of requests has an absurd size"));
        }
        let handles = address(memory, at!(list, RequestList.handles))?;
        for index in 0..count {
            let handle = memory.uint(handles + index * size, size)?;
            if handle != null && !self.is_finished(handle)? {
                self.listed.insert(handle, Listed { tid, is_awaited, given_at, is_found: false });
            }
        }
        Ok(())
    }
}
