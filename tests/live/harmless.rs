//! The recorder changes nothing, and loses nothing.

use crate::common::{Outcome, text};
use crate::job::{Job, launch, under_run};
use crate::mpi::{Mpi, test_cache};
use serde_json::json;
use std::path::Path;

#[test]
fn results_and_errors_are_the_same_and_the_table_is_exact() {
    for mpi in [Mpi::debian_mpich(), Mpi::debian_openmpi(), Mpi::standard_abi()] {
        let program = mpi.compile("harmless.c", &[]);
        for mode in ["single", "threads"] {
            let run =
                |before: &[&str]| Job::spawn(&mut launch(&mpi, before, 2, &[text(&program), mode])).end().exits(0);
            let (plain, recorded) = (run(&[]), run(&under_run(&[])));
            assert_eq!(
                (plain.stdout.matches("error class").count(), &plain.stdout, &plain.stderr),
                (4, &recorded.stdout, &recorded.stderr),
                "{}",
                mpi.name
            );

            let job = Job::spawn(&mut launch(&mpi, &under_run(&[]), 2, &[text(&program), mode, "hang"])).ready(2);
            let snapshot = job.ask(&["dump", "--json", "--comm", "MPI_COMM_WORLD"]).exits(0).json();
            let world = |rank: usize| &snapshot["ranks"][rank]["communicators"][0];
            assert_eq!(
                (&world(0)["sends"], world(0)["receives"].as_array().unwrap().len(), world(0).get("traffic_inexact")),
                (&json!([]), 1, None)
            );
            // Every message was received, so both sides' sums must agree.
            let sums = |rank: usize, side: &str| {
                let all = world(rank)["traffic"].as_array().unwrap().iter();
                all.filter(|class| class["world_peer"] == 1 - rank).map(|class| class[side].clone()).collect::<Vec<_>>()
            };
            assert_eq!((sums(0, "sent").len(), sums(0, "sent")), (13, sums(1, "received")), "{} {mode}", mpi.name);
            assert_eq!(job.ask(&["why", "--json"]).exits(3).json()["findings"][0]["kind"], "cycle");
        }
    }
}

#[test]
fn memory_is_flat_over_ten_million_operations() {
    let mpi = Mpi::debian_mpich();
    Job::spawn(&mut launch(&mpi, &under_run(&[]), 2, &[text(&mpi.compile("harmless.c", &[])), "memory"]))
        .end()
        .exits(0);
}

/// Takes a quarter of an hour, so CI leaves it out.
#[test]
#[ignore = "long; run with --ignored"]
fn mpichs_own_tests_give_the_same_results() {
    let (mpi, tests) = (Mpi::debian_mpich(), test_cache().join("src/bookworm/mpich/test/mpi"));
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpich-suite");
    let outcome = Outcome::of(
        mpi.command(crate::common::project("tests/mpich-suite")).arg(tests).arg(built).arg(crate::common::MPIQ),
    )
    .exits(0);
    println!("{}", outcome.stdout);
    let passed: usize = outcome.stdout.lines().last().unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(passed > 100, "{}", outcome.stdout);
}
