//! `MPI_Init` and `MPI_Finalize`, and the ranks' side of MPIR.

use crate::abi::{self, ask, out};
use crate::call::{self, Call, Entry, MAX_ARGUMENTS};
use crate::state::{self, FIRST_THREADS, Operation};
use crate::store::{Pool, in_order};
use crate::table::{ANY, flag, gap, operation, phase};
use crate::{lane, scopes, threads, wrappers};
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

const MAX_REPORTED: usize = 8;
const PATH_SIZE: usize = 4096;

#[unsafe(export_name = "MPIR_dll_name")]
static mut DLL_NAME: [u8; PATH_SIZE] = dll_name(b"libmpiq.so");

#[unsafe(export_name = "MPIR_debug_gate")]
static GATE: AtomicI32 = AtomicI32::new(0);

/// While one is open, the rank can communicate even after `MPI_Finalize`.
static OPEN_SESSIONS: AtomicI32 = AtomicI32::new(0);

const fn dll_name(path: &[u8]) -> [u8; PATH_SIZE] {
    let mut name = [0; PATH_SIZE];
    name.split_at_mut(path.len()).0.copy_from_slice(path);
    name
}

/// Recording starts when the real call has returned, so MPI's calls to itself until then pass through.
pub fn init(entry: Entry, arguments: [usize; MAX_ARGUMENTS]) -> i32 {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if HAS_BEGUN.swap(true, Ordering::Relaxed) {
        return call::pass_through(entry, &arguments);
    }
    if let Some(path) = std::env::var_os("MPIQ_DLL").filter(|path| path.len() < PATH_SIZE) {
        // SAFETY: only the first call gets here, and only debuggers read it.
        unsafe { (&raw mut DLL_NAME).write_volatile(dll_name(path.as_encoded_bytes())) };
    }
    let result = call::pass_through(entry, &arguments);
    if result != 0 {
        HAS_BEGUN.store(false, Ordering::Relaxed);
    } else if start().is_none() {
        state::with(|state| state.table.gaps |= gap::UNKNOWN_ABI);
    }
    result
}

fn start() -> Option<()> {
    let abi = abi::detect()?;
    state::set_abi(abi);
    let (mut rank, mut size, mut level) = (0i32, 0i32, 0i32);
    ask(c"PMPI_Comm_rank", &[abi.world, out(&mut rank)])?;
    ask(c"PMPI_Comm_size", &[abi.world, out(&mut size)])?;
    ask(c"PMPI_Query_thread", &[out(&mut level)])?;
    scopes::add_built_in(rank, size);
    state::with(|state| {
        let table = &mut *state.table;
        (table.abi, table.world_rank, table.world_size, table.thread_multiple) =
            (abi.kind, rank, size, (level >= abi.thread_multiple).into());
        (table.call_names, table.call_count) =
            (wrappers::NAMES.as_ptr().expose_provenance() as u64, wrappers::COUNT as u32);
        table.threads.chunks[0] = FIRST_THREADS.first().address();
        (table.finished_mask, table.finished_value) = (abi.finished.0 as u64, abi.finished.1 as u64);
    });
    state::switch_on(level >= abi.thread_multiple);
    if threads::own_record() == Some(FIRST_THREADS.first()) && !state::is_shared() {
        lane::open();
    }
    if std::env::var_os("MPIQ_HOLD").is_some_and(|hold| hold == "1") {
        set_phase(phase::HELD);
        while GATE.load(Ordering::Relaxed) == 0 {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    set_phase(phase::RUNNING);
    Some(())
}

fn set_phase(phase: u32) {
    state::with(|state| {
        in_order();
        (state.table.phase, state.table.progress) = (phase, state.table.progress + 1);
    });
}

/// `MPI_Session_init`.
pub fn open_session(entry: Entry, arguments: [usize; MAX_ARGUMENTS]) -> i32 {
    let result = call::pass_through(entry, &arguments);
    OPEN_SESSIONS.fetch_add((result == 0).into(), Ordering::Relaxed);
    result
}

/// `MPI_Session_finalize`.
pub fn close_session(entry: Entry, arguments: [usize; MAX_ARGUMENTS]) -> i32 {
    let result = call::pass_through(entry, &arguments);
    OPEN_SESSIONS.fetch_sub((result == 0).into(), Ordering::Relaxed);
    result
}

pub fn finalize(call: &mut Call) -> i32 {
    if OPEN_SESSIONS.load(Ordering::Relaxed) > 0 {
        return call::plain(call);
    }
    lane::close();
    set_phase(phase::FINALIZING);
    let result = call.forward();
    set_phase(phase::FINISHED);
    state::switch_off();
    // Only now, since the program's callbacks may complete requests during the call.
    let _ = std::io::stderr().write_all(unfinished_requests().as_bytes());
    result
}

fn unfinished_requests() -> String {
    let describe = |record: &Operation| {
        let shown = &record.shown;
        let number = |number: i32| if number == ANY { "any".into() } else { number.to_string() };
        let name = record.scope.map(|scope| {
            String::from_utf8_lossy(scope.shown.name.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
        });
        let scope = name
            .filter(|name| !name.is_empty())
            .map_or("an unnamed communicator".into(), |name| name.escape_debug().to_string());
        let envelope = match shown.kind {
            operation::SEND => format!(" to {}, tag {},", shown.peer, shown.tag),
            operation::RECEIVE => format!(" from {}, tag {},", number(shown.peer), number(shown.tag)),
            _ => String::new(),
        };
        format!("{}{envelope} on {scope}", call::name(shown.call))
    };
    state::with(|state| {
        let is_request = |kind| [operation::SEND, operation::RECEIVE, operation::COLLECTIVE].contains(&kind);
        let all = || {
            Pool::<Operation>::all(&state.table.operations)
                .filter(|record| is_request(record.shown.kind) && record.shown.flags & flag::INACTIVE == 0)
        };
        let (count, rank) = (all().count(), state.table.world_rank);
        let mut report: String = all()
            .take(MAX_REPORTED)
            .map(|record| format!("mpiq: rank {rank} never completed a request: {}\n", describe(&record)))
            .collect();
        report.extend(
            (count > MAX_REPORTED)
                .then(|| format!("mpiq: rank {rank} never completed {} more requests\n", count - MAX_REPORTED)),
        );
        report
    })
}
