//! The program's place for a call that has come through one of MPI's bindings, such as Fortran's.
//!
//! Unwinding at every call would cost too much. So each place in a binding is unwound once, to
//! learn the size of its frame and where that keeps the return address.

use super::unwind::{self, Caller};
use super::{Frame, loaded};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const WORD: usize = size_of::<usize>();
/// Fortran 2008's binding calls the older one, which calls C's.
const MAX_LAYERS: usize = 3;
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
    // Where the caller's frame truly begins matters not, so long as each call here measures from the same word.
    let mut caller = Caller { return_address: frame.return_address, stack_pointer: frame.address };
    for _ in 0..MAX_LAYERS {
        let shape = shape_of(caller);
        if shape.size == 0 {
            break;
        }
        let stack_pointer = caller.stack_pointer + WORD * usize::from(shape.size);
        caller = Caller { return_address: word_above(caller, shape.return_slot), stack_pointer };
        if !is_in_binding(caller.return_address) {
            break;
        }
    }
    caller.return_address
}

fn word_above(caller: Caller, slot: u8) -> usize {
    // SAFETY: it is at most 2 KiB above a frame that has the program's frames and its thread's start above it.
    unsafe { std::ptr::with_exposed_provenance::<usize>(caller.stack_pointer).add(slot.into()).read_volatile() }
}

fn shape_of(caller: Caller) -> Shape {
    let slot = &SHAPES[caller.return_address.wrapping_mul(0x9e37_79b9) >> 16 & (SHAPES.len() - 1)];
    let known = slot.load(Relaxed);
    if known >> (2 * MEASURE_BITS) == caller.return_address {
        return Shape { size: (known >> MEASURE_BITS) as u8, return_slot: known as u8 };
    }
    let shape = measure(caller).unwrap_or_default();
    let measures = usize::from(shape.size) << MEASURE_BITS | usize::from(shape.return_slot);
    slot.store(caller.return_address << (2 * MEASURE_BITS) | measures, Relaxed);
    shape
}

#[cold]
fn measure(caller: Caller) -> Option<Shape> {
    let outer = unwind_past(caller.return_address)?;
    let size = u8::try_from(outer.stack_pointer.checked_sub(caller.stack_pointer)? / WORD).ok()?;
    let return_slot = (0..size).rfind(|&slot| word_above(caller, slot) == outer.return_address)?;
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
