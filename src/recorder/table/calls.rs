//! Threads, their calls, and the operations of calls and of requests.

use super::lasting::{ANY, operation};

/// The tag of an `EPOCHS` operation that waits for locks. Any other is that of the messages that it waits for.
pub const LOCKS: i32 = -1;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operation {
    /// 0 while free.
    pub kind: u32,
    pub flags: u16,
    pub function: u16,
    /// A collective's root.
    pub peer: i32,
    pub tag: i32,
    /// The index of its scope.
    pub scope: u32,
    /// The thread that last tested it, and the count of progress then.
    pub poller: i32,
    pub polled_at: u64,
    pub bytes: u64,
    pub buffer: u64,
    pub site: u64,
    /// The count of progress when it was started, which gives the matching order.
    pub order: u64,
    /// A send's number within its class of tags, or a collective's within its scope.
    pub serial: u64,
}

impl Operation {
    pub fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    /// Whether only a status can tell which message it took.
    pub fn is_wildcard_receive(&self) -> bool {
        self.kind == operation::RECEIVE && self.peer | self.tag < 0
    }

    /// Whether it is among the locks or synchronisations that an `EPOCHS` operation with this peer and tag names.
    pub fn is_epoch_of(&self, peer: i32, tag: i32) -> bool {
        let is_with_peer = peer == ANY || self.peer == ANY || self.peer == peer;
        let is_of_kind = match tag {
            LOCKS => self.kind == operation::LOCK,
            _ => self.kind == operation::RECEIVE && self.tag == tag,
        };
        is_of_kind && is_with_peer
    }
}

/// A request, or a message that a probe has matched. Several may have one handle.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub operation: Operation,
    pub handle: u64,
}

/// What a call does with the requests that it names.
pub mod usage {
    /// They say nothing of what the thread waits for.
    pub const NONE: u32 = 0;
    pub const WAITING: u32 = 1;
    pub const POLLING: u32 = 2;
    /// The poll is over. It counts for as long as there has been no progress.
    pub const POLLED: u32 = 3;
}

#[repr(C)]
#[derive(Default)]
pub struct Call<Handles = super::List> {
    /// 0 between calls.
    pub function: u16,
    /// How many of `operations` it waits for.
    pub operation_count: u16,
    pub usage: u32,
    pub site: u64,
    /// The address of its wrapper's frame. A call that is being moved among the outer ones is in both places.
    pub frame: u64,
    pub operations: [Operation; 2],
    /// The count of progress when it named its requests. A later one with the same handle is another request.
    pub named_at: u64,
    /// Of those requests, 64 bits each.
    pub handles: Handles,
}

#[repr(C)]
#[derive(Default)]
pub struct Thread<Innermost = Call> {
    /// 0 while free.
    pub tid: i32,
    pub reserved: u32,
    /// Counts tests and probes that found nothing.
    pub polls: u64,
    /// The count of progress when it last polled a request that is not marked for it.
    pub untracked_poll_at: u64,
    /// What its last unsuccessful probes asked for.
    pub probe: Operation,
    pub call: Innermost,
}
