//! How a run starts, reports and ends.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::harness::{Folder, Live, column, wait_until};

const COPY: &str = "
sources:
  readings: { file: in.csv, fields: { value: float, at: time }, time: at }
sinks:
  out: { from: readings, file: '-', format: json }
  bad: { from: readings.rejects, file: bad.jsonl }
";

#[test]
fn rows_that_cannot_be_read_are_routed_and_counted() {
    let folder = Folder::with_topology(COPY);
    folder.write(
        "in.csv",
        "value,at\n1,2026-01-01T00:00:00Z\n2,\nwarm,2026-01-01T00:00:01Z\n4,2026-01-01T00:00:02Z\n",
    );
    let outcome = folder.run(&[]).succeeded().said("2 rejected").said("line 3");
    assert_eq!(column(&outcome.json_lines(), "value"), json!([1.0, 4.0]));
    let rejects = folder.json_lines("bad.jsonl");
    assert_eq!(column(&rejects, "line"), json!([3, 4]));
    assert_eq!(column(&rejects, "text"), json!(["2,", "warm,2026-01-01T00:00:01Z"]));
    assert!(
        rejects[0]["reason"].as_str().unwrap().contains("no time")
            && rejects[1]["reason"].as_str().unwrap().contains("warm")
    );
    folder.run(&["--strict"]).exited_with(1).said("--strict");
}

#[test]
fn a_run_fails_if_every_row_is_rejected_but_not_if_there_is_none() {
    let folder = Folder::with_topology(COPY);
    folder
        .write("in.csv", "value,at\n1,\n2,\n")
        .run(&[])
        .exited_with(1)
        .said("every row of source `readings` was rejected");
    folder.write("in.csv", "value,at\n").run(&["--strict"]).succeeded();
}

const ENDLESS: &str = "
sources:
  readings: { simulate: { sensors: 3 }, key: id, time: timestamp }
nodes:
  total: { from: readings, window: { size: 36500d }, use: aggregate, with: { field: value, functions: [count] } }
sinks:
  out: { from: readings, file: '-', format: json }
  totals: { from: total, file: totals.jsonl }
";

#[test]
fn a_signal_drains_the_run_and_flushes_the_sinks() {
    for signal in ["INT", "TERM"] {
        let folder = Folder::with_topology(ENDLESS);
        let mut run = folder.start(&[]);
        run.line();
        run.signal(signal);
        let outcome = run.wait().succeeded().said("was stopped");
        let counted: u64 =
            folder.json_lines("totals.jsonl").iter().map(|row| row["value_count"].as_u64().unwrap()).sum();
        assert_eq!(counted, outcome.json_lines().len() as u64 + 1);
    }
}

#[test]
fn a_signal_ends_a_run_whose_input_stays_open() {
    let folder = Folder::with_topology(
        "sources: { a: { file: '-', format: json, fields: { x: int } } }\nsinks: { b: { from: a, file: '-', format: json } }",
    );
    let mut run = folder.start(&[]);
    run.send("{\"x\": 1}\n");
    assert_eq!(run.row(), json!({ "x": 1 }));
    run.signal("INT");
    run.wait().succeeded();
}

/// A run that cannot end until its output is read.
fn held_up_by_its_reader() -> (Folder, Live) {
    let folder = Folder::with_topology(
        "sources: { a: { file: in.csv, fields: { x: text } } }\nsinks: { b: { from: a, file: '-', format: json } }",
    );
    folder.write("in.csv", format!("x\n{}", "a\n".repeat(200_000)));
    let mut run = folder.start(&[]);
    run.line();
    (folder, run)
}

#[test]
fn signals_that_come_together_are_one_request() {
    let (_folder, mut run) = held_up_by_its_reader();
    // Frozen, it gets both at the same moment.
    ["STOP", "INT", "TERM", "CONT"].into_iter().for_each(|signal| run.signal(signal));
    run.await_said("Stopping");
    run.wait().succeeded();
}

#[test]
fn a_later_signal_quits_at_once() {
    let (_folder, mut run) = held_up_by_its_reader();
    wait_until("it quits", || {
        run.signal("INT");
        run.has_ended()
    });
    run.wait().exited_with(130);
}

/// Reads one line, as `head -1` would, and returns what the run then said.
fn after_closing_the_pipe(folder: &Folder) -> String {
    let mut child = folder
        .command(&["run", "topology.yaml"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = Folder::with_topology(
        "sources: { a: { simulate: {} } }\nsinks: { b: { from: a, file: '-', format: csv } }",
    );
    assert_eq!(after_closing_the_pipe(&folder), "");
}

#[test]
fn a_closed_pipe_does_not_cut_another_sink_short() {
    let folder = Folder::with_topology(
        "sources: { a: { simulate: { rows: 200000 } } }\nsinks: { b: { from: a, file: '-', format: csv }, c: { from: a, file: all.csv } }",
    );
    after_closing_the_pipe(&folder);
    assert_eq!(folder.read("all.csv").lines().count(), 200_001);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_the_run() {
    let folder = Folder::with_topology(
        "sources: { a: { simulate: {} } }\nsinks: { b: { from: a, file: /dev/full, format: csv } }",
    );
    folder.run(&[]).exited_with(1).said("sink `b`").said("No space left");
}

#[test]
fn a_stream_can_be_read_before_a_node_and_by_name_after_it() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: in.csv } }
nodes: { high: { from: a, use: threshold, with: { field: x, above: 1 } } }
sinks:
  before: { from: high.input, file: before.csv }
  rest: { from: [{ node: high.rest }], file: rest.csv }
",
    );
    folder.write("in.csv", "x\n1\n2\n").run(&[]).succeeded().said("1 to .rest");
    assert_eq!((folder.read("before.csv"), folder.read("rest.csv")), ("x\n1\n2\n".into(), "x\n1\n".into()));
}

#[test]
fn a_sink_that_cannot_be_opened_leaves_the_others_files_alone() {
    let folder = Folder::with_topology(&format!(
        "sources: {{ a: {{ simulate: {{ rows: 1 }} }} }}
sinks: {{ kept: {{ from: a, file: kept.csv }}, new: {{ from: a, file: new.csv }}, bad: {{ from: a, file: {}.csv }} }}",
        "x".repeat(300)
    ));
    folder.write("kept.csv", "precious").run(&[]).exited_with(1).said("sink `bad`");
    assert_eq!((folder.read("kept.csv").as_str(), folder.path("new.csv").exists()), ("precious", false));
}

/// All the rows of one batch would not fit into the plugin's memory at once.
#[test]
fn a_plugin_that_multiplies_rows_stays_within_its_memory_and_in_order() {
    let folder = Folder::with_topology(
        "
sources: { a: { simulate: { sensors: 40, rows: 80, every: 6h }, key: id, time: timestamp } }
nodes:
  marked: { from: a, use: pass }
  steps: { from: marked, use: resample, with: { fields: [value], every: 1s, fill: linear } }
  numbered: { from: [steps], key: [], use: count }
  few: { from: numbered, use: filter, with: { where: count % 5000 = 0 } }
sinks: { out: { from: few, file: '-', format: csv } }
",
    );
    let run = |tasks| folder.run(&["--plugin-memory", "16", "--parallelism", tasks]).succeeded().stdout;
    assert_eq!(run("1").lines().count(), 1 + 40 * 21_601 / 5000);
    assert_eq!(run("3"), run("1"));
}

#[test]
fn check_says_why_an_inferred_field_is_not_a_number() {
    let folder = Folder::with_topology(
        "sources: { a: { file: in.csv } }
nodes: { b: { from: a, use: shewhart, with: { field: value } } }
sinks: { c: { from: b, file: out.csv } }",
    );
    folder
        .write("in.csv", "id,value\na,1\na,warm\na,2\n")
        .check(&[])
        .exited_with(2)
        .said("also holds `warm`");
    folder.write("in.csv", "id,value\n").check(&[]).exited_with(2).said("no rows");
}
