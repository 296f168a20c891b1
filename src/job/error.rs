//! Why a job could not be found or read.

use super::locate::slurm;
use super::locate::world::Sighting;
use crate::snapshot::RepeatedRank;
use crate::snapshot::select::NotFound;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] crate::target::Error),
    #[error(transparent)]
    Slurm(#[from] slurm::Error),
    #[error(transparent)]
    Selection(#[from] NotFound),
    #[error(transparent)]
    RepeatedRank(#[from] RepeatedRank),
    #[error("this is more than one MPI job, so name one by a rank's pid or as a Slurm step: {}", listed(.0))]
    SeveralJobs(Vec<Sighting>),
    #[error("found no MPI rank in that job; has it started its MPI program?{}", appended(.problems))]
    NoRanks { problems: Vec<String> },
    /// No rank took an order. The problem is in a node's own words.
    #[error("{problem}")]
    NotReleased { problem: String },
}

fn listed(jobs: &[Sighting]) -> String {
    Vec::from_iter(jobs.iter().map(Sighting::to_string)).join("; ")
}

fn appended(problems: &[String]) -> String {
    problems.iter().map(|problem| format!("; {problem}")).collect()
}
