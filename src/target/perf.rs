//! The kernel's events for one thread, as far as an ordinary user may have them.

pub use perf_event_open_sys::bindings;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;

/// It leaves out what the kernel does, and ends with its descriptor.
pub fn open(tid: u32, mut event: bindings::perf_event_attr) -> io::Result<File> {
    event.size = size_of_val(&event) as u32;
    event.set_exclude_kernel(1);
    event.set_exclude_hv(1);
    let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `event` is a whole description, and a descriptor that comes back is ours alone.
    unsafe {
        match perf_event_open_sys::perf_event_open(&mut event, tid as i32, -1, -1, flags) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

pub fn count(mut event: &File) -> io::Result<u64> {
    let mut count = [0; 8];
    event.read_exact(&mut count).map(|()| u64::from_ne_bytes(count))
}

/// Each event holds a descriptor, and reading ranks needs some too.
pub fn has_room_beside(open_events: usize) -> bool {
    use nix::sys::resource::{Resource, getrlimit};
    getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(limit, _)| (open_events as u64) < limit / 3)
}
