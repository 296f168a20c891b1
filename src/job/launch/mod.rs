//! Starts a launcher with the recorder, and stands between it and signals.

mod exports;
pub mod files;
pub mod group_signals;
pub mod launcher;
pub mod signals;
mod trust;
