//! Ranks that were not found. One is dead only if there is nowhere else that it could be.

use super::host_names::is_same_host;
use super::location::JobLocation;
use super::processes::Processes;
use super::slurm::SlurmJob;
use crate::calls::{self, CallKind};
use crate::observe::Inspector;
use crate::observe::environment::{Environment, JOB_VARIABLE};
use crate::snapshot::{Name, Phase, Rank, RankRanges, Snapshot};
use crate::target::procfs;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// Where the job could have ranks that a search of its nodes has missed.
#[derive(Default, Serialize, Deserialize)]
pub struct LooseEnds {
    strays: Vec<Stray>,
    /// Slurm's list of nodes does not bind whoever started the ranks.
    may_leave_allocation: bool,
}

/// An MPI process of the user's that is not known to be of this job, nor of another.
#[derive(Serialize, Deserialize)]
struct Stray {
    host: Name,
    pid: u32,
    rank: Option<u32>,
}

impl LooseEnds {
    /// `ranks` are the job's processes on this host.
    pub fn find(ranks: &[u32], inspector: &mut Inspector) -> Self {
        let (processes, user) = (Processes::read(), nix::unistd::getuid().as_raw());
        let known: HashSet<_> = ranks.iter().flat_map(|&pid| processes.family(pid)).collect();
        let of_job = ranks.first().map(|&pid| Environment::of(pid));
        let is_unclaimed = |&pid: &u32| {
            let has_launcher = || processes.ancestors(pid).any(|above| processes.is_launcher(above));
            procfs::owner(pid) == Some(user) && !known.contains(&pid) && !has_launcher()
        };
        let unclaimed: Vec<_> = processes.all().filter(is_unclaimed).collect();
        let mut strays = Vec::new();
        for pid in processes.mpi_processes(&unclaimed, &mut inspector.libraries) {
            let environment = Environment::of(pid);
            let is_singleton = environment.rank().is_none() && processes.starter(pid).is_none();
            if !is_singleton && !of_job.as_ref().is_some_and(|of_job| are_of_two_jobs(of_job, &environment)) {
                log::debug!("pid {pid} is an MPI process that may or may not be of this job");
                strays.push(Stray { host: inspector.host.clone(), pid, rank: environment.rank() });
            }
        }
        let is_slurms_task = |&pid: &u32| processes.is_slurms_task(pid);
        let is_heterogeneous = of_job.is_some_and(|environment| environment.get("SLURM_HET_SIZE").is_some());
        Self { strays, may_leave_allocation: is_heterogeneous || !ranks.iter().all(is_slurms_task) }
    }

    pub fn merge(&mut self, other: Self) {
        self.strays.extend(other.strays);
        self.may_leave_allocation |= other.may_leave_allocation;
    }
}

fn are_of_two_jobs(one: &Environment, other: &Environment) -> bool {
    fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
        one.zip(other).is_some_and(|(one, other)| one != other)
    }
    differ(one.size(), other.size())
        || differ(one.get(JOB_VARIABLE), other.get(JOB_VARIABLE))
        || differ(SlurmJob::of(one).map(SlurmJob::whole), SlurmJob::of(other).map(SlurmJob::whole))
}

fn calls_of(rank: &Rank) -> impl Iterator<Item = CallKind> {
    rank.threads.iter().filter_map(|thread| thread.call.as_deref()).map(calls::kind)
}

/// Until `MPI_Init` ends, a rank may not have been started yet.
fn have_all_started(snapshot: &Snapshot) -> bool {
    let is_starting = |rank: &Rank| {
        let is_in_init = calls_of(rank).any(|kind| kind == CallKind::Init);
        rank.library.is_some() && (rank.phase == Some(Phase::NotStarted) || is_in_init)
    };
    !snapshot.ranks.iter().any(|rank| rank.rank.is_none() || is_starting(rank))
}

/// Adds a rank for each number that the snapshot lacks, with the reason.
pub fn add_absent_ranks(snapshot: &mut Snapshot, location: &JobLocation, silent_hosts: &[&str], loose: &LooseEnds) {
    let table = &location.table;
    snapshot.size = snapshot.size.or((!table.is_empty()).then_some(table.len() as u32));
    if !location.is_whole {
        return;
    }
    let have_started = have_all_started(snapshot);
    let is_past_init =
        |rank: &Rank| rank.library.is_some() && (rank.phase.is_some() || calls_of(rank).next().is_some());
    if have_started && snapshot.ranks.iter().any(is_past_init) {
        // A process without MPI can now only be a wrapper that has outlived its rank.
        snapshot.ranks.retain(|rank| rank.library.is_some() || rank.phase != Some(Phase::NotStarted));
    }
    let are_nodes_guessed = location.wanted.slurm.is_some() && loose.may_leave_allocation;
    let present: RankRanges = snapshot.ranks.iter().filter_map(|rank| rank.rank).collect();
    let absent = present.complement(snapshot.size.unwrap_or(0));
    for number in absent.0.into_iter().flat_map(|(first, last)| first..=last) {
        let entry = table.get(number as usize);
        let silent = silent_hosts.iter().find(|host| entry.is_none_or(|entry| is_same_host(host, &entry.host)));
        let stray = loose.strays.iter().find(|stray| stray.rank.is_none_or(|rank| rank == number));
        let doubt = match (silent, stray) {
            (Some(host), _) if entry.is_some() => Some(format!("its node, {host}, gave no answer")),
            (Some(_), _) => Some("it was not on any node that answered".into()),
            (None, Some(Stray { host, pid, .. })) => {
                Some(format!("it may be pid {pid} on {host}, which is not known to be of this job"))
            }
            (None, None) => (!have_started || are_nodes_guessed).then(|| "its process was not found".into()),
        };
        snapshot.ranks.push(Rank {
            rank: Some(number),
            host: entry.map(|entry| entry.host.clone()),
            pid: entry.map(|entry| entry.pid),
            executable: entry.and_then(|entry| entry.executable.clone()),
            dead: doubt.is_none(),
            absent: silent.is_none() && stray.is_none() && !are_nodes_guessed && !have_started,
            error: Some(doubt.as_deref().unwrap_or("the process is gone").into()),
            ..Rank::default()
        });
    }
    snapshot.sort_ranks();
}
