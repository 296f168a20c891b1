//! The recorder on a mock MPI, interrupted after each instruction of its lane in turn.

use crate::common::{mpiq, shell};
use crate::job::{Job, eventually};
use serde_json::{Value, json};
use std::process::Command;
use tempfile::TempDir;

const BUILD: &str = r#"
    gcc -O1 -shared -fPIC "$PROJECT/tests/programs/libmock_mpi.c" -o libmock_mpi.so
    gcc -O1 $(mpicc.mpich -show | grep -o -- '-I[^ ]*') "$PROJECT/tests/programs/stepping.c" -o stepping \
        -pthread "$PWD/libmock_mpi.so"
"#;

/// What mpiq reads of the rank, for each step at which `intruder` can call MPI.
fn ranks_interrupted_by(intruder: &str) -> Vec<Value> {
    let folder = TempDir::new().unwrap();
    shell(folder.path(), BUILD);
    let recorder = mpiq(["path", "recorder"]).exits(0).stdout;
    let interrupted_at = |step: u32| {
        let mut command = Command::new(folder.path().join("stepping"));
        let job = Job::spawn(command.args([intruder, &step.to_string()]).env("LD_PRELOAD", recorder.trim_end()));
        let outcome = eventually("the program", || Some(job.log("stdout")).filter(|line| line.ends_with('\n')));
        (outcome == "interrupted\n").then(|| mpiq(["dump", "--json", &job.pid()]).json()["ranks"][0].take())
    };
    let ranks: Vec<_> = (1..).map_while(interrupted_at).collect();
    assert!(ranks.len() > 200, "only {} instructions were stepped", ranks.len());
    ranks
}

#[track_caller]
fn assert_exact(step: usize, rank: &Value) {
    let world = &rank["communicators"][0];
    let each = |list: &str, field: &str| -> Vec<Value> {
        world[list].as_array().into_iter().flatten().filter_map(|item| item.get(field).cloned()).collect()
    };
    let with_tag_seven = |count: u32| [[count, count * 7, count * 7 * 7]];
    let found = json!({
        "collectives": world["collective_count"], "pending": each("collectives", "pending"),
        "sends": world["sends"], "receives": each("receives", "tag"),
        "sent": each("traffic", "sent"), "received": each("traffic", "received"),
    });
    let expected = json!({
        "collectives": 10, "pending": [], "sends": [], "receives": [99],
        "sent": with_tag_seven(10), "received": with_tag_seven(15),
    });
    assert_eq!(found, expected, "after instruction {step}: {rank}");
}

#[test]
fn a_second_thread_may_make_its_first_call_at_any_instruction() {
    (1..).zip(&ranks_interrupted_by("thread")).for_each(|(step, rank)| assert_exact(step, rank));
}

#[test]
fn a_signal_handlers_call_leaves_exact_counts_or_stops_the_recorder() {
    let ranks = ranks_interrupted_by("handler");
    let has_stopped = |rank: &Value| rank.to_string().contains("if a signal handler calls MPI during another call");
    let (stopped, recorded): (Vec<_>, Vec<_>) = (1..).zip(&ranks).partition(|(_, rank)| has_stopped(rank));
    assert!(!stopped.is_empty() && !recorded.is_empty());
    recorded.into_iter().for_each(|(step, rank)| assert_exact(step, rank));
}
