//! The table, the private state beside it, and the basic changes to both.

use crate::abi::{self, Abi};
use crate::datatypes::Sizes;
use crate::store::{Array, FirstChunk, Map, Pool, Ref, Zeroed, in_order, shown_pool};
use crate::table::{self, Table, flag, gap, operation};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, PoisonError};

#[repr(C)]
pub struct Operation {
    pub shown: table::Operation,
    pub scope: Option<Ref<Scope>>,
    /// Where the program keeps its handle, which tells apart requests that share one.
    pub location: usize,
    /// The send of an `MPI_Isendrecv`, or the next operation of a window's epochs.
    pub partner: Option<Ref<Operation>>,
}

#[repr(C)]
pub struct Scope {
    pub shown: table::Scope,
    /// By rank, once there has been a message.
    pub peers: Array<Option<Ref<table::Peer>>>,
    /// What the two groups' `list` fields point to.
    pub lists: [Array<i32>; 2],
    /// Operations that name it, which keep it after the program has freed it.
    pub users: usize,
    /// A window's locks and unfinished synchronisations.
    pub epochs: Option<Ref<Operation>>,
}

#[repr(C)]
pub struct Caller {
    pub shown: table::ThreadRecord,
    /// The stack address of the current call.
    pub frame: usize,
    /// What its last unsuccessful `MPI_Iprobe` asked for.
    pub probe: Option<Ref<Operation>>,
    /// Room for a completion call's operations and statuses, kept from call to call.
    pub claimed: Array<Option<Ref<Operation>>>,
    pub statuses: Array<u64>,
}

// SAFETY: each holds only integers, and `Option<Ref>`s and `Array`s, which are empty as zeroes.
unsafe impl Zeroed for Operation {}
// SAFETY: as above.
unsafe impl Zeroed for Scope {}
// SAFETY: as above.
unsafe impl Zeroed for Caller {}
// SAFETY: as above.
unsafe impl Zeroed for table::Peer {}

#[unsafe(export_name = "mpiq_recorder_table")]
static mut TABLE: Table = Table {
    magic: table::MAGIC,
    version: table::VERSION,
    phase: 0,
    abi: 0,
    gaps: 0,
    world_rank: 0,
    world_size: 0,
    thread_multiple: 0,
    call_count: 0,
    call_names: 0,
    progress: 0,
    finished_mask: 0,
    finished_value: 0,
    operations: shown_pool::<Operation>(),
    scopes: shown_pool::<Scope>(),
    peers: shown_pool::<table::Peer>(),
    threads: shown_pool::<Caller>(),
    lane: 0,
    freed_count: 0,
    freed: [table::Freed { identity: 0, collective_count: 0 }; table::FREED],
};

pub const CACHED_PEERS: usize = 64;

pub struct Private {
    pub operations: Pool<Operation>,
    pub scopes: Pool<Scope>,
    pub peers: Pool<table::Peer>,
    pub threads: Pool<Caller>,
    /// Requests and matched messages.
    pub by_request: Map<Operation>,
    pub by_handle: Map<Scope>,
    pub datatypes: Sizes,
    /// How many communicators each pair of groups has made without a common parent.
    pub made: BTreeMap<u64, u64>,
    pub lane_peers: [Option<(u64, i32, Ref<table::Peer>)>; CACHED_PEERS],
    /// The program's array of the requests that are awaited in the lane.
    pub awaited_requests: usize,
    /// What a call was waiting for when it was moved out of the lane, chained by `partner`.
    pub interrupted: Option<Ref<Operation>>,
}

static mut PRIVATE: Private = Private {
    operations: Pool::EMPTY,
    scopes: Pool::EMPTY,
    peers: Pool::EMPTY,
    threads: Pool::EMPTY,
    by_request: Map::EMPTY,
    by_handle: Map::EMPTY,
    datatypes: Sizes::EMPTY,
    made: BTreeMap::new(),
    lane_peers: [None; CACHED_PEERS],
    awaited_requests: 0,
    interrupted: None,
};

// SAFETY: it holds only integers.
static mut LANE: table::Lane = unsafe { std::mem::zeroed() };

/// The first chunk of threads. The lane's owner is the first of them, so it needs no look-up.
pub static FIRST_THREADS: FirstChunk<Caller> = FirstChunk::EMPTY;

static mut ABI: Abi = abi::MPICH;

const OFF: u8 = 0;
const ONE_THREAD: u8 = 1;
const MANY_THREADS: u8 = 2;
static MODE: AtomicU8 = AtomicU8::new(OFF);
static LOCK: Mutex<()> = Mutex::new(());

#[inline(always)]
pub fn abi() -> &'static Abi {
    let abi = &raw const ABI;
    // SAFETY: it is written once, in `MPI_Init`, before any call is recorded.
    unsafe { &*abi }
}

pub fn set_abi(abi: Abi) {
    // SAFETY: see `abi`.
    unsafe { ABI = abi };
}

#[inline(always)]
pub fn is_on() -> bool {
    MODE.load(Ordering::Acquire) != OFF
}

/// Whether threads may be in MPI at once, so that `with` takes the lock.
pub fn is_shared() -> bool {
    MODE.load(Ordering::Relaxed) == MANY_THREADS
}

pub fn switch_on(many_threads: bool) {
    MODE.store(if many_threads { MANY_THREADS } else { ONE_THREAD }, Ordering::Release);
}

pub fn switch_off() {
    MODE.store(OFF, Ordering::Release);
}

pub struct State {
    pub table: &'static mut Table,
    pub private: &'static mut Private,
    pub lane: &'static mut table::Lane,
}

/// # Safety
///
/// No other thread has the state, and this one does not take it again while it has the result.
#[inline(always)]
pub unsafe fn unlocked() -> State {
    let (table, private, lane) = (&raw mut TABLE, &raw mut PRIVATE, &raw mut LANE);
    // SAFETY: just that.
    unsafe { State { table: &mut *table, private: &mut *private, lane: &mut *lane } }
}

/// Lends the state. `body` must not call MPI, which could call a wrapper.
#[inline(always)]
pub fn with<R>(body: impl FnOnce(&mut State) -> R) -> R {
    #[cold]
    fn lock() -> std::sync::MutexGuard<'static, ()> {
        LOCK.lock().unwrap_or_else(PoisonError::into_inner)
    }
    #[cold]
    #[inline(never)]
    fn unlock(guard: std::sync::MutexGuard<()>) {
        drop(guard);
    }
    // Below `MPI_THREAD_MULTIPLE`, the program itself keeps MPI calls from overlapping.
    let guard = (MODE.load(Ordering::Relaxed) != ONE_THREAD).then(lock);
    // SAFETY: one thread at a time is here, and `body` does not come back in.
    let result = body(&mut unsafe { unlocked() });
    if let Some(guard) = guard {
        unlock(guard);
    }
    result
}

/// [`with`], for the calls that are on every message's path.
macro_rules! with_inlined {
    (|$state:ident| $body:expr) => {
        $crate::state::with(
            #[inline(always)]
            |$state| $body,
        )
    };
}
pub(crate) use with_inlined;

/// What a call says of an operation.
#[derive(Clone, Copy)]
pub struct Posting {
    pub kind: u32,
    pub flags: u16,
    pub peer: i32,
    pub tag: i32,
    pub bytes: u64,
    pub buffer: usize,
}

/// The call that posts it.
#[derive(Clone, Copy)]
pub struct Origin {
    pub call: u16,
    pub site: usize,
    pub tid: i32,
}

impl State {
    /// Passes on what was allocated, or notes that the table is no longer complete.
    #[inline(always)]
    pub fn allocated<T>(&mut self, result: Option<T>) -> Option<T> {
        if result.is_none() {
            self.table.gaps |= gap::OUT_OF_MEMORY;
        }
        result
    }

    #[inline(always)]
    pub fn scope(&self, handle: usize) -> Option<Ref<Scope>> {
        self.private.by_handle.find(handle)
    }

    /// The scope of a handle that the program has used.
    #[inline(always)]
    pub fn used_scope(&mut self, handle: usize) -> Option<Ref<Scope>> {
        let scope = self.scope(handle);
        if scope.is_none() && ![0, abi().null_communicator].contains(&handle) {
            self.table.gaps |= gap::UNKNOWN_COMMUNICATOR;
            self.table.progress += 1;
        }
        scope
    }

    /// Shows a new operation. A send that is not persistent counts as sent from here on.
    #[inline(always)]
    pub fn post(&mut self, scope: Ref<Scope>, posting: Posting, origin: Origin) -> Option<Ref<Operation>> {
        let serial = match posting.kind {
            operation::SEND if posting.flags & flag::INACTIVE == 0 => {
                self.count_send(scope, posting.peer, posting.tag, posting.bytes)
            }
            _ => scope.shown.collective_count,
        };
        self.show(scope, posting, origin, serial, 0)
    }

    /// Shows an operation, and counts nothing.
    #[inline(always)]
    pub fn show(
        &mut self,
        mut scope: Ref<Scope>,
        Posting { kind, flags, peer, tag, bytes, buffer }: Posting,
        origin: Origin,
        serial: u64,
        request: u64,
    ) -> Option<Ref<Operation>> {
        let record = self.private.operations.take(&mut self.table.operations);
        let mut record = self.allocated(record)?;
        self.table.progress += 1;
        record.shown = table::Operation {
            kind: 0,
            flags,
            call: origin.call,
            peer,
            tag,
            scope: scope.address(),
            bytes,
            buffer: buffer as u64,
            site: origin.site as u64,
            request,
            order: self.table.progress,
            polled_at: 0,
            serial,
            waiter: origin.tid,
            reserved: 0,
        };
        (record.scope, record.partner) = (Some(scope), None);
        scope.users += 1;
        in_order();
        record.shown.kind =
            if peer == table::NOBODY && kind != operation::COLLECTIVE { operation::NOTHING } else { kind };
        Some(record)
    }

    /// Files an operation under the handle that MPI has put at `location`.
    #[inline(always)]
    pub fn file(&mut self, mut record: Ref<Operation>, location: usize) {
        (record.shown.request, record.location) = (abi().handle_at(location, 0) as u64, location);
        self.file_again(record);
    }

    /// Files an operation under the handle that it has had.
    #[inline(always)]
    pub fn file_again(&mut self, record: Ref<Operation>) {
        let filed = self.private.by_request.insert(record.shown.request as usize, record);
        self.allocated(filed);
    }

    #[inline(always)]
    pub fn retire(&mut self, mut record: Ref<Operation>) {
        record.shown.kind = 0;
        in_order();
        let scope = record.scope;
        self.private.operations.give_back(record);
        if let Some(mut scope) = scope {
            scope.users -= 1;
            if scope.shown.freed != 0 && scope.users == 0 {
                self.drop_scope(scope);
            }
        }
    }

    #[cold]
    pub fn drop_scope(&mut self, mut scope: Ref<Scope>) {
        scope.shown.kind = 0;
        in_order();
        for mut peer in std::mem::replace(&mut scope.peers, Array::EMPTY).iter().flatten().copied() {
            peer.scope = 0;
            self.private.peers.give_back(peer);
        }
        scope.lists = [Array::EMPTY; 2];
        self.private.scopes.give_back(scope);
    }
}
