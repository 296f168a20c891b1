//! Calls that never return. What follows one is other code, which is reached in other ways.

use crate::debuginfo::elf::ElfFile;
use crate::target::unwind::function_extent;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};

const NAMES: [&str; 9] = [
    "__assert_fail",
    "__stack_chk_fail",
    "__chk_fail",
    "abort",
    "exit",
    "_exit",
    "longjmp",
    "__cxa_throw",
    "_Unwind_Resume",
];

pub struct Endless<'a> {
    file: &'a ElfFile,
    slots: Vec<u64>,
}

impl<'a> Endless<'a> {
    pub fn new(file: &'a ElfFile) -> Self {
        Self { file, slots: file.slots_for(&NAMES) }
    }

    pub fn holds_for(&self, call: &Instruction) -> bool {
        // The callee may be the linker's stub, or a few instructions that end in such a call.
        let first_branch = || {
            let start = Some(call.near_branch_target()).filter(|&start| start != 0)?;
            let code = Decoder::with_ip(64, self.file.data_at(start)?, start, DecoderOptions::NONE);
            code.into_iter().find(|instruction| instruction.flow_control() != FlowControl::Next)
        };
        self.goes_nowhere(call) || first_branch().is_some_and(|branch| self.goes_nowhere(&branch))
    }

    fn goes_nowhere(&self, branch: &Instruction) -> bool {
        let is_call = matches!(branch.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        let ends_function =
            || function_extent(self.file, branch.ip()).is_some_and(|code| !code.contains(&branch.next_ip()));
        (branch.is_ip_rel_memory_operand() && self.slots.contains(&branch.ip_rel_memory_address()))
            || (is_call && ends_function())
    }
}
