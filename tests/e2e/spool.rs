//! What a source that cannot rewind has acknowledged is on disk, and what is not on disk is not acknowledged.

mod contents;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::harness::{Folder, Live, binary, column, post, wait_until};

const TOPOLOGY: &str = "
sources: { posts: { http: { listen: 0 }, fields: { number: int, padding: text } } }
sinks: { out: { from: posts, file: '-', format: json } }
";

fn row(number: usize, bytes: usize) -> String {
    json!({ "number": number, "padding": "x".repeat(bytes) }).to_string()
}

/// Posts until one is refused, and says how many were not.
fn fill(port: u16, bytes: usize) -> usize {
    (0..1000).find(|number| post(port, &row(*number, bytes)) != Some(202)).expect("none was refused")
}

/// A limit on the size of files fails writes as a full disk does, and can be lifted from outside.
fn with_file_limit(folder: &Folder, blocks: &str, options: &str) -> Live {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("trap '' XFSZ; ulimit -S -f {blocks}; exec \"$0\" run topology.yaml {options}"),
    ]);
    command.arg(binary()).current_dir(folder.path(""));
    Live::start(command)
}

fn segments(folder: &Folder) -> Vec<PathBuf> {
    let spool = fs::read_dir(folder.path("state/spools")).unwrap().next().unwrap().unwrap().path();
    let mut files: Vec<_> = fs::read_dir(spool).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn spooled_bytes(folder: &Folder) -> u64 {
    segments(folder).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

#[test]
fn a_full_spool_holds_its_source_back_and_is_trimmed_afterwards() {
    let folder = Folder::with_topology(TOPOLOGY);
    let mut run = folder.start(&["--state=state", "--spool-size=1", "--checkpoint-every=20ms"]);
    // Nobody reads the output yet.
    let accepted = fill(run.listening_port(), 100_000);
    run.await_said("The spool of `posts` is full");
    assert!((1 << 20..(1 << 20) + 110_000).contains(&spooled_bytes(&folder)));
    (0..accepted).for_each(|number| assert_eq!(run.row()["number"], number));
    wait_until("the spool is trimmed", || spooled_bytes(&folder) < 400_000);
    run.stop().succeeded();
}

#[test]
fn a_full_disk_stops_acknowledgements_and_loses_nothing() {
    let folder = Folder::with_topology(TOPOLOGY);
    let mut run = with_file_limit(&folder, "100", "--state=state --checkpoint-every=1d");
    let port = run.listening_port();
    let accepted = fill(port, 5000);
    run.await_said("There is no room for the spool of `posts`");
    assert!(accepted > 5);
    (0..accepted).for_each(|number| assert_eq!(run.row()["number"], number));

    let lifted = Command::new("prlimit").args(["--fsize=unlimited", "--pid", &run.id().to_string()]).status();
    assert!(lifted.unwrap().success());
    assert_eq!(post(port, &row(1000, 5000)), Some(202));
    // The one that was refused for taking too long may have been kept.
    while run.row()["number"] != 1000 {}
    run.kill();
    folder.start(&["--state=state"]).await_said("goes on from its spool");
}

#[test]
fn delivered_messages_make_room_even_while_nothing_else_happens() {
    let folder = Folder::with_topology(&TOPOLOGY.replace("file: '-'", "file: /dev/null"));
    // Past the cap of the spool, and past the size that a file may have.
    for (blocks, bytes) in [("unlimited", 1_200_000), ("400", 90_000)] {
        let mut run = with_file_limit(&folder, blocks, &format!("--state={blocks} --spool-size=1"));
        let port = run.listening_port();
        (0..5)
            .for_each(|number| wait_until("it is accepted", || post(port, &row(number, bytes)) == Some(202)));
        run.stop().succeeded();
    }
}

#[test]
fn rows_keep_their_arrival_across_a_crash() {
    let folder = Folder::with_topology(
        "
sources: { posts: { http: { listen: 0 }, fields: { number: int } } }
nodes: { each: { from: posts, window: { count: 1 }, use: aggregate, with: { field: number, functions: [max] } } }
sinks: { out: { from: each, file: '-', format: json } }
",
    );
    let options = ["--state=state", "--checkpoint-every=1d"];
    let mut run = folder.start(&options);
    let port = run.listening_port();
    (0..3).for_each(|number| assert_eq!(post(port, &row(number, 0)), Some(202)));
    let first = [run.row(), run.row(), run.row()];
    run.kill();

    let mut run = folder.start(&options);
    assert_eq!([run.row(), run.row(), run.row()], first);
    run.stop().succeeded().said("goes on from its spool, which has 3 messages");
}

#[test]
fn the_time_between_two_runs_is_no_silence() {
    let folder = Folder::with_topology(
        "
sources: { posts: { http: { listen: 0 }, fields: { number: { type: time, unit: s } }, time: number } }
nodes: { all: { from: posts, window: { size: 1h, idle: 2s }, use: aggregate, with: { field: number, functions: [count] } } }
sinks: { out: { from: all, file: '-', format: json } }
",
    );
    let mut run = folder.start(&["--state=state"]);
    assert_eq!(post(run.listening_port(), &row(1, 0)), Some(202));
    assert_eq!(run.stop().succeeded().stdout, "");
    // The downtime itself, which is longer than `idle`.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    let mut run = folder.start(&["--state=state"]);
    assert_eq!(post(run.listening_port(), &row(2, 0)), Some(202));
    assert_eq!(run.row()["number_count"], 2);
}

#[test]
fn a_torn_end_is_dropped_and_other_damage_is_refused() {
    let folder = Folder::with_topology(TOPOLOGY);
    let options = ["--state=state", "--checkpoint-every=1d"];
    let mut run = folder.start(&options);
    let port = run.listening_port();
    (0..3).for_each(|number| assert_eq!(post(port, &row(number, 100)), Some(202)));
    run.kill();
    let (segment, sound) = (&segments(&folder)[0], fs::read(&segments(&folder)[0]).unwrap());

    fs::write(segment, String::from_utf8_lossy(&sound).replacen("xx", "yy", 1)).unwrap();
    folder.run(&options).exited_with(1).said("is damaged at byte").said("--reset posts");

    fs::write(segment, &sound[..sound.len() - 10]).unwrap();
    let mut run = folder.start(&options);
    run.listening_port();
    let outcome = run.stop().succeeded().said("an unfinished write");
    assert_eq!(column(&outcome.json_lines(), "number"), json!([0, 1]));

    folder.write("topology.yaml", TOPOLOGY.replace("posts", "requests"));
    folder.run(&options).exited_with(2).said("--reset posts");
}
