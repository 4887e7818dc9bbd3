use std::time::UNIX_EPOCH;

use serde_json::json;

use super::{HEADER, LIVE, NEW_YEAR, readings, topology, topology_with_sinks};
use crate::harness::{Folder, column};

const DELTA: &str = "use: delta, with: { field: n }";

fn with_late_sink(settings: &str) -> Folder {
    topology_with_sinks(
        LIVE,
        &format!("last: {{ from: a, {settings} }}"),
        "late: { from: last.late, file: late.jsonl }",
    )
}

/// In seconds into the tests' year.
fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 - NEW_YEAR
}

#[test]
fn a_plugin_that_needs_order_never_gets_a_row_older_than_its_keys_last() {
    for plugin in [
        DELTA,
        "use: alarm, with: { raise: n > 5 }",
        "use: rolling, with: { field: n, count: 3, functions: [mean] }",
        "use: resample, with: { fields: [n], every: 10s, max_gap: 1m }",
        "use: kalman, with: { field: n, model: velocity, q: 1, r: 1 }",
        "use: baseline, with: { field: n, season: 1m, step: 10s, over: 5m }",
    ] {
        let run = |values: &[(i64, i64)]| {
            let folder = with_late_sink(plugin);
            let mut run = folder.start(&[]);
            // Another key's older row is not late.
            run.send(&[HEADER, &readings("a", values.iter().copied()), &readings("b", [(7, 0)])].concat());
            (run.finish().succeeded(), column(&folder.json_lines("late.jsonl"), "n"))
        };
        let (clean, none) = run(&[(1, 0), (2, 10), (3, 20), (6, 30)]);
        let (repeated, late) = run(&[(1, 0), (2, 10), (3, 20), (99, 10), (6, 30)]);
        assert_eq!((none, late), (json!([]), json!([99])), "{plugin}");
        assert_eq!(
            repeated.said("1 late").said("`lateness: 10s` would have kept").stdout,
            clean.stdout,
            "{plugin}"
        );
    }
}

#[test]
fn lateness_holds_rows_and_releases_them_in_order() {
    let folder = with_late_sink(&format!("lateness: 1h, {DELTA}"));
    let mut run = folder.start(&[]);
    run.send(&(HEADER.to_owned() + &readings("a", [(1, 0), (4, 1200), (2, 600), (8, 3000), (16, 4800)])));
    // The key has come an hour past these, so they wait no longer.
    assert_eq!([(); 3].map(|()| run.row()["delta"].take()), [json!(null), json!(1.0), json!(2.0)]);
    run.send(&readings("a", [(99, 900)]));
    assert_eq!(column(&run.finish().succeeded().json_lines(), "delta"), json!([4.0, 8.0]));
    assert_eq!(column(&folder.json_lines("late.jsonl"), "n"), json!([99]));
}

#[test]
fn a_held_row_goes_on_after_lateness_although_no_other_comes() {
    let folder = with_late_sink(&format!("lateness: 300ms, {DELTA}"));
    let mut run = folder.start(&[]);
    run.send(&(HEADER.to_owned() + &readings("a", [(1, 0)])));
    assert_eq!(run.row()["n"], 1);
}

#[test]
fn held_rows_outlast_a_restart() {
    let folder =
        topology("file: in.csv, order: file", &format!("last: {{ from: a, lateness: 1m, {DELTA} }}"));
    folder.write("in.csv", HEADER.to_owned() + &readings("a", (0..60).map(|row| (row ^ 3, (row ^ 3) * 10))));
    let rows = folder.in_legs(&["run", "topology.yaml"], &[6, 11, 20]).json_lines();
    assert_eq!(column(&rows, "n"), json!(Vec::from_iter(0..60)));
}

#[test]
fn one_reading_with_a_fast_clock_makes_no_later_one_late() {
    let now = now();
    let csv = HEADER.to_owned()
        + &readings("a", [(1, now - 3), (2, now - 2), (50, now + 1800), (3, now - 1), (4, now)]);
    let folder = with_late_sink(DELTA);
    let mut run = folder.start(&[]);
    run.send(&csv);
    assert_eq!([(); 4].map(|()| run.row()["n"].take()), [1, 2, 3, 4]);
    let rest = run.finish().succeeded().said("1 row dated far ahead");
    assert_eq!((column(&rest.json_lines(), "n"), folder.read("late.jsonl")), (json!([50]), String::new()));

    let folder = with_late_sink("window: { size: 1s }, use: aggregate, with: { field: n, functions: [sum] }");
    let mut run = folder.start(&[]);
    run.send(&csv);
    assert_eq!(column(&run.finish().succeeded().json_lines(), "n_sum"), json!([1, 2, 3, 4, 50]));
}

#[test]
fn nor_does_one_that_is_dated_now_among_old_ones() {
    let folder = with_late_sink(DELTA);
    let mut run = folder.start(&[]);
    run.send(&(HEADER.to_owned() + &readings("a", [(1, 0), (50, now()), (2, 10), (3, 20)])));
    assert_eq!(column(&run.finish().succeeded().json_lines(), "n"), json!([1, 2, 3, 50]));
}

#[test]
fn a_row_dated_2099_stops_no_other_keys_timers() {
    let folder =
        topology("file: in.csv, order: file", "last: { from: a, use: silence, with: { after: 1m } }");
    let rows = [("b", 0), ("c", 1), ("a", super::YEAR_2099 - NEW_YEAR), ("c", 50), ("c", 100), ("b", 110)];
    folder.write("in.csv", HEADER.to_owned() + &rows.map(|(id, at)| readings(id, [(1, at)])).concat());
    let mut rows = folder.run(&[]).succeeded().json_lines();
    rows.retain(|row| row["id"] != "a");
    assert_eq!(
        (column(&rows, "id"), column(&rows, "alarm")),
        (json!(["b", "b"]), json!(["raised", "cleared"]))
    );
    assert_eq!(column(&rows, "at"), json!(["2024-01-01T00:01:00Z", "2024-01-01T00:01:50Z"]));
}
