//! The recorder, preloaded into programs on a mock MPI.

mod common;

use common::{marked_line, mpiq, shell};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

const BUILD: &str = r#"
    gcc -O1 -shared -fPIC "$PROJECT/tests/programs/libmock_mpi.c" -o libmock_mpi.so
    gcc -O1 -g "$PROJECT/tests/programs/mock_scenes.c" -o scenes -pthread "$PWD/libmock_mpi.so"
"#;

struct Played {
    printed: String,
    snapshot: Value,
}

/// The program must end well.
fn play(scene: &str) -> Played {
    let folder = tempfile::TempDir::new().unwrap();
    shell(folder.path(), BUILD);
    let recorder = mpiq(["path", "recorder"]).exits(0).stdout;
    let mut command = Command::new(folder.path().join("scenes"));
    command.arg(scene).env("LD_PRELOAD", recorder.trim_end()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut program, mut printed) = (command.stderr(Stdio::null()).spawn().unwrap(), String::new());
    BufReader::new(program.stdout.as_mut().unwrap()).read_line(&mut printed).unwrap();
    let snapshot = mpiq(["dump", "--json", &program.id().to_string()]).json();
    assert!(program.wait().unwrap().success());
    Played { printed, snapshot }
}

fn line(mark: &str) -> usize {
    marked_line("mock_scenes.c", mark)
}

/// Of the two innermost frames.
fn lines(snapshot: &Value, stack: &Value) -> Value {
    let frames = &snapshot["stacks"][stack.as_u64().unwrap() as usize]["frames"];
    json!([frames[0]["line"], frames[1]["line"]])
}

#[test]
fn the_callers_of_a_helper_are_places_of_their_own_whose_first_collectives_stay() {
    let snapshot = play("places").snapshot;
    let world = &snapshot["ranks"][0]["communicators"][0];
    let first = |call: &Value| json!([call["number"], lines(&snapshot, &call["made_at"])]);
    let found: Vec<_> = world["details"]["debuts"].as_array().unwrap().iter().map(first).collect();
    let callers = (1..).zip(["once", "first_in_loop", "second_in_loop"]);
    assert_eq!(found, Vec::from_iter(callers.map(|(number, mark)| json!([number, [line("in_helper"), line(mark)]]))));
    assert_eq!(world["collective_count"], 201);
}

#[test]
fn every_message_of_two_threads_is_counted_and_the_open_one_is_polled() {
    const ROUNDS: u64 = 3 * 5000;
    let snapshot = play("messages").snapshot;
    let world = &snapshot["ranks"][0]["communicators"][0];
    let with_tag_three = |count: u64| json!([count, count * 3, count * 9]);
    assert_eq!(world["traffic"][0]["sent"], with_tag_three(2 * ROUNDS));
    assert_eq!(world["traffic"][0]["received"], with_tag_three(ROUNDS));
    let [open] = &world["receives"].as_array().unwrap()[..] else { panic!("{world}") };
    assert_eq!(json!([open["peer"], open["tag"], open["flags"], world["sends"]]), json!([null, 8, ["polled"], []]));
    assert_eq!(lines(&snapshot, &open["posted_at"])[0], line("open"));
}

#[test]
fn ever_new_tags_take_no_more_memory() {
    let growth: i64 = play("tags").printed.trim().parse().unwrap();
    assert!(growth < 10_000, "{growth} bytes");
}

#[test]
fn past_its_cap_it_stops_and_says_so() {
    let rank = play("leak").snapshot["ranks"][0].to_string();
    assert!(rank.contains("it has stopped") && rank.contains("256 MiB"), "{rank}");
}
