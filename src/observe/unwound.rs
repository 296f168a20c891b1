//! A thread's frames and stack, kept so that it can run on while they are examined.

use crate::abi::extension::Extent;
use crate::debuginfo::elf::Encoding;
use crate::stack::Position;
use crate::target::unwind::{self, Backtrace};
use crate::target::{AddressSpace, Process, ThreadState};

const MAX_SCANNED_STACK: u64 = 1 << 16;

pub struct Unwound {
    pub state: ThreadState,
    pub trace: Backtrace,
    encoding: Encoding,
    /// The words on the stack, from the stack pointer up.
    words: Vec<u8>,
}

impl Unwound {
    pub fn new(process: &Process, state: ThreadState) -> Self {
        let trace = unwind::backtrace(process, &state.registers);
        let extent = trace.frames.first().zip(trace.frames.last());
        let (top, bottom) = extent.map_or((0, 0), |(top, bottom)| (top.stack_pointer, bottom.stack_pointer));
        let mut words = vec![0; bottom.saturating_sub(top).min(MAX_SCANNED_STACK) as usize];
        if !process.read(top, &mut words) {
            words.clear();
        }
        Self { state, trace, encoding: process.encoding(), words }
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
