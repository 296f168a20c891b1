//! Finding a job's ranks, launching one, and gathering looks from its nodes.

mod absent;
pub mod agent;
mod blind_spots;
mod episodes;
pub mod events;
mod exports;
pub mod files;
mod gather;
mod hosts;
mod launcher;
mod local;
mod locate;
mod mpir;
mod remote;
pub mod run;
mod signals;
mod slurm;
mod suspension;
mod time_limit;
mod via;
mod watch;
mod watchdog;
mod watches;
mod wire;
mod world;

pub use gather::{Job, ReadOptions};
pub use locate::{Extent, JobLocation, find_jobs};
pub use remote::{Progress, RemoteOptions};
pub use slurm::SlurmJob;
pub use via::Via;
pub use world::Sighting;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] crate::target::Error),
    #[error("this is more than one MPI job, so name one by a rank's pid or as a Slurm step: {}", listed(.0))]
    SeveralJobs(Vec<Sighting>),
    #[error("{0}")]
    Other(String),
}

fn listed(jobs: &[Sighting]) -> String {
    Vec::from_iter(jobs.iter().map(Sighting::to_string)).join("; ")
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}
