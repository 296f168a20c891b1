//! What a request needs before it can end, and what saying so takes for granted.

use crate::analysis::graph::NodeId;

/// What one request needs before it can end.
#[derive(Clone, Copy)]
pub enum Need {
    /// Something that this node has yet to do.
    Certain(NodeId),
    /// The same, unless it has ended already, as a buffered or matched message has.
    Possible(NodeId),
    /// Only the transport's work, and perhaps this peer's attention.
    Transfer {
        peer: Option<usize>,
        bytes: u64,
    },
    Unknown,
}

impl Need {
    pub const ENDED: Self = Self::Transfer { peer: None, bytes: 0 };
}

/// A node's condition holds only if a premise about some rank does.
pub struct Reliance {
    pub node: NodeId,
    pub rank: usize,
    pub premise: Premise,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Premise {
    /// What has matched, and needs nothing of any rank, will still never end.
    TransferHangs,
    /// This many bytes that were on their way have arrived, or never will.
    Arrived(u64),
    /// So have this many bytes of a collective, which may have been moving for as long as the rank has been still.
    CollectiveArrived(u64),
    /// This node cannot go on either. The rank may be waiting for it, in place of what its stack points to.
    AlsoStuck(NodeId),
    /// The rank has worked on its messages all through the looks.
    Attends,
    /// The rank did not finish a collective on a communicator that it no longer knows.
    SkippedUnrecorded,
    /// The rank numbers its collectives as the waiter does, though other ones failed in it.
    CountsAlike,
    /// The rank has finalized, and will open no new session.
    OpensNoSession,
    /// The queues that the rank does not show hold nothing that would end its wait.
    NothingHidden,
}
