//! The first thread's newest operations, and its call.

use super::operation;

pub const LANE_LENGTH: u32 = 256;

/// One thread's newest operations. Their indices give their order, which is after that of
/// every [`super::Operation`]. While one is made an [`super::Operation`], it is shown as both.
///
/// [`super::Peer`] records count the requests here that are awaited or before `counted`, and a blocking receive.
/// So they already count some receives that have not ended, but none that has a wildcard. See also [`Taken`].
#[repr(C)]
pub struct Lane {
    pub tid: i32,
    pub record_size: u32,
    /// The records from `start` up to `end` are requests.
    pub start: u32,
    pub end: u32,
    /// Up to version 5, these two stand for [`LaneCall::awaited`].
    pub awaited_start: u32,
    pub awaited_count: u32,
    pub records: [Recent; LANE_LENGTH as usize],
    /// Earlier versions count each send request at once, and a receive when it is awaited.
    pub counted: u32,
    pub reserved: u32,
    pub taken: Taken,
}

/// The message that the [`Lane`]'s last wildcard has taken, for as long as no [`super::Peer`] record counts it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Taken {
    pub communicator: u64,
    /// Negative if there is none.
    pub peer: i32,
    pub tag: i32,
}

/// The call of the [`Lane`]'s thread, which its [`super::ThreadRecord`] does not show. It holds only during a call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaneCall {
    pub site: u64,
    pub call: u16,
    /// The records that it waits for, which may be outside the lane's requests.
    pub awaited: Span,
    /// If it is a collective: the number of the [`super::Scope`] whose last one it is. Otherwise 0.
    pub scope: u32,
}

impl LaneCall {
    pub const NONE: Self = Self { site: 0, call: 0, awaited: Span::EMPTY, scope: 0 };
}

/// Records of the [`Lane`] that follow each other.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u8,
    pub count: u8,
}

impl Span {
    pub const EMPTY: Self = Self { start: 0, count: 0 };

    pub fn indices(self) -> std::ops::Range<u32> {
        self.start.into()..u32::from(self.start) + u32::from(self.count)
    }
}

/// All that a call in the [`Lane`] may have to write when it ends.
#[repr(C)]
pub struct LaneState<Word = u64> {
    pub state: Word,
    /// The address of the last call's frame, or 0 if that call was moved out of the lane.
    pub frame: Word,
    /// The handles of the records.
    pub requests: [Word; LANE_LENGTH as usize],
}

/// In the even ones, a call may begin in the lane.
pub mod lane_state {
    pub const OPEN: u64 = 0;
    /// The lane is empty, and the next call must go the general way.
    pub const CLOSED: u64 = 1;
    /// A call has ended, and [`super::super::Header::progress`] does not count that yet.
    pub const ENDED: u64 = 2;
    pub const IN_CALL: u64 = 3;
    const FIRST_POSTING: u64 = 5;

    /// In a call that makes a request of this record. Until it ends, the requests end before that record.
    #[inline(always)]
    pub fn posting(record: u32) -> u64 {
        FIRST_POSTING + 2 * u64::from(record)
    }

    pub fn posted_record(state: u64) -> Option<u32> {
        state.checked_sub(FIRST_POSTING).map(|twice| (twice / 2) as u32)
    }
}

/// An operation in the [`Lane`].
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Recent {
    pub kind: u32,
    /// `AWAITED` only if it is a blocking call's. Then its site is the [`LaneCall`]'s, and the rest is stale.
    pub flags: u16,
    pub call: u16,
    /// Both are 0 for a collective.
    pub peer: i32,
    pub tag: i32,
    /// The handle of its [`super::Scope`].
    pub communicator: u64,
    /// Or a collective's root.
    pub bytes: u64,
    pub buffer: u64,
    pub site: u64,
    /// Up to version 5. Now it is in the [`LaneState`].
    pub request: u64,
    /// Where the program keeps the request.
    pub location: u64,
    /// As in [`super::Operation`], if it is a collective, or a send that has been counted.
    pub serial: u64,
}

impl Recent {
    /// Only a receive can have one.
    #[inline(always)]
    pub fn has_wildcard(&self) -> bool {
        self.peer | self.tag < 0
    }

    /// As [`super::Operation`] has them.
    pub fn peer_and_bytes(&self) -> (i32, u64) {
        if self.kind == operation::COLLECTIVE { (self.bytes as i32, 0) } else { (self.peer, self.bytes) }
    }
}
