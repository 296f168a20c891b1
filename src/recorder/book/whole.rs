//! The book and the threads' records, which are apart so that a call can hold both.

use super::array::{Result, address};
use super::lifecycle::Beginning;
use super::pool::Pool;
use super::state::Book;
use super::threads::{Thread, ThreadId};

/// The book comes first, where debuggers look for its table.
#[repr(C)]
pub struct Whole {
    pub book: Book,
    threads: Pool<Thread>,
}

impl Whole {
    pub const fn new() -> Self {
        Self { book: Book::new(), threads: Pool::new() }
    }

    /// It does not move after this.
    pub fn begin(&mut self, mpi: Beginning) {
        self.book.begin(mpi, address(&self.threads));
    }

    pub fn add_thread(&mut self, tid: i32) -> Result<ThreadId> {
        let id = self.threads.take()?;
        self.threads[id].set_tid(tid);
        Ok(id)
    }

    pub fn with_thread(&mut self, id: ThreadId) -> (&mut Book, &mut Thread) {
        (&mut self.book, &mut self.threads[id])
    }

    /// A thread may end inside a call, as by `pthread_exit` in an error handler.
    pub fn remove_thread(&mut self, id: ThreadId) -> Result {
        self.book.abandon_calls(&mut self.threads[id])?;
        self.threads[id].set_tid(0);
        self.threads.give_back(id)
    }

    /// Drops freed scopes that no operation names, if that is worth it by now.
    pub fn sweep(&mut self) -> Result {
        let (Book { requests, scopes, .. }, threads) = (&mut self.book, self.threads.all());
        let operations =
            threads.iter().flat_map(Thread::operations).chain(requests.all().map(|request| &request.operation));
        let cost = requests.slot_count() + threads.len();
        self.book.has_lost_buffered |= scopes.sweep(cost, operations.map(|operation| operation.scope))?;
        Ok(())
    }
}
