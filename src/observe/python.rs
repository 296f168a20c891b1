//! A process's Python frames, read by py-spy.

use super::{MpiProcess, Variables, python_core};
use crate::snapshot::{Frame, Local};
use crate::stack::locals::MAX_LOCALS;
use crate::stack::{ScriptFrame, origin};
use crate::target::{AddressSpace, Process, Provenance};
use py_spy::config::LockingStrategy;
use py_spy::coredump::PythonCoreDump;
use py_spy::{Config, PythonSpy, StackTrace};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The search for the interpreter's state may fail while the process runs.
const MAX_SEARCHES: usize = 3;
/// glibc keeps a thread's id within this many bytes of the address that is its `pthread_t`.
const PTHREAD_HEAD: usize = 1024;

pub enum Interpreter {
    Live(Box<PythonSpy>),
    Core(Box<PythonCoreDump>, Box<Config>),
}

pub struct PythonThread {
    pub tid: i32,
    pub name: Option<String>,
    /// Innermost first.
    pub frames: Vec<ScriptFrame>,
}

/// Why a process's Python frames cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its memory is not as expected")]
    Panicked,
    /// The lines after the first are advice about py-spy's own command.
    #[error("{}", .0.to_string().lines().next().unwrap_or_default())]
    Refused(anyhow::Error),
    #[error(transparent)]
    CoreFile(#[from] std::io::Error),
}

/// py-spy may panic at memory that is not as it expects.
fn guarded<T>(read: impl FnOnce() -> anyhow::Result<T>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| Error::Panicked)?.map_err(Error::Refused)
}

/// A program may be linked with Python and never start it, as LAMMPS often is.
pub fn is_in_use(MpiProcess { process, owners, .. }: &MpiProcess) -> bool {
    /// The offset of `tp_flags` in a type, and the flag that the interpreter sets as it starts.
    const FLAGS: u64 = 168;
    const READY: u64 = 1 << 12;
    let has_started = |index: usize| {
        let flags =
            process.modules[index].symbol("PyBaseObject_Type").and_then(|object| process.uint(object + FLAGS, 8));
        flags.is_none_or(|flags| flags & READY != 0)
    };
    let is_python_itself = process.modules.first().is_some_and(|program| program.name.starts_with("python"));
    owners.interpreter().any(|index| is_python_itself || index == 0 || has_started(index))
}

impl Interpreter {
    /// This reads symbols, so it is done before the process is stopped.
    pub fn find(MpiProcess { process, owners, .. }: &MpiProcess, variables: Variables) -> Result<Self, Error> {
        let dump_locals = (variables == Variables::Locals).into();
        let config = Config { blocking: LockingStrategy::NonBlocking, dump_locals, ..Config::default() };
        match &process.provenance {
            Provenance::Core(path) => {
                let modules: Vec<_> = owners.interpreter().map(|index| &process.modules[index]).collect();
                let copy = python_core::copy(path, process, &modules)?;
                let core = guarded(|| PythonCoreDump::new(format!("/proc/self/fd/{}", copy.as_raw_fd())))?;
                Ok(Self::Core(core.into(), config.into()))
            }
            Provenance::Live(pid) => {
                let search = || guarded(|| PythonSpy::new(*pid as i32, &config));
                let spy = (1..MAX_SEARCHES).find_map(|_| search().ok()).map_or_else(search, Ok)?;
                Ok(Self::Live(spy.into()))
            }
        }
    }

    /// The process must be held still. `tids` are its threads.
    pub fn threads(&mut self, process: &Process, tids: &[i32]) -> Result<Vec<PythonThread>, Error> {
        let traces = match self {
            Self::Live(spy) => guarded(|| spy.get_stack_traces()),
            Self::Core(core, config) => guarded(|| core.get_stack(config)),
        };
        let thread = |trace: StackTrace| {
            let told = trace.os_thread_id.map(|tid| tid as i32).filter(|tid| tids.contains(tid));
            let tid = told.or_else(|| tid_in_pthread(process, trace.thread_id, tids))?;
            Some(PythonThread { tid, name: trace.thread_name, frames: trace.frames.into_iter().map(frame).collect() })
        };
        Ok(traces?.into_iter().filter_map(thread).collect())
    }
}

/// Python before 3.11 keeps no thread ids of the kernel's.
fn tid_in_pthread(process: &Process, pthread: u64, tids: &[i32]) -> Option<i32> {
    let mut head = [0; PTHREAD_HEAD];
    process.read(pthread, &mut head).then_some(())?;
    head.chunks_exact(4).map(|word| process.encoding().uint(word) as i32).find(|word| tids.contains(word))
}

fn frame(found: py_spy::Frame) -> ScriptFrame {
    let local = |variable: py_spy::stack_trace::LocalVariable| {
        let value = variable.repr.filter(|value| is_plain(value))?;
        Some(Local { name: variable.name.into(), value: Some(value.into()) })
    };
    ScriptFrame {
        frame: Frame {
            code: origin::of_script(&found.filename),
            function: Some(found.name.into()),
            file: Some(found.filename.into()),
            line: Some(found.line.max(0) as u32),
            ..Frame::default()
        },
        is_entry: found.is_entry || found.is_shim_entry,
        locals: found.locals.into_iter().flatten().filter_map(local).take(MAX_LOCALS).collect(),
    }
}

/// A number, a truth value or a string.
fn is_plain(value: &str) -> bool {
    value.starts_with('"') || value.parse::<f64>().is_ok() || ["True", "False", "None"].contains(&value)
}
