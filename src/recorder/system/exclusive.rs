//! A lock that costs no atomic instruction for as long as a single thread uses it.
//!
//! That thread is the favourite. It takes a key, and then checks that it is still the favourite.
//! Another thread ends the favour, has the kernel fence all threads, and waits for the key to be back.
//! So either the favourite sees the end, or the other sees the key gone. From then on all take the lock.
//!
//! The favourite also has a shortcut, for as long as the value allows it. There, the check for the favour
//! also tells that nothing else has used the value in between. It is closed in the same two steps.

use super::{Membarrier, membarrier, thread_pointer};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};
use std::time::Duration;

const NOBODY: usize = 0;
/// Thread pointers are aligned, so these are none.
const TAKEN: usize = 1;
const AWAY: usize = 2;

pub trait Shortcut {
    /// Asked whenever the favourite has had the value the long way.
    fn allows_shortcut(&self) -> bool;
}

/// The value comes first, where debuggers look for it.
#[repr(C)]
pub struct Exclusive<T> {
    value: UnsafeCell<T>,
    /// Each of these four holds a thread pointer.
    favourite: AtomicUsize,
    /// The favourite's, or [`TAKEN`] while it has the value, or [`AWAY`] during an [`Errand`].
    /// No other thread writes to it.
    key: AtomicUsize,
    /// The favourite's, even after the favour has ended.
    owner_of_key: AtomicUsize,
    holder: AtomicUsize,
    is_shortcut_open: AtomicBool,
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

impl<T: Shortcut> Exclusive<T> {
    pub const fn new(value: T) -> Self {
        Self {
            value: UnsafeCell::new(value),
            favourite: AtomicUsize::new(NOBODY),
            key: AtomicUsize::new(NOBODY),
            owner_of_key: AtomicUsize::new(NOBODY),
            holder: AtomicUsize::new(NOBODY),
            is_shortcut_open: AtomicBool::new(false),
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
            || {
                self.is_shortcut_open.store(false, Relaxed);
                result = Some(body(value, access));
                if access == Access::AsFavourite {
                    self.is_shortcut_open.store(value.allows_shortcut(), Relaxed);
                }
            },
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

    /// `None` unless this is the favourite, it is on no errand, and `body` gives something.
    /// `body` must not panic: catching that costs more than the lock.
    #[inline(always)]
    pub fn begin_errand<R>(&self, body: impl FnOnce(&mut T) -> Option<R>) -> Option<(Errand<'_, T>, R)> {
        if self.key.load(Relaxed) != thread_pointer() {
            return None;
        }
        // SAFETY: the key is this thread's, and is not taken.
        let Some(result) = (unsafe { self.by_shortcut(body) }) else {
            self.return_key();
            return None;
        };
        self.key.store(AWAY, Release);
        Some((Errand { lock: self, _on_this_thread: PhantomData }, result))
    }

    /// Leaves the key taken.
    ///
    /// # Safety
    ///
    /// This thread owns the key, and has not taken it.
    #[inline(always)]
    unsafe fn by_shortcut<R>(&self, body: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        self.key.store(TAKEN, Relaxed);
        self.has_shortcut().then_some(())?;
        // SAFETY: whoever closes the shortcut waits for the key.
        body(unsafe { &mut *self.value.get() })
    }

    /// If so, the thread that closes it will see all that the favourite has written until now.
    #[inline(always)]
    fn has_shortcut(&self) -> bool {
        compiler_fence(SeqCst);
        self.is_shortcut_open.load(Relaxed)
    }

    #[inline(always)]
    fn enter_as_favourite(&self) -> bool {
        let key = self.key.load(Relaxed);
        if key != thread_pointer() && !(key == AWAY && self.owner_of_key.load(Relaxed) == thread_pointer()) {
            return false;
        }
        self.key.store(TAKEN, Relaxed);
        compiler_fence(SeqCst);
        if self.favourite.load(Relaxed) != NOBODY {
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
            self.wait_for_key()?;
            // Until now, the favourite could have opened it again.
            self.is_shortcut_open.store(false, SeqCst);
            self.wait_for_key()?;
        }
        // `stop` ends the favour without waiting for the favourite.
        (self.stopped.load(Relaxed) == 0).then_some(())
    }

    /// After this, the favourite sees what this thread has written whenever it takes the key.
    fn wait_for_key(&self) -> Option<()> {
        if membarrier(Membarrier::Register) != 0 || membarrier(Membarrier::FenceOurThreads) != 0 {
            self.stop();
        }
        self.wait_until(|| self.key.load(Acquire) != TAKEN)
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
        self.is_shortcut_open.store(false, SeqCst);
    }

    pub fn address_of_stopped(&self) -> u64 {
        self.stopped.as_ptr().expose_provenance() as u64
    }
}

/// The time between two uses of the shortcut that belong together. To drop it is to end it the long way.
pub struct Errand<'a, T> {
    lock: &'a Exclusive<T>,
    _on_this_thread: PhantomData<*const ()>,
}

impl<T: Shortcut> Errand<'_, T> {
    /// False if the shortcut has been closed.
    #[inline(always)]
    pub fn end(self) -> bool {
        if !self.lock.has_shortcut() {
            std::hint::cold_path();
            return false;
        }
        self.lock.return_key();
        true
    }

    /// The same with a last use of the value. Also false if `body` gives nothing.
    #[inline(always)]
    pub fn end_with(self, body: impl FnOnce(&mut T) -> Option<()>) -> bool {
        if self.lock.key.load(Relaxed) != AWAY {
            return false;
        }
        // SAFETY: only the key's owner has errands, and the key is not taken.
        if unsafe { self.lock.by_shortcut(body) }.is_none() {
            self.lock.key.store(AWAY, Release);
            return false;
        }
        self.lock.return_key();
        true
    }
}
