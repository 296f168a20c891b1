//! What the parts of a snapshot call each other.

use std::sync::Arc;

/// Cheap to clone, since most names recur in every rank.
pub type Name = Arc<str>;
/// An index into [`Snapshot::groups`].
pub type GroupId = u32;
/// An index into [`Snapshot::stacks`].
pub type StackId = u32;
