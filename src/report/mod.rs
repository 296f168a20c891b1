//! Text, JSON, DOT and HTML. Reports print, and never decide.

pub mod doctor;
pub mod dot;
pub mod dump;
pub mod html;
pub mod json;
mod notes;
mod picture;
pub mod processes;
mod rows;
mod stack_tree;
mod story;
pub mod totals;
pub mod why;
mod words;

pub use words::printable;
