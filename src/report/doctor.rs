//! What can and cannot be seen of a job, and the one command that improves it.

use super::words::table;
use crate::snapshot::{Capabilities, QueueKind, Rank};
use std::io::{self, Write};

const RUN: &str = "mpiq run -- mpiexec ...";

/// What is known of this host, in words.
pub struct Host {
    /// That it is allowed, or why not, with the remedy.
    pub ptrace: String,
    pub dll: String,
    pub recorder: String,
    pub launcher: String,
}

pub fn write(out: &mut dyn Write, host: &Host, rank: Option<&Rank>) -> io::Result<()> {
    let mut rows = Vec::new();
    let mut add = |name: &str, text: &str| rows.push([format!("{name}:"), text.to_owned()]);
    match rank {
        Some(rank) => describe(rank, &mut add),
        None => {
            add("Job", "none of yours runs on this host; `mpiq doctor PID` says what can be seen of one");
            add("Launcher", &host.launcher);
        }
    }
    add("ptrace", &host.ptrace);
    add("DLL", &host.dll);
    add("Recorder", &host.recorder);
    let next = match rank {
        Some(rank) if rank.threads.is_empty() && rank.error.is_some() => {
            "follow the remedy above, then run `mpiq doctor` again".into()
        }
        Some(rank) if rank.is_recorded() => "nothing to improve; `mpiq why` explains a hang".into(),
        _ => format!("`{RUN}` records every call, on any MPI"),
    };
    add("Next", &next);
    table(&rows).iter().try_for_each(|line| writeln!(out, "{line}"))
}

fn describe(rank: &Rank, add: &mut impl FnMut(&str, &str)) {
    let yes_no = |seen: bool| if seen { "yes" } else { "no" };
    add("MPI library", rank.library.as_deref().unwrap_or("unknown"));
    add("Read as", rank.runtime.as_deref().unwrap_or("stacks only"));
    add(
        "Transport",
        &rank.networks.as_ref().map_or("no network library is loaded".into(), |networks| format!("{networks} loaded")),
    );
    add("Stacks", yes_no(rank.threads.iter().any(|thread| thread.stack.is_some())));
    add("Communicators", yes_no(rank.communicators.is_some()));
    for (kind, name) in QueueKind::ALL.into_iter().zip(["Sends", "Receives", "Unexpected messages"]) {
        add(
            name,
            yes_no(
                rank.communicators
                    .as_ref()
                    .is_some_and(|all| all.iter().all(|scope| scope.queue(kind).known().is_some())),
            ),
        );
    }
    let keeps = |capability| yes_no(rank.capabilities.contains(capability));
    add("Blocking sends", keeps(Capabilities::BLOCKING_SENDS));
    let proof = match rank.posted_count {
        _ if rank.progress.is_some() => "yes",
        _ if rank.is_partial() => "no",
        Some(_) => "yes; for probes only where the kernel allows hardware breakpoints",
        None => "only where the kernel allows hardware breakpoints",
    };
    add("Proof of deadlock", proof);
    add("Collective counts and roots", keeps(Capabilities::RECORDED));
    rank.error.iter().chain(&rank.notes).for_each(|reason| add("Why", reason));
}
