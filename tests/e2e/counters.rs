//! `delta` with `counter: true`: the changes sum to what was really used.

use serde_json::json;

use crate::harness::{Folder, Outcome, column};

/// Each reading is `minute=value`.
fn run(source: &str, parameters: &str, readings: &str) -> Outcome {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ meter: {{ file: in.csv, time: at{source} }} }}
nodes: {{ used: {{ from: meter, use: delta, with: {{ field: kwh, counter: true{parameters} }} }} }}
sinks: {{ out: {{ from: used, file: '-', format: json }} }}
"
    ));
    let row = |(minute, value)| format!("2026-03-02 10:{minute:0>2},{value}\n");
    let rows: String = readings.split(' ').filter_map(|reading| reading.split_once('=')).map(row).collect();
    folder.write("in.csv", format!("at,kwh\n{rows}")).run(&[]).succeeded()
}

#[track_caller]
fn assert_used(outcome: &Outcome, expected: f64) {
    let used: f64 = outcome.json_lines().iter().filter_map(|row| row["delta"].as_f64()).sum();
    assert!((used - expected).abs() < 1e-6, "{used}: {outcome:?}");
}

#[test]
fn a_stray_zero_and_a_dip_are_no_resets() {
    let outcome = run("", "", "0=5200.0 1=5200.5 2=0 3=5201.0 4=5200.99 5=5201.5");
    assert_used(&outcome.said("2 to .ignored"), 1.5);
}

#[test]
fn backfilled_readings_count_once() {
    let readings = "0=5200 10=5201 40=5204 20=5202 30=5203 50=5205";
    assert_used(&run("", "", readings), 5.0);
    assert_used(&run(", order: file", "", readings).said("2 late"), 5.0);
}

#[test]
fn a_reading_that_is_delivered_twice_counts_once() {
    let readings = "0=48000.0 5=48000.1 10=48000.2 5=48000.1 15=48000.3";
    assert_used(&run("", "", readings).said("1 to .ignored"), 0.3);
    assert_used(&run(", order: file", "", readings).said("1 late"), 0.3);
}

#[test]
fn a_true_reset_counts_from_zero() {
    assert_used(&run("", "", "0=900 1=910 2=920 3=4 4=14 5=24").said("1 to .resets"), 44.0);
}

#[test]
fn a_counter_of_a_fixed_width_wraps() {
    let rows = run("", ", wraps_at: 65536", "0=64000 1=65000 2=464 3=1464").json_lines();
    assert_eq!(column(&rows, "delta"), json!([null, 1000.0, 1000.0, 1000.0]));
}

#[test]
fn large_ints_lose_no_digits() {
    let rows = run("", "", "0=9007199254740993001 1=9007199254740993002 2=9007199254740993005").json_lines();
    assert_eq!(column(&rows, "delta"), json!([null, 1.0, 3.0]));
}

#[test]
fn an_int_sum_that_overflows_is_an_error_for_its_window() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: in.csv, fields: { n: int } } }
nodes: { sums: { from: a, window: { count: 2 }, use: aggregate, with: { field: n, functions: [sum] } } }
sinks:
  out: { from: sums, file: '-', format: json }
  errors: { from: sums.errors, file: errors.jsonl }
",
    );
    let outcome = folder.write("in.csv", format!("n\n{}\n1\n2\n3\n", i64::MAX)).run(&[]).succeeded();
    assert_eq!(column(&outcome.json_lines(), "n_sum"), json!([5]));
    assert_eq!(folder.json_lines("errors.jsonl").len(), 1);
    assert!(folder.read("errors.jsonl").contains("is too large for an int"));
}
