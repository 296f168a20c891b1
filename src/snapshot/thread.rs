//! A rank's threads.

use super::encoding::is_default;
use super::{BlockedCall, Frame, Name, StackId, Stay};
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
    pub kernel_work: Option<KernelWork>,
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
    #[serde(skip_serializing_if = "is_default")]
    pub details: Option<Box<ThreadDetails>>,
}

/// What the kernel does for a thread, which was not stopped for that reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KernelWork {
    PageFault,
    /// It has no stack.
    #[serde(other)]
    MovingData,
}

/// What few threads have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadDetails {
    /// The name that the program gave it.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub spin: Option<Spin>,
    /// The variables of its stack's site.
    #[serde(skip_serializing_if = "is_default")]
    pub locals: Vec<Local>,
}

/// The innermost function of the user's that a running thread was in at every sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spin {
    /// With the lowest line that was seen.
    pub frame: Frame,
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_line: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Local {
    pub name: Name,
    /// `None` if it was optimised out.
    pub value: Option<Name>,
}

impl Thread {
    /// Whether it sleeps in the kernel, where no signal reaches it.
    pub fn is_uninterruptible(&self) -> bool {
        self.schedule.is_some_and(|schedule| schedule.state == 'D')
    }

    pub fn name(&self) -> Option<&str> {
        self.details.as_ref()?.name.as_deref()
    }

    pub fn spin(&self) -> Option<&Spin> {
        self.details.as_ref()?.spin.as_ref()
    }

    pub fn locals(&self) -> &[Local] {
        self.details.as_ref().map_or(&[], |details| &details.locals)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SystemCall {
    pub name: Name,
    /// The path that it names, or that its descriptor stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub file: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub descriptor: Option<i32>,
    /// The other end of a socket, or the address that it listens on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: Option<Name>,
    /// The thread that holds the mutex that it waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holder: Option<i32>,
    /// The thread whose end it waits for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub joins: Option<i32>,
    /// It has no deadline, and only a thread of the same process can end it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_private: bool,
}

/// The kernel's account of a live thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// As in `ps`: R running, S sleeping, T stopped, and so on.
    pub state: char,
    pub cpu_ticks: u64,
    pub switches: u64,
}
