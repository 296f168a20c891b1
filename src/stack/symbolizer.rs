//! Names a backtrace's frames, and picks the one that people want to see.

use super::{Owner, Owners, Position};
use crate::debuginfo::elf::Bytes;
use crate::snapshot::{Frame, Name, Place, Stack};
use crate::target::Process;
use crate::target::modules::Module;
use crate::target::unwind::{Backtrace, RawFrame};
use gimli::{EndianReader, RunTimeEndian};
use std::collections::HashMap;
use std::path::PathBuf;

type Lines = addr2line::Context<EndianReader<RunTimeEndian, Bytes>>;

/// Reads each file's line tables once, and names each address once, for all ranks.
#[derive(Default)]
pub struct Symbolizer {
    lines: HashMap<PathBuf, Option<Lines>>,
    named: HashMap<(PathBuf, u64), Vec<Frame>>,
}

impl Symbolizer {
    pub fn stack(&mut self, process: &Process, owners: &Owners, trace: &Backtrace, position: &Position) -> Stack {
        let addresses = trace.frames.iter().map(RawFrame::address);
        Stack { place: position.place, ..self.name(process, owners, addresses, position.program_frame) }
    }

    /// The stack of a single return address.
    pub fn site(&mut self, process: &Process, owners: &Owners, return_address: u64) -> Stack {
        self.name(process, owners, std::iter::once(return_address.wrapping_sub(1)), Some(0))
    }

    /// Only the program's frames get lines: that keeps MPI's DWARF unread, and like stacks equal.
    fn name(
        &mut self,
        process: &Process,
        owners: &Owners,
        addresses: impl Iterator<Item = u64>,
        program_frame: Option<usize>,
    ) -> Stack {
        let (mut frames, mut candidates) = (Vec::new(), Vec::new());
        for (index, address) in addresses.enumerate() {
            let module = process.module_at(address);
            let function = owners.function_at(process, address);
            let plain = Frame {
                function: function.map(|name| addr2line::demangle_auto(name.into(), None).into()),
                module: module.map(|module| module.name.clone()),
                ..Frame::default()
            };
            let is_program = program_frame.is_some_and(|first| index >= first)
                && owners.of(process.module_index(address)) == Owner::Program;
            let start = frames.len();
            match module.filter(|_| is_program) {
                Some(module) => frames.extend(self.program_frames(module, address, plain)),
                None => frames.push(plain),
            }
            candidates.extend((start..frames.len()).filter(|_| is_program));
        }
        let has_own_line =
            |&&index: &&usize| frames[index].file.as_ref().is_some_and(|file| !file.contains("/include/c++/"));
        let site = candidates.iter().find(has_own_line).or(candidates.first()).map(|&index| index as u32);
        Stack { frames, place: Place::Unknown, site }
    }

    fn program_frames(&mut self, module: &Module, address: u64, mut plain: Frame) -> Vec<Frame> {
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
