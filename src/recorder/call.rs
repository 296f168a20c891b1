//! One call from the program, on its way to MPI.

use crate::state::{self, Caller, Origin, abi};
use crate::store::Ref;
use crate::table::gap;
use crate::wrappers::{COUNT, NAMES};
use crate::{abi, datatypes, lane, system, threads};
use std::ffi::CString;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const MAX_ARGUMENTS: usize = 14;
/// `MPI_ERR_OTHER` or `MPI_ERR_TRUNCATE`, by interface: an error in all of them.
const NO_SUCH_FUNCTION: i32 = 15;

/// For each wrapper, the next `MPI_` and `PMPI_` function.
static NEXT: [[AtomicUsize; 2]; COUNT] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; COUNT];

/// What each exported function knows of itself.
#[derive(Clone, Copy)]
pub struct Entry {
    pub id: u16,
    pub is_profiling_name: bool,
    /// Its counts are `MPI_Count`s.
    pub is_large: bool,
    pub arity: usize,
    pub site: usize,
    pub frame: usize,
}

pub fn name(id: u16) -> &'static str {
    let name = NAMES[usize::from(id)].split(|&byte| byte == 0).next().unwrap_or_default();
    str::from_utf8(name).unwrap_or_default()
}

/// The function that a wrapper passes its call to, or 0 until that has been looked up.
#[inline(always)]
pub fn known_next(entry: Entry) -> usize {
    NEXT[usize::from(entry.id)][usize::from(entry.is_profiling_name)].load(Ordering::Relaxed)
}

#[inline(always)]
fn next(id: u16, is_profiling_name: bool) -> usize {
    #[cold]
    fn resolve(id: u16, is_profiling_name: bool, slot: &AtomicUsize) -> usize {
        extern "C" fn missing() -> i32 {
            NO_SUCH_FUNCTION
        }
        let symbol =
            CString::new(format!("{}{}", if is_profiling_name { "P" } else { "" }, name(id))).unwrap_or_default();
        system::next(&symbol)
            .inspect(|&function| slot.store(function, Ordering::Relaxed))
            .unwrap_or(missing as *const () as usize)
    }
    let slot = &NEXT[usize::from(id)][usize::from(is_profiling_name)];
    match slot.load(Ordering::Relaxed) {
        0 => resolve(id, is_profiling_name, slot),
        function => function,
    }
}

#[inline(always)]
pub fn pass_through(entry: Entry, arguments: &[usize; MAX_ARGUMENTS]) -> i32 {
    abi::invoke(next(entry.id, entry.is_profiling_name), &arguments[..entry.arity])
}

pub struct Call {
    pub arguments: [usize; MAX_ARGUMENTS],
    pub thread: Ref<Caller>,
    entry: Entry,
}

/// Whether a call made during another is the program's, from a callback. The rest are MPI's calls
/// to itself, and other tools' to MPI.
#[cold]
fn is_callback(outer: u16, outer_frame: usize, id: u16, is_profiling_name: bool, site: usize, frame: usize) -> bool {
    if frame >= outer_frame {
        state::with(|state| state.table.gaps |= gap::ABANDONED_CALL);
    }
    let runs_callbacks = ["MPI_Finalize", "MPI_Comm_free", "MPI_Comm_disconnect"].contains(&name(outer));
    let is_from_mpi =
        system::mpi().is_some_and(|mpi| mpi.addresses.contains(&site)) || name(outer).starts_with("MPI_File_");
    !is_from_mpi && (!is_profiling_name || (runs_callbacks && id != outer))
}

/// Runs a wrapper's body with the thread's current call set, if the call is one to record.
#[inline(always)]
pub fn record(entry: Entry, arguments: [usize; MAX_ARGUMENTS], body: impl FnOnce(&mut Call) -> i32) -> i32 {
    let thread = if state::is_on() { threads::own_record() } else { None };
    let is_programs = |thread: &Ref<Caller>| {
        thread.shown.call == 0
            || is_callback(thread.shown.call, thread.frame, entry.id, entry.is_profiling_name, entry.site, entry.frame)
    };
    let Some(mut thread) = thread.filter(is_programs) else { return pass_through(entry, &arguments) };
    lane::clear(thread.shown.call != 0);
    let outer = (thread.shown.call, thread.shown.site, thread.frame);
    (thread.shown.call, thread.shown.site, thread.frame, thread.shown.untracked) =
        (entry.id, entry.site as u64, entry.frame, 0);
    let result = body(&mut Call { arguments, thread, entry });
    thread.shown.call = outer.0;
    if outer.0 != 0 {
        (thread.shown.site, thread.frame) = (outer.1, outer.2);
    }
    result
}

#[inline(never)]
pub fn record_shared(entry: Entry, arguments: [usize; MAX_ARGUMENTS], body: fn(&mut Call) -> i32) -> i32 {
    record(entry, arguments, body)
}

impl Call {
    /// Makes the real call.
    #[inline(always)]
    pub fn forward(&self) -> i32 {
        pass_through(self.entry, &self.arguments)
    }

    #[inline(always)]
    pub fn origin(&self) -> Origin {
        Origin { call: self.entry.id, site: self.entry.site, tid: self.thread.shown.tid }
    }

    #[inline(always)]
    pub fn int(&self, index: usize) -> i32 {
        self.arguments[index] as i32
    }

    #[inline(always)]
    pub fn count(&self, index: usize) -> u64 {
        (if self.entry.is_large { self.arguments[index] as i64 } else { self.int(index).into() }).max(0) as u64
    }

    #[inline(always)]
    pub fn handle(&self, index: usize) -> usize {
        self.arguments[index] & abi().handle_mask
    }

    /// The index of the argument that is `back` places before the last.
    #[inline(always)]
    pub fn before_last(&self, back: usize) -> usize {
        self.entry.arity - 1 - back
    }

    /// The length of the data that a count and the datatype after it describe.
    #[inline(always)]
    pub fn bytes(&self, count_index: usize) -> u64 {
        datatypes::bytes(self.count(count_index), self.handle(count_index + 1))
    }
}

/// A call of which only the name is kept.
pub fn plain(call: &mut Call) -> i32 {
    state::with(|state| state.table.progress += 1);
    call.forward()
}
