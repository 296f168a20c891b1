//! `mpiq run`: a job under the recorder, with a watchdog, as an MPIR starter.

use super::local::Processes;
use super::watchdog::{Alarm, Sentence, Watchdog};
use super::{Job, JobLocation, ReadOptions, RemoteOptions, launcher};
use crate::analysis::{Diagnosis, State, Verdict, diagnose};
use crate::observe::environment::{Environment, JOB_VARIABLE};
use crate::observe::{Depth, Inspector, Learning, STATIC_MPI};
use crate::snapshot::select::Selection;
use crate::snapshot::{Phase, Rank, Snapshot};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant, SystemTime};

const ENDED_BY_WATCHDOG: u8 = 124;
const GRACE: Duration = Duration::from_secs(5);

pub struct Options {
    pub command_line: Vec<OsString>,
    pub hang_after: Duration,
    pub interval: Duration,
    pub keep: bool,
    pub hold: bool,
    pub remote: RemoteOptions,
}

/// What the command does when things happen.
pub trait Observer {
    fn is_being_debugged(&self) -> bool;
    /// Every rank has returned from `MPI_Init`, or is held there.
    fn spawned(&mut self, ranks: &[Rank]);
    /// Something will not be seen.
    fn warn(&mut self, warning: &str);
    fn aborting(&mut self, reason: &str);
    fn diagnosed(&mut self, diagnosis: &Diagnosis, will_end_job: bool);
}

struct Run<'a> {
    options: &'a Options,
    observer: &'a mut dyn Observer,
    inspector: Inspector,
    child: Child,
    mark: String,
    watchdog: Watchdog,
    holds_for_debugger: bool,
    has_spawned: bool,
    has_told_of_static_mpi: bool,
    /// A hang that is not a deadlock is told once, however often it recurs.
    printed: Option<Verdict>,
}

/// Returns the exit status, or one with the reason why the job could not be started.
pub fn run(options: &Options, observer: &mut dyn Observer) -> Result<u8, (u8, String)> {
    let mut inspector = ReadOptions::default().inspector().map_err(|error| (1, error))?;
    inspector.learning = Learning::UnrecordedRanks;
    let mark = format!("{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros());
    let holds_for_debugger = observer.is_being_debugged();
    let child = launcher::start(&options.command_line, &mark, options.hold || holds_for_debugger, &mut |warning| {
        observer.warn(warning)
    })?;
    let watchdog = Watchdog::new(options.hang_after);
    let mut run = Run {
        options,
        observer,
        inspector,
        child,
        mark,
        watchdog,
        holds_for_debugger,
        has_spawned: false,
        has_told_of_static_mpi: false,
        printed: None,
    };
    let mut pause = Duration::from_millis(50);
    loop {
        if let Some(status) = run.wait(pause) {
            if !status.success() {
                run.observer.aborting(&format!("the job ended with {status}"));
            }
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
        }
        if run.check() {
            run.observer.aborting("mpiq found a deadlock");
            run.end();
            return Ok(ENDED_BY_WATCHDOG);
        }
        // Look often while the process table is still to be filled.
        let longest =
            if run.holds_for_debugger && !run.has_spawned { Duration::from_secs(1) } else { run.watchdog.period() };
        pause = if run.has_spawned { longest } else { pause.mul_f64(1.3).min(longest) };
    }
}

impl Run<'_> {
    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + limit;
        loop {
            let status = self.child.try_wait().ok().flatten().inspect(|_| launcher::stop_forwarding());
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Whether the job is to be ended. A job that cannot be read just now is left alone.
    fn check(&mut self) -> bool {
        let (read_options, everything) = (ReadOptions::default(), Selection::default());
        let mut location = JobLocation::launcher(self.child.id(), &Processes::read(), &mut self.inspector);
        location.wanted.run = Some(self.mark.clone());
        let mut job = Job::new(location, &mut self.inspector, &read_options, &self.options.remote);
        let Some(pulse) = job
            .look(Depth::Identity, &everything)
            .inspect_err(|error| log::debug!("{error}"))
            .ok()
            .filter(|pulse| pulse.ranks.iter().any(|rank| rank.library.is_some()))
        else {
            return false;
        };
        if !self.has_told_of_static_mpi && pulse.ranks.iter().any(Rank::has_static_mpi) {
            self.has_told_of_static_mpi = true;
            self.observer.warn(STATIC_MPI);
        }
        if !self.has_spawned && has_spawned(&pulse) {
            self.has_spawned = true;
            self.observer.spawned(&pulse.ranks);
            // The debugger has attached to the ranks it wants, and opens no gates itself.
            if self.holds_for_debugger && !self.options.hold {
                let _ = job.release();
            }
        }
        let Some(alarm) =
            self.watchdog.check(&pulse, Instant::now()).filter(|_| self.printed != Some(Verdict::Deadlock))
        else {
            return false;
        };
        log::debug!("taking a diagnosis, since {}", alarm.reason());
        let Ok(mut snapshot) =
            job.watch(self.options.interval, &everything).inspect_err(|error| log::debug!("{error}"))
        else {
            return false;
        };
        if alarm == Alarm::AllRanksStill && self.printed.is_none() {
            job.add_loops(&mut snapshot);
        }
        let diagnosis = diagnose(&snapshot);
        let sentence = self.watchdog.judge(&snapshot, &diagnosis.deadlocked, Instant::now());
        log::debug!("the verdict is {:?}, with doubts {:?}; {sentence:?}", diagnosis.verdict, diagnosis.doubts);
        let is_confirmed = sentence == Sentence::Confirmed;
        let is_news = alarm == Alarm::AllRanksStill && sentence == Sentence::NoDeadlock && self.printed.is_none();
        if is_confirmed || (is_news && is_hang_in_mpi(&diagnosis)) {
            self.printed = Some(diagnosis.verdict);
            self.observer.diagnosed(&diagnosis, is_confirmed && !self.options.keep);
        }
        is_confirmed && !self.options.keep
    }

    /// The launcher gets the chance to clean up; then whatever of this run is left here is killed.
    fn end(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
        }
        if self.wait(GRACE).is_none() {
            let _ = self.child.kill().and_then(|()| self.child.wait());
            launcher::stop_forwarding();
        }
        for pid in Processes::read().all().filter(|&pid| Environment::of(pid).get(JOB_VARIABLE) == Some(&self.mark)) {
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGKILL);
        }
    }
}

fn is_hang_in_mpi(diagnosis: &Diagnosis) -> bool {
    let is_in_mpi = |state| !matches!(state, State::Outside | State::Finished | State::Unread);
    diagnosis.verdict != Verdict::Progressing && diagnosis.statuses.iter().any(|status| is_in_mpi(status.state))
}

fn has_spawned(pulse: &Snapshot) -> bool {
    pulse.size == Some(pulse.ranks.len() as u32)
        && pulse.ranks.iter().all(|rank| rank.phase.is_some_and(|phase| phase != Phase::NotStarted))
}
