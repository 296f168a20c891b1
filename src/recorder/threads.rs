//! Each thread's record, from its first call to its end.

use crate::state::{self, Caller};
use crate::store::{Array, Pool, Ref, in_order};
use crate::{lane, system};
use std::cell::Cell;

thread_local! {
    static THREAD: Cell<Option<Ref<Caller>>> = const { Cell::new(None) };
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        let Some(mut thread) = THREAD.take() else { return };
        if state::is_shared() {
            state::with(|state| {
                thread.probe.take().into_iter().for_each(|probe| state.retire(probe));
                thread.shown.tid = 0;
                state.private.threads.give_back(thread);
            });
        } else {
            // Another thread may be in MPI without the lock, so only the record itself is touched.
            lane::close_for_this_thread();
            thread.shown.tid = 0;
        }
    }
}

/// `None` if there is no memory for it.
#[inline(always)]
pub fn own_record() -> Option<Ref<Caller>> {
    THREAD.get().or_else(register)
}

#[cold]
fn register() -> Option<Ref<Caller>> {
    let thread = state::with(|state| {
        let ended =
            Pool::<Caller>::all(&state.table.threads).find(|thread| thread.shown.tid == 0 && !state::is_shared());
        let record = ended.or_else(|| state.private.threads.take(&mut state.table.threads));
        let mut thread = state.allocated(record)?;
        (thread.shown.call, thread.claimed, thread.statuses) = (0, Array::EMPTY, Array::EMPTY);
        in_order();
        thread.shown.tid = system::thread_id();
        Some(thread)
    });
    THREAD.set(thread);
    // This fails in a thread that is already ending, such as one that finalizes from `atexit`.
    let _ = THREAD_END.try_with(|_| {});
    thread
}
