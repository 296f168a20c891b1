//! Plain data: the saved file, a node's answer, and the only input of the analysis.
//!
//! `docs/json.md` describes it, and promises that every saved file opens in later releases.

mod builder;
mod call;
mod collective;
mod communicator;
mod encoding;
mod file;
mod ranges;
pub mod select;
mod stack;
mod thread;

pub use crate::calls::CallKind;
pub use crate::flags::{Capabilities, OperationFlags};
pub use crate::ranks::RankList;
pub use builder::Builder;
pub use call::*;
pub use collective::*;
pub use communicator::*;
pub use file::LoadError;
pub use ranges::RankRanges;
pub use stack::*;
pub use thread::*;

use encoding::{exact, exact_or_none, flag_names, is_default};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const FORMAT: u32 = 1;
/// Rises when a release sorts threads by new rules. The first release wrote none, which is 0.
pub const REVISION: u8 = 1;

/// How a rank's note about such a library ends.
pub const REBUILT: &str = "has been rebuilt since it was loaded, so its lines cannot be shown";

/// Cheap to clone, since most names recur in every rank.
pub type Name = Arc<str>;
/// An index into [`Snapshot::groups`].
pub type GroupId = u32;
/// An index into [`Snapshot::stacks`].
pub type StackId = u32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub format: u32,
    /// Of the whole job, whose other ranks may not have been read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub size: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub selection: select::Selection,
    #[serde(default, skip_serializing_if = "is_default")]
    pub launcher: Option<Launcher>,
    /// Seconds between the two looks that gave the ranks' `activity`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interval: Option<f64>,
    /// Gaps in the job as a whole, such as a node that did not answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problems: Vec<String>,
    pub ranks: Vec<Rank>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<RankList>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stacks: Vec<Stack>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launcher {
    pub pid: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub debug_state: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub abort_string: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rank {
    #[serde(skip_serializing_if = "is_default")]
    pub rank: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub executable: Option<Name>,
    /// Why there are no `communicators`. There may still be `threads`.
    pub error: Option<Name>,
    /// The process is gone, which is not the same as unreadable.
    #[serde(skip_serializing_if = "is_default")]
    pub dead: bool,
    /// No process was found for it on any of the job's nodes, but it may be yet to start.
    #[serde(skip_serializing_if = "is_default")]
    pub absent: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub from_core: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<Name>,
    /// The MPI library's path, and the network libraries that are loaded beside it.
    #[serde(skip_serializing_if = "is_default")]
    pub library: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub networks: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<Phase>,
    /// What it passed to `MPI_Abort`, or MPI's reason for aborting.
    #[serde(skip_serializing_if = "is_default")]
    pub abort_string: Option<Name>,
    #[serde(with = "flag_names", skip_serializing_if = "is_default")]
    pub capabilities: Capabilities,
    /// What cannot be seen, and why.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<Name>,
    /// Why its stacks lack their Python frames.
    #[serde(skip_serializing_if = "is_default")]
    pub unread_python: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Option<u64>,
    /// How many receives have had to wait for their message, where only that is counted.
    #[serde(skip_serializing_if = "is_default")]
    pub posted_count: Option<u64>,
    /// `None` after a single look.
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Option<Activity>,
    /// Microseconds for which looking kept it stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped_us: Option<u64>,
    /// The [`REVISION`] of the mpiq that sorted its threads.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: u8,
    #[serde(deserialize_with = "exact", skip_serializing_if = "is_default")]
    pub threads: Vec<Thread>,
    #[serde(deserialize_with = "exact_or_none", skip_serializing_if = "is_default")]
    pub communicators: Option<Vec<Communicator>>,
    #[serde(deserialize_with = "exact", skip_serializing_if = "is_default")]
    pub windows_and_files: Vec<Communicator>,
    /// Those whose `purpose` is not that of an object.
    #[serde(deserialize_with = "exact", skip_serializing_if = "is_default")]
    pub other_scopes: Vec<Communicator>,
    /// `None` where that is not kept.
    #[serde(skip_serializing_if = "is_default")]
    pub freed: Option<Box<Freed>>,
    /// Known only with the recorder.
    #[serde(skip_serializing_if = "is_default")]
    pub last_error: Option<Box<ReturnedError>>,
}

/// An error that MPI has returned to the program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReturnedError {
    pub call: Name,
    pub code: i32,
    /// What MPI calls its class.
    #[serde(skip_serializing_if = "is_default")]
    pub text: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub made_at: Option<StackId>,
}

impl Rank {
    /// Communicators, windows, files and the rest.
    pub fn scopes(&self) -> impl Iterator<Item = &Communicator> {
        self.communicators.iter().flatten().chain(&self.windows_and_files).chain(&self.other_scopes)
    }

    pub fn scopes_mut(&mut self) -> impl Iterator<Item = &mut Communicator> {
        self.communicators.iter_mut().flatten().chain(&mut self.windows_and_files).chain(&mut self.other_scopes)
    }

    /// Its own record of a scope, even if it has freed that lately.
    pub fn record_of(&self, id: Identity) -> Option<&Communicator> {
        self.scopes().chain(self.freed.iter().flat_map(|freed| &freed.latest)).find(|scope| scope.id == Some(id))
    }

    pub fn has_static_mpi(&self) -> bool {
        self.library.is_some() && self.library == self.executable
    }

    /// Whether it is known to have loaded no MPI, or none yet.
    pub fn lacks_mpi(&self) -> bool {
        self.library.is_none() && self.phase == Some(Phase::NotStarted)
    }

    pub fn is_recorded(&self) -> bool {
        self.capabilities.contains(Capabilities::RECORDED)
    }

    /// Whether its queues, or its sends or receives at least, could not be read.
    pub fn is_partial(&self) -> bool {
        self.error.is_some() || self.scopes().any(|scope| [&scope.sends, &scope.receives].contains(&&Queue::Unknown))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    NotStarted,
    Held,
    Running,
    Finalizing,
    Finished,
}

/// What a rank did between two looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    Moved,
    /// It had the chance to move, and did not.
    Still,
    /// It did not move, but hardly got to run.
    Starved,
    /// By a signal.
    Stopped,
}

impl Snapshot {
    /// The index of a rank. Ranks are sorted, and usually all there, so it is usually at its own number.
    pub fn position(&self, rank: u32) -> Option<usize> {
        let is_at = |&index: &usize| self.ranks.get(index).is_some_and(|found| found.rank == Some(rank));
        let search = || self.ranks.partition_point(|other| other.rank.is_some_and(|other| other < rank));
        Some(rank as usize).filter(is_at).or_else(|| Some(search()).filter(is_at))
    }

    /// Indices are checked when a file is loaded, and made by a [`Builder`] otherwise.
    pub fn group(&self, id: Option<GroupId>) -> Option<&RankList> {
        self.groups.get(id? as usize)
    }

    pub fn stack(&self, id: Option<StackId>) -> Option<&Stack> {
        self.stacks.get(id? as usize)
    }

    pub fn place(&self, thread: &Thread) -> Place {
        self.stack(thread.stack).map_or(Place::Unknown, |stack| stack.place)
    }

    /// A thread that polls is at another line at each look, so it goes by the first line of its loop.
    pub fn site_of<'a>(&'a self, thread: &'a Thread) -> Option<&'a Frame> {
        thread.spin().filter(|_| thread.polling).map(|spin| &spin.frame).or(self.site(thread.stack))
    }

    pub fn site(&self, id: Option<StackId>) -> Option<&Frame> {
        self.stack(id)?.site()
    }
}
