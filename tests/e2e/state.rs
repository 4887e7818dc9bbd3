//! The state directory: what fits a changed topology, and what is done about damage.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, column};

const DRIFT: &str = "
vars: { field: value, threshold: 100, size: 1h, key: id }
sources: { readings: { file: in.csv, fields: { id: text, room: text, value: float, other: float, at: time }, key: '${key}', time: at } }
nodes:
  drift: { from: readings, use: cusum, with: { field: '${field}', target: 0, tolerance: 0, threshold: '${threshold}' } }
  hourly: { from: readings, window: { size: '${size}' }, use: aggregate, with: { field: value, functions: [count] } }
  seen: { from: readings, use: count }
sinks:
  out: { from: drift, file: out.jsonl }
  hours: { from: hourly, file: hours.jsonl }
  counts: { from: seen, file: counts.jsonl }
";

/// Six readings of 1, after the first three of which the run has stopped.
fn stopped_halfway(topology: &str) -> Folder {
    let folder = Folder::with_topology(topology);
    let rows: String = (0..6).map(|second| format!("a,hall,1,1,2026-01-01T00:00:0{second}Z\n")).collect();
    folder.write("in.csv", format!("id,room,value,other,at\n{rows}"));
    resume(&folder, &["--stop-after", "3"]).succeeded().said("Starting afresh");
    folder
}

fn resume(folder: &Folder, options: &[&str]) -> Outcome {
    folder.run(&[&["--state", "state"], options].concat())
}

fn field(folder: &Folder, file: &str, name: &str) -> Value {
    column(&folder.json_lines(file), name)
}

fn checkpoints(folder: &Folder) -> Vec<PathBuf> {
    let files = fs::read_dir(folder.path("state")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files.filter(|file| file.to_str().unwrap().contains("checkpoint-")).collect();
    files.sort();
    files
}

fn tear(file: &PathBuf) {
    let bytes = fs::read(file).unwrap();
    fs::write(file, &bytes[..bytes.len() / 2]).unwrap();
}

#[test]
fn a_stop_closes_no_window_and_a_new_threshold_keeps_the_rise() {
    let folder = stopped_halfway(DRIFT);
    assert_eq!(folder.read("hours.jsonl"), "");
    resume(&folder, &["--set", "threshold=4.5"]).succeeded().said("`readings` goes on from");
    assert_eq!(field(&folder, "out.jsonl", "cusum"), json!([0, 0, 0, 0, 1, 0]));
    assert_eq!(field(&folder, "hours.jsonl", "value_count"), json!([6]));

    resume(&folder, &[]).succeeded().said("the end of its input");
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 4, 5, 6]));
    assert_eq!(field(&folder, "hours.jsonl", "value_count"), json!([6]));
}

#[test]
fn state_that_does_not_fit_is_refused_and_left_alone() {
    let folder = stopped_halfway(DRIFT);
    for (change, reason, cure) in [
        (
            "field=other",
            "`drift`: its choice of fields was [value: float], and is now [other: float]",
            " --reset drift\n",
        ),
        ("size=2h", "`hourly`: its window was 1h, tumbling, and is now 2h, tumbling", " --reset hourly\n"),
        ("key=room", "`seen`: its key was [id: text]", " --reset drift --reset hourly --reset seen\n"),
    ] {
        resume(&folder, &["--set", change]).exited_with(2).said(reason).said(cure);
    }
    folder.write("topology.yaml", DRIFT.replace("seen", "counted").replace("use: count", "use: pass"));
    resume(&folder, &[]).exited_with(2).said("`seen`: it is no longer in the topology");
    resume(&folder, &["--reset", "sean"]).exited_with(2).said("there is no `sean` to reset");

    folder.write("topology.yaml", DRIFT);
    resume(&folder, &[]).succeeded();
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 4, 5, 6]));
}

#[test]
fn a_reset_discards_one_nodes_state_once() {
    let folder = stopped_halfway(DRIFT);
    resume(&folder, &["--reset", "seen", "--stop-after", "1"]).succeeded().said("`seen` is reset");
    resume(&folder, &["--reset", "seen"]).succeeded().said("was applied at an earlier start");
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 1, 2, 3]));
    assert_eq!(field(&folder, "hours.jsonl", "value_count"), json!([6]));
}

#[test]
fn nodes_without_state_come_and_go_unasked() {
    let filtered =
        DRIFT.replace("seen: { from: readings", "all: { from: readings, use: pass }\n  seen: { from: all");
    let folder = stopped_halfway(&filtered);
    folder.write("topology.yaml", format!("{DRIFT}  copy: {{ from: readings, file: copy.jsonl }}\n"));
    resume(&folder, &[]).succeeded();
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 4, 5, 6]));
    assert_eq!(folder.json_lines("copy.jsonl").len(), 3);
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let folder = stopped_halfway(DRIFT);
    resume(&folder, &["--stop-after", "1"]).succeeded();
    tear(&checkpoints(&folder)[1]);
    resume(&folder, &[]).succeeded().said("is damaged").said("Resuming from checkpoint");
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 4, 4, 5, 6]));
    assert_eq!(field(&folder, "hours.jsonl", "value_count"), json!([6]));

    checkpoints(&folder).iter().for_each(tear);
    resume(&folder, &[]).exited_with(1).said("none of its checkpoints is whole");
    checkpoints(&folder).iter().for_each(|file| fs::remove_file(file).unwrap());
    resume(&folder, &[]).exited_with(1).said("none of its checkpoints is whole");
    assert_eq!(folder.json_lines("counts.jsonl").len(), 7);
}

#[test]
fn exactly_once_falls_back_only_where_that_repeats_nothing() {
    let folder = stopped_halfway(&format!("{DRIFT}delivery: exactly-once\n"));
    let older = checkpoints(&folder)[0].clone();
    let older_bytes = fs::read(&older).unwrap();

    // As if the crash had come in the middle of the commit.
    tear(&checkpoints(&folder)[1]);
    tear(&folder.path("counts.jsonl"));
    resume(&folder, &[]).succeeded().said("is damaged");
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 4, 5, 6]));

    checkpoints(&folder).iter().for_each(tear);
    fs::write(older, older_bytes).unwrap();
    resume(&folder, &[]).exited_with(1).said("holds output from after the checkpoint");
    assert_eq!(field(&folder, "counts.jsonl", "count"), json!([1, 2, 3, 4, 5, 6]));
}

#[test]
fn exactly_once_takes_state_and_a_sink_that_can_commit() {
    let folder = Folder::with_topology(&format!("{DRIFT}delivery: exactly-once\n"));
    folder.write("in.csv", "id,room,value,other,at\n");
    folder.run(&[]).exited_with(2).said("Add `--state DIR`");
    assert!(!folder.path("out.jsonl").exists());

    folder.write("topology.yaml", format!("{}delivery: exactly-once\n", DRIFT.replace("out.jsonl", "'-'")));
    folder
        .check(&[])
        .succeeded()
        .said("sink `out` cannot deliver exactly once")
        .printed("JSON, exactly once");
    folder.write("topology.yaml", DRIFT.replace("out.jsonl", "'-', delivery: exactly-once"));
    folder.check(&[]).exited_with(2).said("sink `out` cannot deliver exactly once");
}

#[test]
fn only_an_empty_folder_or_one_of_this_format_is_taken() {
    let folder = stopped_halfway(DRIFT);
    folder.write("state/format", "contextor state, format 99\n");
    resume(&folder, &[])
        .exited_with(1)
        .said("`contextor state, format 99`, is not one that this version reads");
    folder.write("photos/cat.jpg", "");
    folder.run(&["--state", "photos"]).exited_with(1).said("the folder has `cat.jpg` in it");
    assert_eq!(fs::read_dir(folder.path("photos")).unwrap().count(), 1);
}

const LIVE: &str = "
sources: { ticks: { simulate: { sensors: 1, rate: 100 }, key: id } }
nodes: { seen: { from: ticks, use: count } }
sinks: { out: { from: seen, file: '-', format: json } }
";

#[test]
fn a_second_run_cannot_have_the_folder() {
    let folder = Folder::with_topology(LIVE);
    let mut first = folder.start(&["--state", "state"]);
    first.row();
    resume(&folder, &[]).exited_with(1).said("another run is using it");
    let rows = first.stop().succeeded().json_lines().len();
    assert_eq!(folder.start(&["--state", "state"]).row()["count"], rows + 2);
}

#[test]
fn a_live_run_without_state_says_once_what_a_crash_would_lose() {
    let folder = Folder::with_topology(LIVE);
    let mut run = folder.start(&[]);
    run.row();
    let outcome = run.stop().succeeded().said("and the state of `seen`");
    assert_eq!(outcome.stderr.matches("a crash would lose").count(), 1);
}

#[test]
fn a_plugin_may_migrate_its_state_and_else_a_reset_is_needed() {
    let folder = Folder::with_topology(
        "
sources: { rows: { file: in.csv } }
nodes: { mean: { from: rows, use: 'moving-average@${version}', with: { field: n } } }
sinks: { out: { from: mean, file: out.jsonl } }
",
    );
    folder.write("in.csv", "n\n1\n2\n3\n10\n").install(&["moving-average", "moving-average-2"]);
    let with =
        |version, more| resume(&folder, &["--plugins=extra", &format!("--set=version={version}"), more]);
    with("1.0", "--stop-after=2").succeeded();
    with("2.0", "--stop-after=1").succeeded();
    with("1.0", "--strict").exited_with(2).said("now keeps another kind of state").said("--reset mean");
    with("1.0", "--reset=mean").succeeded();
    assert_eq!(field(&folder, "out.jsonl", "average"), json!([1.0, 1.5, 2.0, 10.0]));
}

#[test]
fn separate_inputs_may_not_change_places() {
    // With two sources, the stop could come before the second's first row, and so before there is any state.
    let topology = "
sources: { a: { file: in.csv, time: at } }
nodes: { b: { from: a, use: pass }, both: { from: [a, b], use: latest } }
sinks: { out: { from: both, file: out.jsonl } }
";
    let folder = stopped_halfway(topology);
    resume(folder.write("topology.yaml", topology.replace("[a, b]", "[b, a]")), &[])
        .exited_with(2)
        .said("order of inputs");
}

#[test]
fn rows_that_wait_in_a_merge_are_told_of_and_outlast_the_other_input() {
    let topology = "
sources:
  late: { file: late.csv, time: at }
  early: { simulate: { rows: 1000000000 }, time: timestamp }
nodes:
  bare: { from: early, use: compute, with: { set: { at: timestamp } } }
  few: { from: bare, use: select, with: { keep: [at] } }
sinks: { out: { from: [late, few], file: out.jsonl } }
";
    let folder = Folder::with_topology(topology);
    folder.write("late.csv", "at\n2200-01-01T00:00:00Z\n2200-01-02T00:00:00Z\n");
    resume(&folder, &["--stop-after=100000"]).succeeded().said("2 held for the next run");
    let alone =
        "sources: { late: { file: late.csv, time: at } }\nsinks: { out: { from: late, file: out.jsonl } }";
    resume(folder.write("topology.yaml", alone), &["--reset=early"]).succeeded();
    assert_eq!(folder.json_lines("out.jsonl").len(), 100_002);
}

#[test]
fn a_sink_that_comes_back_does_not_erase_its_file() {
    let folder = stopped_halfway(DRIFT);
    resume(
        folder.write(
            "topology.yaml",
            DRIFT.replace("counts: { from: seen, file: counts.jsonl", "shown: { from: seen, file: '-'"),
        ),
        &[],
    )
    .succeeded();
    resume(folder.write("topology.yaml", DRIFT), &[])
        .exited_with(2)
        .said("`counts`: it is new, and would overwrite");
    assert_eq!(folder.json_lines("counts.jsonl").len(), 3);
}

#[test]
fn a_raised_alarm_outlasts_a_new_column_upstream() {
    let topology = |set: &str| {
        format!(
            "
sources: {{ readings: {{ file: in.csv, key: id, time: at }} }}
nodes:
  more: {{ from: readings, use: compute, with: {{ set: {{ {set} }} }} }}
  high: {{ from: more, use: alarm, with: {{ raise: value > 0 and extract(second from at) < 5 }} }}
sinks: {{ out: {{ from: high, file: out.jsonl }} }}
"
        )
    };
    let folder = stopped_halfway(&topology("double: value * 2"));
    folder.write("topology.yaml", topology("place: upper(room), double: value * 2"));
    resume(&folder, &[]).succeeded();
    assert_eq!(field(&folder, "out.jsonl", "alarm"), json!(["raised", "cleared"]));
    assert_eq!(folder.json_lines("out.jsonl")[1]["place"], "HALL");
}
