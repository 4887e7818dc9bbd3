use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::{FILE, HEADER, NEW_YEAR, YEAR_2099, readings, topology};
use crate::built_ins::{folder_with_readings, topologies};
use crate::harness::{Folder, WAYS_TO_RUN, assert_same_text, column};

const DELTA: &str = "last: { from: a, use: delta, with: { field: n } }";

/// The same rows as exports list them, by the name of each way.
fn other_orders(rows: &[&str], runner: &mut TestRunner) -> [(&'static str, Vec<String>); 4] {
    let rows: Vec<String> = rows.iter().map(|row| row.to_string()).collect();
    let shuffled = Just(rows.clone()).prop_shuffle().new_tree(runner).unwrap().current();
    let (start, length) = (1..rows.len() / 2, 1..rows.len() / 4).new_tree(runner).unwrap().current();
    let (mut backfilled, mut by_device) = (rows.clone(), rows.clone());
    backfilled[start..start + rows.len() / 2].rotate_left(length);
    by_device.sort_by_key(|row| row.split(',').next().map(String::from));
    let reversed = rows.into_iter().rev().collect();
    [("shuffled", shuffled), ("reversed", reversed), ("backfilled", backfilled), ("by device", by_device)]
}

#[test]
fn the_order_of_a_files_rows_changes_no_built_ins_output() {
    let (folder, mut runner) = (folder_with_readings(), TestRunner::deterministic());
    let files = ["hall.csv", "kitchen.csv"].map(|name| (name, folder.read(name)));
    for (plugin, topology) in topologies() {
        folder.write("topology.yaml", topology);
        let mut variants: BTreeMap<&str, Vec<(&str, String)>> = BTreeMap::new();
        for (name, text) in &files {
            // Rows with equal times keep the file's order, so there are none here.
            let (header, mut rows) = (text.lines().next().unwrap(), Vec::from_iter(text.lines().skip(1)));
            rows.dedup_by_key(|row| row.split(',').nth(2));
            folder.write(name, format!("{header}\n{}\n", rows.join("\n")));
            for (way, rows) in other_orders(&rows, &mut runner) {
                variants.entry(way).or_default().push((name, format!("{header}\n{}\n", rows.join("\n"))));
            }
        }
        let in_order = folder.run(&[]).succeeded();
        assert!(in_order.stdout.lines().count() > 2 && !in_order.stderr.contains("sorted"), "{plugin}");
        for (way, files) in variants {
            files.iter().for_each(|(name, text)| _ = folder.write(name, text));
            let outcome = folder.run(&[]).succeeded().said("sorted by time");
            assert_same_text(&in_order.stdout, &outcome.stdout, &format!("{plugin}, {way}"));
        }
    }
}

#[test]
fn an_alarm_is_raised_in_a_file_that_lists_the_newest_first() {
    let folder = topology(FILE, "last: { from: a, use: alarm, with: { raise: n > 10, for: 30m } }");
    let wind = [5, 12, 12, 13, 12, 12, 6, 5].into_iter().enumerate().map(|(step, n)| (n, step as i64 * 600));
    folder.write("in.csv", HEADER.to_owned() + &readings("buoy", wind.rev()));
    let rows = folder.run(&[]).succeeded().said("8 rows sorted by time").json_lines();
    assert_eq!(column(&rows, "alarm"), json!(["raised", "cleared"]));
    assert_eq!(column(&rows, "at"), json!(["2024-01-01T00:40:00Z", "2024-01-01T01:00:00Z"]));
}

#[test]
fn one_row_dated_2099_makes_no_good_row_late() {
    let hourly = "last: { from: a, window: { size: 1h }, use: aggregate, with: { functions: [count] } }";
    let csv = HEADER.to_owned() + &readings("a", [0, 60, YEAR_2099 - NEW_YEAR, 120, 3780].map(|at| (1, at)));
    for source in [FILE, "file: in.csv, order: file"] {
        let rows = topology(source, hourly).write("in.csv", &csv).run(&[]).succeeded().json_lines();
        assert_eq!(column(&rows, "count"), json!([3, 1, 1]), "{source}");
    }
}

#[test]
fn nor_any_that_a_later_run_reads_or_a_slow_pipe_brings() {
    let first = HEADER.to_owned() + &readings("a", [(1, 0), (2, 10), (99, YEAR_2099 - NEW_YEAR)]);
    let (more, growing) = (readings("a", [(4, 20), (8, 30)]), topology(FILE, DELTA));
    growing.write("in.csv", &first).run(&["--state", "state"]).succeeded().said("1 row rejected");
    let rows = growing.write("in.csv", first.clone() + &more).run(&["--state", "state"]).json_lines();
    assert_eq!(column(&rows, "delta"), json!([2.0, 4.0]));

    let pipe = topology("file: '-', format: csv", DELTA);
    let mut run = pipe.start(&[]);
    run.send(&first);
    assert_eq!([(); 2].map(|()| run.row()["n"].take()), [1, 2]);
    run.send(&more);
    assert_eq!(column(&run.finish().json_lines(), "n"), json!([4, 8, 99]));
}

#[test]
fn rows_are_not_sorted_without_those_that_could_not_be_read() {
    let folder = topology("file: '*.csv.gz'", DELTA);
    for half in [0, 1] {
        let rows = readings("a", (0..20_000).rev().map(|row| (2 * row + half, 2 * row + half)));
        folder.write(&format!("{half}.csv"), HEADER.to_owned() + &rows);
    }
    folder.shell("gzip -k 0.csv 1.csv && truncate -s -1000 1.csv.gz").succeeded();
    assert_eq!(folder.run(&["--state", "state"]).exited_with(1).stdout, "");
    folder.shell("gzip -f 1.csv").succeeded();
    let rows = folder.run(&["--state", "state"]).succeeded().json_lines();
    assert!(rows.len() == 40_000 && rows[1..].iter().all(|row| row["delta"] == 1.0));
}

#[test]
fn rows_with_equal_times_keep_their_order_and_order_file_keeps_all() {
    let csv = HEADER.to_owned() + &readings("a", [(1, 20), (2, 10), (3, 20), (4, 10), (5, 0)]);
    let order = |source: &str| {
        let folder = topology(source, "last: { from: a, use: filter, with: { where: n > 0 } }");
        column(&folder.write("in.csv", &csv).run(&[]).succeeded().json_lines(), "n")
    };
    assert_eq!(order(FILE), json!([5, 2, 4, 1, 3]));
    assert_eq!(order("file: in.csv, order: file"), json!([1, 2, 3, 4, 5]));
}

#[test]
fn several_files_and_a_pipe_are_sorted_as_one() {
    let files = topology("file: '*.csv'", DELTA);
    files.write("1.csv", HEADER.to_owned() + &readings("a", [(1, 0), (4, 20)]));
    files.write("2.csv", HEADER.to_owned() + &readings("a", [(2, 10), (8, 30)]));
    let pipe = topology("file: '-', format: csv", DELTA);
    pipe.write("in.txt", HEADER.to_owned() + &readings("a", [(8, 30), (4, 20), (2, 10), (1, 0)]));
    for outcome in [files.run(&[]), pipe.shell("cat in.txt | contextor run topology.yaml")] {
        assert_eq!(column(&outcome.succeeded().json_lines(), "delta"), json!([null, 1.0, 2.0, 4.0]));
    }
}

#[test]
fn a_run_that_is_stopped_among_its_sorted_rows_goes_on_from_there() {
    let folder = topology(FILE, DELTA);
    let rows = readings("a", (0..300).map(|row| (row * row, (row * 7) % 300)));
    folder.write("in.csv", format!("{HEADER}a,x,0\n{rows}a,y,0\n"));
    let whole = folder.run(&[]).succeeded().said("2 rows rejected").stdout;
    assert_eq!(whole.lines().count(), 300);
    for options in WAYS_TO_RUN {
        assert_same_text(&whole, &folder.run(options).succeeded().stdout, &format!("{options:?}"));
    }
    assert_same_text(&whole, &folder.in_legs(&["run", "topology.yaml"], &[1, 40, 100]).stdout, "in legs");
}

/// Of 100 MB once decoded, which is three times what a sort keeps in memory. The value `n` is dated `n` seconds in.
fn large_file(source: &str, order: impl Iterator<Item = i64>) -> Folder {
    let folder = topology(
        source,
        "change: { from: a, key: [], use: delta, with: { field: n } },
         last: { from: change, window: { size: 1y }, use: aggregate, with: { field: delta, functions: [count, min, max] } }",
    );
    folder.write("in.csv", HEADER.to_owned() + &readings(&"x".repeat(500), order.map(|n| (n, n))));
    folder
}

const LARGE: i64 = 200_000;

#[test]
fn a_file_that_is_larger_than_memory_is_sorted_on_disk() {
    let scattered = large_file(FILE, (0..LARGE).map(|row| row * 7919 % LARGE));
    // Each half is in order, so only a look further on shows that the file is not.
    let halves = large_file(FILE, (0..LARGE).step_by(2).chain((1..LARGE).step_by(2)));
    for folder in [&scattered, &halves] {
        let rows = folder.run(&[]).succeeded().said("200,000 rows sorted").json_lines();
        let summary = ["delta_count", "delta_min", "delta_max"].map(|field| rows[0][field].clone());
        assert_eq!(summary, [json!(LARGE - 1), json!(1.0), json!(1.0)]);
    }
    let no_room = scattered.shell("TMPDIR=missing contextor run topology.yaml");
    no_room.exited_with(1).said("a temporary file in TMPDIR");
}

#[test]
fn disorder_that_shows_too_late_is_treated_as_on_a_live_stream() {
    let folder = large_file(FILE, (0..LARGE - 500).chain([5]).chain(LARGE - 500..LARGE));
    let outcome = folder.run(&[]).succeeded().said("1 row came too late to be sorted").said("1 late");
    assert_eq!(outcome.json_lines()[0]["delta_min"], 1.0);
}

#[test]
fn the_files_of_different_folders_are_different_keys() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: 'logs/**/*.csv', fields: { n: int, origin: { type: text, from: $file } } } }
sinks: { out: { from: a, file: '-', format: json } }
",
    );
    for name in ["logs/north/day.csv", "logs/south/day.csv", "logs/top.csv"] {
        folder.write(name, "n\n1\n");
    }
    let rows = folder.run(&[]).succeeded().json_lines();
    assert_eq!(column(&rows, "origin"), json!(["north/day.csv", "south/day.csv", "top.csv"]));
}
