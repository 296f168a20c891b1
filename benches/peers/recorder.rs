//! What the recorder costs, beside the same runs without it.

use crate::common::{MPIQ, Outcome, mpiq, shell, text};
use crate::job::{launch, under_run};
use crate::mpi::Mpi;
use crate::{application, median, quantiles};
use std::path::{Path, PathBuf};

const PATTERNS: [&str; 21] = [
    "ping_pong",
    "posted_ping_pong",
    "wildcard",
    "after_second_thread",
    TWO_THREADS,
    "in_flight",
    "sendrecv",
    "persistent_halo",
    "test_loop",
    "out_of_order",
    "matched_probe",
    "empty_probe",
    "put",
    "get",
    "fetch_and_op",
    "churn",
    "barrier",
    "allreduce",
    "iallreduce",
    "alltoallv",
    "bcast",
];
/// One rank, whose threads need a core each.
const TWO_THREADS: &str = "two_threads";
const FORTRAN: &str = "fortran";
const BUILD_ON_MOCK: &str = r#"
    gcc -O1 -shared -fPIC "$PROJECT/tests/programs/libmock_mpi.c" -o libmock_mpi.so
    gcc -O1 "$PROJECT/tests/programs/mock_calls.c" -o mock_calls "$PWD/libmock_mpi.so"
"#;
const ROUNDS: usize = 9;

fn is_wanted(name: &str) -> bool {
    std::env::var("MPIQ_TEST_CASE").ok().is_none_or(|wanted| wanted.split(',').any(|wanted| wanted == name))
}

/// What one run of `latency.c` has measured.
#[derive(Clone, Copy)]
struct Turns {
    ratio: f64,
    straight_nanoseconds: f64,
}

/// The program takes turns to call MPI through the recorder and past it, so both see the same cores.
fn run_in_turns(mpi: &Mpi, before: &[&str], program: &Path, name: &str) -> Turns {
    let (ranks, binding) = if name == TWO_THREADS { (1, "none") } else { (2, "core") };
    let words = ["-bind-to", binding, text(program), name, "ratio"];
    let output = Outcome::of(&mut launch(mpi, before, ranks, &words)).exits(0).stdout;
    let (ratio, straight) = output.trim().split_once(' ').unwrap();
    Turns { ratio: ratio.parse().unwrap(), straight_nanoseconds: straight.parse().unwrap() }
}

/// No call from Fortran can go past the recorder. So it takes turns with C's, in runs with the recorder and without.
fn run_from_fortran(mpi: &Mpi, program: &Path) -> Turns {
    let alone = run_in_turns(mpi, &[], program, "allreduce");
    let recorded = run_in_turns(mpi, &under_run(&[]), program, "allreduce");
    Turns { ratio: recorded.ratio / alone.ratio, straight_nanoseconds: recorded.straight_nanoseconds * alone.ratio }
}

struct Row<'a> {
    mpi: &'a Mpi,
    name: &'static str,
    program: PathBuf,
    runs: Vec<Turns>,
}

impl Row<'_> {
    fn run(&mut self) {
        self.runs.push(match self.name {
            FORTRAN => run_from_fortran(self.mpi, &self.program),
            name => run_in_turns(self.mpi, &under_run(&[]), &self.program, name),
        });
    }

    /// With the cores far apart, MPI takes twice as long or more, and the recorder's share is smaller.
    fn ratios_on_close_cores(&self) -> Vec<f64> {
        let quickest = self.runs.iter().map(|run| run.straight_nanoseconds).fold(f64::INFINITY, f64::min);
        self.runs.iter().filter(|run| run.straight_nanoseconds < 1.5 * quickest).map(|run| run.ratio).collect()
    }

    fn report(&self) {
        let all = |value: fn(&Turns) -> f64| self.runs.iter().map(value).collect::<Vec<_>>();
        let [low, ratio, high] = quantiles(all(|run| run.ratio), [0.1, 0.5, 0.9]);
        let straight = median(all(|run| run.straight_nanoseconds));
        let added = median(all(|run| (run.ratio - 1.0) * run.straight_nanoseconds));
        let (mpi, name, close) = (&self.mpi.name, self.name, self.ratios_on_close_cores());
        let (close_runs, close_ratio) = (close.len(), median(close));
        println!(
            "recorder, {mpi}, {name}: ratio {ratio:.3} ({low:.3} to {high:.3}), {added:.0} ns more than {straight:.0}; \
             {close_ratio:.3} in {close_runs} runs on close cores"
        );
    }
}

/// A virtual machine's cores stay in one place for many seconds, and the ratios depend on that place.
/// So each round runs every row once, and all rows see the same mix.
fn latencies(mpis: &[(Mpi, &str)]) {
    let mut rows = Vec::new();
    for (mpi, binding) in mpis {
        let in_c = mpi.compile("latency.c", &[]);
        let in_fortran = mpi.compile("latency.c", &["-DTHROUGH_FORTRAN", binding]);
        for name in PATTERNS.into_iter().chain([FORTRAN]).filter(|name| is_wanted(name)) {
            let program = if name == FORTRAN { in_fortran.clone() } else { in_c.clone() };
            rows.push(Row { mpi, name, program, runs: Vec::new() });
        }
    }
    for _ in 0..ROUNDS {
        rows.iter_mut().for_each(Row::run);
    }
    rows.iter().for_each(Row::report);
    for (mpi, _) in mpis.iter().filter(|_| !rows.is_empty()) {
        let own = rows.iter().filter(|row| row.mpi.name == mpi.name);
        let logarithms: Vec<_> = own.map(|row| median(row.ratios_on_close_cores()).ln()).collect();
        let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
        println!("recorder, {}: geometric mean {mean:.3} on close cores", mpi.name);
    }
}

/// Under callgrind, on an MPI that does nothing.
fn instructions() {
    const CALLS: u64 = 200_000;
    let folder = tempfile::TempDir::new().unwrap();
    shell(folder.path(), BUILD_ON_MOCK);
    let recorder = mpiq(["path", "recorder"]).exits(0).stdout;
    let count = |preload: &str, function: &str, calls: u64| -> u64 {
        let script = format!("LD_PRELOAD={preload} valgrind --tool=callgrind ./mock_calls {function} {calls}");
        shell(folder.path(), &script)
            .stderr
            .split("Collected : ")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    for function in ["Send", "Recv", "Isend", "Irecv", "Test", "Allreduce"] {
        let for_each = |preload| (count(preload, function, 2 * CALLS) - count(preload, function, CALLS)) / CALLS;
        println!(
            "recorder: {} instructions for MPI_{function}, and any wait for it",
            for_each(recorder.trim()) - for_each("")
        );
    }
}

/// Runs a program on two ranks, alone and recorded, and compares the times that `read` finds in its output.
fn compare(mpi: &Mpi, name: &str, pairs: usize, under: &[&str], program: &[&str], read: fn(&str) -> &str) {
    if !is_wanted(name) {
        return;
    }
    let run = |before: &[&str]| {
        let outcome = Outcome::of(&mut launch(mpi, before, 2, &[&["-bind-to", "core"], program].concat())).exits(0);
        read(&outcome.stdout).parse::<f64>().unwrap()
    };
    // In pairs, since a virtual machine's cores move between runs.
    let pairs: Vec<_> = (0..pairs).map(|_| (run(&[]), run(under))).collect();
    let of = |value: fn(&(f64, f64)) -> f64| median(pairs.iter().map(value).collect());
    let (alone, recorded, ratio) = (of(|pair| pair.0), of(|pair| pair.1), of(|pair| pair.1 / pair.0));
    println!("recorder, {}, {name}: {alone:.2} without, {recorded:.2} with, ratio {ratio:.3}", mpi.name);
}

fn memory() {
    let mpi = Mpi::debian_openmpi();
    let program = mpi.compile("peer_memory.c", &[]);
    let run = |before: &[&str]| {
        Outcome::of(&mut launch(&mpi, before, 16, &[text(&program)])).exits(0).stdout.trim().parse::<f64>().unwrap()
    };
    println!("recorder: {:.0} bytes for each peer and communicator", run(&under_run(&[])) - run(&[]));
}

pub fn all() {
    let mpis = [(Mpi::debian_mpich(), "-lmpichfort"), (Mpi::debian_openmpi(), "-lmpi_mpifh")];
    latencies(&mpis);
    for (mpi, _) in &mpis {
        let loops = mpi.compile("request_loops.c", &[]);
        for name in ["testany", "waitany", "testsome"] {
            compare(mpi, name, 15, &under_run(&[]), &[text(&loops), name], str::trim);
        }
    }
    let others: [(_, fn()); 4] = [
        ("instructions", instructions),
        ("lammps", application::recorder),
        ("watchdog", application::watchdog),
        ("memory", memory),
    ];
    others.into_iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, measure)| measure());
}

pub fn check() {
    let (mpi, under) = (Mpi::debian_openmpi(), [MPIQ, "check", "--"]);
    let melt = application::melt("3000");
    let melt: Vec<_> = melt.iter().map(String::as_str).collect();
    compare(&mpi, "lammps under check", 21, &under, &melt, application::loop_time);
    let latency = mpi.compile("latency.c", &[]);
    for name in ["ping_pong", "allreduce"] {
        compare(&mpi, &format!("{name} under check"), 5, &under, &[text(&latency), name], str::trim);
    }
    let peaks = Outcome::of(&mut launch(&mpi, &under, 2, &[text(&mpi.compile("ten_million.c", &[]))])).exits(0).stdout;
    println!("check: peak KiB after one and ten million calls: {}", peaks.replace('\n', " "));
}
