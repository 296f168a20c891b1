//! Keeps a page that is slow to come from holding a reader up.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_millis(300);

pub struct Pages {
    map: Option<File>,
    /// After that, no other page that is absent is waited for.
    has_timed_out: AtomicBool,
}

impl Pages {
    pub fn of(pid: u32) -> Self {
        Self { map: File::open(format!("/proc/{pid}/pagemap")).ok(), has_timed_out: AtomicBool::new(false) }
    }

    /// True also if the kernel does not say.
    pub fn are_present(&self, addresses: Range<u64>) -> bool {
        const PRESENT: u64 = 1 << 63;
        let (Some(map), size) = (&self.map, ::procfs::page_size()) else { return true };
        let pages = addresses.start / size..addresses.end.div_ceil(size);
        let mut entries = vec![0; pages.end.saturating_sub(pages.start) as usize * 8];
        let is_present = |entry: &[u8; 8]| u64::from_ne_bytes(*entry) & PRESENT != 0;
        map.read_exact_at(&mut entries, pages.start * 8).is_err() || entries.as_chunks().0.iter().all(is_present)
    }

    /// Runs a read that may have to wait in a thread of its own, which is left behind if it takes too long.
    pub fn within_patience<T: Send + 'static>(&self, read: impl FnOnce() -> Option<T> + Send + 'static) -> Option<T> {
        if self.has_timed_out.load(Relaxed) {
            return None;
        }
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new().spawn(move || sender.send(read())).ok()?;
        receiver.recv_timeout(PATIENCE).inspect_err(|_| self.has_timed_out.store(true, Relaxed)).ok()?
    }
}
