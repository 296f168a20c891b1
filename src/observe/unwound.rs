//! A thread's frames and stack, kept so that it can run on while they are examined.

use super::Variables;
use crate::abi::extension::Extent;
use crate::debuginfo::elf::Encoding;
use crate::stack::Position;
use crate::target::unwind::{self, Backtrace};
use crate::target::{AddressSpace, Process, ThreadState};
use std::ops::Range;

const MAX_SCANNED_STACK: u64 = 1 << 16;
const MAX_COPIED_STACK: u64 = 8 << 20;
/// A function that calls none may keep variables this far below its stack pointer.
const RED_ZONE: u64 = 128;

pub struct Unwound {
    pub state: ThreadState,
    pub trace: Backtrace,
    encoding: Encoding,
    /// The words on the stack, from the stack pointer up.
    words: Vec<u8>,
    /// Kept only if variables are wanted.
    whole: Option<StackCopy>,
}

struct StackCopy {
    addresses: Range<u64>,
    /// From the first address on, and perhaps not to the last.
    bytes: Vec<u8>,
}

/// A process's memory, with one thread's stack as it was when that was unwound.
pub struct Moment<'a> {
    process: &'a Process,
    stack: &'a StackCopy,
}

impl AddressSpace for Moment<'_> {
    fn encoding(&self) -> Encoding {
        self.process.encoding()
    }

    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        if !self.stack.addresses.contains(&address) {
            return self.process.read(address, into);
        }
        let start = (address - self.stack.addresses.start) as usize;
        self.stack.bytes.get(start..start + into.len()).map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

fn copy_stack(process: &Process, addresses: Range<u64>) -> Option<StackCopy> {
    let mut bytes = vec![0; addresses.end.checked_sub(addresses.start)?.min(MAX_COPIED_STACK) as usize];
    process.read(addresses.start, &mut bytes).then_some(StackCopy { addresses, bytes })
}

impl Unwound {
    pub fn new(process: &Process, state: ThreadState, variables: Variables) -> Self {
        let trace = unwind::backtrace(process, &state.registers);
        let extent = trace.frames.first().zip(trace.frames.last());
        let (top, bottom) = extent.map_or((0, 0), |(top, bottom)| (top.stack_pointer, bottom.stack_pointer));
        let mut words = vec![0; bottom.saturating_sub(top).min(MAX_SCANNED_STACK) as usize];
        if !process.read(top, &mut words) {
            words.clear();
        }
        let whole = (variables == Variables::Locals).then(|| copy_stack(process, top.saturating_sub(RED_ZONE)..bottom));
        Self { state, trace, encoding: process.encoding(), words, whole: whole.flatten() }
    }

    pub fn moment<'a>(&'a self, process: &'a Process) -> Option<Moment<'a>> {
        Some(Moment { process, stack: self.whole.as_ref()? })
    }

    /// The innermost part of the stack, where MPI's frames are.
    pub fn extent(&self) -> Option<Extent> {
        let start = self.trace.frames.first()?.stack_pointer;
        Some(Extent { start, end: start + self.words.len() as u64 })
    }

    /// The registers, and the words in MPI's frames, sorted.
    pub fn words_in_mpi(&self, position: &Position) -> Option<Vec<u64>> {
        let (innermost, program) = (self.trace.frames.first()?, self.trace.frames[position.program_frame?]);
        let depth = program.stack_pointer.checked_sub(innermost.stack_pointer)?;
        let words = self.words.get(..depth as usize)?.chunks_exact(8).map(|word| self.encoding.uint(word));
        let mut words: Vec<_> = words.chain(innermost.registers.into_iter().flatten()).collect();
        words.sort_unstable();
        words.dedup();
        Some(words)
    }
}

impl AddressSpace for Unwound {
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let kept = || self.words.get(address.checked_sub(self.extent()?.start)? as usize..)?.get(..into.len());
        kept().map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}
