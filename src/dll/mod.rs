//! The DLL: the C entry points, and the state that they keep for each image and process.

mod debugger;
pub mod exports;
mod output;
mod session;
