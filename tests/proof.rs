//! Simulated healthy jobs that no live test can hold still for long enough, beside the hangs that they resemble.

mod common;

use common::simulated_job as job;
use mpiq::internal::analysis::{Verdict, diagnose};
use mpiq::internal::snapshot::{Builder, OperationFlags, QueueKind, Rank};

#[test]
fn a_slow_gather_is_no_deadlock_with_a_member_that_has_gone_on() {
    for next in ["MPI_Barrier", "MPI_Comm_disconnect", "MPI_Comm_dup", "MPI_File_open"] {
        let mut builder = Builder::default();
        for number in 0..3 {
            let mut rank = job::rank(&mut builder, number, 3, Some(if number == 2 { next } else { "MPI_Gatherv" }));
            job::enter_collective(&mut rank, "MPI_Gatherv", Some(0));
            if number == 2 {
                job::enter_collective(&mut rank, next, None);
            }
            job::add(&mut builder, rank);
        }
        assert_eq!(diagnose(&builder.finish()).verdict, Verdict::Stalled, "with rank 2 in {next}");
    }
}

#[test]
fn a_rank_that_has_exited_may_have_finished_a_barrier_that_is_one_of_several_requests() {
    for (also_awaits, verdict) in [(Some(1), Verdict::Waiting), (None, Verdict::Deadlock)] {
        let mut builder = Builder::default();
        let mut waiter = job::rank(&mut builder, 0, 3, Some("MPI_Waitall"));
        job::enter_collective(&mut waiter, "MPI_Ibarrier", None);
        if also_awaits.is_some() {
            job::post(&mut waiter, QueueKind::Receives, also_awaits, Some(1), OperationFlags::AWAITED);
        }
        let mut other = job::rank(&mut builder, 1, 3, also_awaits.map_or(Some("MPI_Wait"), |_| None));
        job::enter_collective(&mut other, "MPI_Ibarrier", None);
        for rank in [waiter, other, Rank { rank: Some(2), dead: true, ..Rank::default() }] {
            job::add(&mut builder, rank);
        }
        assert_eq!(diagnose(&builder.finish()).verdict, verdict);
    }
}
