//! Names a backtrace's frames, and finds where the program entered MPI.

use crate::calls;
use crate::debuginfo::elf::Bytes;
use crate::snapshot::{Frame, Name, Place, Stack};
use crate::target::Process;
use crate::target::callee::callee;
use crate::target::modules::{Module, Role};
use crate::target::unwind::{Backtrace, RawFrame};
use gimli::{EndianReader, RunTimeEndian};
use std::collections::HashMap;
use std::path::PathBuf;

type Lines = addr2line::Context<EndianReader<RunTimeEndian, Bytes>>;

/// Where a thread is, with respect to MPI.
pub struct Position {
    pub place: Place,
    pub call: Option<Name>,
    /// The innermost frame of the program's own.
    pub program_frame: Option<usize>,
}

/// The MPI function at an address. In a program with MPI linked in, its name alone could be anyone's.
fn mpi_function(process: &Process, address: u64) -> Option<String> {
    let module = process.module_at(address)?;
    let call = calls::from_symbol(module.function_at(address)?)?;
    (module.role == Role::Mpi || module.defines(&format!("P{call}"))).then_some(call)
}

pub fn position(process: &Process, trace: &Backtrace) -> Position {
    let frames = &trace.frames;
    let module = |index: usize| process.module_at(frames[index].address());
    let role = |index| module(index).map_or(Role::Program, |module| module.role);
    let called = |index: usize| callee(process, frames[index].pc).filter(|_| frames[index].is_return);
    // From the outside in. MPI can call the program back, and the program then MPI again.
    let (mut program_frame, mut call, mut in_mpi) = (None, None, false);
    for index in (0..frames.len()).rev() {
        let own_name = || mpi_function(process, frames[index].address());
        if in_mpi {
            // Other libraries under MPI work for it; only the executable has the program's callbacks.
            let is_callback = module(index)
                .is_some_and(|module| std::ptr::eq(module, &process.modules[0]) && !module.defines("PMPI_Init"));
            if !is_callback {
                let internal = || calls::from_internal_symbol(module(index)?.function_at(frames[index].address())?);
                call = call.or_else(own_name).or_else(internal);
                continue;
            }
        }
        match role(index) {
            Role::System => {}
            Role::Transport if program_frame.is_none() => {
                return Position { place: Place::Helper, call: None, program_frame };
            }
            Role::Program if own_name().is_none() => {
                call = called(index).and_then(|function| mpi_function(process, function));
                (program_frame, in_mpi) = (Some(index), call.is_some());
            }
            // A program may use a transport's library by itself, but never one of MPI's plugins.
            Role::Transport
                if !module(index)
                    .is_some_and(|module| module.name.starts_with("mca_") || module.name.starts_with("libopen")) => {}
            _ => {
                let internal = || calls::from_internal_symbol(module(index)?.function_at(frames[index].address())?);
                (call, in_mpi) = (own_name().or_else(internal), true);
            }
        }
    }
    let joins = |index| {
        let name = called(index).and_then(|function| process.module_at(function)?.function_at(function));
        name.is_some_and(|name| name.contains("pthread_join") || name == "_ZNSt6thread4joinEv")
    };
    let place = match program_frame {
        None if trace.is_whole && call.is_none() => Place::Helper,
        _ if in_mpi => Place::Mpi,
        Some(index) if joins(index) => Place::Joining,
        Some(_) if trace.is_whole => Place::Program,
        _ => Place::Unknown,
    };
    Position { place, call: call.map(Name::from), program_frame }
}

/// Reads each file's line tables once, and names each address once, for all ranks.
#[derive(Default)]
pub struct Symbolizer {
    lines: HashMap<PathBuf, Option<Lines>>,
    named: HashMap<(PathBuf, u64), Vec<Frame>>,
}

impl Symbolizer {
    pub fn stack(&mut self, process: &Process, trace: &Backtrace, position: &Position) -> Stack {
        let mut stack = Stack { place: position.place, ..Stack::default() };
        let mut candidates = Vec::new();
        for (index, raw) in trace.frames.iter().enumerate() {
            let module = process.module_at(raw.address());
            let is_program = position.program_frame.is_some_and(|first| index >= first)
                && module.is_none_or(|module| module.role == Role::Program);
            let start = stack.frames.len();
            stack.frames.extend(self.frames(module, raw.address(), is_program));
            candidates.extend((start..stack.frames.len()).filter(|_| is_program));
        }
        let has_own_line =
            |&&index: &&usize| stack.frames[index].file.as_ref().is_some_and(|file| !file.contains("/include/c++/"));
        stack.site = candidates.iter().find(has_own_line).or(candidates.first()).map(|&index| index as u32);
        stack
    }

    /// The stack of a single return address.
    pub fn site(&mut self, process: &Process, pc: u64) -> Stack {
        let frames = vec![RawFrame { pc, stack_pointer: 0, is_return: true }];
        let position = Position { place: Place::Unknown, call: None, program_frame: Some(0) };
        self.stack(process, &Backtrace { frames, ..Backtrace::default() }, &position)
    }

    /// Only the program's frames get lines: that keeps MPI's DWARF unread, and like stacks equal.
    fn frames(&mut self, module: Option<&Module>, address: u64, is_program: bool) -> Vec<Frame> {
        let Some(module) = module else { return vec![Frame::default()] };
        let function = module.function_at(address).map(|name| addr2line::demangle_auto(name.into(), None).into());
        let mut plain = Frame { function, module: Some(module.name.clone()), ..Frame::default() };
        if !is_program {
            return vec![plain];
        }
        let offset = address.wrapping_sub(module.bias);
        let lines = self.lines.entry(module.path.clone()).or_insert_with(|| open_lines(module));
        let name = || {
            let mut frames = lines.as_ref().and_then(|lines| with_lines(lines, offset, &plain)).unwrap_or_default();
            if frames.is_empty() {
                plain.offset = Some(offset);
                frames.push(plain);
            }
            frames
        };
        self.named.entry((module.path.clone(), offset)).or_insert_with(name).clone()
    }
}

fn open_lines(module: &Module) -> Option<Lines> {
    let sections = module.library.as_ref().ok()?.dwarf()?;
    let dwarf = sections
        .main
        .borrow_with_sup(sections.supplement.as_ref(), |data| EndianReader::new(data.clone(), sections.endian));
    Lines::from_dwarf(dwarf).ok()
}

/// The inlined functions at an address, innermost first.
fn with_lines(lines: &Lines, offset: u64, plain: &Frame) -> Option<Vec<Frame>> {
    let mut found = lines.find_frames(offset).skip_all_loads().ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let location = frame.location?;
        frames.push(Frame {
            function: frame
                .function
                .and_then(|function| Some(function.demangle().ok()?.into()))
                .or(plain.function.clone()),
            file: location.file.map(Name::from),
            line: location.line,
            ..plain.clone()
        });
    }
    Some(frames)
}
