//! Walks a thread's stack by its unwind tables, on x86-64, aarch64 and s390x.

use super::{Inferior, Process};
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, RegisterRule, RunTimeEndian, UnwindSection};
use goblin::elf::{header, program_header};

const MAX_FRAMES: usize = 512;

/// By DWARF number.
type Registers = [Option<u64>; 32];
type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

struct Architecture {
    /// The word of the kernel's register set that holds each DWARF register.
    slots: &'static [u64],
    pc_slot: u64,
    stack_pointer: usize,
    frame_pointer: Option<usize>,
    /// How far the frame address lies above the caller's stack pointer.
    frame_bias: u64,
    /// The bits of a return address that are not a signature.
    address_mask: u64,
}

const IN_ORDER: [u64; 32] = {
    let mut slots = [0; 32];
    let mut index = 0;
    while index < 32 {
        slots[index] = index as u64;
        index += 1;
    }
    slots
};

fn architecture(process: &Process) -> Option<Architecture> {
    let plain = Architecture {
        slots: &IN_ORDER,
        pc_slot: 32,
        stack_pointer: 31,
        frame_pointer: Some(29),
        frame_bias: 0,
        address_mask: u64::MAX,
    };
    Some(match (process.machine, process.encoding().pointer_size) {
        (header::EM_X86_64, 8) => Architecture {
            slots: &[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16],
            pc_slot: 16,
            stack_pointer: 7,
            frame_pointer: Some(6),
            ..plain
        },
        (header::EM_AARCH64, 8) => Architecture { address_mask: (1 << 48) - 1, ..plain },
        (header::EM_S390, 8) => Architecture {
            slots: &IN_ORDER[2..18],
            pc_slot: 1,
            stack_pointer: 15,
            frame_pointer: None,
            frame_bias: 160,
            ..plain
        },
        _ => return None,
    })
}

#[derive(Clone, Copy, Debug)]
pub struct RawFrame {
    pub pc: u64,
    pub stack_pointer: u64,
    /// `pc` is just past a call, not at an instruction that was interrupted.
    pub is_return: bool,
}

impl RawFrame {
    /// An address inside the instruction that this frame is at.
    pub fn address(&self) -> u64 {
        self.pc.wrapping_sub(self.is_return.into())
    }
}

#[derive(Default)]
pub struct Backtrace {
    /// Innermost first.
    pub frames: Vec<RawFrame>,
    /// It reached the start of the thread.
    pub is_whole: bool,
    pub registers: Vec<u64>,
}

/// `registers` is the kernel's set of general registers.
pub fn backtrace(process: &Process, registers: &[u8]) -> Backtrace {
    let mut trace = Backtrace::default();
    let word = |slot: u64| process.encoding().uint_at(registers, slot * 8, 8);
    let Some(machine) = architecture(process) else { return trace };
    let mut values: Registers = std::array::from_fn(|index| word(*machine.slots.get(index)?));
    trace.registers = values.iter().flatten().copied().collect();
    let Some((pc, stack_pointer)) = word(machine.pc_slot).zip(values[machine.stack_pointer]) else { return trace };
    let mut frame = RawFrame { pc, stack_pointer, is_return: false };
    let mut context = gimli::UnwindContext::new();
    while trace.frames.len() < MAX_FRAMES {
        trace.frames.push(frame);
        let step = by_table(process, &machine, frame, &values, &mut context)
            .or_else(|| out_of_plt(process, frame, &values))
            .or_else(|| by_frame_pointer(process, &machine, &values));
        let Some(Step { caller, pc, interrupted }) = step else { break };
        let Some((pc, stack_pointer)) = pc.filter(|&pc| pc != 0).zip(caller[machine.stack_pointer]) else {
            trace.is_whole = true;
            break;
        };
        let next = RawFrame { pc: pc & machine.address_mask, stack_pointer, is_return: !interrupted };
        if (next.pc, stack_pointer) == (frame.pc, frame.stack_pointer)
            || (stack_pointer < frame.stack_pointer && !interrupted)
        {
            break;
        }
        (frame, values) = (next, caller);
    }
    trace
}

struct Step {
    caller: Registers,
    /// `None` in the outermost frame.
    pc: Option<u64>,
    interrupted: bool,
}

/// aarch64's PLT has no unwind table. Its entries leave the stack and the link register alone.
fn out_of_plt(process: &Process, frame: RawFrame, values: &Registers) -> Option<Step> {
    let module = process.module_at(frame.pc).filter(|_| process.machine == header::EM_AARCH64)?;
    let plt = module.library.as_ref().ok()?.elf.section_header(".plt")?;
    let is_inside = frame.pc.wrapping_sub(module.bias).wrapping_sub(plt.sh_addr) < plt.sh_size;
    is_inside.then_some(Step { caller: *values, pc: values[30], interrupted: false })
}

fn by_frame_pointer(process: &Process, machine: &Architecture, values: &Registers) -> Option<Step> {
    let (register, mut caller) = (machine.frame_pointer?, [None; 32]);
    let record = values[register].filter(|&record| Some(record) >= values[machine.stack_pointer])?;
    caller[register] = process.pointer(record);
    caller[machine.stack_pointer] = record.checked_add(16);
    let pc = process.pointer(record.checked_add(8)?).filter(|&pc| process.module_at(pc).is_some())?;
    Some(Step { caller, pc: Some(pc), interrupted: false })
}

fn by_table(
    process: &Process,
    machine: &Architecture,
    frame: RawFrame,
    values: &Registers,
    context: &mut gimli::UnwindContext<usize>,
) -> Option<Step> {
    let module = process.module_at(frame.address())?;
    let (file, address) = (&module.library.as_ref().ok()?.elf, frame.address().wrapping_sub(module.bias));
    let endian = file.encoding().endian();
    let mut bases = BaseAddresses::default();
    let index = file.segments_of(program_header::PT_GNU_EH_FRAME).next().and_then(|segment| {
        bases = bases.clone().set_eh_frame_hdr(segment.p_vaddr);
        EhFrameHdr::new(file.segment_data(segment), endian).parse(&bases, 8).ok()
    });
    let start = index.as_ref().and_then(|index| index.eh_frame_ptr().direct().ok());
    let start = start.or_else(|| Some(file.section_header(".eh_frame")?.sh_addr))?;
    let (mut section, bases) = (EhFrame::new(file.data_at(start)?, endian), bases.set_eh_frame(start));
    if process.machine == header::EM_AARCH64 {
        section.set_vendor(gimli::Vendor::AArch64);
    }
    let entry = match index.as_ref().and_then(|index| index.table()) {
        Some(table) => table.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset),
        None => section.fde_for_address(&bases, address, EhFrame::cie_from_offset),
    };
    let entry = entry.ok()?;
    let row = entry.unwind_info_for_address(&section, &bases, context, address).ok()?;
    let value = |register: gimli::Register| *values.get(usize::from(register.0))?;
    let evaluate = |expression: &gimli::UnwindExpression<usize>, initial| {
        evaluate(process, expression.get(&section).ok()?, entry.cie().encoding(), initial, values)
    };
    let base = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => value(*register)?.wrapping_add_signed(*offset),
        CfaRule::Expression(expression) => evaluate(expression, None)?,
    };
    let mut caller = *values;
    caller[machine.stack_pointer] = Some(base.wrapping_sub(machine.frame_bias));
    let return_column = entry.cie().return_address_register();
    for (register, rule) in row.registers() {
        let Some(slot) = caller.get_mut(usize::from(register.0)) else { continue };
        *slot = match rule {
            RegisterRule::SameValue => *slot,
            RegisterRule::Offset(offset) => process.pointer(base.wrapping_add_signed(*offset)),
            RegisterRule::ValOffset(offset) => Some(base.wrapping_add_signed(*offset)),
            RegisterRule::Register(other) => value(*other),
            RegisterRule::Expression(expression) => evaluate(expression, Some(base)).and_then(|at| process.pointer(at)),
            RegisterRule::ValExpression(expression) => evaluate(expression, Some(base)),
            _ => None,
        };
        // Only a return address that is undefined on purpose marks the outermost frame.
        if *register == return_column && slot.is_none() && *rule != RegisterRule::Undefined {
            return None;
        }
    }
    let pc = *caller.get(usize::from(return_column.0))?;
    Some(Step { caller, pc, interrupted: entry.is_signal_trampoline() })
}

fn evaluate(
    process: &Process,
    expression: gimli::Expression<Reader>,
    encoding: gimli::Encoding,
    initial: Option<u64>,
    values: &Registers,
) -> Option<u64> {
    use gimli::{EvaluationResult, Value};
    let mut evaluation = expression.evaluation(encoding);
    evaluation.set_max_iterations(100);
    if let Some(initial) = initial {
        evaluation.set_initial_value(initial);
    }
    let mut result = evaluation.evaluate().ok()?;
    loop {
        result = match result {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(process.pointer(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic((*values.get(usize::from(register.0))?)?))
            }
            _ => return None,
        }
        .ok()?;
    }
    match evaluation.result().first()?.location {
        gimli::Location::Address { address } => Some(address),
        _ => None,
    }
}
