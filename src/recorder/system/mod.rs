pub mod callers;
pub mod dependencies;
pub mod exclusive;
pub mod loaded;
pub mod memory;
pub mod python;
pub mod timers;
pub mod unwind;

use std::alloc::{Layout, alloc_zeroed};
use std::ffi::{CStr, c_char, c_int, c_long};

const RTLD_LAZY_NOLOAD: c_int = 1 | 4;
const IS_X86: bool = cfg!(target_arch = "x86_64");
const SYS_GETTID: c_long = if IS_X86 { 186 } else { 178 };
const SYS_MEMBARRIER: c_long = if IS_X86 { 324 } else { 283 };

unsafe extern "C" {
    fn dlsym(library: usize, name: *const c_char) -> usize;
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    safe fn dlerror() -> *const c_char;
    safe fn __errno_location() -> *mut c_int;
    fn syscall(number: c_long, ...) -> c_long;
    safe fn pthread_atfork(before: Option<ForkHook>, parent: Option<ForkHook>, child: Option<ForkHook>) -> c_int;
}

type ForkHook = extern "C" fn();

pub fn in_forked_children(hook: ForkHook) {
    pthread_atfork(None, None, Some(hook));
}

pub fn keeping_errno<R>(body: impl FnOnce() -> R) -> R {
    let errno = __errno_location();
    // SAFETY: the C library gives this thread's own.
    let before = unsafe { errno.read() };
    let result = body();
    // SAFETY: the same.
    unsafe { errno.write(before) };
    result
}

pub fn thread_id() -> i32 {
    // SAFETY: this call takes no arguments and cannot fail.
    unsafe { syscall(SYS_GETTID) as i32 }
}

/// Differs between threads that are alive, and costs one instruction, unlike a thread-local.
#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: each machine's ABI keeps it there. Marked `pure`, it would be kept in a register across calls.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
    }
    pointer
}

#[derive(Clone, Copy)]
enum Membarrier {
    /// Gives the commands that the kernel has, as bits.
    Query = 0,
    FenceOurThreads = 8,
    Register = 16,
}

fn membarrier(command: Membarrier) -> c_long {
    // SAFETY: this call touches no memory.
    unsafe { syscall(SYS_MEMBARRIER, command as c_int, 0 as c_int, 0 as c_int) }
}

/// Where to look a symbol up.
#[derive(Clone, Copy)]
pub struct Library(usize);

impl Library {
    /// Those that every library sees.
    pub const ALL: Self = Self(0);
    /// Of those, the ones that follow the recorder.
    pub const AFTER_US: Self = Self(usize::MAX);

    pub fn of(file: &loaded::File) -> Option<Self> {
        // SAFETY: this only takes one more reference to a file that is loaded.
        let handle = unsafe { dlopen(file.path().as_ptr(), RTLD_LAZY_NOLOAD) };
        (handle != 0).then_some(Self(handle))
    }

    pub fn symbol(self, name: &CStr) -> Option<usize> {
        // SAFETY: it is an open handle or one of the two special ones.
        let address = unsafe { dlsym(self.0, name.as_ptr()) };
        if address == 0 {
            // The program must not see our failure as its own.
            dlerror();
        }
        (address != 0).then_some(address)
    }
}

/// The system gives large zeroed blocks as pages that cost nothing until they are used.
pub fn zeroes(length: usize) -> Option<Vec<u32>> {
    let capacity = length.max(1);
    let layout = Layout::array::<u32>(capacity).ok()?;
    // SAFETY: the layout is not empty, and is that of a `Vec` of this capacity, whose items are all set.
    unsafe {
        let items = alloc_zeroed(layout).cast::<u32>();
        (!items.is_null()).then(|| Vec::from_raw_parts(items, length, capacity))
    }
}

/// A call under way.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Frame {
    pub address: usize,
    pub return_address: usize,
}

impl Frame {
    /// That of the function into which this is inlined.
    #[inline(always)]
    pub fn own() -> Self {
        let frame: *const usize;
        // SAFETY: the crate is built with frame pointers. Without `nostack`, the frame is set up before
        // this runs, and on both machines the return address is the second word of its record.
        // It is not marked `pure`, for the same reason as the thread pointer.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("mov {}, rbp", out(reg) frame, options(nomem, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("mov {}, x29", out(reg) frame, options(nomem, preserves_flags));
            Self { address: frame.expose_provenance(), return_address: *frame.add(1) }
        }
    }

    /// False once `longjmp` or an exception is known to have ended an earlier frame of this thread.
    pub fn may_enclose(self, inner: Self) -> bool {
        // The two may be on different stacks, of which the first may be gone.
        let return_slot = self.address + size_of::<usize>();
        self.address > inner.address
            && memory::StackReader::near(inner.address).word(return_slot) == Some(self.return_address)
    }
}
