//! Where version 1 of the table differs from today's. Core files hold it.
//!
//! Its records begin as today's do, but name a scope by its address.

use crate::recorder_table::Header;

/// Chunk `k` of a pool holds `FIRST_CHUNK << k` records.
pub const FIRST_CHUNK: u64 = 16;

#[repr(C)]
pub struct Table {
    pub header: Header,
    pub operations: Pool,
    pub scopes: Pool,
    pub peers: Pool,
    pub threads: Pool,
    /// Address of the lane, or 0.
    pub lane: u64,
}

#[repr(C)]
pub struct Pool {
    pub record_size: u64,
    pub used: u64,
    pub chunks: [u64; 24],
}
