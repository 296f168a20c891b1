//! Lets a program find only those of our functions that its MPI has too.
//!
//! Programs test for a function by a weak reference or with `dlsym`, and then call it. So whenever
//! an MPI is loaded, or a process starts without one, each of our symbols is made local unless the
//! MPI defines it, and the references that were bound before then are bound again.

use crate::mpi::library;
use crate::mpi::signature::NAMES;
use crate::system::Library;
use crate::system::loaded::{self, File, Reference};
use crate::table::CALL_NAME_SIZE;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

const LOCAL_FUNCTION: u8 = 0x02;
const GLOBAL_FUNCTION: u8 = 0x12;

/// Every library's start-up code calls this profiling hook, if anyone defines it. That is after all
/// the files of a `dlopen` are bound, and before their constructors run.
#[unsafe(export_name = "__gmon_start__")]
extern "C" fn on_load() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    let loads = loaded::find(|_| true).map_or(0, |program| program.loads);
    if LOADS_SEEN.swap(loads, Ordering::Relaxed) != loads {
        mirror(library::find_file());
    }
}

/// A program built with `-pg` has the hook to itself. Without it, symbols that were hidden for lack
/// of an MPI would never be shown again.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_START: extern "C" fn() = {
    extern "C" fn on_start() {
        if let Some(mpi) = library::find_file() {
            mirror(Some(mpi));
        }
    }
    on_start
};

fn mirror(mpi: Option<File>) {
    const NEVER: usize = usize::MAX;
    /// The address of the MPI whose functions are visible, or 0.
    static MIRRORED: AtomicUsize = AtomicUsize::new(NEVER);
    let address = mpi.map_or(0, |mpi| mpi.addresses().start);
    if MIRRORED.swap(address, Ordering::Relaxed) == address {
        return;
    }
    let Some(own) = loaded::own_file() else { return };
    own.symbol_segment().and_then(|symbols| own.with_writable(symbols, || set_bindings(&own, mpi.as_ref())));
    loaded::for_each(|file| {
        for reference in file.references() {
            if let Some(function) = new_binding(&reference, &own, mpi.as_ref()) {
                let slot = with_exposed_provenance_mut::<usize>(reference.slot);
                // SAFETY: the word holds a function's address, and gets that of one with the same type.
                let write = || unsafe { slot.write_unaligned(function) };
                file.with_writable(reference.slot..reference.slot + size_of::<usize>(), write);
            }
        }
    });
}

/// Some MPIs keep the two names of a function in two libraries.
fn has_function(mpi: Option<&File>, name: &[u8]) -> bool {
    let mut profiling_name = [b'P'; 1 + CALL_NAME_SIZE];
    let name = name.strip_prefix(b"P").unwrap_or(name);
    profiling_name[1..=name.len()].copy_from_slice(name);
    mpi.is_some_and(|mpi| mpi.definition(&profiling_name[..=name.len()]).or_else(|| mpi.definition(name)).is_some())
}

fn set_bindings(own: &File, mpi: Option<&File>) {
    for padded in &NAMES[1..] {
        let mut profiling_name = [b'P'; 1 + CALL_NAME_SIZE];
        profiling_name[1..].copy_from_slice(padded);
        let profiling_name = profiling_name.split(|&byte| byte == 0).next().unwrap_or_default();
        let info = if has_function(mpi, profiling_name) { GLOBAL_FUNCTION } else { LOCAL_FUNCTION };
        for symbol in [profiling_name, &profiling_name[1..]].into_iter().filter_map(|name| own.definition(name)) {
            // SAFETY: the table is writable now, and a look-up in another thread sees either byte.
            unsafe { (&raw mut (*symbol.cast_mut()).info).write_volatile(info) };
        }
    }
}

/// What a reference would have been bound to with our symbols as they are now, if that differs.
fn new_binding(reference: &Reference, own: &File, mpi: Option<&File>) -> Option<usize> {
    let name = reference.name.to_bytes();
    if !name.starts_with(b"MPI_") && !name.starts_with(b"PMPI_") {
        return None;
    }
    let wrapper = own.address_of(name).filter(|_| !own.addresses().contains(&reference.slot))?;
    // SAFETY: the dynamic linker has written this word.
    let bound = unsafe { with_exposed_provenance_mut::<usize>(reference.slot).read_unaligned() };
    if has_function(mpi, name) {
        // A tool that stands ahead of us keeps its place, and calls us in turn.
        let is_behind_us =
            Some(bound) == mpi?.address_of(name) || Some(bound) == Library::AFTER_US.symbol(reference.name);
        is_behind_us.then_some(wrapper)
    } else if bound == wrapper {
        Library::AFTER_US.symbol(reference.name).or(reference.is_weak.then_some(0))
    } else {
        None
    }
}
