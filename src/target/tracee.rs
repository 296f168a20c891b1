//! One thread under `PTRACE_SEIZE`, which runs on when this is dropped.
//!
//! Seizing sends no signal, and the kernel lets a tracee go when the thread that traces it ends,
//! however it ends. So trace from a thread of its own: then not even a tracee that never stopped
//! stays traced.

use super::system_call::RawCall;
use nix::sys::ptrace;
use nix::unistd::Pid;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    /// At our request.
    Interrupt,
    /// Its whole process is stopped, as by SIGSTOP.
    Group,
    /// It was about to get this signal.
    Signal(i32),
}

pub struct Tracee {
    tid: Pid,
    stop: Option<Stop>,
}

impl Tracee {
    pub fn interrupt(tid: u32) -> nix::Result<Self> {
        let tid = Pid::from_raw(tid as i32);
        ptrace::seize(tid, ptrace::Options::empty())?;
        ptrace::interrupt(tid)?;
        Ok(Self { tid, stop: None })
    }

    /// One that this thread dropped before it had stopped, and so could not let go of.
    pub fn take_back(tid: u32) -> Self {
        Self { tid: Pid::from_raw(tid as i32), stop: None }
    }

    /// Exits are not collected, since the process may be our own child.
    pub fn has_stopped(&mut self) -> bool {
        if self.stop.is_some() {
            return true;
        }
        // SAFETY: `siginfo_t` is plain data, which `waitid` fills in or leaves as zeroes.
        let status = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WSTOPPED | libc::WNOHANG | libc::__WALL;
            libc::waitid(libc::P_PID, self.tid.as_raw() as u32, &mut info, flags);
            (info.si_pid() != 0).then(|| info.si_status())
        };
        self.stop = status.map(|status| match (status >> 8, status & 0xff) {
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Interrupt,
            (libc::PTRACE_EVENT_STOP, _) => Stop::Group,
            (_, signal) => Stop::Signal(signal),
        });
        if self.stop.is_some_and(|stop| stop != Stop::Group) {
            self.undo_interruption();
        }
        self.stop.is_some()
    }

    /// The general registers, as a core file's `NT_PRSTATUS` has them.
    pub fn registers(&self) -> Vec<u8> {
        let mut bytes = vec![0u8; 512];
        let mut space = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: the kernel writes at most `iov_len` bytes to `bytes`, and shortens `iov_len`.
        let result = unsafe {
            libc::ptrace(libc::PTRACE_GETREGSET, self.tid.as_raw(), libc::NT_PRSTATUS as usize, &raw mut space)
        };
        bytes.truncate(if result == 0 { space.iov_len } else { 0 });
        bytes
    }
}

#[cfg(target_arch = "x86_64")]
impl Tracee {
    /// The system call that it was stopped on its way out of.
    pub fn system_call(&self) -> Option<RawCall> {
        let set = ptrace::getregs(self.tid).ok().filter(|set| set.orig_rax as i64 >= 0)?;
        Some(RawCall { number: set.orig_rax as i64, arguments: [set.rdi, set.rsi, set.rdx, set.r10, set.r8, set.r9] })
    }

    /// A running thread may enter a call such as `epoll_wait` just as it is interrupted. With this
    /// result in place of `EINTR`, the kernel makes the call again unless a signal handler runs.
    fn undo_interruption(&self) {
        const ERESTARTNOHAND: i64 = 514;
        let Ok(mut set) = ptrace::getregs(self.tid) else { return };
        let (number, result) = (set.orig_rax as i64, set.rax as i64);
        if number >= 0 && number != libc::SYS_close && result == -i64::from(libc::EINTR) {
            set.rax = -ERESTARTNOHAND as u64;
            let _ = ptrace::setregs(self.tid, set);
        }
    }
}

/// On aarch64 the result has overwritten the first argument by the time of the stop.
#[cfg(not(target_arch = "x86_64"))]
impl Tracee {
    pub fn system_call(&self) -> Option<RawCall> {
        None
    }

    fn undo_interruption(&self) {}
}

impl Drop for Tracee {
    fn drop(&mut self) {
        self.has_stopped();
        let signal = if let Some(Stop::Signal(signal)) = self.stop { signal } else { 0 };
        // SAFETY: no memory is passed. A signal that was held up is delivered now.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.tid.as_raw(), 0usize, signal as usize) };
    }
}
