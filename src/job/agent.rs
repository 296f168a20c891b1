//! One node's part: the same work whether it is asked directly or, as `mpiq agent`, from afar.

use super::absent::LooseEnds;
use super::local::{Processes, is_same_host, is_this_host};
use super::slurm::SlurmJob;
use super::world::{Sighting, World};
use super::{ReadOptions, locate, mpir, wire};
use crate::observe::environment::{Environment, JOB_VARIABLE};
use crate::observe::{Depth, Inspector, Learning, MpiProcess};
use crate::snapshot::select::{Choices, Selection};
use crate::snapshot::{Builder, Snapshot};
use crate::target::procfs;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::time::Duration;

/// Which of a node's processes are meant: those that all the given marks fit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wanted {
    /// By host, from a launcher's table.
    pub pids: BTreeMap<String, Vec<u32>>,
    pub slurm: Option<SlurmJob>,
    /// The mark that `mpiq run` puts in its job's environment.
    pub run: Option<String>,
    /// The components of a heterogeneous Slurm job, which have numbers of their own.
    pub components: Vec<SlurmJob>,
    /// As in [`World`].
    pub launcher: Option<String>,
    /// With no other mark, any rank of the user's is meant.
    pub any: bool,
}

impl Wanted {
    /// The same, with only some hosts' part of the table.
    pub fn for_pids(&self, pids: BTreeMap<String, Vec<u32>>) -> Self {
        let (run, components, launcher) = (self.run.clone(), self.components.clone(), self.launcher.clone());
        Self { pids, run, components, launcher, ..*self }
    }
}

/// What to let the ranks go from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Release {
    DebugGate,
    /// A wait that `mpiq check` has added, if the rank still has the progress that is given for it.
    AddedWait {
        order: u32,
        progress: BTreeMap<u32, u64>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub depth: Depth,
    pub selection: Selection,
    pub release: Option<Release>,
    /// One of several jobs.
    pub world: Option<World>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// The names of all who get this request, among which each finds its own.
    pub hosts: Vec<String>,
    pub wanted: Wanted,
    pub question: Question,
    pub read_options: ReadOptions,
    /// Look twice, this far apart, to see whether calls return. No agent outlives its answer.
    pub watch: Option<Duration>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answer {
    /// An echo, so that an answer is never taken for that to another question.
    pub question: Question,
    pub snapshot: Snapshot,
    pub choices: Choices,
    pub released: u32,
    pub loose_ends: LooseEnds,
    pub sightings: Vec<Sighting>,
}

pub(super) fn answer(pids: &[u32], question: &Question, inspector: &mut Inspector) -> Answer {
    let mut builder = Builder::default();
    let processes = Processes::read();
    let is_wanted = |sighting: &Sighting| question.world.as_ref().is_none_or(|world| *world == sighting.world);
    let sightings: Vec<_> =
        pids.iter().map(|&pid| Sighting::of(pid, &processes, &inspector.host)).filter(is_wanted).collect();
    let mut pids: Vec<_> = sightings.iter().map(|sighting| sighting.pid).collect();
    // Ranks that are not asked for are not stopped.
    if let Some(wanted) = &question.selection.ranks {
        let mut others = inspector.look_at_processes(&pids, Depth::Identity);
        pids = others
            .ranks
            .extract_if(.., |rank| rank.rank.is_some_and(|rank| wanted.contains(rank)))
            .filter_map(|rank| rank.pid)
            .collect();
        builder.absorb(others);
    }
    let mut snapshot = inspector.look_at_processes(&pids, question.depth);
    let choices = question.selection.cut_queues(&mut snapshot);
    let mut released = 0;
    for (pid, release) in pids.iter().filter_map(|&pid| Some((pid, question.release.as_ref()?))) {
        let rank = snapshot.ranks.iter().find(|rank| rank.pid == Some(pid)).and_then(|rank| rank.rank);
        let let_go = |process| match release {
            Release::DebugGate => mpir::open_gate(&process, pid),
            Release::AddedWait { order, progress } => match rank.and_then(|rank| progress.get(&rank)) {
                Some(&progress) => mpir::give_way(&process, pid, *order, progress),
                None => Ok(false),
            },
        };
        match MpiProcess::open(pid, &mut inspector.libraries).and_then(let_go) {
            Ok(has_gate) => released += u32::from(has_gate),
            Err(error) => snapshot.problems.push(error.to_string()),
        }
    }
    builder.absorb(snapshot);
    let (question, sightings) = (question.clone(), Sighting::merged(sightings));
    Answer { question, snapshot: builder.finish(), choices, released, sightings, ..Answer::default() }
}

fn find(wanted: &Wanted, host: &str, inspector: &mut Inspector) -> Vec<u32> {
    let processes = Processes::read();
    if let Some(pids) = wanted.pids.get(host) {
        return locate::ranks_under(pids, &processes, inspector);
    }
    let own = Environment::of(std::process::id());
    let own_step = SlurmJob::of(&own).filter(|_| own.get("SLURM_JOB_NAME") == Some(super::via::STEP_NAME));
    let user = nix::unistd::getuid();
    let is_ours = |pid| user.is_root() || procfs::owner(pid) == Some(user.as_raw());
    // The environment of another user's process cannot be read, so it never fits.
    let fits = |&pid: &u32| {
        let environment = Environment::of(pid);
        // A wrapper may have cleared the environment.
        let step = SlurmJob::of(&environment).or_else(|| processes.slurm_step(pid).filter(|_| is_ours(pid)));
        // Nodes that are containers on one machine may see each other's processes.
        let has_other_node = environment.get("SLURMD_NODENAME").is_some_and(|node| !is_same_host(node, host));
        let has_other_name = || procfs::uts_namespace(pid) != procfs::uts_namespace(std::process::id());
        let is_elsewhere = || (has_other_node && has_other_name()) || !processes.has_our_host_name(pid);
        let is_in = |job: SlurmJob, step| [job].iter().chain(&wanted.components).any(|part| part.holds(step));
        let in_job = wanted.slurm.zip(step).map(|(job, step)| is_in(job, step) && Some(step) != own_step);
        let of_launcher = wanted.launcher.as_ref().map(|name| World::of(pid, &processes).launcher == *name);
        // A rank that was given none of our variables is still the run's, if its launcher or its step is.
        let is_named = of_launcher.is_some() || wanted.slurm.is_some_and(|job| job.step.is_some());
        let mark = environment.get(JOB_VARIABLE);
        let in_run = wanted.run.as_deref().filter(|_| mark.is_some() || !is_named).map(|own| mark == Some(own));
        let is_any = (wanted.any && environment.rank().is_some()).then(|| is_ours(pid));
        let marks = [in_job, in_run, of_launcher, is_any];
        pid != std::process::id() && marks.contains(&Some(true)) && !marks.contains(&Some(false)) && !is_elsewhere()
    };
    processes.ranks(&processes.all().filter(fits).collect::<Vec<_>>(), &mut inspector.libraries)
}

/// Answers the one request on `input`.
pub fn serve(input: &mut dyn BufRead, out: &mut dyn Write) -> io::Result<()> {
    #[derive(Deserialize)]
    struct Address {
        hosts: Vec<String>,
    }
    let mut line = String::new();
    input.read_line(&mut line)?;
    let Address { hosts } = serde_json::from_str(&line)?;
    let own = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    let host = if hosts.len() == 1 { hosts.first() } else { hosts.iter().find(|host| is_this_host(host, &own)) };
    let host =
        host.ok_or_else(|| io::Error::other(format!("{own} is known by another name to the asker; use --via ssh")))?;
    // A request of another version still gets a reply, which names ours.
    let reply = serde_json::from_str::<Request>(&line).map_err(|error| error.to_string()).and_then(|request| {
        let mut inspector = request.read_options.inspector()?;
        inspector.host = host.as_str().into();
        inspector.learning = Learning::UnrecordedRanks;
        let pids = find(&request.wanted, host, &mut inspector);
        let loose_ends = LooseEnds::find(&pids, &mut inspector);
        if let Some(length) = request.watch {
            inspector.begin_watch();
            answer(&pids, &request.question, &mut inspector);
            std::thread::sleep(length);
        }
        Ok(Answer { loose_ends, ..answer(&pids, &request.question, &mut inspector) })
    });
    wire::send(out, host, &reply)
}
