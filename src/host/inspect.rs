//! One look at live processes or a core file: queues through a DLL, and every thread's stack.

use super::environment::Environment;
use super::session::{Scanned, Session};
use super::stack::Symbolizer;
use super::threads::{ThreadState, add_threads};
use super::{Dll, openmpi_types};
use crate::abi::extension::Options;
use crate::debuginfo::elf::ElfFile;
use crate::debuginfo::locate::Search;
use crate::runtime;
use crate::snapshot::{Builder, Name, Phase, Rank, Schedule, Snapshot};
use crate::target::modules::Libraries;
use crate::target::stop::Stopped;
use crate::target::{self, Inferior, Process, core_file, live, procfs};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::Path;

/// This many ranks are stopped together.
const BATCH: usize = 16;
const NETWORKS: [(&str, &str); 3] = [("libucp", "UCX"), ("libfabric", "OFI"), ("libpsm", "PSM")];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Depth {
    /// Who the rank is, and its progress count. Nothing is stopped.
    Identity,
    #[default]
    Everything,
}

pub struct Inspector {
    pub libraries: Libraries,
    pub host: Name,
    dll: Dll,
    symbolizer: Symbolizer,
    /// The outcome of compiling a stripped Open MPI's types, by library, so that it is tried once.
    compiled: HashMap<Name, Result<(), String>>,
}

/// A rank between the steps of a look.
struct Subject<'a> {
    process: &'a Process,
    environment: Environment,
    session: Result<Session<'a>, String>,
    rank: Rank,
    scanned: Scanned,
    threads: Vec<ThreadState>,
    /// Return addresses; until they are named, an operation's `posted_at` indexes these.
    sites: Vec<u64>,
}

impl Inspector {
    pub fn new(search: Search, dll: Dll) -> Self {
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into();
        Self {
            libraries: Libraries::new(search),
            host,
            dll,
            symbolizer: Symbolizer::default(),
            compiled: HashMap::new(),
        }
    }

    pub fn look_at_processes(&mut self, pids: &[u32], depth: Depth) -> Snapshot {
        let mut builder = Builder::default();
        for batch in pids.chunks(BATCH) {
            // See `stop` for why this has a thread of its own.
            let look =
                std::thread::scope(|scope| scope.spawn(|| self.look_at_batch(batch, depth, &mut builder)).join());
            look.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        builder.finish()
    }

    fn look_at_batch(&mut self, pids: &[u32], depth: Depth, builder: &mut Builder) {
        let mut processes = Vec::new();
        for &pid in pids {
            let executable = procfs::executable(pid).map(|path| path.to_string_lossy().into());
            let mut rank = Rank { pid: Some(pid), host: Some(self.host.clone()), executable, ..Rank::default() };
            let environment = Environment::of(pid);
            match live::open(pid, &mut self.libraries) {
                Ok(process) => processes.push((pid, self.provide_types(&process), process, rank, environment)),
                Err(error) => {
                    rank.rank = environment.rank();
                    fail(&mut rank, &error);
                    builder.snapshot.ranks.push(rank);
                }
            }
        }
        // Symbols and types are resolved before any rank is stopped, and frames named after.
        let mut subjects = Vec::new();
        for (pid, types, process, rank, environment) in &mut processes {
            let environment = Environment(std::mem::take(&mut environment.0));
            subjects.push((*pid, Subject::new(&self.dll, process, types, std::mem::take(rank), environment)));
        }
        if depth == Depth::Identity {
            subjects.iter_mut().for_each(|(_, subject)| subject.identify());
        } else {
            let wanted = |(pid, subject): &(u32, Subject)| subject.process.mpi().map(|_| Stopped::request(*pid));
            let requests: Vec<_> = subjects.iter().map(wanted).collect();
            let stops: Vec<_> = requests.into_iter().map(|request| request.map(|request| request?.wait())).collect();
            // Each rank runs on as soon as it has been read.
            for ((_, subject), stop) in subjects.iter_mut().zip(stops) {
                match stop {
                    Some(Ok(stopped)) => {
                        let threads = stopped.threads.iter();
                        subject.read(
                            builder,
                            threads.map(|thread| (thread.own_tid, Some(thread.schedule), thread.registers())),
                        );
                        subject.rank.stopped_us = Some(stopped.since.elapsed().as_micros() as u64);
                    }
                    Some(Err(error)) => {
                        subject.identify();
                        fail(&mut subject.rank, &error);
                    }
                    None => subject.identify(),
                }
            }
        }
        for (pid, mut subject) in subjects {
            if !procfs::is_alive(pid) {
                fail(&mut subject.rank, &target::Error::NoProcess(pid));
            }
            subject.finish(&mut self.symbolizer, builder);
        }
    }

    pub fn look_at_core(&mut self, file: ElfFile, program: Option<&Path>) -> Result<Snapshot, target::Error> {
        let core = core_file::open(file, program, &mut self.libraries)?;
        let (process, mut builder) = (&core.process, Builder::default());
        let environment = Environment(process.environment());
        let rank = Rank {
            pid: core.pid,
            host: ["SLURMD_NODENAME", "HOSTNAME"].iter().find_map(|name| environment.get(name)).map(Name::from),
            executable: process.modules.first().map(|program| program.path.to_string_lossy().into()),
            from_core: true,
            ..Rank::default()
        };
        let types = self.provide_types(process);
        let mut subject = Subject::new(&self.dll, process, &types, rank, environment);
        subject.read(&mut builder, core.threads.into_iter().map(|(tid, registers)| (tid, None, registers)));
        if let Some(cut_off) = core.cut_off {
            subject.rank.error = subject.rank.error.map(|error| format!("{cut_off} ({error})").into());
            builder.snapshot.problems.push(cut_off);
        }
        subject.finish(&mut self.symbolizer, &mut builder);
        Ok(builder.finish())
    }

    fn provide_types(&mut self, process: &Process) -> Result<(), String> {
        let Some(library) = process.mpi() else { return Ok(()) };
        self.compiled
            .entry(library.path.to_string_lossy().into())
            .or_insert_with(|| openmpi_types::provide(process))
            .clone()
    }
}

fn fail(rank: &mut Rank, error: &target::Error) {
    rank.dead = matches!(error, target::Error::NoProcess(_));
    (rank.error, rank.communicators) = (Some(error.to_string().into()), None);
}

fn missing_file(module: &target::modules::Module) -> Option<String> {
    let problem = module.library.as_ref().err()?;
    Some(format!(
        "{} {problem}; name the folder that holds the original with --sysroot, or the program with --exe",
        module.path.display()
    ))
}

impl<'a> Subject<'a> {
    fn new(
        dll: &'a Dll,
        process: &'a Process,
        types: &Result<(), String>,
        rank: Rank,
        environment: Environment,
    ) -> Self {
        let session = match process.mpi() {
            None => Err(process.modules.first().and_then(missing_file).unwrap_or_else(|| {
                format!(
                    "{}; give the pid of a rank or of mpiexec, or no pid to have your job found",
                    runtime::Error::NotMpi
                )
            })),
            Some(mpi) => {
                Session::open(dll, process, environment.rank()).map_err(|error| match (missing_file(mpi), types) {
                    (Some(missing), _) => missing,
                    (None, Err(reason)) => format!("this Open MPI is stripped, and {reason}: {error}"),
                    (None, Ok(())) => error,
                })
            }
        };
        Self {
            process,
            environment,
            session,
            rank,
            scanned: Scanned::default(),
            threads: Vec::new(),
            sites: Vec::new(),
        }
    }

    fn scan(&mut self, builder: &mut Builder) -> Result<(), String> {
        let mut indices = HashMap::new();
        let mut site = |address| {
            Some(*indices.entry(address).or_insert_with(|| {
                self.sites.push(address);
                self.sites.len() as u32 - 1
            }))
        };
        self.scanned = self.session.as_ref().map_err(String::clone)?.scan(&mut self.rank, builder, &mut site)?;
        Ok(())
    }

    /// The lists of a running rank may be read torn, so they serve only for its rank and count.
    fn identify(&mut self) {
        self.session.iter().for_each(|session| session.set_options(Options::PROCESS_ONLY));
        let _ = (0..3).find(|_| self.scan(&mut Builder::default()).is_ok());
        (self.rank.threads, self.rank.communicators, self.rank.windows_and_files, self.rank.notes, self.sites) =
            Default::default();
        if self.process.mpi().is_none() {
            self.rank.phase = Some(Phase::NotStarted);
            self.rank.error = self.session.as_ref().err().map(|error| error.as_str().into());
        }
    }

    fn read(&mut self, builder: &mut Builder, threads: impl Iterator<Item = (i32, Option<Schedule>, Vec<u8>)>) {
        self.rank.error = self.scan(builder).err().map(Name::from);
        if self.rank.phase == Some(Phase::NotStarted) {
            let error = "it has not yet returned from MPI_Init, so it has no queues; try again once it has";
            (self.rank.error, self.rank.communicators) = (Some(error.into()), None);
        }
        self.threads = threads
            .map(|(tid, schedule, registers)| ThreadState::read(self.process, tid, schedule, &registers))
            .collect();
    }

    fn finish(mut self, symbolizer: &mut Symbolizer, builder: &mut Builder) {
        let (process, rank) = (self.process, &mut self.rank);
        rank.rank = rank.rank.or(self.environment.rank());
        builder.snapshot.size = builder.snapshot.size.max(self.scanned.world_size.or(self.environment.size()));
        rank.library = process.mpi().map(|mpi| mpi.path.to_string_lossy().into());
        let is_loaded =
            |(prefix, _): &&(&str, &str)| process.modules.iter().any(|module| module.name.starts_with(prefix));
        let networks: Vec<_> = NETWORKS.iter().filter(is_loaded).map(|(_, name)| *name).collect();
        rank.networks = (!networks.is_empty()).then(|| networks.join(", ").into());
        let abort_string =
            process.symbol("MPIR_debug_abort_string").and_then(|at| process.string(process.pointer(at)?));
        rank.abort_string = abort_string.map(|text| String::from_utf8_lossy(&text).into());
        let sites: Vec<_> = self.sites.iter().map(|&site| builder.stack(symbolizer.site(process, site))).collect();
        rank.each_stack(|index| *index = sites[*index as usize]);
        if !self.threads.is_empty() {
            rank.notes.extend(process.modules.first().and_then(missing_file).map(Name::from));
            add_threads(
                rank,
                &self.scanned.sites,
                self.threads,
                process,
                self.session.as_ref().ok(),
                symbolizer,
                builder,
            );
        }
        builder.snapshot.ranks.push(self.rank);
    }
}
