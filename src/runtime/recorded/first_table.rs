//! Where version 1 of the table differs from today's. Core files hold it.
//!
//! Its records begin as today's do, but name a scope by its address.

use crate::recorder_table::Header;

/// Chunk `k` of a pool holds `FIRST_CHUNK << k` records.
pub const FIRST_CHUNK: u64 = 16;
pub const LANE_LENGTH: u32 = 256;

#[repr(C)]
pub struct Table {
    pub header: Header,
    pub operations: Pool,
    pub scopes: Pool,
    pub peers: Pool,
    pub threads: Pool,
    /// Address of the [`Lane`], or 0.
    pub lane: u64,
}

#[repr(C)]
pub struct Pool {
    pub record_size: u64,
    pub used: u64,
    pub chunks: [u64; 24],
}

/// One thread's newest sends and receives. Their indices give their order, which is after that of
/// every operation in the pool. While one is moved to the pool, it is in both.
///
/// The counts of traffic lag behind here: they lack a blocking send, and already count an awaited receive.
#[repr(C)]
pub struct Lane {
    pub tid: i32,
    pub record_size: u32,
    /// The records from `start` up to `end` are requests.
    pub start: u32,
    pub end: u32,
    /// The records that the current call waits for, which may be outside those.
    pub awaited_start: u32,
    pub awaited_count: u32,
    pub records: [Recent; LANE_LENGTH as usize],
}

/// An operation in the [`Lane`]. It names no wildcard.
#[repr(C)]
pub struct Recent {
    pub kind: u32,
    /// `AWAITED` only if it is a blocking call's. Then the last three fields are stale.
    pub flags: u16,
    pub call: u16,
    pub peer: i32,
    pub tag: i32,
    /// The handle of its scope.
    pub communicator: u64,
    pub bytes: u64,
    pub buffer: u64,
    pub site: u64,
    pub request: u64,
    /// Where the program keeps the request.
    pub location: u64,
    pub serial: u64,
}
