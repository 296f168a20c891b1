//! The two directions of a collective's data.

use super::role::Role;

/// The roles that describe the data of one direction.
#[derive(Clone, Copy)]
pub struct Side {
    pub buffer: Role,
    pub count: Role,
    pub counts: Role,
    pub datatype: Role,
    pub datatypes: Role,
    /// Its place in a pair of what is sent and what is received.
    pub list: usize,
}

pub const SENT: Side = Side {
    buffer: Role::Buffer,
    count: Role::Count,
    counts: Role::Counts,
    datatype: Role::Datatype,
    datatypes: Role::Datatypes,
    list: 0,
};
pub const RECEIVED: Side = Side {
    buffer: Role::ReceiveBuffer,
    count: Role::ReceiveCount,
    counts: Role::ReceiveCounts,
    datatype: Role::ReceiveDatatype,
    datatypes: Role::ReceiveDatatypes,
    list: 1,
};
