//! Plain data: the saved file, a node's answer, and the only input of the analysis.
//!
//! `docs/json.md` describes it, and promises that every saved file opens in later releases.

mod builder;
mod encoding;
mod file;
pub mod select;

pub use crate::abi::extension::{Capabilities, OperationFlags};
pub use crate::ranks::RankList;
pub use builder::Builder;
pub use file::LoadError;

use encoding::{flag_names, is_default};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub const FORMAT: u32 = 1;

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
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Option<u64>,
    /// `None` after a single look.
    #[serde(skip_serializing_if = "is_default")]
    pub activity: Option<Activity>,
    /// Microseconds for which looking kept it stopped.
    #[serde(skip_serializing_if = "is_default")]
    pub stopped_us: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub threads: Vec<Thread>,
    #[serde(skip_serializing_if = "is_default")]
    pub communicators: Option<Vec<Communicator>>,
    #[serde(skip_serializing_if = "is_default")]
    pub windows_and_files: Vec<Communicator>,
}

impl Rank {
    /// Communicators, windows and files.
    pub fn scopes(&self) -> impl Iterator<Item = &Communicator> {
        self.communicators.iter().flatten().chain(&self.windows_and_files)
    }

    pub fn scopes_mut(&mut self) -> impl Iterator<Item = &mut Communicator> {
        self.communicators.iter_mut().flatten().chain(&mut self.windows_and_files)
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub tid: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub stack: Option<StackId>,
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<Name>,
    /// Known only with the recorder.
    #[serde(skip_serializing_if = "is_default")]
    pub used_mpi: bool,
    /// Its call also names requests that were not recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub untracked: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub polls: u64,
    /// It tested or probed between the looks, and found nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub polling: bool,
    /// The requests that its MPI frames point to.
    #[serde(skip_serializing_if = "is_default")]
    pub requests: Vec<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Option<Schedule>,
}

/// The kernel's account of a live thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// As in `ps`: R running, S sleeping, T stopped, and so on.
    pub state: char,
    pub cpu_ticks: u64,
    pub switches: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub place: Place,
    /// The index of the frame in the program's own code that people want to see.
    #[serde(skip_serializing_if = "is_default")]
    pub site: Option<u32>,
}

impl Stack {
    pub fn site(&self) -> Option<&Frame> {
        self.frames.get(self.site? as usize)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// The stack could not be followed far enough to tell.
    #[default]
    Unknown,
    Program,
    /// In the program, waiting for another of its threads to end.
    Joining,
    Mpi,
    /// A thread of MPI's or another runtime's, with none of the program's code on it.
    Helper,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    #[serde(skip_serializing_if = "is_default")]
    pub function: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub file: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<Name>,
    /// The address within the module, for a frame of the program's that has no line.
    #[serde(skip_serializing_if = "is_default")]
    pub offset: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Communicator {
    pub name: Name,
    /// The same in every member, and in no other communicator.
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<Identity>,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Kind,
    pub rank: i64,
    pub size: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<GroupId>,
    #[serde(skip_serializing_if = "is_default")]
    pub remote_group: Option<GroupId>,
    #[serde(skip_serializing_if = "is_default")]
    pub sends: Queue,
    #[serde(skip_serializing_if = "is_default")]
    pub receives: Queue,
    #[serde(skip_serializing_if = "is_default")]
    pub unexpected: Queue,
    /// Messages that MPI exchanges inside collective calls, kept apart from the program's.
    #[serde(skip_serializing_if = "is_default")]
    pub collective_traffic: Option<Box<CollectiveTraffic>>,
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<Box<Summary>>,
    #[serde(skip_serializing_if = "is_default")]
    pub collective_count: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub collectives: Vec<Collective>,
    #[serde(skip_serializing_if = "is_default")]
    pub traffic: Vec<Traffic>,
    #[serde(skip_serializing_if = "is_default")]
    pub traffic_inexact: bool,
}

impl Communicator {
    pub fn queue(&self, kind: QueueKind) -> &Queue {
        [&self.sends, &self.receives, &self.unexpected][kind as usize]
    }

    pub fn queue_mut(&mut self, kind: QueueKind) -> &mut Queue {
        match kind {
            QueueKind::Sends => &mut self.sends,
            QueueKind::Receives => &mut self.receives,
            QueueKind::Unexpected => &mut self.unexpected,
        }
    }

    pub fn internal(&self, kind: QueueKind) -> &[Operation] {
        self.collective_traffic
            .as_ref()
            .map_or(&[], |traffic| [&traffic.sends, &traffic.receives, &traffic.unexpected][kind as usize])
    }

    pub fn internal_mut(&mut self, kind: QueueKind) -> &mut Vec<Operation> {
        let traffic = self.collective_traffic.get_or_insert_default();
        match kind {
            QueueKind::Sends => &mut traffic.sends,
            QueueKind::Receives => &mut traffic.receives,
            QueueKind::Unexpected => &mut traffic.unexpected,
        }
    }

    /// The group that a peer's rank indexes.
    pub fn peers(&self) -> Option<GroupId> {
        if self.kind == Kind::Inter { self.remote_group } else { self.group }
    }
}

/// Written as 16 hexadecimal digits, since not every JSON reader has 64-bit integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Intra,
    Inter,
    Window,
    File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum QueueKind {
    Sends,
    Receives,
    Unexpected,
}

impl QueueKind {
    pub const ALL: [Self; 3] = [Self::Sends, Self::Receives, Self::Unexpected];

    pub fn name(self) -> &'static str {
        ["sends", "receives", "unexpected"][self as usize]
    }
}

/// In JSON: left out, `null`, or a list in matching order.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Queue {
    #[default]
    NotAsked,
    Unknown,
    Known(Vec<Operation>),
}

impl Queue {
    pub fn known(&self) -> Option<&[Operation]> {
        if let Self::Known(operations) = self { Some(operations) } else { None }
    }

    /// For callers that have dealt with the unknown case.
    pub fn seen(&self) -> &[Operation] {
        self.known().unwrap_or_default()
    }

    pub fn seen_mut(&mut self) -> &mut [Operation] {
        if let Self::Known(operations) = self { operations } else { &mut [] }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CollectiveTraffic {
    #[serde(skip_serializing_if = "is_default")]
    pub sends: Vec<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub receives: Vec<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub unexpected: Vec<Operation>,
}

/// By queue; `null` for one that cannot be seen.
pub type Summary = std::collections::BTreeMap<String, Option<Total>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub count: u64,
    /// Left out if any length is unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
}

/// In JSON: a number, `null`, or left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Peer {
    Rank(u32),
    Any,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Pending,
    Matched,
    Complete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Operation {
    pub status: Status,
    #[serde(skip_serializing_if = "is_default")]
    pub peer: Peer,
    #[serde(skip_serializing_if = "is_default")]
    pub world_peer: Peer,
    /// `None` is any tag.
    pub tag: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub buffer: u64,
    /// The message that a receive has matched.
    #[serde(skip_serializing_if = "is_default")]
    pub actual: Option<Box<Actual>>,
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<Name>,
    /// A stack of one frame: where the program posted it.
    #[serde(skip_serializing_if = "is_default")]
    pub posted_at: Option<StackId>,
    #[serde(with = "flag_names", skip_serializing_if = "is_default")]
    pub flags: OperationFlags,
    /// The thread that waits for it or polls it, or 0.
    #[serde(skip_serializing_if = "is_default")]
    pub waiter: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub request: u64,
    /// For a recorded send: how many messages of its class of tags followed it.
    #[serde(skip_serializing_if = "is_default")]
    pub later_sends: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Actual {
    #[serde(skip_serializing_if = "is_default")]
    pub peer: Peer,
    #[serde(skip_serializing_if = "is_default")]
    pub world_peer: Peer,
    pub tag: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Collective {
    /// Counted from 1 on its communicator.
    pub number: u64,
    pub call: Name,
    /// As a world rank.
    #[serde(skip_serializing_if = "is_default")]
    pub root: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub pending: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub waiter: i32,
}

/// Wrapping sums over messages of 1, the tag, and the tag squared.
pub type Tally = [u64; 3];

/// All messages exchanged with one peer whose `tag % classes == class`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub world_peer: u32,
    pub class: u32,
    pub classes: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub sent: Tally,
    #[serde(skip_serializing_if = "is_default")]
    pub received: Tally,
    #[serde(skip_serializing_if = "is_default")]
    pub last_tag: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub last_bytes: u64,
}

impl Snapshot {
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

    pub fn site(&self, id: Option<StackId>) -> Option<&Frame> {
        self.stack(id)?.site()
    }
}
