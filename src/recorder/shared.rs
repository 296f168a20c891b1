//! The one book, and each thread's record in it.

use crate::book::{Beginning, Book, Exhausted, Result, Thread, ThreadId, Whole};
use crate::system;
use crate::system::exclusive::Exclusive;
use crate::system::own_thread::{self, OwnThread};
use crate::table::{Anchor, MAGIC, VERSION, gap};

static BOOK: Exclusive<Whole> = Exclusive::new(Whole::new());

#[unsafe(export_name = "mpiq_recorder_table")]
static ANCHOR: Anchor<&Exclusive<Whole>> = Anchor { magic: MAGIC, version: VERSION, reserved: 0, table: &BOOK };

thread_local! {
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        let own = own_thread::get();
        BOOK.renounce_favour(&own.key);
        own.is_ready.set(false);
        if let Some(index) = own.record.take().checked_sub(1) {
            change(own, |whole| whole.remove_thread(ThreadId::at(index)));
        }
    }
}

/// `None` if the recorder has stopped, as it does if there is no memory for the change.
fn change<R>(own: &OwnThread, change: impl FnOnce(&mut Whole) -> Result<R>) -> Option<R> {
    BOOK.with(&own.key, |whole| change(whole).map_err(|cause| stop(&mut whole.book, cause)).ok())?
}

pub fn record<R>(body: impl FnOnce(&mut Book) -> Result<R>) -> Option<R> {
    change(own_thread::get(), |whole| body(&mut whole.book))
}

/// The same with the record of this thread, which has one.
pub fn record_for<R>(own: &OwnThread, body: impl FnOnce(&mut Book, &mut Thread) -> Result<R>) -> Option<R> {
    change(own, |whole| {
        let (book, thread) = whole.with_thread(ThreadId::at(own.record.get().wrapping_sub(1)));
        body(book, thread)
    })
}

pub fn with_book<R>(body: impl FnOnce(&mut Book) -> R) -> Option<R> {
    record(|book| Ok(body(book)))
}

/// It gives this thread a record if it has none.
pub fn with_thread<R>(body: impl FnOnce(&mut Book, &mut Thread) -> R) -> Option<R> {
    let own = own_thread::get();
    if own.record.get() == 0 {
        add_thread(own)?;
    }
    record_for(own, |book, thread| Ok(body(book, thread)))
}

/// Call after something may have been freed.
pub fn sweep() {
    change(own_thread::get(), Whole::sweep);
}

#[cold]
fn stop(book: &mut Book, cause: Exhausted) {
    book.note_gap(if cause == Exhausted::Cap { gap::MEMORY_CAP } else { gap::OUT_OF_MEMORY });
    BOOK.stop(&own_thread::get().key);
}

#[cold]
fn add_thread(own: &OwnThread) -> Option<()> {
    own.record.set(change(own, |whole| whole.add_thread(system::thread_id()))?.index() + 1);
    // This fails in a thread that is already ending, such as one that finalizes from `atexit`.
    if THREAD_END.try_with(|_| {}).is_ok() {
        // SAFETY: its destructor is now sure to run.
        unsafe { BOOK.allow_favour(&own.key) };
    }
    Some(())
}

/// Call once. `mpi` is given the address of the word that says whether the recorder has stopped.
pub fn begin(mpi: impl FnOnce(u64) -> Beginning) {
    // Another thread may have held the lock, and the child is no rank.
    extern "C" fn in_child() {
        BOOK.stop(&own_thread::get().key);
    }
    system::in_forked_children(in_child);
    BOOK.with(&own_thread::get().key, |whole| whole.begin(mpi(BOOK.address_of_stopped())));
    // This thread has used MPI.
    with_thread(|_, _| {});
}
