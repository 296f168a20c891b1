//! A lock that costs no atomic instruction for as long as a single thread uses it.
//!
//! That thread is the favourite. It takes a key, and then checks that it is still the favourite.
//! Another thread ends the favour, has the kernel fence all threads, and waits for the key to be back.
//! So either the favourite sees the end, or the other sees the key gone. From then on all take the lock.

use super::{Membarrier, membarrier, thread_pointer};
use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

const NOBODY: usize = 0;
/// Thread pointers are aligned, so this is none.
const TAKEN: usize = 1;

/// The value comes first, where debuggers look for it.
#[repr(C)]
pub struct Exclusive<T> {
    value: UnsafeCell<T>,
    /// Each of these four holds a thread pointer.
    favourite: AtomicUsize,
    /// The favourite's, or [`TAKEN`] while it has the value. No other thread writes to it.
    key: AtomicUsize,
    /// The favourite's, even after the favour has ended.
    owner_of_key: AtomicUsize,
    holder: AtomicUsize,
    /// Not 0: a change to the value was missed, and it is lent no more.
    stopped: AtomicU32,
}

// SAFETY: `with` lends the value to one thread at a time.
unsafe impl<T: Send> Sync for Exclusive<T> {}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    AsFavourite,
    Locked,
}

impl<T> Exclusive<T> {
    pub const fn new(value: T) -> Self {
        Self {
            value: UnsafeCell::new(value),
            favourite: AtomicUsize::new(NOBODY),
            key: AtomicUsize::new(NOBODY),
            owner_of_key: AtomicUsize::new(NOBODY),
            holder: AtomicUsize::new(NOBODY),
            stopped: AtomicU32::new(0),
        }
    }

    /// `None` once it has stopped. A panic in `body` stops it, and so does not end the program.
    #[inline(always)]
    pub fn with<R>(&self, body: impl FnOnce(&mut T, Access) -> R) -> Option<R> {
        let access =
            if self.enter_as_favourite() { Access::AsFavourite } else { self.lock().map(|()| Access::Locked)? };
        // SAFETY: no other thread is past this point, and this one cannot come here twice.
        let value = unsafe { &mut *self.value.get() };
        // Were it returned, it would share memory with the closure, which then could not live in registers.
        let mut result = None;
        let ending = catch_unwind(AssertUnwindSafe(
            #[inline(always)]
            || result = Some(body(value, access)),
        ));
        if ending.is_err() {
            self.stop();
        }
        match access {
            Access::AsFavourite => self.return_key(),
            Access::Locked => self.holder.store(NOBODY, Release),
        }
        result
    }

    /// `None` for any other thread. `body` must not panic: catching that costs more than the lock.
    #[inline(always)]
    pub fn with_as_favourite<R>(&self, body: impl FnOnce(&mut T) -> R) -> Option<R> {
        if !self.enter_as_favourite() {
            return None;
        }
        // SAFETY: as in `with`.
        let result = body(unsafe { &mut *self.value.get() });
        self.return_key();
        Some(result)
    }

    /// If so, the thread that ends the favour will see all that the favourite has written until now.
    #[inline(always)]
    pub fn has_favourite(&self) -> bool {
        compiler_fence(SeqCst);
        self.favourite.load(Relaxed) != NOBODY
    }

    #[inline(always)]
    fn enter_as_favourite(&self) -> bool {
        if self.key.load(Relaxed) != thread_pointer() {
            return false;
        }
        self.key.store(TAKEN, Relaxed);
        if self.has_favourite() {
            return true;
        }
        // Not put back, so that it is never taken again.
        self.key.store(NOBODY, Release);
        false
    }

    #[inline(always)]
    fn return_key(&self) {
        self.key.store(thread_pointer(), Release);
    }

    #[cold]
    #[inline(never)]
    fn lock(&self) -> Option<()> {
        let own = thread_pointer();
        // A signal handler has called MPI while its own thread had the value.
        let has_key = self.owner_of_key.load(Relaxed) == own && self.key.load(Relaxed) == TAKEN;
        if has_key || self.holder.load(Relaxed) == own {
            self.stop();
        }
        self.wait_until(|| self.holder.compare_exchange_weak(NOBODY, own, Acquire, Relaxed).is_ok())?;
        if self.favourite.load(Acquire) != NOBODY {
            self.favourite.store(NOBODY, SeqCst);
            if membarrier(Membarrier::Register) != 0 || membarrier(Membarrier::FenceOurThreads) != 0 {
                self.stop();
            }
            self.wait_until(|| self.key.load(Acquire) != TAKEN)?;
        }
        // `stop` ends the favour without waiting for the favourite.
        (self.stopped.load(Relaxed) == 0).then_some(())
    }

    /// Gives up after ten seconds or more: a signal handler may have jumped out with the lock held.
    #[inline(always)]
    fn wait_until(&self, is_done: impl Fn() -> bool) -> Option<()> {
        const SPINS: u32 = 200;
        const NAPS: u32 = 200_000;
        for attempt in 0..SPINS + NAPS {
            if self.stopped.load(Relaxed) != 0 {
                return None;
            } else if is_done() {
                return Some(());
            } else if attempt < SPINS {
                std::hint::spin_loop();
            } else {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        self.stop();
        None
    }

    /// Makes this thread the favourite, if the kernel can end that later. Only one thread ever calls this.
    pub fn favour_this_thread(&self) {
        let commands = membarrier(Membarrier::Query).max(0);
        if commands & Membarrier::FenceOurThreads as i64 != 0 && self.lock().is_some() {
            self.owner_of_key.store(thread_pointer(), Relaxed);
            self.favourite.store(thread_pointer(), Relaxed);
            self.return_key();
            self.holder.store(NOBODY, Release);
        }
    }

    /// A later thread may be given the pointer of one that ends.
    pub fn forget_this_thread(&self) {
        if self.favourite.load(Relaxed) == thread_pointer() {
            self.lock().inspect(|()| self.holder.store(NOBODY, Release));
        }
    }

    /// Takes no lock, and so is safe in a forked child.
    pub fn stop(&self) {
        self.stopped.store(1, SeqCst);
        self.favourite.store(NOBODY, SeqCst);
    }

    pub fn address_of_stopped(&self) -> u64 {
        self.stopped.as_ptr().expose_provenance() as u64
    }
}
