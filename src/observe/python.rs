//! A process's Python frames, read by py-spy.

use super::Variables;
use crate::snapshot::{Frame, Local};
use crate::stack::locals::MAX_LOCALS;
use crate::stack::{ScriptFrame, origin};
use crate::target::{AddressSpace, Process, Provenance};
use py_spy::config::LockingStrategy;
use py_spy::coredump::PythonCoreDump;
use py_spy::{Config, PythonSpy, StackTrace};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

/// py-spy reads a whole core file into memory.
const MAX_CORE_BYTES: u64 = 4 << 30;
/// The search for the interpreter's state may fail while the process runs.
const MAX_SEARCHES: usize = 3;
/// glibc keeps a thread's id within this many bytes of the address that is its `pthread_t`.
const PTHREAD_HEAD: usize = 1024;

pub enum Interpreter {
    Live(Box<PythonSpy>),
    Core(PathBuf, Box<Config>),
}

pub struct PythonThread {
    pub tid: i32,
    pub name: Option<String>,
    /// Innermost first.
    pub frames: Vec<ScriptFrame>,
}

/// py-spy may panic at memory that is not as it expects.
fn guarded<T>(read: impl FnOnce() -> anyhow::Result<T>) -> Result<T, String> {
    let result = catch_unwind(AssertUnwindSafe(read)).map_err(|_| "its memory is not as expected")?;
    result.map_err(|error| error.to_string().lines().next().unwrap_or_default().into())
}

impl Interpreter {
    /// This reads symbols, so it is done before the process is stopped.
    pub fn find(provenance: &Provenance, variables: Variables) -> Result<Self, String> {
        let dump_locals = (variables == Variables::Locals).into();
        let config = Config { blocking: LockingStrategy::NonBlocking, dump_locals, ..Config::default() };
        match provenance {
            Provenance::Core(path) => Ok(Self::Core(path.clone(), config.into())),
            Provenance::Live(pid) => {
                let search = || guarded(|| PythonSpy::new(*pid as i32, &config));
                let spy = (1..MAX_SEARCHES).find_map(|_| search().ok()).map_or_else(search, Ok)?;
                Ok(Self::Live(spy.into()))
            }
        }
    }

    /// The process must be held still. `tids` are its threads.
    pub fn threads(&mut self, process: &Process, tids: &[i32]) -> Result<Vec<PythonThread>, String> {
        let traces = match self {
            Self::Live(spy) => guarded(|| spy.get_stack_traces()),
            Self::Core(path, config) => read_core(path, config),
        };
        let thread = |trace: StackTrace| {
            let told = trace.os_thread_id.map(|tid| tid as i32).filter(|tid| tids.contains(tid));
            let tid = told.or_else(|| tid_in_pthread(process, trace.thread_id, tids))?;
            Some(PythonThread { tid, name: trace.thread_name, frames: trace.frames.into_iter().map(frame).collect() })
        };
        Ok(traces?.into_iter().filter_map(thread).collect())
    }
}

fn read_core(path: &Path, config: &Config) -> Result<Vec<StackTrace>, String> {
    if path.metadata().is_ok_and(|core| core.len() > MAX_CORE_BYTES) {
        return Err("the core file is over 4 GiB".into());
    }
    guarded(|| PythonCoreDump::new(path)?.get_stack(config))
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
