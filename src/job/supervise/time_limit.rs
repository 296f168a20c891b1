//! Tells when a Slurm job is near its time limit. At the limit itself, Slurm signals the ranks too.

use crate::job::SlurmJob;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

const MARGIN: Duration = Duration::from_secs(30);
/// A limit can be changed while the job runs.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// Gives the time that is left, once, and unparks the calling thread.
/// It asks in a thread of its own, since a busy Slurm can take minutes.
pub fn watch(job: SlurmJob) -> Receiver<Duration> {
    let (sender, receiver) = mpsc::channel();
    let caller = std::thread::current();
    std::thread::spawn(move || {
        loop {
            match job.time_left() {
                Some(left) if left <= MARGIN => return sender.send(left).inspect(|()| caller.unpark()),
                left => std::thread::sleep(left.map_or(LONGEST_SLEEP, |left| (left - MARGIN).min(LONGEST_SLEEP))),
            }
        }
    });
    receiver
}
