//! What the tests with and without MPI share.
#![allow(dead_code)]

pub mod fixtures;
pub mod injected;
pub mod manual;
pub mod parsers;
pub mod posted;
pub mod simulated_job;

use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// `scripts/test-live` names the optimised command, whose looks take a fifth of the time.
pub const MPIQ: &str = match option_env!("MPIQ_TEST_COMMAND") {
    Some(command) => command,
    None => env!("CARGO_BIN_EXE_mpiq"),
};

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The number of the line that has `mark: NAME` in a file of `tests/programs`.
pub fn marked_line(program: &str, name: &str) -> usize {
    let source = std::fs::read_to_string(project("tests/programs").join(program)).unwrap();
    source.lines().position(|line| line.contains(&format!("mark: {name}"))).expect("a mark") + 1
}

/// The same as `file:line`.
pub fn mark(program: &str, name: &str) -> String {
    format!("{program}:{}", marked_line(program, name))
}

/// The DLL that was built with this test.
pub fn dll() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libmpiq.so")
}

/// So that tests neither use nor fill the user's own cache.
pub fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output =
            command.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(
                self.stdout.contains(word) || self.stderr.contains(word),
                "no {word:?} in:\n{}\n{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }

    /// One line on standard error, with these words, and status 1.
    #[track_caller]
    pub fn fails_with(self, words: &[&str]) {
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        self.exits(1).says(words);
    }
}

pub fn mpiq_command() -> Command {
    let mut command = Command::new(MPIQ);
    command.env("MPIQ_CACHE", cache()).env("MPIQ_DLL", dll());
    command
}

pub fn mpiq<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Outcome {
    Outcome::of(mpiq_command().args(arguments))
}

/// Runs a shell command that must succeed. `$PROJECT` and `$DLL` are set.
#[track_caller]
pub fn shell(folder: &Path, script: &str) -> Outcome {
    let mut command = Command::new("bash");
    command
        .args(["-euc", script])
        .current_dir(folder)
        .env("PROJECT", project(""))
        .env("DLL", dll())
        .env("MPIQ_CACHE", cache());
    Outcome::of(&mut command).exits(0)
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
