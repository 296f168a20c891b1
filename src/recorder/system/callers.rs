//! The program's place for a call that has come through one of MPI's bindings, such as Fortran's.
//!
//! Unwinding at every call would cost too much. So each place in a binding is unwound once, to
//! learn the size of its frame and where that keeps the return address.

use super::memory::{is_readable, page_of};
use super::unwind::{self, Caller};
use super::{Frame, loaded};
use crate::hash::spread;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const WORD: usize = size_of::<usize>();
/// Each of a frame's two measures, in words, takes this many bits below the return address in a slot.
const MEASURE_BITS: u32 = 8;

static BINDINGS: OnceLock<Vec<Range<usize>>> = OnceLock::new();
static SHAPES: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

/// In words above the stack pointer. A size of 0 stands for a frame that could not be unwound.
#[derive(Clone, Copy, Default)]
struct Shape {
    size: u8,
    return_slot: u8,
}

/// `mpi` are the addresses of the library that implements it.
pub fn find_bindings(mpi: &Range<usize>) {
    let mut found = Vec::new();
    loaded::find(|file| {
        let is_ours = || file.definition(crate::table::SYMBOL.as_bytes()).is_some();
        if file.name().starts_with(b"libmpi") && file.addresses() != *mpi && !is_ours() && found.try_reserve(1).is_ok()
        {
            found.push(file.addresses());
        }
        false
    });
    BINDINGS.get_or_init(|| found);
}

#[inline(always)]
fn is_in_binding(address: usize) -> bool {
    BINDINGS.get().is_some_and(|all| all.iter().any(|binding| binding.contains(&address)))
}

/// `frame` is that of a call of this thread's that is under way.
#[inline(always)]
pub fn programs_site(frame: Frame) -> usize {
    if is_in_binding(frame.return_address) { beyond_bindings(frame) } else { frame.return_address }
}

#[inline(never)]
fn beyond_bindings(frame: Frame) -> usize {
    let shape_of = |caller| known_shape(caller).unwrap_or_else(|| learn_shape(frame, caller));
    let mut caller = caller_of(frame);
    // Fortran 2008's binding calls the older one, which calls C's.
    while is_in_binding(caller.return_address)
        && let Some(outer) = shape_of(caller).outer(frame, caller)
    {
        caller = outer;
    }
    caller.return_address
}

/// Where the caller's frame truly begins matters not, so long as each call here measures from the same word.
#[inline(always)]
fn caller_of(frame: Frame) -> Caller {
    Caller { return_address: frame.return_address, stack_pointer: frame.address }
}

impl Shape {
    fn outer(self, frame: Frame, inner: Caller) -> Option<Caller> {
        let stack_pointer = inner.stack_pointer + WORD * usize::from(self.size);
        (self.size > 0).then_some(())?;
        Some(Caller { return_address: word_above(frame, inner, self.return_slot.into())?, stack_pointer })
    }
}

/// One way from a wrapper to the program, which takes few instructions and registers to follow.
#[derive(Clone, Copy)]
pub struct Ascent([Step; 3]);

#[derive(Clone, Copy)]
struct Step {
    /// A return address in a binding, or 0.
    place: usize,
    /// Where that place's function keeps its own, in words above the wrapper's frame.
    return_slot: usize,
}

impl Ascent {
    pub const NONE: Self = Self([Step { place: 0, return_slot: 0 }; _]);

    /// Those that [`programs_site`] has seen. `None` if the caller is in none.
    #[inline(always)]
    pub fn through_known_bindings(frame: Frame) -> Option<Self> {
        known_shape(caller_of(frame))?;
        let (mut ascent, mut caller) = (Self::NONE, caller_of(frame));
        for step in &mut ascent.0 {
            let Some(shape) = known_shape(caller) else { break };
            let Some(outer) = shape.outer(frame, caller) else { break };
            let height = (caller.stack_pointer - frame.address) / WORD;
            *step = Step { place: caller.return_address, return_slot: height + usize::from(shape.return_slot) };
            caller = outer;
        }
        Some(ascent)
    }

    #[inline(always)]
    pub fn begins_at(&self, frame: Frame) -> bool {
        self.0[0].place == frame.return_address
    }

    /// Follows it for as long as the callers of this frame, which is under way, are its places.
    #[inline(always)]
    pub fn site_above(&self, frame: Frame) -> usize {
        let mut site = frame.return_address;
        for step in &self.0 {
            if site != step.place {
                break;
            }
            let Some(outer) = word_above(frame, caller_of(frame), step.return_slot) else { break };
            site = outer;
        }
        site
    }
}

/// A binding's frame may be smaller than when it was measured, and a fiber's stack may end just above it.
#[inline(always)]
fn word_above(frame: Frame, caller: Caller, slot: usize) -> Option<usize> {
    let address = caller.stack_pointer + WORD * slot;
    let is_there = page_of(address) == page_of(frame.address) || stack_goes_on(frame, address);
    // SAFETY: its page can be read.
    is_there.then(|| unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() })
}

/// A loop makes the same calls from the same frames, so the kernel is asked once about each.
#[cold]
fn stack_goes_on(frame: Frame, address: usize) -> bool {
    static ASKED: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
    let key = frame.return_address.rotate_left(32) ^ frame.address ^ page_of(address).rotate_left(16);
    let slot = &ASKED[spread(key as u64, ASKED.len().ilog2())];
    slot.load(Relaxed) == key || is_readable(address).then(|| slot.store(key, Relaxed)).is_some()
}

#[inline(always)]
fn slot_of(caller: Caller) -> &'static AtomicUsize {
    &SHAPES[spread(caller.return_address as u64, SHAPES.len().ilog2())]
}

#[inline(always)]
fn known_shape(caller: Caller) -> Option<Shape> {
    let known = slot_of(caller).load(Relaxed);
    let shape = Shape { size: (known >> MEASURE_BITS) as u8, return_slot: known as u8 };
    (known >> (2 * MEASURE_BITS) == caller.return_address).then_some(shape)
}

#[cold]
fn learn_shape(frame: Frame, caller: Caller) -> Shape {
    let shape = measure(frame, caller).unwrap_or_default();
    let measures = usize::from(shape.size) << MEASURE_BITS | usize::from(shape.return_slot);
    slot_of(caller).store(caller.return_address << (2 * MEASURE_BITS) | measures, Relaxed);
    shape
}

fn measure(frame: Frame, caller: Caller) -> Option<Shape> {
    let outer = unwind_past(caller.return_address)?;
    let size = u8::try_from(outer.stack_pointer.checked_sub(caller.stack_pointer)? / WORD).ok()?;
    let return_slot = (0..size).rfind(|&slot| word_above(frame, caller, slot.into()) == Some(outer.return_address))?;
    Some(Shape { size, return_slot })
}

/// The caller of the innermost function of this thread's that is to return to this address.
fn unwind_past(return_address: usize) -> Option<Caller> {
    let (mut is_next, mut found) = (false, None);
    unwind::each_caller(|caller| {
        found = is_next.then_some(caller);
        is_next = caller.return_address == return_address;
        found.is_none()
    });
    found
}
