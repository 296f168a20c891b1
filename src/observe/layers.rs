//! The parts of an MPI that carry out collectives by themselves, past the messages that it lists and counts.

use crate::snapshot::Stack;

/// Each with how the names of its files and functions begin.
const LAYERS: [(&str, &[&str]); 4] = [
    ("coll/sm", &["mca_coll_sm.", "mca_coll_sm_"]),
    ("coll/xhc", &["mca_coll_xhc"]),
    ("UCC", &["libucc", "mca_coll_ucc"]),
    ("HCOLL", &["libhcoll", "mca_coll_hcoll"]),
];

pub fn on(stack: &Stack) -> Option<&'static str> {
    let names = || stack.frames.iter().flat_map(|frame| [&frame.module, &frame.function]).flatten();
    let is_on_stack = |starts: &[&str]| names().any(|name| starts.iter().any(|start| name.starts_with(start)));
    LAYERS.iter().find(|(_, starts)| is_on_stack(starts)).map(|(name, _)| *name)
}
