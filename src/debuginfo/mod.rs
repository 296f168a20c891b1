//! Symbols and types from ELF files, and the search for separate debug info.

pub mod elf;
pub mod link_map;
pub mod locate;
pub mod types;

use elf::ElfFile;
use locate::Search;
use std::sync::{Arc, OnceLock};
use types::{Layout, Sections, Types};

/// A program or shared library, with whatever debug info can be found for it.
/// Each part is read when first needed, and then serves every process that maps the file.
pub struct Library {
    pub elf: ElfFile,
    search: Arc<Search>,
    separate: OnceLock<Option<ElfFile>>,
    sections: OnceLock<Option<Arc<Sections>>>,
    types: OnceLock<Option<Types>>,
}

impl Library {
    pub fn new(elf: ElfFile, search: Arc<Search>) -> Self {
        Self { elf, search, separate: OnceLock::new(), sections: OnceLock::new(), types: OnceLock::new() }
    }

    pub fn separate_debug_file(&self) -> Option<&ElfFile> {
        self.separate.get_or_init(|| self.search.debug_file(&self.elf)).as_ref()
    }

    /// A symbol's address in the file, also if it was stripped into a separate debug file.
    pub fn symbol(&self, name: &str) -> Option<u64> {
        self.elf.symbol(name).or_else(|| self.separate_debug_file()?.symbol(name))
    }

    pub fn dwarf(&self) -> Option<&Arc<Sections>> {
        let load = || {
            let file = self.separate_debug_file().unwrap_or(&self.elf);
            Sections::load(file, self.search.supplement(file).as_ref()).map(Arc::new)
        };
        self.sections.get_or_init(load).as_ref()
    }

    pub fn find_type(&self, name: &str) -> Option<Arc<Layout>> {
        let load = || {
            let compiled = || {
                let file = ElfFile::open(&locate::compiled_types_path(&self.elf)?).ok()?;
                Sections::load(&file, None).map(Arc::new)
            };
            self.dwarf().cloned().or_else(compiled).map(Types::new)
        };
        self.types.get_or_init(load).as_ref()?.find(name)
    }
}
