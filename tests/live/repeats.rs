//! Collectives that a line makes again and again, which take the recorder's lane.

use crate::common::text;
use crate::job::{Job, launch, under_run};
use crate::mpi::Mpi;
use serde_json::{Value, json};

fn world(rank: &Value) -> &Value {
    rank["communicators"].as_array().unwrap().iter().find(|found| found["name"] == "MPI_COMM_WORLD").unwrap()
}

#[test]
fn each_is_counted_once_with_its_own_arguments() {
    for (mpi, flags) in
        [(Mpi::debian_openmpi(), &[][..]), (Mpi::debian_mpich(), &[]), (Mpi::debian_openmpi(), &["thread"])]
    {
        let program = mpi.compile("repeats.c", &[]);
        let job = Job::spawn(&mut launch(&mpi, &under_run(&[]), 2, &[&[text(&program)], flags].concat())).ready(2);
        let snapshot = job.ask(&["dump", "--json"]).exits(0).json();
        let [ahead, behind] = [0, 1].map(|rank| world(&snapshot["ranks"][rank]));
        assert_eq!([&ahead["collective_count"], &behind["collective_count"]], [81, 80]);
        let [.., before, last] = &ahead["collectives"].as_array().unwrap()[..] else { panic!("{ahead}") };
        assert_eq!(
            json!([before["pending"], before["given"]["sent"]["length"]]),
            json!([null, {"stretches": [[2, 4]]}])
        );
        let given = &last["given"];
        assert_eq!(
            json!([last["pending"], given["operator"], given["sent"]["length"]]),
            json!([true, "MPI_MAX", {"count": 3}])
        );
        job.ask(&["why"]).exits(3).says(&["Deadlock", "MPI_Allreduce"]);
    }
}
