//! The debugger's side of the interface: drives our DLL, or a vendor's, to a snapshot.

mod callbacks;
pub mod capture;
mod convert;
mod dll;
pub mod environment;
mod inspect;
mod openmpi_types;
mod session;
mod stack;
mod threads;

pub use dll::Dll;
pub use inspect::{Depth, Inspector};
pub use session::{Session, read_rank};
