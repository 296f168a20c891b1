//! Notes whether a thread reaches an address, with a hardware breakpoint that only counts.
//!
//! It sends no signal, switches itself off at its first hit, and ends with its descriptor.

pub use super::perf::has_room_beside;
use super::perf::{self, bindings};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

pub struct Breakpoint(File);

/// A machine that accepted breakpoints and never hit one would make every job look hung.
static WORKS: LazyLock<bool> = LazyLock::new(|| {
    #[inline(never)]
    extern "C" fn landmark() {
        std::hint::black_box(());
    }
    let trial = Breakpoint::open(0, (landmark as *const ()).addr() as u64).and_then(|breakpoint| {
        std::hint::black_box(landmark as extern "C" fn())();
        breakpoint.was_hit()
    });
    trial.inspect_err(|error| log::debug!("no hardware breakpoints: {error}")).unwrap_or(false)
});

impl Breakpoint {
    pub fn set(tid: u32, address: u64) -> Option<Self> {
        let set = WORKS.then(|| Self::open(tid, address))?;
        set.inspect_err(|error| log::debug!("no breakpoint in thread {tid}: {error}")).ok()
    }

    fn open(tid: u32, address: u64) -> io::Result<Self> {
        let mut event = bindings::perf_event_attr::default();
        (event.type_, event.bp_type) = (bindings::PERF_TYPE_BREAKPOINT, bindings::HW_BREAKPOINT_X);
        (event.bp_addr, event.bp_len) = (address, if cfg!(target_arch = "x86_64") { 8 } else { 4 });
        event.sample_period = 1;
        event.set_disabled(1);
        let file = perf::open(tid, event)?;
        // SAFETY: the descriptor is an event's. This enables it for one hit.
        match unsafe { perf_event_open_sys::ioctls::REFRESH(file.as_raw_fd(), 1) } {
            0 => Ok(Self(file)),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn was_hit(&self) -> io::Result<bool> {
        perf::count(&self.0).map(|hits| hits > 0)
    }
}
