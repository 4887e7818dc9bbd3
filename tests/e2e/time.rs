//! The rules of time, on files and on live streams.

use std::time::UNIX_EPOCH;

use serde_json::json;

use crate::harness::{Folder, Outcome, WAYS_TO_RUN, column};

const FILE: &str = "file: in.csv";
const LIVE: &str = "file: '-', format: csv, follow: true";
const COUNT: &str = "use: aggregate, with: { field: n, functions: [count] }";

fn topology(source: &str, nodes: &str) -> Folder {
    Folder::with_topology(&format!(
        "
sources: {{ a: {{ {source}, fields: {{ id: text, n: int, at: time }}, key: id, time: at }} }}
nodes: {{ {nodes} }}
sinks:
  out: {{ from: last, file: '-', format: json }}
  bad: {{ from: a.rejects, file: bad.jsonl }}
"
    ))
}

fn counting(source: &str, window: &str) -> Folder {
    topology(source, &format!("last: {{ from: a, window: {{ {window} }}, {COUNT} }}"))
}

/// Readings of one device, at seconds since the epoch.
fn readings(id: &str, times: impl IntoIterator<Item = u64>) -> String {
    times.into_iter().map(|time| format!("{id},1,{time}\n")).collect()
}

const HEADER: &str = "id,n,at\n";
/// 2024-01-01T00:00:00Z
const NEW_YEAR: u64 = 1_704_067_200;
const YEAR_2099: u64 = 4_070_908_800;

fn counts(outcome: Outcome) -> Vec<(String, u64)> {
    let rows = outcome.succeeded().json_lines();
    rows.iter().map(|row| (row["id"].as_str().unwrap().into(), row["n_count"].as_u64().unwrap())).collect()
}

#[test]
fn a_wrong_clock_makes_no_other_devices_rows_late() {
    let folder = counting(FILE, "size: 1m");
    folder.write(
        "in.csv",
        [HEADER, &readings("a", [YEAR_2099]), &readings("b", NEW_YEAR..NEW_YEAR + 10)].concat(),
    );
    assert_eq!(counts(folder.run(&[])), [("b".into(), 10), ("a".into(), 1)]);
}

#[test]
fn a_live_reading_from_the_future_is_rejected_and_later_ones_count() {
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let folder = counting(LIVE, "size: 1d");
    let mut run = folder.start(&[]);
    run.send(
        &[HEADER, &readings("a", [YEAR_2099]), &readings("b", [now; 10]), &readings("a", [now; 2])].concat(),
    );
    assert_eq!(counts(run.finish().said("bad time").said("max_ahead")), [("a".into(), 2), ("b".into(), 10)]);
    assert_eq!(column(&folder.json_lines("bad.jsonl"), "line"), json!([2]));
}

#[test]
fn silence_closes_a_window_after_idle_and_a_file_at_its_end() {
    let three = [HEADER, &readings("a", NEW_YEAR..NEW_YEAR + 3)].concat();
    for window in ["size: 10s, idle: 200ms", "count: 10, idle: 200ms"] {
        let folder = counting(LIVE, window);
        let mut run = folder.start(&[]);
        run.send(&three);
        assert_eq!(run.row()["n_count"], 3);
        assert_eq!(counts(run.finish()), []);
    }
    assert_eq!(counts(counting(FILE, "size: 10s").write("in.csv", three).run(&[])), [("a".into(), 3)]);
}

#[test]
fn without_idle_a_live_window_closes_after_its_own_length() {
    let folder = counting(LIVE, "size: 300ms");
    let mut run = folder.start(&[]);
    run.send(&[HEADER, &readings("a", [NEW_YEAR; 2])].concat());
    assert_eq!(run.row()["n_count"], 2);
}

#[test]
fn old_readings_replayed_at_full_speed_fall_into_their_own_windows() {
    let folder = counting(LIVE, "size: 1m");
    let mut run = folder.start(&[]);
    run.send(&[HEADER, &readings("a", NEW_YEAR..NEW_YEAR + 120)].concat());
    assert_eq!(run.row()["n_count"], 60);
    assert_eq!(counts(run.finish()), [("a".into(), 60)]);
}

#[test]
fn a_local_time_that_occurs_twice_is_the_earlier_whatever_the_machines_zone() {
    for (zone, expected) in [(", zone: Europe/Berlin", "2026-10-25T00:30:00Z"), ("", "2026-10-25T02:30:00Z")]
    {
        let folder = Folder::with_topology(&format!(
            "sources: {{ a: {{ file: in.csv, fields: {{ at: {{ type: time{zone} }} }} }} }}\nsinks: {{ b: {{ from: a, file: '-', format: json }} }}"
        ));
        folder.write("in.csv", "at\n2026-10-25T02:30:00\n");
        let outcome = Outcome::of(folder.command(&["run", "topology.yaml"]).env("TZ", "America/New_York"));
        assert_eq!(outcome.succeeded().json_lines(), [json!({ "at": expected })]);
    }
}

/// Walking the 10^12 empty windows between would never end.
#[test]
fn a_jump_from_1970_to_today_passes_no_empty_windows() {
    for (window, results) in [
        ("size: 1ms", 4),
        ("size: 3ms, slide: 1ms", 12),
        ("since: start, every: 1ms", 4),
        ("count: 2, slide: 1ms", 4),
    ] {
        let folder = counting(FILE, window);
        folder.write(
            "in.csv",
            format!(
                "{HEADER}a,1,1970-01-01T00:00:01Z\na,1,1970-01-01T00:00:02Z\n{}",
                readings("a", [NEW_YEAR, NEW_YEAR + 1])
            ),
        );
        assert_eq!(counts(folder.start(&[]).finish()).len(), results, "{window}");
    }
}

#[test]
fn windows_by_arrival_close_while_the_stream_is_quiet() {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ a: {{ file: '-', format: json, fields: {{ n: int }} }} }}
nodes: {{ last: {{ from: a, window: {{ size: 100ms }}, {COUNT} }} }}
sinks: {{ out: {{ from: last, file: '-', format: json }} }}
"
    ));
    let mut run = folder.start(&[]);
    for _ in 0..2 {
        run.send("{\"n\": 1}\n");
        assert_eq!(run.row()["n_count"], 1);
    }
}

#[test]
fn a_window_forwards_its_clock_to_the_next() {
    let folder = topology(
        LIVE,
        &format!(
            "minutes: {{ from: a, window: {{ size: 1m, idle: 1h }}, {COUNT} }},
             last: {{ from: minutes, window: {{ size: 1h, idle: 1h }}, use: aggregate, with: {{ field: n_count, functions: [sum] }} }}"
        ),
    );
    let mut run = folder.start(&[]);
    // No result of the next hour exists yet, nor one of this hour's last minute.
    run.send(&[HEADER, &readings("a", [NEW_YEAR, NEW_YEAR + 70, NEW_YEAR + 3700])].concat());
    let hour = run.row();
    assert_eq!(
        (hour["n_count_sum"].as_f64(), &hour["window_end"]),
        (Some(2.0), &json!("2024-01-01T01:00:00Z"))
    );
}

#[test]
fn an_idle_input_does_not_hold_a_merge_back() {
    let folder = topology(
        LIVE,
        "ones: { from: a, use: filter, with: { where: n = 1 } },
         last: { from: [ones, ones.rest], window: { size: 10s, idle: 200ms }, use: merge }",
    );
    let mut run = folder.start(&[]);
    run.send(&[HEADER, &readings("a", [NEW_YEAR, NEW_YEAR + 15])].concat());
    let first = run.row();
    assert_eq!((&first["ones_n"], &first["ones_rest_n"]), (&json!(1), &json!(null)));
}

const SILENCE: &str = "last: { from: a, use: silence, with: { after: AFTER } }";

#[test]
fn a_files_timers_follow_its_event_time_and_those_pending_at_its_end_do_not_fire() {
    let folder = topology(FILE, &SILENCE.replace("AFTER", "10s"));
    let at = |id, second| readings(id, [NEW_YEAR + second]);
    folder.write(
        "in.csv",
        [HEADER.into(), at("b", 0), at("a", 1), at("c", 5), at("c", 15), at("a", 20), at("c", 22)].concat(),
    );
    for options in WAYS_TO_RUN {
        let rows = folder.run(options).succeeded().json_lines();
        let events: Vec<_> = rows
            .iter()
            .map(|row| format!("{} {} {}", &row["at"].as_str().unwrap()[17..19], row["id"], row["alarm"]))
            .collect();
        assert_eq!(events, [r#"10 "b" "raised""#, r#"11 "a" "raised""#, r#"20 "a" "cleared""#]);
    }
}

#[test]
fn a_live_timer_fires_with_no_further_row() {
    let folder = topology(LIVE, &SILENCE.replace("AFTER", "200ms"));
    let mut run = folder.start(&[]);
    run.send(&[HEADER, &readings("a", [NEW_YEAR])].concat());
    assert_eq!(run.row()["alarm"], "raised");
    run.send(&readings("a", [NEW_YEAR + 1]));
    assert_eq!(run.row()["alarm"], "cleared");
}

/// The output is not read until another run has seen twice the silence that would raise the alarm.
#[test]
fn back_pressure_is_not_silence() {
    let folder = Folder::with_topology(
        "
sources: { a: { simulate: { sensors: 2, rate: 1000000, rows: 300000 }, key: id } }
nodes: { quiet: { from: a, use: silence, with: { after: 1s } } }
sinks: { out: { from: a, file: '-', format: csv }, alarms: { from: quiet, file: alarms.jsonl } }
",
    );
    let mut held_up = folder.start(&[]);
    held_up.line();
    let clock = topology(LIVE, &SILENCE.replace("AFTER", "2s"));
    let mut waiting = clock.start(&[]);
    waiting.send(&[HEADER, &readings("a", [NEW_YEAR])].concat());
    waiting.row();
    assert_eq!(held_up.wait().succeeded().stdout.lines().count(), 300_000);
    assert_eq!(folder.read("alarms.jsonl"), "");
}
