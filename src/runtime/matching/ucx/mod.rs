//! UCX's tag matching, and how Open MPI and MPICH use it.

pub mod layout;
pub mod mpich;
pub mod openmpi;
pub mod requests;
mod stacks;
pub mod worker;

const IN_TRANSFER: &str = "a send has matched and is under way; UCX no longer keeps its tag or communicator";
