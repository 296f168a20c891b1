//! From a thread's frames to facts: whose code each is, and where the thread stands with MPI.

pub mod arguments;
mod flow;
mod owner;
mod position;
mod symbolizer;

pub use owner::{Owner, Owners};
pub use position::{Innermost, Position, is_idle_pool_call, position};
pub use symbolizer::Symbolizer;
