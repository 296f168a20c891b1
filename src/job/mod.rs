//! Finding a job's ranks, launching one, and gathering looks from its nodes.

mod absent;
pub mod agent;
pub mod files;
mod gather;
mod launcher;
mod local;
mod locate;
mod mpir;
mod remote;
pub mod run;
mod slurm;
mod via;
mod watchdog;
mod wire;

pub use gather::{Job, ReadOptions};
pub use locate::{Extent, JobLocation, find_jobs};
pub use remote::{Progress, RemoteOptions};
pub use slurm::SlurmJob;
pub use via::Via;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] crate::target::Error),
    #[error("{0}")]
    Other(String),
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}
