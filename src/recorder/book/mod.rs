//! The table, the private state beside it, and every change to either.
//!
//! Records name each other by number, and all are reached through the one `&mut Book`. Nothing here
//! calls MPI, which could call a wrapper.

mod amounts;
mod buffers;
mod collectives;
mod companions;
mod credited;
mod given;
mod groups;
mod known_calls;
mod known_peers;
mod lane;
mod lane_counts;
mod lane_exit;
mod lane_state;
mod lane_waits;
mod last_datatype;
mod lifecycle;
mod map;
mod operations;
mod pool;
mod probes;
mod records;
mod repeats;
mod request_index;
mod request_lists;
mod requests;
mod scopes;
mod starts;
mod state;
mod threads;
mod traffic;
mod windows;

pub use amounts::Amounts;
pub use collectives::Fate;
pub use given::Seat;
pub use groups::{Description, Members};
pub use known_calls::Likeness;
pub use lane_state::LANE_STATE;
pub use lane_waits::Envelopes;
pub use lifecycle::Opening;
pub use map::Map;
pub use operations::Posting;
pub use pool::{in_order, try_assign};
pub use records::{OperationId, ScopeId, ThreadId};
pub use request_lists::each_handle;
pub use requests::{Outcome, Patience};
pub use scopes::{Lineage, label_of};
pub use state::Book;
pub use threads::CallSite;
pub use windows::{Epoch, Epochs};
