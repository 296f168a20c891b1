//! Stops processes for a moment, with `PTRACE_SEIZE`.
//!
//! Seizing sends no signal, and the kernel lets a tracee go when the thread that traces it ends,
//! however it ends. So do this on a thread of its own: then not even a thread that would not
//! stop in time stays traced.

use super::{Error, live, procfs};
use crate::snapshot::Schedule;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(5);

pub struct Thread {
    tid: Pid,
    /// As its own process knows it.
    pub own_tid: i32,
    /// From just before it was stopped.
    pub schedule: Schedule,
    /// `None` until it has stopped; then the signal that it was about to get, or 0.
    signal: Option<i32>,
}

impl Thread {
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

    /// Whether it has stopped. Exits are not collected, since the process may be our own child.
    fn poll(&mut self) -> bool {
        if self.signal.is_none() {
            // SAFETY: `siginfo_t` is plain data, which `waitid` fills in or leaves as zeroes.
            self.signal = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                libc::waitid(
                    libc::P_PID,
                    self.tid.as_raw() as u32,
                    &mut info,
                    libc::WSTOPPED | libc::WNOHANG | libc::__WALL,
                );
                let is_our_stop = info.si_status() >> 8 == libc::PTRACE_EVENT_STOP;
                (info.si_pid() != 0).then(|| if is_our_stop { 0 } else { info.si_status() & 0xff })
            };
        }
        self.signal.is_some()
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: no memory is passed. A signal that was held up is delivered now.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.tid.as_raw(), 0usize, self.signal.unwrap_or(0) as usize) };
    }
}

/// A process that runs on when this is dropped.
pub struct Stopped {
    pid: u32,
    pub threads: Vec<Thread>,
    pub since: Instant,
}

impl Stopped {
    /// Asks every thread to stop. On a busy host, many processes stop sooner if all are asked first.
    pub fn request(pid: u32) -> Result<Self, Error> {
        let mut stopped = Self { pid, threads: Vec::new(), since: Instant::now() };
        stopped.seize_new_threads()?;
        Ok(stopped)
    }

    fn seize_new_threads(&mut self) -> Result<bool, Error> {
        let (pid, known) = (self.pid, self.threads.len());
        for number in procfs::tids(pid) {
            let tid = Pid::from_raw(number as i32);
            if self.threads.iter().any(|thread| thread.tid == tid) {
                continue;
            }
            let Some((own_tid, schedule)) = procfs::thread(pid, number).filter(|(_, schedule)| schedule.state != 'Z')
            else {
                continue;
            };
            match ptrace::seize(tid, ptrace::Options::empty()).and_then(|()| ptrace::interrupt(tid)) {
                Ok(()) => self.threads.push(Thread { tid, own_tid, schedule, signal: None }),
                Err(Errno::ESRCH) => {}
                Err(errno) => match procfs::Status::of(pid, number).map(|status| status.number("TracerPid")) {
                    // A thread that is ending refuses too.
                    None => {}
                    Some(Some(tracer @ 1..)) => return Err(Error::Traced { pid, tracer: tracer as u32 }),
                    Some(_) => return Err(live::explain(pid, errno.into())),
                },
            }
        }
        Ok(self.threads.len() > known)
    }

    /// Waits until every thread has stopped, those started meanwhile too.
    pub fn wait(mut self) -> Result<Self, Error> {
        let mut pause = Duration::from_micros(20);
        loop {
            self.threads.retain_mut(|thread| thread.poll() || procfs::is_alive(thread.tid.as_raw() as u32));
            if self.threads.iter().all(|thread| thread.signal.is_some()) && !self.seize_new_threads()? {
                return if self.threads.is_empty() { Err(Error::NoProcess(self.pid)) } else { Ok(self) };
            }
            if self.since.elapsed() > PATIENCE {
                return Err(Error::WillNotStop(self.pid));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(1));
        }
    }
}
