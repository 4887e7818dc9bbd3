//! Files, read and written across restarts.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::harness::{Folder, Outcome, assert_same_text, column};

fn copying(input: &str, output: &str) -> String {
    format!(
        "
sources: {{ rows: {{ file: '{input}', fields: {{ number: int, note: text }} }} }}
sinks: {{ out: {{ from: rows, file: '{output}' }}, bad: {{ from: rows.rejects, file: bad.jsonl }} }}
"
    )
}

fn csv(numbers: std::ops::Range<usize>) -> String {
    numbers.fold("number,note\n".into(), |text, number| format!("{text}{number},x\n"))
}

fn resume(folder: &Folder) -> Outcome {
    folder.run(&["--state", "state"])
}

fn gzip(folder: &Folder, arguments: &[&str]) -> String {
    Outcome::of(Command::new("gzip").args(arguments).current_dir(folder.path(""))).succeeded().stdout
}

#[test]
fn every_layout_goes_on_from_the_middle_of_a_long_file() {
    const ROWS: usize = 60_000;
    let each =
        |row: &dyn Fn(usize) -> String, between: &str| (0..ROWS).map(row).collect::<Vec<_>>().join(between);
    let object = |number| format!(r#"{{"number": {number}, "note": "é]"}}"#);
    let quoted = each(
        &|number| if number % 9999 == 0 { "bad,row".into() } else { format!("{number},\"two\nlines\"") },
        "\n",
    );
    let folder = Folder::new();
    folder.write("quoted.csv", format!("number,note\n{quoted}")).write("lines.jsonl", each(&object, "\n"));
    folder.write("array.json", format!("[{}]\n", each(&object, ",")));
    let latin =
        each(&|number| format!("{number},é"), "\r\n").chars().map(|letter| letter as u8).collect::<Vec<_>>();
    folder.write("latin.csv", latin);
    gzip(&folder, &["--keep", "quoted.csv"]);
    folder.write("topology.yaml", copying("lines.jsonl", "table.parquet")).run(&[]).succeeded();

    for input in ["quoted.csv", "quoted.csv.gz", "lines.jsonl", "array.json", "latin.csv", "table.parquet"] {
        let settings = if input == "latin.csv" { "encoding: windows-1252, fields:" } else { "fields:" };
        folder
            .write("topology.yaml", copying(input, "out.csv").replace("fields:", settings))
            .run(&[])
            .succeeded();
        let expected = [folder.read("out.csv"), folder.read("bad.jsonl")];
        assert!(expected[0].contains(&format!("\n{},", ROWS - 1)), "{input}");
        folder.in_legs(&["run", "topology.yaml"], &[35_000, 20_000, 5000]);
        assert_same_text(&expected[0], &folder.read("out.csv"), input);
        assert_same_text(&expected[1], &folder.read("bad.jsonl"), input);
    }
}

#[test]
fn a_file_that_grew_is_read_on_and_one_that_was_replaced_is_refused() {
    let folder = Folder::with_topology(&copying("in.csv", "out.csv"));
    resume(folder.write("in.csv", csv(0..3))).succeeded();
    resume(folder.write("in.csv", csv(0..5))).succeeded().said("`rows` goes on from line 5 of in.csv");
    assert_eq!(folder.read("out.csv"), csv(0..5));

    resume(folder.write("in.csv", csv(5..10)))
        .exited_with(1)
        .said("`in.csv` was replaced")
        .said("--reset rows");
    assert_eq!(folder.read("out.csv"), csv(0..5));
    folder.run(&["--state", "state", "--reset", "rows"]).succeeded();
    folder.write("in.csv", csv(10..12)).run(&["--state", "state", "--reset", "rows"]).succeeded();
    assert_eq!(folder.read("out.csv"), csv(0..12));
}

#[test]
fn a_pattern_takes_up_only_what_is_new() {
    let folder = Folder::with_topology(&copying("in/*.csv", "out.csv"));
    resume(folder.write("in/2.csv", csv(0..2)).write("in/3.csv", csv(2..4))).succeeded();
    fs::remove_file(folder.path("in/2.csv")).unwrap();
    resume(folder.write("in/1.csv", csv(4..6)).write("in/4.csv", csv(6..8))).succeeded();
    fs::rename(folder.path("in/4.csv"), folder.path("in/0.csv")).unwrap();
    resume(folder.write("in/4.csv", csv(8..11))).succeeded();
    resume(&folder).succeeded();
    assert_eq!(folder.read("out.csv"), csv(0..11));
}

#[test]
fn a_followed_file_goes_on_and_its_rotation_meanwhile_is_told() {
    let topology = copying("in.csv", "-")
        .replace("fields:", "follow: true, fields:")
        .replace("'-'", "'-', format: json");
    let folder = Folder::with_topology(&topology);
    for (content, first, said) in [(0..1, 0, "afresh"), (0..2, 1, "line 3"), (7..8, 7, "in.csv was replaced")]
    {
        let mut run = folder.write("in.csv", csv(content)).start(&["--state", "state"]);
        assert_eq!(run.row()["number"], first);
        assert_eq!(run.stop().succeeded().said(said).stdout, "");
    }
}

#[test]
fn an_output_is_added_to_only_if_it_is_the_one_that_was_left() {
    let folder = Folder::with_topology(&copying("in.csv", "out.csv"));
    resume(folder.write("in.csv", csv(0..2))).succeeded();
    // A crash has left half a row.
    folder.write("out.csv", csv(0..2) + "2,");
    resume(folder.write("in.csv", csv(0..3))).succeeded();
    assert_eq!(folder.read("out.csv"), csv(0..3));

    folder.write("topology.yaml", copying("in.csv", "./out.csv").replace("out:", "renamed:"));
    resume(&folder).succeeded();
    assert_eq!(folder.read("out.csv"), csv(0..3));

    folder.write("topology.yaml", copying("in.csv", "out.csv").replace(", note: text", ""));
    resume(&folder).exited_with(1).said("`out.csv` has other columns");
    folder.write("topology.yaml", copying("in.csv", "out.csv")).write("out.csv", "somebody else's work\n");
    resume(&folder).exited_with(1).said("`out.csv` is not as the last run left it");
    assert_eq!(folder.read("out.csv"), "somebody else's work\n");

    fs::remove_file(folder.path("out.csv")).unwrap();
    resume(folder.write("in.csv", csv(0..5))).succeeded();
    assert_eq!(folder.read("out.csv"), csv(3..5));
}

#[test]
fn gzip_output_stays_whole() {
    for delivery in ["at-least-once", "exactly-once"] {
        let folder =
            Folder::with_topology(&format!("{}delivery: {delivery}", copying("in.csv", "out.csv.gz")));
        folder.write("in.csv", csv(0..9)).in_legs(&["run", "topology.yaml"], &[3, 3]);
        assert_eq!(gzip(&folder, &["--decompress", "--stdout", "out.csv.gz"]), csv(0..9));
    }
}

#[test]
fn rows_from_a_pipe_add_to_the_state() {
    let folder = Folder::with_topology(
        "
sources: { rows: { file: '-', format: json, fields: { id: text }, key: id } }
nodes: { seen: { from: rows, use: count } }
sinks: { out: { from: seen, file: out.jsonl } }
",
    );
    for _ in 0..2 {
        let mut run = folder.start(&["--state", "state"]);
        run.send("{\"id\": \"a\"}\n");
        run.finish().succeeded().said("`rows` cannot be read again");
    }
    assert_eq!(column(&folder.json_lines("out.jsonl"), "count"), json!([1, 2]));
}
