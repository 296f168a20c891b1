//! Layouts from debug info, learned from a library, and kept in the cache.

use crate::common::posted::Keeps;
use crate::common::{MPIQ, Outcome, cache, shell, text};
use crate::dump::check_job;
use crate::job::Job;
use crate::mpi::Mpi;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Checks the queues, and returns what mpiq said of its own work.
#[track_caller]
fn check_with_cache(mpi: &Mpi, job: &Job, folder: &Path) -> String {
    let mut command = mpi.command(MPIQ);
    let outcome = Outcome::of(command.env("MPIQ_CACHE", folder).args(["-v", "dump", "--json", &job.pid()])).exits(0);
    check_job(job, &outcome.json(), Keeps::of(&mpi.name), &mpi.name);
    outcome.stderr
}

fn layouts_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder.join("types")).unwrap().map(|file| file.unwrap().path()).collect()
}

/// With Debian's and the newest, that makes four. UCX's older protocols are the default up to 1.15.
#[test]
fn other_versions_of_ucx_are_read_with_debug_info_and_without() {
    for (version, new_protocols) in [("ucx-1.15", "n"), ("ucx-1.18", "y")] {
        let (installed, stripped) = (Mpi::cached(version).prefix.join("lib"), TempDir::new().unwrap());
        shell(stripped.path(), &format!("cp -a {installed:?}/libuc*.so* . && strip libucp.so.0"));
        for (folder, is_learned) in [(&*installed, false), (stripped.path(), true)] {
            let mpi = Mpi::debian_mpich().with("LD_LIBRARY_PATH", text(folder)).with("UCX_PROTO_ENABLE", new_protocols);
            let trace = check_with_cache(&mpi, &Job::queues(&mpi, &[]), &cache());
            let library = fs::canonicalize(folder.join("libucp.so.0")).unwrap();
            assert!(!trace.contains(&format!("learning the layout of {}", text(&library))) || is_learned, "{trace}");
        }
    }
}

#[test]
fn a_fully_stripped_mpich_is_learned() {
    let (installed, stripped) = (Mpi::mpich_5().prefix.join("lib"), TempDir::new().unwrap());
    shell(stripped.path(), &format!("strip -o libmpi.so.12 {installed:?}/libmpi.so.12"));
    let preloaded = stripped.path().join("libmpi.so.12");
    let mpi = Mpi::mpich_5().with("LD_PRELOAD", text(&preloaded)).with("LD_LIBRARY_PATH", text(&installed));
    let trace = check_with_cache(&Mpi::mpich_5(), &Job::queues(&mpi, &[]), &stripped.path().join("cache"));
    assert!(trace.contains(&format!("learning the layout of {}", text(&preloaded))), "{trace}");
}

/// Addresses differ in each helper, and now and then a part of one equals a value that is searched for.
#[test]
#[ignore = "long; run with --ignored"]
fn a_layout_is_learned_rightly_every_time() {
    let mpi = Mpi::mpich_5();
    let job = Job::queues(&mpi, &[]);
    for _ in 0..400 {
        check_with_cache(&mpi, &job, TempDir::new().unwrap().path());
    }
}

#[test]
fn a_layout_is_learned_once_and_again_only_if_its_file_is_wrong() {
    let (mpi, folder) = (Mpi::debian_mpich(), TempDir::new().unwrap());
    let job = Job::queues(&mpi, &[]);
    let learns = || check_with_cache(&mpi, &job, folder.path()).matches("learning the layout").count();
    assert_eq!((learns(), learns()), (2, 0));
    let [first, second] = <[_; 2]>::try_from(layouts_in(folder.path())).unwrap();
    let text_of = |path: &Path| fs::read_to_string(path).unwrap();
    fs::write(&first, text_of(&first).replace('\n', "\r\n")).unwrap();
    assert_eq!(learns(), 0);
    fs::write(&first, text_of(&second)).unwrap();
    fs::write(&second, text_of(&second).replace(" 8\n", " 16\n")).unwrap();
    assert_eq!(learns(), 2);
    // A cache that cannot be written costs only time.
    check_with_cache(&mpi, &job, Path::new("/proc/nowhere"));
}
