//! What can be looked at: a live process, a core file, or simulated memory.

pub mod callee;
pub mod core_file;
pub mod live;
pub mod modules;
mod process;
pub mod procfs;
pub mod simulated;
pub mod stop;
pub mod unwind;

pub use process::{Memory, Process};

use crate::debuginfo::elf::Encoding;
use crate::debuginfo::types::Layout;
use std::sync::Arc;

/// What a debugger knows of a process, and so what a DLL can ask about.
pub trait Inferior {
    fn encoding(&self) -> Encoding;
    /// All of the bytes, or `false`.
    fn read(&self, address: u64, into: &mut [u8]) -> bool;
    fn symbol(&self, name: &str) -> Option<u64>;
    fn find_type(&self, name: &str) -> Option<Arc<Layout>>;

    /// Tells of a field that was looked up, for those who keep a record.
    fn note_field(&self, _type_name: &str, _field: &str) {}

    fn uint(&self, address: u64, width: u64) -> Option<u64> {
        let bytes = &mut [0; 8][..width as usize];
        self.read(address, bytes).then(|| self.encoding().uint(bytes))
    }

    fn pointer(&self, address: u64) -> Option<u64> {
        self.uint(address, self.encoding().pointer_size)
    }

    /// A C string of at most 4096 bytes.
    fn string(&self, address: u64) -> Option<Vec<u8>> {
        crate::debuginfo::link_map::c_string(address, |at, into| self.read(at, into))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such process: pid {0}; `mpiq ps` lists your job's ranks")]
    NoProcess(u32),
    #[error("permission denied: ptrace of pid {pid} is not allowed; {remedy}")]
    Denied { pid: u32, remedy: String },
    #[error("pid {pid} is already traced by pid {tracer}; detach that debugger, or load libmpiq.so in it")]
    Traced { pid: u32, tracer: u32 },
    #[error("pid {0} does not stop, which usually means that it waits for a file system or device; try again later")]
    WillNotStop(u32),
    #[error("{0}")]
    Core(String),
    #[error("pid {0}: {1}")]
    Io(u32, std::io::Error),
}
