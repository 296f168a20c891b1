//! Each thread's record, and the call that it is in.

use super::lane_state::LANE_STATE;
use super::pool::{in_order, try_push};
use super::records::{OperationId, SuspendedCall, Thread, ThreadId};
use super::state::Book;
use crate::system::Frame;
use crate::table::{LastError, RequestList, ThreadRecord, flag, gap, lane_state};

#[derive(Clone, Copy)]
pub struct CallSite {
    pub function: u16,
    pub frame: Frame,
}

impl Book {
    pub fn add_thread(&mut self, tid: i32) -> Option<ThreadId> {
        let id = self.threads.take();
        let id = self.allocated(id)?;
        self.threads[id].shown.tid = tid;
        if id == ThreadId::FIRST {
            self.lane.tid = tid;
        }
        Some(id)
    }

    /// A thread may end inside a call, as by `pthread_exit` in an error handler.
    pub fn remove_thread(&mut self, id: ThreadId) {
        if self.threads[id].shown.call != 0 {
            self.abandon_calls(id);
        }
        self.threads[id].shown.tid = 0;
        in_order();
        let ended = std::mem::take(&mut self.threads[id]);
        ended.probe.into_iter().for_each(|probe| self.retire(probe));
        self.threads.give_back(id);
    }

    /// Gives the call that the thread is in already, if it is.
    #[inline(always)]
    pub fn begin_call(&mut self, id: ThreadId, call: CallSite) -> Result<(), CallSite> {
        let Thread { shown, frame, .. } = &mut self.threads[id];
        if shown.call != 0 {
            return Err(CallSite { function: shown.call, frame: *frame });
        }
        *frame = call.frame;
        (shown.call, shown.untracked, shown.site) = (call.function, 0, call.frame.return_address as u64);
        Ok(())
    }

    /// Where the program has made the current call.
    #[inline(always)]
    pub fn site_of(&self, id: ThreadId) -> usize {
        self.threads[id].shown.site as usize
    }

    pub fn current_call(&self, id: ThreadId) -> CallSite {
        CallSite { function: self.threads[id].shown.call, frame: self.threads[id].frame }
    }

    /// Has the current call show the program's site, if a tool has made it for the program.
    #[inline(always)]
    pub fn credit_to_program(&mut self, id: ThreadId) {
        let thread = &mut self.threads[id];
        if let Some(site) = thread.site_above_tool {
            thread.shown.site = site as u64;
        }
    }

    /// Has the current call show this site, unless a tool has made it.
    #[inline(always)]
    pub fn credit_to_caller(&mut self, id: ThreadId, site: usize) {
        let thread = &mut self.threads[id];
        thread.shown.site = thread.site_above_tool.unwrap_or(site) as u64;
    }

    /// Returns the one before.
    pub fn set_site_above_tool(&mut self, id: ThreadId, site: Option<usize>) -> Option<usize> {
        std::mem::replace(&mut self.threads[id].site_above_tool, site)
    }

    /// False if the call was taken for abandoned, or has outlived one that was. Its records are then lost.
    #[inline(always)]
    pub fn is_in_call(&mut self, id: ThreadId, frame: Frame) -> bool {
        let is_current = self.threads[id].frame.address == frame.address;
        if !is_current {
            self.note_gap(gap::ABANDONED_CALL);
        }
        is_current
    }

    #[inline(always)]
    pub fn end_call(&mut self, id: ThreadId) {
        let thread = &mut self.threads[id];
        (thread.shown.call, thread.frame.address) = (0, 0);
        if !thread.suspended.is_empty() {
            self.resume(id);
        } else if id == ThreadId::FIRST && thread.site_above_tool.is_none() {
            LANE_STATE.set(lane_state::OPEN);
        }
    }

    /// Makes way for a call from a callback.
    pub fn suspend_call(&mut self, id: ThreadId) -> Option<()> {
        let awaited = self.stop_awaiting(self.threads[id].shown.tid);
        let thread = &mut self.threads[id];
        let call = SuspendedCall {
            shown: thread.shown,
            frame: thread.frame,
            handles: std::mem::take(&mut thread.handles),
            handles_location: thread.handles_location,
            is_list_of_call: std::mem::take(&mut thread.is_list_of_call),
            awaited,
        };
        (thread.shown.call, thread.shown.list) = (0, RequestList::default());
        let pushed = try_push(&mut thread.suspended, call);
        self.allocated(pushed)
    }

    /// The callback may wait for something else, and the outer call may have failed.
    fn stop_awaiting(&mut self, tid: i32) -> Vec<(OperationId, u64)> {
        let mut awaited = Vec::new();
        for id in self.operations.ids() {
            let shown = &mut self.operations[id].shown;
            if shown.kind != 0 && shown.waiter == tid && shown.flags & flag::AWAITED != 0 {
                shown.flags &= !flag::AWAITED;
                let pushed = try_push(&mut awaited, (id, shown.order));
                self.allocated(pushed);
            }
        }
        awaited
    }

    #[cold]
    fn resume(&mut self, id: ThreadId) {
        for (operation, order) in resume_call(&mut self.threads[id]) {
            let shown = &mut self.operations[operation].shown;
            if shown.kind != 0 && shown.order == order {
                shown.flags |= flag::AWAITED;
            }
        }
    }

    /// Passes over a call that MPI has made itself, in the course of another.
    pub fn note_error(&mut self, id: ThreadId, error: LastError) {
        let thread = &self.threads[id];
        if thread.shown.call == 0 {
            let site = thread.site_above_tool.map_or(error.site, |site| site as u64);
            self.table.last_error.call = 0;
            in_order();
            self.table.last_error = LastError { call: 0, site, ..error };
            in_order();
            self.table.last_error.call = error.call;
        }
    }

    #[inline(always)]
    pub fn count_poll(&mut self, id: ThreadId) {
        self.threads[id].shown.polls += 1;
    }

    /// An error handler has left the thread's calls by `longjmp` or an exception, so they have failed.
    pub fn abandon_calls(&mut self, id: ThreadId) {
        self.advance();
        if id == ThreadId::FIRST {
            self.interrupted.clear();
            self.is_lane_barred = true;
        }
        let tid = self.threads[id].shown.tid;
        for operation in self.operations.ids() {
            let record = &mut self.operations[operation];
            if record.shown.kind == 0 || record.shown.waiter != tid || !record.has(flag::AWAITED | flag::IN_CALL) {
                continue;
            }
            match (record.has(flag::IN_CALL), record.shown.request) {
                (false, _) => record.shown.flags &= !flag::AWAITED,
                (true, 0) => self.end_failed(operation),
                (true, _) => self.abandon_request(operation),
            }
        }
        loop {
            let thread = &mut self.threads[id];
            let listed = if std::mem::take(&mut thread.is_list_of_call) { thread.shown.list.count } else { 0 };
            for index in 0..listed as usize {
                self.take_listed(id, index).into_iter().for_each(|request| self.abandon_request(request));
            }
            if self.threads[id].suspended.is_empty() {
                break;
            }
            resume_call(&mut self.threads[id]);
        }
        let thread = &mut self.threads[id];
        (thread.shown.call, thread.shown.list.count) = (0, 0);
        (thread.frame, thread.site_above_tool) = (Frame::default(), None);
    }
}

/// Gives what the call has waited for.
fn resume_call(thread: &mut Thread) -> Vec<(OperationId, u64)> {
    let Some(call) = thread.suspended.pop() else { return Vec::new() };
    thread.shown = ThreadRecord { polls: thread.shown.polls, ..call.shown };
    in_order();
    (thread.frame, thread.is_list_of_call) = (call.frame, call.is_list_of_call);
    (thread.handles, thread.handles_location) = (call.handles, call.handles_location);
    call.awaited
}
