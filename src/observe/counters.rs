//! Adds what the kernel knows of each live rank.

use crate::snapshot::{Counters, Pending, Snapshot, ThreadCounters};
use crate::target::procfs;
use crate::target::signals::Handlers;
use crate::target::system_call::Sleep;
use crate::target::traffic::Sockets;

/// `children_of` gives all the descendants of a pid that are the program's.
pub fn add(snapshot: &mut Snapshot, children_of: impl Fn(u32) -> Vec<u32>) {
    let mut sockets = Sockets::default();
    for rank in &mut snapshot.ranks {
        let Some((pid, stat)) = rank.pid.and_then(|pid| Some((pid, procfs::stat(pid)?))) else { continue };
        let (children, traffic) = (children_of(pid), sockets.traffic_of(pid));
        let work = |thread: ThreadCounters| thread.cpu_ticks.wrapping_add(thread.io_bytes);
        let counters = Counters {
            threads: threads(pid),
            major_faults: stat.majflt,
            resident_bytes: stat.rss * ::procfs::page_size(),
            socket_bytes: traffic.bytes,
            children_work: children.iter().flat_map(|&child| threads(child)).map(work).fold(0, u64::wrapping_add),
            has_working_child: children.iter().any(|&child| is_at_work(child)),
        };
        rank.pending.set(Pending::SOCKET_DATA, traffic.is_retransmitting);
        rank.pending.set(Pending::CHILD_SIGNAL, counters.has_working_child && listens_to_children(pid));
        rank.counters = Some(counters.into());
    }
}

fn threads(pid: u32) -> Vec<ThreadCounters> {
    let of_thread = |tid| {
        let (own_tid, schedule) = procfs::thread(pid, tid)?;
        Some(ThreadCounters { tid: own_tid, cpu_ticks: schedule.cpu_ticks, io_bytes: procfs::io_bytes(pid, tid) })
    };
    procfs::tids(pid).into_iter().filter_map(of_thread).collect()
}

fn is_at_work(pid: u32) -> bool {
    let will_go_on = |tid| match procfs::thread_stat(pid, tid).map(|stat| stat.state) {
        None | Some('Z') => false,
        Some('S') => Sleep::of(pid, tid).is_none_or(|sleep| sleep.has_deadline()),
        Some(_) => true,
    };
    procfs::tids(pid).into_iter().any(will_go_on)
}

fn listens_to_children(pid: u32) -> bool {
    let usual = [libc::SIGCHLD, libc::SIGUSR1, libc::SIGUSR2, libc::SIGIO, libc::SIGALRM];
    let handlers = Handlers::of(pid);
    usual.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).any(|signal| handlers.has(signal))
}
