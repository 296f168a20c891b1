//! The C library's services, and the search for the real MPI.

use crate::loaded::{self, File};
use std::ffi::{CStr, c_char, c_int, c_long};
use std::ops::Range;
use std::sync::OnceLock;

const RTLD_DEFAULT: usize = 0;
const RTLD_NEXT: usize = usize::MAX;
const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };

unsafe extern "C" {
    fn dlsym(library: usize, name: *const c_char) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    safe fn dlerror() -> *const c_char;
    fn syscall(number: c_long, ...) -> c_long;
}

pub fn thread_id() -> i32 {
    // SAFETY: this call takes no arguments and cannot fail.
    unsafe { syscall(SYS_GETTID) as i32 }
}

/// Differs between threads that are alive, and costs one instruction, unlike a thread-local.
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: each machine's ABI keeps it there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
    }
    pointer
}

fn symbol(library: usize, name: &CStr) -> Option<usize> {
    // SAFETY: `library` is an open handle or one of the two special ones.
    let address = unsafe { dlsym(library, name.as_ptr()) };
    // The program must not see our failure as its own.
    (address != 0).then_some(address).or_else(|| {
        dlerror();
        None
    })
}

pub fn own_file() -> Option<File> {
    loaded::find(|file| file.addresses().contains(&(own_file as *const () as usize)))
}

/// The library that implements MPI, by a function that neither we nor other tools define.
pub fn find_mpi() -> Option<File> {
    loaded::find(|file| !file.path().is_empty() && file.definition(b"PMPI_Query_thread").is_some())
}

/// The real MPI library.
pub struct Mpi {
    handle: usize,
    pub addresses: Range<usize>,
}

/// `None` until the process has loaded one. Python loads it privately, where `RTLD_NEXT` does not look.
pub fn mpi() -> Option<&'static Mpi> {
    static FOUND: OnceLock<Mpi> = OnceLock::new();
    FOUND.get().or_else(|| {
        let file = find_mpi()?;
        // SAFETY: this only takes one more reference to a file that is loaded.
        let handle = Some(unsafe { dlopen(file.path().as_ptr(), RTLD_LAZY_NOLOAD) }).filter(|&handle| handle != 0)?;
        let found = Mpi { handle, addresses: file.addresses() };
        Some(FOUND.get_or_init(|| found))
    })
}

impl Mpi {
    /// The library's own function, which no other tool sees us call.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        symbol(self.handle, name)
    }

    /// A variable, which the linker may have moved into the program.
    pub fn variable(&self, name: &CStr) -> Option<usize> {
        symbol(RTLD_DEFAULT, name).or_else(|| symbol(self.handle, name))
    }
}

/// The definition that follows ours among those that every library sees.
pub fn preloaded_next(name: &CStr) -> Option<usize> {
    symbol(RTLD_NEXT, name)
}

/// What the program would have called without us, which may be another tool.
pub fn next(name: &CStr) -> Option<usize> {
    preloaded_next(name).or_else(|| mpi()?.function(name))
}

/// The address that the function into which this is inlined returns to, and its frame's.
#[inline(always)]
pub fn caller_and_frame() -> (usize, usize) {
    let frame: *const usize;
    // SAFETY: the crate is built with frame pointers. Without `nostack`, the frame is set up before
    // this runs, and on both machines the return address is the second word of its record.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rbp", out(reg) frame, options(nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, x29", out(reg) frame, options(nomem, preserves_flags));
        (*frame.add(1), frame.addr())
    }
}
