//! The captures in `fixtures/`, and our DLL's reading of any simulated process.

use super::project;
use mpiq::internal::host::{Dll, read_rank};
use mpiq::internal::observe::capture::Capture;
use mpiq::internal::snapshot::{Builder, Snapshot};
use mpiq::internal::target::Inferior;
use mpiq::internal::target::simulated::Simulated;
use std::fs;

pub struct Fixture {
    pub name: String,
    pub process: Simulated,
    pub posted: String,
}

pub fn load(path: &str) -> Fixture {
    let read = |extension| fs::read_to_string(project(&format!("fixtures/{path}.{extension}"))).unwrap();
    let mut capture: Capture = serde_json::from_str(&read("json")).unwrap();
    Fixture {
        name: path.split_once('/').unwrap().1.into(),
        process: capture.processes.remove(0),
        posted: read("posted"),
    }
}

pub fn all() -> Vec<Fixture> {
    let in_folder = |folder: &'static str| {
        let names = fs::read_dir(project("fixtures").join(folder))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        names.filter_map(move |name| Some(format!("{folder}/{}", name.strip_suffix(".json")?)))
    };
    let mut paths: Vec<_> = in_folder("models").chain(in_folder("real")).collect();
    paths.sort();
    paths.iter().map(|path| load(path)).collect()
}

/// Through the exported C interface, as any debugger would.
pub fn read(process: &dyn Inferior) -> Snapshot {
    let mut builder = Builder::default();
    let rank = read_rank(&Dll::built_in(), process, &mut builder);
    builder.snapshot.ranks.push(rank);
    builder.finish()
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
