//! Reads of memory that may not be there, such as the stack of a fiber that has ended.

use super::{IS_X86, keeping_errno, syscall};
use std::ffi::c_long;

const WORD: usize = size_of::<usize>();
/// No page is smaller.
const PAGE: usize = 4096;

pub fn page_of(address: usize) -> usize {
    address / PAGE
}

/// The kernel copies a signal mask in before it refuses what is to be done with it.
#[cold]
pub fn is_readable(address: usize) -> bool {
    const SYS_RT_SIGPROCMASK: c_long = if IS_X86 { 14 } else { 135 };
    const NO_ACTION: c_long = -1;
    const EFAULT: i32 = 14;
    page_of(address) != 0
        && keeping_errno(|| {
            // SAFETY: the call fails, and so changes nothing.
            unsafe { syscall(SYS_RT_SIGPROCMASK, NO_ACTION, address / WORD * WORD, 0usize, WORD) };
            std::io::Error::last_os_error().raw_os_error() != Some(EFAULT)
        })
}

/// Reads words of a stack, and asks the kernel only when it comes to another page.
pub struct StackReader {
    readable_page: usize,
}

impl StackReader {
    /// The address is in a frame that is in use.
    pub fn near(address: usize) -> Self {
        Self { readable_page: page_of(address) }
    }

    pub fn word(&mut self, address: usize) -> Option<usize> {
        if page_of(address) != self.readable_page {
            self.readable_page = is_readable(address).then_some(page_of(address))?;
        }
        // SAFETY: its page can be read, and a stack's words are aligned.
        Some(unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    }
}
