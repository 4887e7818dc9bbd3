//! In Berlin, the local times from 02:00 to 03:00 on 27 October 2024 occurred twice.

use serde_json::{Value, json};

use super::{FILE, HEADER, LIVE, topology};
use crate::harness::{Folder, column};

const SUMS: &str = "last: { from: a, window: { size: 1h, lateness: 2h }, use: aggregate, with: { field: n, functions: [sum] } }";

/// Each value is the number of its reading's hour in UTC, and so shows where the reading went.
const ONE_AFTER_THE_OTHER: &str =
    "01:30=1 01:45=1 02:00=2 02:15=2 02:30=2 02:45=2 02:00=3 02:15=3 02:30=3 02:45=3 03:00=4 03:15=4";
const INTERLEAVED: &str =
    "01:30=1 01:45=1 02:00=2 02:00=3 02:15=2 02:15=3 02:30=2 02:30=3 02:45=2 02:45=3 03:00=4 03:15=4";

fn rows(id: &str, readings: &str) -> Vec<String> {
    let row = |(time, n)| format!("{id},{n},2024-10-27 {time}\n");
    readings.split(' ').filter_map(|reading| reading.split_once('=')).map(row).collect()
}

fn in_berlin(source: &str) -> Folder {
    topology(&format!("{source}, zone: Europe/Berlin"), SUMS)
}

#[track_caller]
fn assert_four_hours(rows: &[Value], id: &str) {
    let own: Vec<Value> = rows.iter().filter(|row| row["id"] == id).cloned().collect();
    assert_eq!(column(&own, "n_sum"), json!([2, 8, 12, 8]));
    assert_eq!(own[0]["window_start"], "2024-10-26T23:00:00Z");
    assert_eq!(own[3]["window_start"], "2024-10-27T02:00:00Z");
}

#[test]
fn a_files_repeated_hour_is_resolved_from_the_order_of_each_keys_rows() {
    let folder = in_berlin(FILE);
    for readings in [ONE_AFTER_THE_OTHER, INTERLEAVED] {
        let (a, b) = (rows("a", readings), rows("b", readings));
        let by_time: Vec<String> = a.iter().zip(&b).flat_map(|(a, b)| [a.clone(), b.clone()]).collect();
        let newest_first = by_time.iter().rev().cloned().collect();
        for listed in [by_time, [a, b].concat(), newest_first] {
            let rows = folder
                .write("in.csv", HEADER.to_owned() + &listed.concat())
                .run(&[])
                .succeeded()
                .json_lines();
            ["a", "b"].into_iter().for_each(|id| assert_four_hours(&rows, id));
        }
    }
}

#[test]
fn so_is_that_of_a_short_file_or_one_with_a_gap() {
    let folder = topology(
        &format!("{FILE}, zone: Europe/Berlin"),
        "last: { from: a, use: delta, with: { field: n } }",
    );
    for readings in ["03:00=4 02:00=3 02:00=2 01:00=1", "02:00=1 02:15=2 02:15=3 02:30=4"] {
        let rows =
            folder.write("in.csv", HEADER.to_owned() + &rows("a", readings).concat()).run(&[]).json_lines();
        assert_eq!(column(&rows, "n"), json!([1, 2, 3, 4]), "{readings}");
    }
}

#[test]
fn so_is_a_live_streams_and_across_a_restart() {
    for readings in [ONE_AFTER_THE_OTHER, INTERLEAVED] {
        let (live, csv) = (in_berlin(LIVE), HEADER.to_owned() + &rows("a", readings).concat());
        let mut run = live.start(&[]);
        run.send(&csv);
        assert_four_hours(&run.finish().succeeded().json_lines(), "a");
        for source in [FILE, "file: in.csv, order: file"] {
            let resumed = in_berlin(source).write("in.csv", &csv).in_legs(&["run", "topology.yaml"], &[3, 4]);
            assert_four_hours(&resumed.json_lines(), "a");
        }
    }
}
