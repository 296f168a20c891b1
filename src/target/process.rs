//! A real process, alive or from a core file: its memory and the files that it maps.

use super::Inferior;
use super::modules::{Module, Role};
use crate::debuginfo::elf::Encoding;
use crate::debuginfo::types::Layout;
use std::sync::Arc;

pub trait Memory {
    /// All of the bytes, or `false`.
    fn read(&self, address: u64, into: &mut [u8]) -> bool;

    /// Whether bytes that cannot be read were left out because a mapped file holds them.
    fn omits(&self, _address: u64) -> bool {
        false
    }
}

pub struct Process {
    memory: Box<dyn Memory>,
    encoding: Encoding,
    /// The ELF machine number.
    pub machine: u16,
    /// The program first.
    pub modules: Vec<Module>,
    /// The modules in which MPI's symbols and types are looked for, in order.
    searched: Vec<usize>,
}

impl Process {
    pub fn new(memory: Box<dyn Memory>, encoding: Encoding, machine: u16, modules: Vec<Module>) -> Self {
        let is_likely = |&index: &usize| {
            index == 0 || modules[index].role == Role::Mpi || modules[index].name.starts_with("libopen")
        };
        let mut searched: Vec<_> = (0..modules.len()).filter(is_likely).collect();
        if !searched.iter().any(|&index| is_mpi(&modules[index])) {
            // MPI may be inside a library of any name.
            searched.extend(
                (1..modules.len()).filter(|&index| modules[index].role == Role::Program && is_mpi(&modules[index])),
            );
        }
        // The dynamic linker's order: the program, then what was preloaded.
        searched.sort_by_key(|&index| (index != 0, !modules[index].is_recorder()));
        Self { memory, encoding, machine, modules, searched }
    }

    fn searched(&self) -> impl Iterator<Item = &Module> {
        self.searched.iter().map(|&index| &self.modules[index])
    }

    pub fn module_at(&self, address: u64) -> Option<&Module> {
        self.modules.iter().find(|module| module.addresses.contains(&address))
    }

    /// The module that implements MPI, which the recorder does not.
    pub fn mpi(&self) -> Option<&Module> {
        self.searched().find(|module| is_mpi(module))
    }

    /// Every definition of a symbol, since which of them a library uses depends on how it was linked.
    pub fn definitions(&self, name: &str) -> impl Iterator<Item = u64> {
        self.searched().filter_map(move |module| module.symbol(name))
    }

    /// The environment, for a process that /proc does not know.
    pub fn environment(&self) -> Vec<Vec<u8>> {
        const MAX_VARIABLES: u64 = 10_000;
        let variable = self
            .modules
            .iter()
            .filter(|module| module.defines("__environ"))
            .find_map(|module| module.symbol("__environ"));
        let Some(list) = variable.and_then(|variable| self.pointer(variable)) else { return Vec::new() };
        (0..MAX_VARIABLES)
            .map_while(|index| self.string(self.pointer(list.checked_add(index * self.encoding.pointer_size)?)?))
            .collect()
    }

    /// Reads what a core file left out from the file that was mapped there. Only constant data
    /// qualifies: a variable's initial value would be a wrong answer.
    fn read_constant(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let module = self.module_at(address).filter(|_| self.memory.omits(address))?;
        let (file, at) = (&module.library.as_ref().ok()?.elf, address.wrapping_sub(module.bias));
        file.loaded_segments()
            .find(|segment| !segment.is_write() && at.wrapping_sub(segment.p_vaddr) < segment.p_filesz)?;
        let data = file.data_at(at)?;
        // A segment's last page is padded.
        let (held, padding) = into.split_at_mut(into.len().min(data.len()));
        held.copy_from_slice(&data[..held.len()]);
        (padding.len() < 64).then(|| padding.fill(0))
    }
}

fn is_mpi(module: &Module) -> bool {
    (module.role == Role::Mpi && module.library.is_err()) || (module.defines("PMPI_Init") && !module.is_recorder())
}

impl Inferior for Process {
    fn encoding(&self) -> Encoding {
        self.encoding
    }

    fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.memory.read(address, into) || self.read_constant(address, into).is_some()
    }

    fn symbol(&self, name: &str) -> Option<u64> {
        self.definitions(name).next()
    }

    fn find_type(&self, name: &str) -> Option<Arc<Layout>> {
        // Not the program's own debug info, which may be huge, and whose types may share a name.
        let is_library = |module: &&Module| module.role != Role::Program && !module.is_recorder() && !is_mpi(module);
        let mut libraries = self.mpi().into_iter().chain(self.searched().filter(is_library));
        libraries.find_map(|module| module.library.as_ref().ok()?.find_type(name))
    }
}
