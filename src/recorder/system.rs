//! The C library's services, and the search for the real MPI.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::ops::Range;
use std::sync::OnceLock;

const RTLD_DEFAULT: usize = 0;
const RTLD_NEXT: usize = usize::MAX;
const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
const PT_LOAD: u32 = 1;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };

#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

#[repr(C)]
struct LoadedFile {
    bias: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

unsafe extern "C" {
    fn dlsym(library: usize, name: *const c_char) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    fn dlclose(library: usize) -> c_int;
    safe fn dlerror() -> *const c_char;
    fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&LoadedFile, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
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

/// Each loaded file's path and addresses, in load order.
fn loaded_files() -> Vec<(CString, Range<usize>)> {
    unsafe extern "C" fn add(file: &LoadedFile, _: usize, files: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a loaded file, and passes on our vector.
        let (path, segments, files) = unsafe {
            let segments = std::slice::from_raw_parts(file.segments, file.segment_count.into());
            (CStr::from_ptr(file.path), segments, &mut *files.cast::<Vec<(CString, Range<usize>)>>())
        };
        let loaded = || segments.iter().filter(|segment| segment.kind == PT_LOAD);
        let (start, end) =
            (loaded().map(|part| part.address).min(), loaded().map(|part| part.address + part.size).max());
        files.push((path.into(), file.bias.wrapping_add(start.unwrap_or(0))..file.bias.wrapping_add(end.unwrap_or(0))));
        0
    }
    let mut files = Vec::new();
    // SAFETY: `add` treats the pointer as this vector.
    unsafe { dl_iterate_phdr(add, (&raw mut files).cast()) };
    files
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
        let (own, files) = (mpi as *const () as usize, loaded_files());
        let mut libraries = files.into_iter().filter(|(path, addresses)| !path.is_empty() && !addresses.contains(&own));
        let found = libraries.find_map(|(path, addresses)| {
            // SAFETY: this only takes one more reference to a file that is loaded.
            let handle = Some(unsafe { dlopen(path.as_ptr(), RTLD_LAZY_NOLOAD) }).filter(|&handle| handle != 0)?;
            if symbol(handle, c"PMPI_Query_thread").is_some_and(|function| addresses.contains(&function)) {
                return Some(Mpi { handle, addresses });
            }
            // SAFETY: the reference just taken.
            unsafe { dlclose(handle) };
            None
        })?;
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

/// What the program would have called without us, which may be another tool.
pub fn next(name: &CStr) -> Option<usize> {
    symbol(RTLD_NEXT, name).or_else(|| mpi()?.function(name))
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
