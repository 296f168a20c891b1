//! The functions whose symbols in the MPI library point to stubs of ours, and where they really are.

use super::signature::{FUNCTION_COUNT, SymbolNames};
use crate::system::loaded::File;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

struct Detour {
    stub: AtomicUsize,
    original: AtomicUsize,
}

static DETOURS: [Detour; FUNCTION_COUNT] =
    [const { Detour { stub: AtomicUsize::new(0), original: AtomicUsize::new(0) } }; FUNCTION_COUNT];

pub fn original(function: u16) -> usize {
    DETOURS[usize::from(function)].original.load(Acquire)
}

/// What a look-up that has given this address would have given without us.
pub fn undone(address: usize) -> usize {
    let detour = DETOURS.iter().find(|detour| detour.stub.load(Acquire) == address);
    detour.map_or(address, |detour| detour.original.load(Acquire))
}

/// From now on, `dlsym` on the library's handle gives `stub_of` each function.
pub fn set_up(mpi: &File, stub_of: impl Fn(u16) -> usize) {
    rewrite(mpi, |function, address| {
        let (detour, stub) = (&DETOURS[usize::from(function)], stub_of(function));
        if address != stub {
            detour.original.store(address, Release);
            detour.stub.store(stub, Release);
        }
        stub
    });
}

pub fn take_down(mpi: &File) {
    rewrite(mpi, |_, address| undone(address));
}

/// A standard name that is no alias may do more than the profiling one, and is left as it is.
fn rewrite(mpi: &File, new_address: impl Fn(u16, usize) -> usize) {
    mpi.with_writable_symbols(|| {
        for function in 1..FUNCTION_COUNT as u16 {
            let names = SymbolNames::of(function);
            let Some(old) = mpi.function_address(names.profiling()) else { continue };
            let new = new_address(function, old);
            for name in names.both().into_iter().filter(|name| mpi.function_address(name) == Some(old)) {
                // SAFETY: the symbols are writable now, and either address stands for the same function.
                unsafe { mpi.move_symbol(name, new) };
            }
        }
    });
}
