//! The quick way for the commonest calls: no lock, no allocation and no map of requests.
//!
//! Sends and receives without wildcards are appended to an array, and a wait for a run at either
//! end of it drops that run. Any other call first moves the array into the pool of operations.
//! Counting is done where a rank would idle: after a send has gone, and before a receive blocks.

use crate::call::{self, Entry, MAX_ARGUMENTS};
use crate::messages::{Side, end_blocking};
use crate::state::{self, CACHED_PEERS, FIRST_THREADS, Operation, Origin, Posting, State, abi};
use crate::store::{Ref, in_order};
use crate::table::{LANE_LENGTH, Lane, Peer, Recent, flag, operation};
use crate::{abi, completion, system, traffic};
use std::sync::atomic::{AtomicUsize, Ordering};

type Arguments = [usize; MAX_ARGUMENTS];

/// A blocking call has the last two records, so that their addresses are constants.
const BLOCKING: u32 = LANE_LENGTH - 2;

/// The thread pointer of the one thread that may use the lane, or 0.
static OWNER: AtomicUsize = AtomicUsize::new(0);

/// Gives the lane to this thread, which is the first, in a program whose MPI calls do not overlap.
pub fn open() {
    state::with(|state| {
        (state.lane.tid, state.lane.record_size) = (FIRST_THREADS.first().shown.tid, size_of::<Recent>() as u32);
        in_order();
        state.table.lane = abi::out(state.lane) as u64;
    });
    OWNER.store(system::thread_pointer(), Ordering::Relaxed);
}

pub fn close() {
    OWNER.store(0, Ordering::Relaxed);
}

/// A later thread may be given the pointer of one that ends.
pub fn close_for_this_thread() {
    if OWNER.load(Ordering::Relaxed) == system::thread_pointer() {
        close();
    }
}

/// Proof that the owner is making a call of its own, outside any other.
#[derive(Clone, Copy)]
struct Turn(());

impl Turn {
    #[inline(always)]
    fn take(entry: Entry) -> Option<Self> {
        let is_owner = OWNER.load(Ordering::Relaxed) == system::thread_pointer();
        (is_owner && FIRST_THREADS.first().shown.call == 0 && call::known_next(entry) != 0).then_some(Self(()))
    }

    /// The result must be dropped before MPI is called.
    #[inline(always)]
    fn state(self) -> State {
        // SAFETY: the lane is open only where the program keeps MPI calls from overlapping.
        unsafe { state::unlocked() }
    }

    /// Notes where the call comes from, and returns its site.
    #[inline(always)]
    fn note_caller(self) -> u64 {
        let (mut thread, (site, frame)) = (FIRST_THREADS.first(), system::caller_and_frame());
        (thread.shown.site, thread.frame) = (site as u64, frame);
        site as u64
    }

    #[inline(always)]
    fn forward(self, entry: Entry, arguments: &Arguments) -> i32 {
        let mut thread = FIRST_THREADS.first();
        (thread.shown.call, thread.shown.untracked) = (entry.id, 0);
        let result = abi::invoke(call::known_next(entry), &arguments[..entry.arity]);
        thread.shown.call = 0;
        result
    }

    /// Fills in a record. `None` unless the message is of the plain kind.
    ///
    /// The fences keep the compiler from loading all at once, which would cost saved registers.
    #[inline(always)]
    fn write(
        self,
        entry: Entry,
        index: u32,
        arguments: &Arguments,
        side: Side,
        communicator: usize,
        flags: u16,
    ) -> Option<()> {
        let state = self.state();
        let (count, datatype) = (arguments[side.data + 1], arguments[side.data + 2]);
        let count = if entry.is_large { count as i64 } else { (count as i32).into() };
        let (peer, tag) = (arguments[side.envelope] as i32, arguments[side.envelope + 1] as i32);
        if (peer | tag | (count >> 32) as i32) < 0 {
            return None;
        }
        in_order();
        let bytes = count.checked_mul(state.private.datatypes.size(datatype)? as i64)?;
        in_order();
        let record = record(state.lane, index);
        (record.bytes, record.buffer, record.peer, record.tag) = (bytes as u64, arguments[side.data] as u64, peer, tag);
        in_order();
        (record.kind, record.flags, record.call) = (side.kind, flags, entry.id);
        record.communicator = (arguments[communicator] & abi().handle_mask) as u64;
        record.site = self.note_caller();
        if flags & flag::AWAITED == 0 {
            record.location = arguments[entry.arity - 1] as u64;
        }
        in_order();
        Some(())
    }

    #[inline(always)]
    fn await_records(self, start: u32, count: u32) {
        self.state().lane.awaited_start = start;
        in_order();
        self.state().lane.awaited_count = count;
        in_order();
    }

    /// Returns the call's result, after `on_success` if all went as usual.
    #[inline(always)]
    fn end_wait(self, result: i32, on_success: impl FnOnce()) -> i32 {
        if result != 0 {
            return end_slowly(result);
        }
        in_order();
        let state = self.state();
        // A callback's calls have moved the records.
        if state.lane.awaited_count == 0 {
            return end_slowly(0);
        }
        state.lane.awaited_count = 0;
        state.table.progress += 1;
        on_success();
        0
    }
}

#[inline(always)]
fn record(lane: &mut Lane, index: u32) -> &mut Recent {
    &mut lane.records[(index % LANE_LENGTH) as usize]
}

/// Adds a record's message to the counts of its peer.
#[inline(always)]
fn add_to_counts(turn: Turn, index: u32, kind: u32) {
    #[inline(always)]
    fn add(peer: Ref<Peer>, record: &mut Recent, kind: u32) {
        let class = traffic::class_of(peer, record.tag as u32);
        match kind {
            operation::SEND => record.serial = class.count_send(record.tag, record.bytes),
            _ => class.received.add(record.tag, 1),
        }
    }
    #[cold]
    #[inline(never)]
    fn look_up_and_add(index: u32) -> Option<()> {
        // SAFETY: the caller has the turn, and does not use the state meanwhile.
        let mut state = unsafe { state::unlocked() };
        let Recent { communicator, peer: rank, kind, .. } = *record(state.lane, index);
        let scope = state.used_scope(communicator as usize)?;
        let peer = state.peer(scope, rank)?;
        state.private.lane_peers[rank as usize % CACHED_PEERS] = Some((communicator, rank, peer));
        add(peer, record(state.lane, index), kind);
        Some(())
    }
    let state = turn.state();
    let record = record(state.lane, index);
    match state.private.lane_peers[record.peer as usize % CACHED_PEERS] {
        Some((communicator, rank, peer)) if (communicator, rank) == (record.communicator, record.peer) => {
            add(peer, record, kind)
        }
        _ => _ = look_up_and_add(index),
    }
}

/// `MPI_Send`, `MPI_Recv` and `MPI_Sendrecv`.
#[inline(always)]
pub fn blocking<const N: usize>(entry: Entry, arguments: &Arguments, sides: [Side; N], mode: u16) -> Option<i32> {
    /// A function of its own, so that no register is saved for it before the message leaves.
    #[inline(never)]
    fn end_send(turn: Turn, result: i32) -> i32 {
        turn.end_wait(result, || add_to_counts(turn, BLOCKING, operation::SEND))
    }
    let (turn, receives) = (Turn::take(entry)?, sides[N - 1].kind == operation::RECEIVE);
    let (communicator, flags) = (entry.arity - 1 - usize::from(receives), mode | flag::AWAITED);
    turn.write(entry, BLOCKING, arguments, sides[0], communicator, flags)?;
    if N > 1 {
        turn.write(entry, BLOCKING + 1, arguments, sides[N - 1], communicator, flags)?;
    }
    if receives {
        add_to_counts(turn, BLOCKING + N as u32 - 1, operation::RECEIVE);
    }
    turn.state().table.progress += 1;
    turn.await_records(BLOCKING, N as u32);
    let result = turn.forward(entry, arguments);
    Some(if sides[0].kind == operation::SEND { end_send(turn, result) } else { turn.end_wait(result, || {}) })
}

/// `MPI_Isend` and `MPI_Irecv`.
#[inline(always)]
pub fn begin(entry: Entry, arguments: &Arguments, side: Side, mode: u16) -> Option<i32> {
    let turn = Turn::take(entry)?;
    turn.write(entry, Some(turn.state().lane.end).filter(|&end| end < BLOCKING)?, arguments, side, 5, mode)?;
    let result = turn.forward(entry, arguments);
    if result != 0 {
        return Some(result);
    }
    let index = turn.state().lane.end;
    let posted = record(turn.state().lane, index);
    posted.request = abi().handle_at(posted.location as usize, 0) as u64;
    if side.kind == operation::SEND {
        add_to_counts(turn, index, operation::SEND);
    }
    turn.state().table.progress += 1;
    in_order();
    turn.state().lane.end += 1;
    Some(0)
}

/// Whether the records from `start` on are those of the program's array of requests.
///
/// Requests that finish at once may share a handle, so each must also be where MPI put it, unless
/// these are all the requests there are.
#[inline(always)]
fn holds(state: &State, start: u32, count: u32, requests: usize) -> bool {
    #[inline(always)]
    fn each(records: &[Recent], requests: usize, size: usize, are_all: impl Fn() -> bool) -> bool {
        let mut location = requests;
        for record in records {
            let request =
                if size == 4 { abi::int_at(location, 0) as u32 as usize } else { abi::pointer_at(location, 0) };
            if record.request != request as u64 || (record.location != location as u64 && !are_all()) {
                return false;
            }
            location += size;
        }
        true
    }
    let Some(records) = state.lane.records.get(start as usize..start as usize + count as usize) else { return false };
    let are_all = || count == state.lane.end - state.lane.start && state.private.by_request.is_empty();
    match abi().handle_size() {
        _ if requests == 0 => false,
        4 => each(records, requests, 4, are_all),
        _ => each(records, requests, 8, are_all),
    }
}

/// `MPI_Wait` and `MPI_Waitall`.
#[inline(always)]
pub fn wait(entry: Entry, arguments: &Arguments, has_count: bool) -> Option<i32> {
    let turn = Turn::take(entry)?;
    let (count, requests) = if has_count { (arguments[0] as u32, arguments[1]) } else { (1, arguments[0]) };
    let state = turn.state();
    let (lane, end) = (&*state.lane, state.lane.end);
    if count.wrapping_sub(1) >= end - lane.start {
        return None;
    }
    let is_newest = holds(&state, end - count, count, requests);
    if !is_newest && !holds(&state, lane.start, count, requests) {
        return None;
    }
    let start = if is_newest { end - count } else { lane.start };
    for index in (0..count).map(|offset| start + offset) {
        if record(turn.state().lane, index).kind == operation::RECEIVE {
            add_to_counts(turn, index, operation::RECEIVE);
        }
    }
    turn.note_caller();
    turn.await_records(start, count);
    let State { lane, private, .. } = turn.state();
    private.awaited_requests = requests;
    if !is_newest {
        lane.start += count;
    } else if start > lane.start {
        lane.end = start;
    } else {
        rewind(lane);
    }
    let result = turn.forward(entry, arguments);
    Some(turn.end_wait(result, || {}))
}

#[inline(always)]
fn rewind(lane: &mut Lane) {
    lane.end = 0;
    in_order();
    lane.start = 0;
}

/// Makes way for a call that does not use the lane. `is_nested`: it is made during another.
#[inline(always)]
pub fn clear(is_nested: bool) {
    if !state::is_shared() && state::with(|state| state.lane.end | state.lane.awaited_count != 0) {
        state::with(|state| move_to_pool(state, is_nested));
    }
}

#[inline(never)]
fn move_to_pool(state: &mut State, is_nested: bool) {
    let requests = state.lane.start..state.lane.end;
    let awaited = state.lane.awaited_start..state.lane.awaited_start + state.lane.awaited_count;
    let (older, newer) =
        if awaited.start < requests.start { (awaited.clone(), requests) } else { (requests, awaited.clone()) };
    for index in older.chain(newer) {
        let (recent, is_awaited) = (*record(state.lane, index), awaited.contains(&index));
        let moved = to_operation(state, recent, is_awaited);
        in_order();
        state.lane.start += u32::from(!is_awaited);
        let Some(mut moved) = moved else { continue };
        if is_awaited {
            moved.location = state.private.awaited_requests + (index - awaited.start) as usize * abi().handle_size();
            moved.partner = state.private.interrupted.replace(moved);
        } else {
            moved.location = recent.location as usize;
            state.file_again(moved);
        }
    }
    state.lane.awaited_count = 0;
    // An outer `begin` may have filled in the record at the end.
    if !is_nested {
        rewind(state.lane);
    }
}

#[inline(always)]
fn to_operation(state: &mut State, recent: Recent, is_awaited: bool) -> Option<Ref<Operation>> {
    let Recent { kind, peer, tag, bytes, .. } = recent;
    let scope = state.used_scope(recent.communicator as usize)?;
    if is_awaited && kind == operation::RECEIVE {
        state.uncount_receive(scope, peer, tag);
    }
    let flags = recent.flags | if is_awaited { flag::AWAITED } else { 0 };
    let posting = Posting { kind, flags, peer, tag, bytes, buffer: recent.buffer as usize };
    let origin = Origin { call: recent.call, site: recent.site as usize, tid: state.lane.tid };
    if recent.flags & flag::AWAITED != 0 {
        state.post(scope, posting, origin)
    } else {
        state.show(scope, posting, origin, recent.serial, recent.request)
    }
}

/// Ends a call that failed, or during which a callback made calls, as the general way would have.
#[cold]
#[inline(never)]
fn end_slowly(result: i32) -> i32 {
    clear(false);
    let mut next = state::with(|state| {
        state.table.progress += 1;
        state.private.interrupted.take()
    });
    // The send of an `MPI_Sendrecv` that failed may have gone out all the same.
    let has_two_sides = next.is_some_and(|last| last.partner.is_some());
    while let Some(mut record) = next {
        next = record.partner.take();
        match record.shown.request {
            0 if has_two_sides && record.shown.kind == operation::SEND => {
                state::with(|state| end_blocking(state, Some(record), 0, 0))
            }
            0 => state::with(|state| end_blocking(state, Some(record), result, 0)),
            _ if result == 0 => completion::finish(record, 0),
            _ => completion::settle_after_error(record, record.location),
        }
    }
    result
}
