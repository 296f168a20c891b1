//! Tells a signal to our whole process group, which the launcher has had already, from one to us alone.
//!
//! The kernel does not say which it was. So a second process stands in the group, and reports what it gets.

use nix::sys::signal::{SigSet, Signal};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

pub const FORWARDED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];
/// The two processes get a signal together, but one may have to wait for a processor.
const LAG: Duration = Duration::from_millis(250);

pub struct GroupSignals {
    /// It ends when its input is closed.
    _reporter: Child,
    reports: Receiver<(u8, Instant)>,
    unclaimed: Vec<(u8, Instant)>,
}

impl GroupSignals {
    pub fn watch() -> io::Result<Self> {
        // Under another name, so that `pkill mpiq` is a signal to us alone.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("signals").arg("group-signals").env_clear().current_dir("/");
        let blocked = SigSet::from_iter(FORWARDED);
        // SAFETY: changing the mask is safe between `fork` and `exec`. Signals then wait until it is ready.
        unsafe { command.pre_exec(move || Ok(blocked.thread_block()?)) };
        let mut reporter = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (output, (sender, reports)) = (reporter.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, mpsc::channel());
        let mut signals = io::BufReader::new(output).bytes().map_while(Result::ok);
        std::thread::spawn(move || signals.try_for_each(|signal| sender.send((signal, Instant::now()))));
        Ok(Self { _reporter: reporter, reports, unclaimed: Vec::new() })
    }

    /// For a signal that has come to us at that time.
    pub fn has_reached_group(&mut self, signal: Signal, at: Instant) -> bool {
        loop {
            self.unclaimed.retain(|(_, reported)| at.saturating_duration_since(*reported) < 4 * LAG);
            if let Some(index) = self.unclaimed.iter().position(|(reported, _)| *reported == signal as u8) {
                self.unclaimed.remove(index);
                return true;
            }
            let Ok(report) = self.reports.recv_timeout(LAG.saturating_sub(at.elapsed())) else { return false };
            self.unclaimed.push(report);
        }
    }
}

/// The reporter's whole life.
pub fn serve() -> io::Result<()> {
    std::thread::spawn(|| -> io::Result<()> {
        loop {
            let signal = SigSet::from_iter(FORWARDED).wait()?;
            io::stdout().write_all(&[signal as u8]).and_then(|()| io::stdout().flush())?;
        }
    });
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
