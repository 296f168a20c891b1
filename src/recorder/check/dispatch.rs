//! Puts a check in the place of the function that each wrapper passes its call to.

use super::call::Call;
use super::checker::with_checker;
use super::collectives::{self, Outcome};
use super::completion::{self, Purpose};
use super::letters::subject;
use super::requests::{Activity, Plan};
use super::sends::{self, Mode, checked};
use super::{abandonment, gate, lifecycle, posting, receives};
use crate::mpi::abi;
use crate::mpi::arguments::Arguments;
use crate::mpi::functions::with_functions;
use crate::mpi::routes::Name;
use crate::mpi::signature::{FUNCTION_COUNT, Function, Role, Roles, Signature};
use crate::shared::{with_book, with_thread};
use crate::system::stack;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Send(Mode),
    Receive,
    Exchange,
    PersistentSend(Mode),
    PersistentReceive,
    Partitioned,
    Start,
    Probe,
    ReceiveClaimed,
    Completion(Purpose),
    Cancel,
    FreeRequest,
    Collective(Outcome),
    /// Only a group's own members take part.
    FormGroup,
    FreeLocally,
    FreeCollectively,
    FreeDatatype,
    /// Only the request that it may give out is followed.
    Other,
}

/// By the wrapper's handler.
macro_rules! kind {
    (messages::send($mode:expr)) => {
        Kind::Send($mode)
    };
    (messages::begin_send($mode:expr)) => {
        Kind::Send($mode)
    };
    (messages::receive()) => {
        Kind::Receive
    };
    (messages::begin_receive()) => {
        Kind::Receive
    };
    (messages::$exchange:ident()) => {
        Kind::Exchange
    };
    (persistent::send($mode:expr)) => {
        Kind::PersistentSend($mode)
    };
    (persistent::receive()) => {
        Kind::PersistentReceive
    };
    (persistent::partitioned $options:tt) => {
        Kind::Partitioned
    };
    (persistent::start()) => {
        Kind::Start
    };
    (making::persistent_collective()) => {
        Kind::Collective(Outcome::Persistent)
    };
    (probes::receive_claimed()) => {
        Kind::ReceiveClaimed
    };
    (probes::$probe:ident()) => {
        Kind::Probe
    };
    (completion::wait()) => {
        Kind::Completion(Purpose::Wait)
    };
    (completion::test()) => {
        Kind::Completion(Purpose::Test)
    };
    (requests::peek()) => {
        Kind::Completion(Purpose::Peek)
    };
    (requests::peek_at_several()) => {
        Kind::Completion(Purpose::Peek)
    };
    (requests::cancel()) => {
        Kind::Cancel
    };
    (requests::free()) => {
        Kind::FreeRequest
    };
    (collectives::enter()) => {
        Kind::Collective(Outcome::Plain)
    };
    (collectives::begin_split()) => {
        Kind::Collective(Outcome::Plain)
    };
    (making::form_group()) => {
        Kind::FormGroup
    };
    (making::get_parent()) => {
        Kind::Other
    };
    (making::$maker:ident()) => {
        Kind::Collective(Outcome::Plain)
    };
    (scopes::free(Ending::Local)) => {
        Kind::FreeLocally
    };
    (scopes::free(Ending::Collective)) => {
        Kind::FreeCollectively
    };
    (lifecycle::free_datatype()) => {
        Kind::FreeDatatype
    };
    ($($other:tt)+) => {
        Kind::Other
    };
}

/// By function and name, what the call would go to without the checks.
static NEXT: [[AtomicUsize; 2]; FUNCTION_COUNT] =
    [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; FUNCTION_COUNT];

macro_rules! stand_ins {
    ($([$($name:ident)+] $roles:tt => $module:ident::$handler:ident $options:tt;)*) => {
        /// By function and name. The first is for no function.
        static STAND_INS: [fn(Name) -> usize; FUNCTION_COUNT] = {
            let mut all: [fn(Name) -> usize; FUNCTION_COUNT] = [|_| 0; FUNCTION_COUNT];
            $(stand_ins!(@row all [$($name)+] $roles [$module::$handler $options]);)*
            all
        };
    };
    (@row $all:ident [$($name:ident)+] $roles:tt $handlers:tt) => {
        $(stand_ins!(@one $all $name $roles $handlers);)+
    };
    (@one $all:ident $name:ident ($($role:ident)*) [$($handlers:tt)+]) => {
        $all[Function::$name as usize] = {
            static SIGNATURE: Signature = Signature::new(Function::$name, stringify!($name), &Roles::new(&[$(Role::$role),*]));
            #[allow(non_snake_case, clippy::too_many_arguments)]
            unsafe extern "C-unwind" fn stand_in<const NAME: usize>($($role: usize),*) -> i32 {
                // SAFETY: a wrapper passes the program's arguments.
                unsafe { dispatch(&SIGNATURE, NAME, kind!($($handlers)+), &[$($role),*]) }
            }
            |name| match name {
                Name::Standard => stand_in::<{ Name::Standard as usize }> as *const () as usize,
                Name::Profiling => stand_in::<{ Name::Profiling as usize }> as *const () as usize,
            }
        };
    };
}
with_functions!(stand_ins);

/// The function that a wrapper is to pass its calls to, in place of `next`.
pub fn divert(function: u16, name: Name, next: usize) -> usize {
    let is_init = [Function::Init, Function::Init_thread].map(|init| init as u16).contains(&function);
    if lifecycle::folder().is_none() || is_init {
        return next;
    }
    NEXT[usize::from(function)][name as usize].store(next, SeqCst);
    STAND_INS[usize::from(function)](name)
}

thread_local! {
    /// The address of the wrapper's frame whose call is being checked, and that of our own.
    static UNDER_WAY: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

/// # Safety
///
/// As for [`Arguments::new`].
#[inline(never)]
unsafe fn dispatch(signature: &'static Signature, name: usize, kind: Kind, words: &[usize]) -> i32 {
    // SAFETY: the caller's.
    let arguments = unsafe { Arguments::new(signature, words) };
    let next = NEXT[usize::from(signature.number)][name].load(SeqCst);
    if let Some(abi) = abi::get().filter(|_| kind == Kind::FreeDatatype) {
        forget_datatype(arguments.handle_in(abi, Role::DatatypePlace));
    }
    let current = abi::get().and_then(|abi| with_thread(|_, thread| (abi, thread.tid(), thread.call().current())));
    let (outer @ [outer_wrapper, outer_own], own) = (UNDER_WAY.get(), stack::depth());
    // The book passes over the calls that MPI makes to carry out another, and so do we.
    let recorded = current.filter(|(_, _, shown)| {
        shown.function == signature.number && !(shown.frame.address == outer_wrapper && own < outer_own)
    });
    let is_checked = |&(_, thread, _): &_| with_checker(|checker| checker.begin_call(thread)).is_some();
    let Some((abi, _, shown)) = recorded.filter(is_checked) else {
        // SAFETY: `next` is another definition of the function that was called.
        return unsafe { arguments.pass_to(next) };
    };
    UNDER_WAY.set([shown.frame.address, own]);
    let result = check(&Call { arguments, abi, next, frame: shown.frame }, kind);
    UNDER_WAY.set(outer);
    result.err().unwrap_or(0)
}

fn forget_datatype(handle: usize) {
    with_checker(|checker| {
        checker.datatypes.forget(handle);
        checker.requests.stop_copying(|message| message.datatype == handle);
    });
}

fn forget_communicator(call: &Call) {
    let handle = call.handle_at(Role::CommPlace);
    let scope = with_book(|book| book.scope_of(handle).map(|scope| book.scope(scope).shown().identity)).flatten();
    with_checker(|checker| {
        if let Some(scope) = scope.filter(|&scope| !checker.requests.has_persistent_receive(scope)) {
            checker.read_mail();
            checker.matching.close(&mut checker.notes, scope);
        }
        checker.communicators.remove(handle);
        checker.requests.stop_copying(|message| message.communicator == handle);
    });
}

fn check(call: &Call, kind: Kind) -> Result<(), i32> {
    let is_poll = call.has(Role::Flag) || matches!(kind, Kind::Completion(Purpose::Test | Purpose::Peek));
    if !is_poll {
        gate::clear();
    }
    let origin = || call.heading(subject::COLLECTIVE).letter;
    match kind {
        Kind::Send(mode) => sends::send(call, mode),
        Kind::Receive => receives::receive(call),
        Kind::Exchange => posting::exchange(call),
        Kind::PersistentSend(mode) => posting::make_persistent(call, Some(mode)),
        Kind::PersistentReceive => posting::make_persistent(call, None),
        Kind::Partitioned => checked(call.forward_and_file(origin(), None, Some(Plan::Other))),
        Kind::Start => posting::start(call),
        Kind::Probe if call.has(Role::Message) => receives::claim(call),
        Kind::ReceiveClaimed => receives::receive_claimed(call),
        Kind::Completion(purpose) if !call.has(Role::Partition) => completion::complete(call, purpose),
        Kind::Cancel => abandonment::cancel(call),
        Kind::FreeRequest => abandonment::free(call),
        Kind::Collective(outcome) => collectives::collective(call, outcome),
        Kind::FormGroup => checked(call.forward()).map(|()| collectives::count_communicator(call, origin())),
        Kind::FreeLocally => {
            forget_communicator(call);
            checked(call.forward())
        }
        Kind::FreeCollectively => {
            forget_communicator(call);
            collectives::collective(call, Outcome::Plain)
        }
        Kind::Other if call.has(Role::Request) => checked(call.forward_and_file(origin(), Some(Activity::Other), None)),
        _ => checked(call.forward()),
    }
}
