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
fn without_idle_a_quiet_live_window_still_closes() {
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

/// Waits for two seconds to pass on another run's clock.
fn let_time_pass() {
    let folder = topology(LIVE, &SILENCE.replace("AFTER", "2s"));
    let mut run = folder.start(&[]);
    run.send(&[HEADER, &readings("a", [NEW_YEAR])].concat());
    run.row();
}

/// Each source runs for five seconds, and so goes on well after it has caught up.
const STEADY: &str = "
sources:
  a: { simulate: { sensors: 2, rate: 4000, rows: 20000 }, key: id, time: timestamp }
  b: { simulate: { sensors: 2, rate: 100, rows: 500 }, key: id, time: timestamp }
nodes:
  quiet: { from: [a, b], use: silence, with: { after: 1s } }
  counts: { from: [a, b], window: { size: 1h, idle: 1s }, state_ttl: 1s, use: aggregate, with: { functions: [count] } }
sinks:
  out: { from: a, file: '-', format: csv }
  alarms: { from: quiet, file: alarms.jsonl }
  totals: { from: counts, file: totals.jsonl }
";

#[test]
fn neither_back_pressure_nor_a_pause_is_silence() {
    let folders = [Folder::with_topology(STEADY), Folder::with_topology(STEADY)];
    let [mut unread, mut paused] = folders.each_ref().map(|folder| folder.start(&[]));
    unread.line();
    paused.line();
    paused.signal("STOP");
    let_time_pass();
    paused.signal("CONT");
    let resumed = std::thread::spawn(|| paused.wait());
    let_time_pass();
    for (outcome, folder) in [unread.wait(), resumed.join().unwrap()].into_iter().zip(&folders) {
        let said = outcome.succeeded().stderr;
        assert!(!said.contains("late") && !said.contains("expired"), "{said}");
        assert_eq!(folder.read("alarms.jsonl"), "");
        assert_eq!(
            folder.json_lines("totals.jsonl").iter().map(|row| row["count"].as_u64().unwrap()).sum::<u64>(),
            20_500
        );
    }
}

#[test]
fn a_row_from_the_future_in_a_file_is_pointed_out_and_can_be_rejected() {
    let csv =
        [HEADER, &readings("b", [NEW_YEAR]), &readings("a", [YEAR_2099]), &readings("b", [NEW_YEAR + 1])]
            .concat();
    let silence = SILENCE.replace("AFTER", "1m");
    topology(FILE, &silence)
        .write("in.csv", &csv)
        .run(&[])
        .succeeded()
        .said("1 row dated in the future")
        .said("max_ahead");
    let guarded = topology(&format!("{FILE}, max_ahead: 1h"), &silence).write("in.csv", &csv).run(&[]);
    assert_eq!(guarded.succeeded().said("1 row rejected").stdout, "");
}

#[test]
fn an_alarm_waits_by_its_own_keys_time_in_a_file_that_lists_device_after_device() {
    let folder = topology(
        "file: in.csv, order: file",
        "last: { from: a, use: alarm, with: { raise: n > 5, for: 90s } }",
    );
    let device = |id: &str| format!("{id},9,{NEW_YEAR}\n{id},0,{}\n", NEW_YEAR + 600);
    let rows = folder
        .write("in.csv", [HEADER.into(), device("a"), device("b")].concat())
        .run(&[])
        .succeeded()
        .json_lines();
    assert_eq!(column(&rows, "id"), json!(["a", "a", "b", "b"]));
    assert_eq!(column(&rows[..2], "at"), json!(["2024-01-01T00:01:30Z", "2024-01-01T00:10:00Z"]));
    assert_eq!(column(&rows[2..], "at"), column(&rows[..2], "at"));
}

#[test]
fn the_default_idle_allows_for_the_windows_upstream() {
    let nodes = format!(
        "first: {{ from: a, window: {{ size: 1m, lateness: 5s }}, {COUNT} }},
         last: {{ from: [a, first], window: {{ size: 1m }}, use: merge }}"
    );
    topology(LIVE, &nodes).check(&[]).succeeded().printed("idle 1m5s").printed("idle 2m5s");
}
