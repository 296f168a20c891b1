//! One call from the program, on its way to MPI.
//!
//! Nothing with a destructor is alive while MPI runs, since an error handler may leave by `longjmp`.

use super::nesting::{Nesting, classify};
use crate::book::{Book, CallSite, ThreadId};
use crate::mpi::abi::Abi;
use crate::mpi::arguments::{Arguments, Status, StatusSpace};
use crate::mpi::datatypes;
use crate::mpi::routes::{self, Name};
use crate::mpi::signature::Role;
use crate::shared::{with_book, with_thread};
use crate::system::{Frame, callers};
use crate::table::flag;

/// The flags of an operation that lasts as long as its call.
pub const BLOCKING: u16 = flag::AWAITED | flag::IN_CALL;

/// A call as the program has made it.
#[derive(Clone, Copy)]
pub struct Entry {
    pub arguments: Arguments,
    pub name: Name,
    pub frame: Frame,
}

impl Entry {
    #[inline(always)]
    pub fn pass_to(&self, next: usize) -> i32 {
        // SAFETY: `next` is another definition of the function that was called.
        unsafe { self.arguments.pass_to(next) }
    }
}

/// A call that is made once MPI has been initialised.
#[derive(Clone, Copy)]
pub struct Call {
    pub entry: Entry,
    pub abi: &'static Abi,
    /// The function to pass it to.
    pub next: usize,
}

impl std::ops::Deref for Call {
    type Target = Arguments;
    #[inline(always)]
    fn deref(&self) -> &Arguments {
        &self.entry.arguments
    }
}

/// A call that the book shows as its thread's.
#[derive(Clone, Copy)]
pub struct Turn {
    pub thread: ThreadId,
    pub frame: Frame,
}

impl Call {
    /// `None` before MPI has been initialised, on a function's first use, or if it is to go through a tool.
    #[inline(always)]
    pub fn if_direct(entry: Entry) -> Option<Self> {
        let (next, abi) = routes::known_direct(entry.arguments.signature.number, entry.name)?;
        Some(Self { entry, abi, next })
    }

    /// For a function that is not inlined. Were it lent the original, that would be in memory on every path,
    /// and its signature no constant.
    #[inline(always)]
    pub fn copy(&self) -> Self {
        Self { entry: Entry { arguments: self.entry.arguments.copy(), ..self.entry }, ..*self }
    }

    #[inline(always)]
    pub fn forward(&self) -> i32 {
        self.entry.pass_to(self.next)
    }

    /// The same for a call from [`Self::if_direct`]. To look up its route again costs less than a register does.
    #[inline(always)]
    pub fn forward_afresh(&self) -> i32 {
        self.entry.pass_to(routes::as_known(self.signature.number, self.entry.name))
    }

    /// For a call with one status. If that `is_needed`, gives the program's or else `own`.
    #[inline(always)]
    pub fn forward_with_status<'a>(&self, own: &'a mut [StatusSpace; 1], is_needed: bool) -> (i32, Option<Status<'a>>) {
        let own = is_needed.then(|| Status::in_space(own));
        // SAFETY: as in `Entry::pass_to`, and there is room for the one status.
        let (result, status) = unsafe { self.pass_with_status(self.next, self.abi, own) };
        (result, status.filter(|_| is_needed))
    }

    /// The same as [`Self::forward_afresh`] for a call with one status, which is to go here.
    #[inline(always)]
    pub fn forward_into(&self, status: Status) -> i32 {
        // SAFETY: as in `Entry::pass_to`, and a `Status` has room for one.
        unsafe { self.pass_into(routes::as_known(self.signature.number, self.entry.name), status.address()) }
    }

    #[inline(always)]
    pub fn site(&self) -> CallSite {
        CallSite { function: self.signature.number, frame: self.entry.frame }
    }

    /// Shows the call, and runs `before` on the book. `None` if it is not one to record.
    #[inline(always)]
    pub fn enter<T>(&self, before: impl Fn(&mut Book, ThreadId) -> T) -> Option<(Turn, T)> {
        let Entry { name, frame, .. } = self.entry;
        let site = self.site();
        loop {
            let attempt = with_thread(
                #[inline(always)]
                |book, thread| {
                    book.begin_call(thread, site)?;
                    if name == Name::Profiling {
                        book.credit_to_program(thread);
                    }
                    Ok((Turn { thread, frame }, before(book, thread)))
                },
            );
            match attempt? {
                Ok(entered) => return Some(entered),
                Err(outer) => make_way(outer, site, name)?,
            }
        }
    }

    /// The same for a call whose place is kept after it has returned, when no stack can show the program's.
    #[inline(always)]
    pub fn enter_from_program<T>(&self, before: impl Fn(&mut Book, ThreadId) -> T) -> Option<(Turn, T)> {
        let site = callers::programs_site(self.entry.frame);
        self.enter(
            #[inline(always)]
            |book, thread| {
                book.credit_to_caller(thread, site);
                before(book, thread)
            },
        )
    }

    /// Makes a call that needs the book only once it has succeeded.
    #[inline(always)]
    pub fn forward_then(&self, on_success: impl FnOnce(&mut Book, ThreadId)) -> i32 {
        let Some((turn, ())) = self.enter(|_, _| {}) else { return self.forward() };
        let result = self.forward();
        turn.leave(
            #[inline(always)]
            |book, thread| {
                if result == 0 {
                    on_success(book, thread)
                }
            },
        );
        result
    }

    #[inline(always)]
    pub fn handle(&self, role: Role) -> usize {
        self.handle_of(self.abi, role)
    }

    /// The handle of the communicator, window or file that the call is on.
    #[inline(always)]
    pub fn object(&self) -> usize {
        self.handle(self.either(Role::Comm, self.either(Role::Window, Role::File)))
    }

    /// The handle that an argument points to.
    #[inline(always)]
    pub fn handle_at(&self, role: Role) -> usize {
        self.handle_in(self.abi, role)
    }

    #[inline(always)]
    pub fn peer(&self, role: Role) -> i32 {
        self.abi.peer(self.int(role))
    }

    #[inline(always)]
    pub fn bytes(&self, count: Role, datatype: Role) -> u64 {
        datatypes::bytes(self.abi, self.count(count), self.handle(datatype))
    }
}

/// `None` if the inner call is not to be recorded.
#[cold]
#[inline(never)]
fn make_way(outer: CallSite, inner: CallSite, name: Name) -> Option<()> {
    match classify(outer, inner, name) {
        Nesting::Internal => None,
        Nesting::Callback => with_thread(|book, thread| book.suspend_call(thread))?,
        Nesting::AfterAbandoned => with_thread(|book, thread| book.abandon_calls(thread)),
    }
}

impl Turn {
    /// Runs `body` on the book in the course of the call.
    #[inline(always)]
    pub fn with<R>(self, body: impl FnOnce(&mut Book, ThreadId) -> R) -> Option<R> {
        with_book(
            #[inline(always)]
            |book| book.is_in_call(self.thread, self.frame).then(|| body(book, self.thread)),
        )?
    }

    /// Runs `after` on the book, and shows the call no more.
    #[inline(always)]
    pub fn leave(self, after: impl FnOnce(&mut Book, ThreadId)) {
        self.with(
            #[inline(always)]
            |book, thread| {
                after(book, thread);
                book.end_call(thread);
            },
        );
    }
}

pub fn by_name_only(call: &Call) -> i32 {
    let Some((turn, ())) = call.enter(|book, _| book.advance()) else { return call.forward() };
    let result = call.forward();
    turn.leave(|book, _| book.advance());
    result
}
