//! The real MPI library, and calls into it.
//!
//! Every argument of an MPI function is an integer or a pointer, and on our machines each takes one
//! register or stack slot. So all are passed as words, and cut to their real width where they are read.

use crate::system::Library;
use crate::system::loaded::{self, File};
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

/// The result of a function that this MPI lacks: `MPI_ERR_OTHER` or `MPI_ERR_TRUNCATE`, by interface.
pub const MISSING: i32 = 15;

pub struct Mpi {
    library: Library,
    pub file: File,
    pub addresses: Range<usize>,
}

/// The library that implements MPI, by a function that neither we nor other tools define.
pub fn find_file() -> Option<File> {
    loaded::find(|file| !file.path().is_empty() && file.definition(b"PMPI_Query_thread").is_some())
}

/// `None` until the process has loaded one. Python loads it privately, where `RTLD_NEXT` does not look.
pub fn mpi() -> Option<&'static Mpi> {
    static FOUND: OnceLock<Mpi> = OnceLock::new();
    FOUND.get().or_else(|| {
        let file = find_file()?;
        let found = Mpi { library: Library::of(&file)?, file, addresses: file.addresses() };
        Some(FOUND.get_or_init(|| found))
    })
}

impl Mpi {
    /// The library's own function, which no other tool sees us call.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        self.library.symbol(name)
    }

    /// A variable, which the linker may have moved into the program.
    pub fn variable(&self, name: &CStr) -> Option<usize> {
        Library::ALL.symbol(name).or_else(|| self.library.symbol(name))
    }
}

/// Passes more words than the function takes, which it ignores, so that a few forms serve all.
///
/// # Safety
///
/// It is an MPI function, and the arguments are what the standard says.
#[inline(always)]
pub unsafe fn invoke(function: usize, arguments: &[usize]) -> i32 {
    macro_rules! with {
        ($($index:literal)*) => {{
            // An error handler may throw through it.
            type Function = unsafe extern "C-unwind" fn($(with!(@word $index)),*) -> i32;
            // SAFETY: see above, and the module.
            unsafe { std::mem::transmute::<usize, Function>(function)($(arguments.get($index).copied().unwrap_or(0)),*) }
        }};
        (@word $index:literal) => { usize };
    }
    match arguments.len() {
        ..=1 => with!(0),
        2 => with!(0 1),
        3 => with!(0 1 2),
        4 => with!(0 1 2 3),
        5 => with!(0 1 2 3 4),
        6 => with!(0 1 2 3 4 5),
        7 => with!(0 1 2 3 4 5 6),
        8..=9 => with!(0 1 2 3 4 5 6 7 8),
        _ => with!(0 1 2 3 4 5 6 7 8 9 10 11 12 13),
    }
}

/// The address of an output argument.
pub fn out<T>(place: &mut T) -> usize {
    std::ptr::from_mut(place).expose_provenance()
}

/// The address of an array that MPI fills in.
pub fn start<T>(array: &mut [T]) -> usize {
    array.as_mut_ptr().expose_provenance()
}

/// Calls the library's own function, and gives its result. `None` if it is missing.
macro_rules! call {
    ($name:literal, $arguments:expr) => {{
        static FUNCTION: std::sync::OnceLock<Option<usize>> = std::sync::OnceLock::new();
        let arguments: &[usize] = $arguments;
        let function = *FUNCTION.get_or_init(|| $crate::mpi::library::mpi()?.function($name));
        // SAFETY: each use passes handles that MPI has given out, or the program's own arguments, and room for the results.
        function.map(|function| unsafe { $crate::mpi::library::invoke(function, arguments) })
    }};
}
pub(super) use call;

/// The same with `None` if it fails, too.
macro_rules! ask {
    ($name:literal $(, $argument:expr)*) => {
        $crate::mpi::library::call!($name, &[$($argument),*]).filter(|&result| result == 0).map(drop)
    };
}
pub(super) use ask;
