//! A rank's threads, and their stacks.

use super::encoding::is_default;
use super::{BlockedCall, Name, StackId, Stay};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub tid: i32,
    #[serde(skip_serializing_if = "is_default")]
    pub stack: Option<StackId>,
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<Name>,
    /// Set if it is under an MPI call, or polls.
    #[serde(skip_serializing_if = "is_default")]
    pub blocked: Option<Box<BlockedCall>>,
    #[serde(skip_serializing_if = "is_default")]
    pub system_call: Option<Box<SystemCall>>,
    #[serde(skip_serializing_if = "is_default")]
    pub stay: Stay,
    /// It computes outside MPI, and does not just sleep or spin in a pool of threads.
    #[serde(skip_serializing_if = "is_default")]
    pub busy: bool,
    /// Known only with the recorder.
    #[serde(skip_serializing_if = "is_default")]
    pub used_mpi: bool,
    /// Its call also names requests that no queue holds.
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

impl Thread {
    /// Whether it sleeps in the kernel, where no signal reaches it.
    pub fn is_uninterruptible(&self) -> bool {
        self.schedule.is_some_and(|schedule| schedule.state == 'D')
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SystemCall {
    pub name: Name,
    /// The path that it names, or that its descriptor stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<Name>,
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
    /// A thread that is known to be MPI's, a transport's, or idle in a pool.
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
