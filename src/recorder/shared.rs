//! The one book, and each thread's record in it.

use crate::book::{Book, LANE_STATE, ThreadId};
use crate::system::exclusive::{Access, Errand, Exclusive, Shortcut};
use crate::system::{self, Frame};
use crate::table::{Anchor, MAGIC, VERSION};
use std::cell::Cell;

pub static BOOK: Exclusive<Book> = Exclusive::new(Book::new());

#[unsafe(export_name = "mpiq_recorder_table")]
static ANCHOR: Anchor<&Exclusive<Book>> = Anchor { magic: MAGIC, version: VERSION, reserved: 0, table: &BOOK };

thread_local! {
    static THREAD: Cell<Option<ThreadId>> = const { Cell::new(None) };
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        BOOK.forget_this_thread();
        if let Some(thread) = THREAD.take() {
            with_book(|book| book.remove_thread(thread));
        }
    }
}

/// `None` if the recorder has stopped.
#[inline(always)]
pub fn with_book<R>(body: impl FnOnce(&mut Book) -> R) -> Option<R> {
    BOOK.with(
        #[inline(always)]
        |book, _| {
            book.close_lane();
            body(book)
        },
    )
}

/// The same with this thread's record.
#[inline(always)]
pub fn with_thread<R>(body: impl FnOnce(&mut Book, ThreadId) -> R) -> Option<R> {
    BOOK.with(
        #[inline(always)]
        |book, access| {
            book.close_lane();
            let thread = if access == Access::AsFavourite { ThreadId::FIRST } else { own_record(book)? };
            Some(body(book, thread))
        },
    )?
}

impl Shortcut for Book {
    #[inline(always)]
    fn allows_shortcut(&self) -> bool {
        self.is_lane_open()
    }
}

/// A call that is under way in the lane. It is to be ended from the wrapper's own frame.
pub struct InLane(Errand<'static, Book>);

impl InLane {
    /// For the first thread, while no other has called MPI.
    #[inline(always)]
    pub fn begin<R>(body: impl FnOnce(&mut Book) -> Option<R>) -> Option<(Self, R)> {
        let (errand, result) = BOOK.begin_errand(body)?;
        Some((Self(errand), result))
    }

    /// False if the call is still to be ended, in the pool.
    #[inline(always)]
    pub fn end_with(self, body: impl FnOnce(&mut Book) -> Option<()>) -> bool {
        self.0.end_with(
            #[inline(always)]
            |book| body(book).map(|()| LANE_STATE.end_call()),
        )
    }

    /// The same for a call that has nothing left to note, and so needs no lock.
    #[inline(always)]
    pub fn end(self) -> bool {
        LANE_STATE.end_call();
        self.0.end() || has_ended_in_time(Frame::own())
    }
}

/// Waits for any thread that is moving the call into the pool.
#[cold]
#[inline(never)]
fn has_ended_in_time(frame: Frame) -> bool {
    with_book(|_| LANE_STATE.has_call(frame)) == Some(true)
}

#[inline(never)]
fn own_record(book: &mut Book) -> Option<ThreadId> {
    if THREAD.get().is_none() {
        THREAD.set(book.add_thread(system::thread_id()));
        // This fails in a thread that is already ending, such as one that finalizes from `atexit`.
        let _ = THREAD_END.try_with(|_| {});
    }
    THREAD.get()
}

/// Call once, from the thread that has first initialised MPI.
pub fn begin_sharing() {
    // Another thread may have held the lock, and the child is no rank.
    extern "C" fn in_child() {
        BOOK.stop();
    }
    system::in_forked_children(in_child);
    if with_thread(|_, thread| thread) == Some(ThreadId::FIRST) {
        BOOK.favour_this_thread();
    }
}
