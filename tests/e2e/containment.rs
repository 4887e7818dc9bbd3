//! The rule of containment: a plugin that breaks down costs only the item that made it.

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, WAYS_TO_RUN, assert_same_text, column};

const LIMITS: [&str; 3] = ["--plugins=extra", "--plugin-timeout=1", "--plugin-memory=32"];

/// `odd` is the node under test. A sibling and a follower keep state of their own.
fn with_node(settings: &str, numbers: impl IntoIterator<Item = i64>) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ rows: {{ file: in.csv, fields: {{ id: int, n: int, at: {{ type: time, unit: s }} }}, key: id, time: at }} }}
nodes:
  odd: {{ from: rows, {settings} }}
  after: {{ from: odd, use: count }}
  beside: {{ from: rows, use: count }}
sinks:
  out: {{ from: after, file: out.jsonl }}
  errors: {{ from: odd.errors, file: errors.jsonl }}
  all: {{ from: beside, file: all.jsonl }}
"
    ));
    write_rows(&folder, numbers, |_| true);
    folder.install(&["misbehave", "brittle", "trace"]);
    folder
}

/// Three keys take turns, a second apart, with a pause now and then.
fn write_rows(folder: &Folder, numbers: impl IntoIterator<Item = i64>, keeps: fn(i64) -> bool) {
    let rows = (0..).zip(numbers).filter(|(_, n)| keeps(*n));
    let rows: String = rows.map(|(row, n)| format!("{},{n},{}\n", row % 3, row + row / 17 * 20)).collect();
    folder.write("in.csv", format!("id,n,at\n{rows}"));
}

fn run(folder: &Folder, options: &[&str]) -> Outcome {
    folder.run(&[&LIMITS[..], options].concat())
}

#[test]
fn the_guilty_row_is_set_aside_and_the_rest_is_as_if_it_had_never_come() {
    for (way, cause) in [
        ("panicking", "misbehave/src/lib.rs:"),
        ("looping", "more than 1 s"),
        ("hoarding", "more than its 32 MB"),
        ("sleeping", "tried to sleep"),
        ("flooding", "more than its 32 MB"),
    ] {
        let folder = with_node(&format!("use: misbehave, with: {{ field: n, by: {way} }}"), 0..300);
        run(&folder, &[]).succeeded().said("odd: plugin `misbehave` broke down").said(cause).said("1 failed");
        let (errors, out) = (folder.json_lines("errors.jsonl"), folder.read("out.jsonl"));
        assert_eq!(column(&errors, "n"), json!([13]));
        assert!(errors[0]["error"].as_str().unwrap().contains(cause));
        assert_eq!(folder.json_lines("all.jsonl").len(), 300);

        write_rows(&folder, 0..300, |n| n != 13);
        run(&folder, &[]).succeeded();
        assert_same_text(&folder.read("out.jsonl"), &out, way);
    }
}

/// Long enough for the state to be exported many times between crashes, and calls to be repeated.
#[test]
fn state_and_timers_are_restored_however_the_run_is_cut_up() {
    let numbers =
        || (0..30_000).map(|row| if row % 4001 == 77 || row == 29_999 { 13 } else { row % 11 + 20 });
    let folder = with_node("use: brittle, with: { field: n }", []);
    write_rows(&folder, numbers(), |n| n != 13);
    // The clock must come as far as it would have.
    folder.write("in.csv", folder.read("in.csv") + "9,1,99999\n");
    run(&folder, &[]).succeeded();
    let expected = folder.read("out.jsonl");
    write_rows(&folder, numbers(), |_| true);
    folder.write("in.csv", folder.read("in.csv") + "9,1,99999\n");
    for options in [WAYS_TO_RUN[0], WAYS_TO_RUN[3], WAYS_TO_RUN[5]] {
        run(&folder, options).succeeded();
        assert_same_text(&expected, &folder.read("out.jsonl"), &format!("{options:?}"));
        assert_eq!(column(&folder.json_lines("errors.jsonl"), "n"), json!([13; 9].to_vec()));
    }
}

#[test]
fn repeated_calls_log_nothing() {
    let folder = with_node("use: brittle, with: { field: n }", 10..20);
    let outcome = run(&folder, &["--batch-rows=1", "--parallelism=1"]).succeeded();
    assert_eq!(outcome.stderr.matches("odd: twelve").count(), 1);
}

#[test]
fn a_timer_that_breaks_down_begins_its_key_again() {
    let folder = with_node("use: brittle, with: { field: n }", [-100].into_iter().chain([1; 40]));
    run(&folder, &[]).succeeded().said("1 key begun again").said("the sum is negative");
    let sums = folder.json_lines("out.jsonl").into_iter().map(|row| json!([row["id"], row["sum"]]));
    assert_eq!(sums.collect::<Value>(), json!([[2, 5], [1, 6], [1, 11], [2, 11], [0, 6]]));
}

#[test]
fn a_window_that_holds_the_guilty_row_is_set_aside_whole() {
    let held = |folder: &Folder| column(&folder.json_lines("out.jsonl"), "held").to_string();
    for mergeable in [true, false] {
        let window = "window: { count: 3, slide: 1 }, key: []";
        let node =
            format!("use: trace, {window}, with: {{ field: n, mergeable: {mergeable}, breaks_on: 13 }}");
        let folder = with_node(&node, 10..18);
        let expected = json!(["[10]", "[10,11]", "[10,11,12]", "[14,15,16]", "[15,16,17]"]).to_string();
        for options in WAYS_TO_RUN {
            run(&folder, options).succeeded().said("3 windows failed");
            assert_eq!(held(&folder), expected);
            assert_eq!(folder.json_lines("errors.jsonl").len(), 3);
        }
        folder.in_legs(&["run", "topology.yaml", "--plugins=extra"], &[4, 1]);
        assert_eq!(held(&folder), expected);
    }
}

#[test]
fn too_many_crashes_stop_the_run() {
    let node = "use: misbehave, with: { field: n, by: panicking }";
    let every = |nth: i64| (0..600).map(move |row| if row % nth == 0 { 13 } else { 1 });
    run(&with_node(node, every(12)), &[]).succeeded().said("50 failed");
    let outcome = run(&with_node(node, every(3)), &[]).exited_with(1);
    outcome
        .said("node `odd`: plugin `misbehave` breaks down on more than one item in ten")
        .said("very unlucky");
    run(&with_node(node, [13, 13]), &[]).exited_with(1).said("broke down on every row");
    run(&with_node(node, [12, 13]), &["--strict"]).exited_with(1);
}

#[test]
fn a_burst_of_crashes_is_paid_for_by_the_rows_before_it() {
    let numbers = (0..640).map(|row| if row < 600 { 1 } else { 13 });
    run(&with_node("use: misbehave, with: { field: n, by: panicking }", numbers), &[])
        .succeeded()
        .said("40 failed");
}

#[test]
fn a_slow_leak_costs_no_rows() {
    let folder = with_node("use: misbehave, with: { field: n, by: leaking }", [13; 100]);
    for batch in ["--batch-rows=1", "--batch-rows=4096"] {
        run(&folder, &[batch]).succeeded();
        assert_eq!(column(&folder.json_lines("out.jsonl"), "seen"), (1..=100).collect::<serde_json::Value>());
    }
}

#[test]
fn on_error_fail_stops_at_the_first() {
    for (way, cause) in [("panicking", "13 is very unlucky"), ("failing", "13 is unlucky")] {
        let folder =
            with_node(&format!("use: misbehave, on_error: fail, with: {{ field: n, by: {way} }}"), 10..20);
        run(&folder, &["--batch-rows=1"])
            .exited_with(1)
            .said("node `odd`: plugin `misbehave` failed")
            .said(cause);
        assert_eq!(column(&folder.json_lines("out.jsonl"), "n"), json!([10, 11, 12]));
    }
}

#[test]
fn a_breakdown_before_the_first_row_touches_no_output() {
    for (way, cause) in [("panicking", "very unlucky"), ("looping", "more than 1 s"), ("hoarding", "32 MB")] {
        for (when, code) in [("setup", 2), ("prepare", 1)] {
            let folder =
                with_node(&format!("use: misbehave, with: {{ field: n, by: {way}, when: {when} }}"), [1]);
            run(&folder, &[]).exited_with(code).said("misbehave").said(cause);
            assert!(!folder.path("all.jsonl").exists());
        }
    }
}

#[test]
fn an_endless_loop_does_not_hold_the_only_thread() {
    let folder = Folder::with_topology(
        "
sources:
  stuck: { file: in.csv }
  ticks: { simulate: { sensors: 1, rate: 200 } }
nodes: { odd: { from: stuck, use: misbehave, with: { field: n, by: looping } } }
sinks:
  never: { from: odd, file: never.csv }
  out: { from: ticks, file: '-', format: json }
",
    );
    folder.write("in.csv", "n\n13\n").install(&["misbehave"]);
    let mut run = folder.start(&["--plugins=extra", "--threads=1", "--plugin-timeout=3600"]);
    (0..200).for_each(|_| _ = run.row());
}
