//! The functions and lines at an address of a module, from its debug info.

use super::origin;
use crate::debuginfo::elf::Bytes;
use crate::snapshot::{Code, Frame, Name};
use crate::target::modules::Module;
use gimli::{EndianReader, Reader as _, RunTimeEndian};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub type Reader = EndianReader<RunTimeEndian, Bytes>;
pub type Table = addr2line::Context<Reader>;

/// Reads each file's line tables once, and names each address once, for all ranks.
#[derive(Default)]
pub struct Lines {
    tables: HashMap<PathBuf, Option<Table>>,
    named: HashMap<(PathBuf, u64), Vec<Frame>>,
}

impl Lines {
    pub fn table(&mut self, module: &Module) -> Option<&Table> {
        self.tables.entry(module.path.clone()).or_insert_with(|| open(module)).as_ref()
    }

    /// The functions inlined at an address, innermost first. `plain` is what the symbols alone say.
    pub fn frames(&mut self, module: &Module, address: u64, plain: &Frame) -> Vec<Frame> {
        let key = (module.path.clone(), address.wrapping_sub(module.bias));
        if !self.named.contains_key(&key) {
            let found = self.table(module).and_then(|table| inlined(table, key.1, plain));
            self.named.insert(key.clone(), found.unwrap_or_else(|| vec![plain.clone()]));
        }
        self.named[&key].clone()
    }
}

fn open(module: &Module) -> Option<Table> {
    let sections = module.library.as_ref().ok()?.dwarf()?;
    let dwarf = sections
        .main
        .borrow_with_sup(sections.supplement.as_ref(), |data| EndianReader::new(data.clone(), sections.endian));
    Table::from_dwarf(dwarf).ok()
}

/// The source file that was given to the compiler.
fn unit_path(table: &Table, offset: u64) -> Option<PathBuf> {
    let unit = table.find_dwarf_and_unit(offset).skip_all_loads()?;
    let text = |name: &Option<Reader>| Some(name.as_ref()?.to_string_lossy().ok()?.into_owned());
    Some(Path::new(&text(&unit.comp_dir).unwrap_or_default()).join(text(&unit.name)?))
}

/// There the compiler adds a `main` that calls the main program.
fn is_fortran(file: &str) -> bool {
    Path::new(file).extension().is_some_and(|extension| {
        extension.as_encoded_bytes().first().is_some_and(|first| first.eq_ignore_ascii_case(&b'f'))
    })
}

fn inlined(table: &Table, offset: u64, plain: &Frame) -> Option<Vec<Frame>> {
    let unit = unit_path(table, offset).unwrap_or_default();
    let mut found = table.find_frames(offset).skip_all_loads().ok()?;
    let mut frames = Vec::new();
    while let Some(frame) = found.next().ok()? {
        let (location, function) = (frame.location?, frame.function);
        let symbol = function.as_ref().and_then(|function| function.raw_name().ok());
        let code = match location.file {
            _ if symbol.as_deref().is_some_and(origin::is_library_symbol) => Code::Library,
            Some(file) if symbol.as_deref() == Some("main") && is_fortran(file) => Code::Runtime,
            Some(file) => origin::of_source(file.as_ref(), &unit),
            None => plain.code,
        };
        frames.push(Frame {
            function: function.and_then(|function| Some(function.demangle().ok()?.into())).or(plain.function.clone()),
            file: location.file.map(Name::from),
            line: location.line,
            module: plain.module.clone(),
            offset: plain.offset.filter(|_| location.line.is_none()),
            code,
            source: None,
        });
    }
    (!frames.is_empty()).then_some(frames)
}
