//! A Slurm job, and its nodes.

use crate::observe::environment::Environment;
use serde::{Deserialize, Serialize};
use std::process::{Command, Stdio};
use std::str::FromStr;

/// Only numbers, so that nothing in it can be taken for an option or for code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SlurmJob {
    pub job: u32,
    /// The task of a job array, until [`SlurmJob::resolve`] finds that task's own job.
    #[serde(skip)]
    task: Option<u32>,
    pub step: Option<u32>,
}

impl FromStr for SlurmJob {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        fn split(text: &str, mark: char) -> Option<(&str, Option<u32>)> {
            text.split_once(mark).map_or(Some((text, None)), |(head, number)| Some((head, Some(number.parse().ok()?))))
        }
        let parse = || {
            let (rest, step) = split(text, '.')?;
            let (job, task) = split(rest, '_')?;
            Some(Self { job: job.parse().ok()?, task, step })
        };
        parse().ok_or("expected a job number, perhaps with a step, such as 12345 or 12345.0")
    }
}

impl std::fmt::Display for SlurmJob {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.job)?;
        self.task.map_or(Ok(()), |task| write!(out, "_{task}"))?;
        self.step.map_or(Ok(()), |step| write!(out, ".{step}"))
    }
}

fn ask(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // A user's own defaults could hide the job, or change the columns.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_")) {
        command.env_remove(name);
    }
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output =
        output.map_err(|error| format!("cannot run {program}: {error}; --slurm needs Slurm's commands on PATH"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(format!("{program}: {}", text(&output.stderr))) }
}

impl SlurmJob {
    /// The job and step that a process is part of.
    pub fn of(environment: &Environment) -> Option<Self> {
        let step = environment.get("SLURM_STEP_ID").and_then(|step| step.parse().ok());
        Some(Self { job: environment.get("SLURM_JOB_ID")?.parse().ok()?, task: None, step })
    }

    pub fn whole(self) -> Self {
        Self { step: None, ..self }
    }

    pub fn holds(self, other: Self) -> bool {
        self.job == other.job && self.step.is_none_or(|step| other.step == Some(step))
    }

    /// The job under its own number, and the names of its nodes.
    pub fn resolve(self) -> Result<(Self, Vec<String>), String> {
        let missing = |detail: String| {
            format!("Slurm job {self} not found among the running jobs{detail}; `squeue --me --steps` lists yours")
        };
        let listed =
            ask("squeue", &["--noheader", "--states=running", "--format=%A %N", "--jobs", &self.whole().to_string()]);
        let listed =
            listed.map_err(|error| if error.starts_with("squeue") { missing(format!(" ({error})")) } else { error })?;
        let jobs = listed
            .lines()
            .filter_map(|line| line.split_once(' ').and_then(|(job, nodes)| Some((job.parse().ok()?, nodes))));
        let (job, nodes) = jobs
            .into_iter()
            .find(|&(job, _)| self.task.is_some() || job == self.job)
            .ok_or_else(|| missing(String::new()))?;
        let resolved = Self { job, task: None, ..self };
        let of_step = self
            .step
            .map(|_| ask("squeue", &["--noheader", "--format=%N", &format!("--steps={resolved}")]))
            .transpose()?;
        let nodes = Some(of_step.as_deref().unwrap_or(nodes))
            .filter(|nodes| !nodes.is_empty())
            .ok_or_else(|| missing(String::new()))?;
        Ok((resolved, ask("scontrol", &["show", "hostnames", nodes])?.lines().map(String::from).collect()))
    }
}
