//! Text, JSON, DOT and HTML. Reports print, and never decide.

pub mod doctor;
pub mod dot;
pub mod dump;
pub mod html;
pub mod json;
mod picture;
mod stack_tree;
mod story;
pub mod why;
mod words;

pub use words::printable;
