//! Values that are reported on change: `aggregate`'s time-weighted functions, and `resample`.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::harness::{Folder, column, moment, now};

const FILE: &str = "file: in.csv";
const LIVE: &str = "file: '-', format: csv, follow: true";
/// 2024-01-01T00:00:00Z
const NEW_YEAR: i64 = 1_704_067_200;

fn topology(source: &str, nodes: &str) -> Folder {
    Folder::with_topology(&format!(
        "
sources: {{ a: {{ {source}, fields: {{ id: text, n: int, at: time }}, key: id, time: at }} }}
nodes: {{ {nodes} }}
sinks: {{ out: {{ from: last, file: '-', format: json }} }}
"
    ))
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    id: &'static str,
    second: i64,
    value: i64,
}

fn csv(readings: &[Reading]) -> String {
    let row = |it: &Reading| format!("{},{},{}\n", it.id, it.value, NEW_YEAR + it.second);
    "id,n,at\n".to_owned() + &readings.iter().map(row).collect::<String>()
}

#[derive(Clone, Copy, Debug)]
struct Windows {
    size: i64,
    slide: i64,
    max_gap: Option<i64>,
}

/// The seconds at each value, and the changes.
type Summary = (BTreeMap<i64, i64>, usize);

impl Windows {
    fn node(&self) -> String {
        let max_gap = self.max_gap.map(|gap| format!(", max_gap: {gap}s")).unwrap_or_default();
        format!(
            "last: {{ from: a, window: {{ size: {}s, slide: {}s, idle: 1h }}, use: aggregate,
                      with: {{ field: n, functions: [time_mean, integral, time_in, changes], per: 1m{max_gap} }} }}",
            self.size, self.slide
        )
    }

    /// It looks at one second after another. Nothing is known from `end` on.
    fn model(&self, own: &[Reading], end: i64) -> BTreeMap<i64, Summary> {
        let value_at = |second: i64| {
            let last = own.iter().rfind(|it| it.second <= second)?;
            (second < end && self.max_gap.is_none_or(|gap| second < last.second + gap)).then_some(last.value)
        };
        let summary = |start: i64| {
            let (within, mut seconds) = (start..start + self.size, BTreeMap::new());
            within.clone().filter_map(value_at).for_each(|value| *seconds.entry(value).or_default() += 1);
            let changes =
                own.windows(2).filter(|it| within.contains(&it[1].second) && it[0].value != it[1].value);
            let is_reported = !seconds.is_empty() || own.iter().any(|it| within.contains(&it.second));
            is_reported.then(|| (start, (seconds, changes.count())))
        };
        (-self.size / self.slide..=end / self.slide).filter_map(|step| summary(step * self.slide)).collect()
    }
}

fn start_of(row: &Value) -> i64 {
    moment(&row["window_start"]) / 1000 - NEW_YEAR
}

fn summary_of(row: &Value) -> (i64, Summary) {
    let spent: BTreeMap<String, f64> =
        serde_json::from_str(row["n_time_in"].as_str().unwrap_or("{}")).unwrap();
    let seconds: BTreeMap<i64, i64> =
        spent.iter().map(|(value, it)| (value.parse().unwrap(), *it as i64)).collect();
    let (covered, area) =
        seconds.iter().fold((0, 0), |(covered, area), (value, it)| (covered + it, area + value * it));
    if covered > 0 {
        assert!((row["n_time_mean"].as_f64().unwrap() - area as f64 / covered as f64).abs() < 1e-9, "{row}");
        assert!((row["n_integral"].as_f64().unwrap() - area as f64 / 60.0).abs() < 1e-9, "{row}");
    }
    (start_of(row), (seconds, row["n_changes"].as_u64().unwrap() as usize))
}

#[test]
fn the_results_are_those_of_a_model_from_a_file_live_and_across_a_restart() {
    let windows =
        (prop::sample::select(vec![(10, 10), (60, 60), (30, 10), (10, 20)]), prop::option::of(5..90i64))
            .prop_map(|((size, slide), max_gap)| Windows { size, slide, max_gap });
    let steps =
        prop::collection::vec((any::<bool>(), prop_oneof![3 => 1..8i64, 1 => 30..150i64], -1..3i64), 6..40);
    let config = Config { cases: 24, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let checked = runner.run(&(windows, steps), |(windows, steps)| {
        let mut second = 0;
        let mut readings: Vec<Reading> = (steps.iter())
            .map(|(is_a, step, value)| {
                second += step;
                Reading { id: if *is_a { "a" } else { "b" }, second, value: *value }
            })
            .collect();
        // Both devices report at the end, so that the end is the same moment for each.
        let end = second + 1;
        readings.extend(["a", "b"].map(|id| Reading { id, second: end, value: 0 }));

        let (file, live) = (topology(FILE, &windows.node()), topology(LIVE, &windows.node()));
        file.write("in.csv", csv(&readings));
        let mut run = live.start(&[]);
        run.send(&csv(&readings));
        let outcomes = [
            ("file", file.run(&[])),
            ("restart", file.in_legs(&["run", "topology.yaml"], &[2, readings.len() / 2])),
            ("live", run.finish()),
        ];
        for (way, outcome) in outcomes {
            // On a live stream the last values stand until the run ends, whenever that is.
            let is_known = |start: i64| way != "live" || start + windows.size <= end;
            let rows = outcome.succeeded().json_lines();
            for id in ["a", "b"] {
                let own: Vec<Reading> = readings.iter().filter(|it| it.id == id).copied().collect();
                let actual =
                    rows.iter().filter(|row| row["id"] == id && is_known(start_of(row))).map(summary_of);
                let expected = windows.model(&own, end).into_iter().filter(|(start, _)| is_known(*start));
                let (actual, expected) = (Vec::from_iter(actual), Vec::from_iter(expected));
                prop_assert_eq!(actual, expected, "{}, {}", way, id);
            }
        }
        Ok(())
    });
    checked.unwrap();
}

fn one_device(values: &[(i64, i64)]) -> String {
    csv(&Vec::from_iter(values.iter().map(|&(minute, value)| Reading {
        id: "a",
        second: minute * 60,
        value,
    })))
}

#[test]
fn a_heaters_power_stands_through_an_hour_without_a_row() {
    let folder = topology(
        FILE,
        "last: { from: a, window: { size: 1h }, use: aggregate, with: { field: n, functions: [time_mean, integral, count], per: 1h } }",
    );
    folder.write(
        "in.csv",
        one_device(&[(0, 0), (50, 2000), (52, 2010), (54, 1990), (56, 2000), (150, 0), (180, 0)]),
    );
    let rows = folder.run(&[]).succeeded().json_lines();
    assert_eq!(column(&rows[..3], "n_count"), json!([5, 0, 1]));
    for (row, watts) in rows.iter().zip([1000.0 / 3.0, 2000.0, 1000.0]) {
        assert!(
            ["n_time_mean", "n_integral"].iter().all(|it| (row[it].as_f64().unwrap() - watts).abs() < 1e-9),
            "{row}"
        );
    }
}

/// Three results after the one reading of a live device, which is then quiet.
fn quiet_device(node: &str) -> Vec<Value> {
    let folder = topology(LIVE, &format!("last: {{ from: a, {node} }}"));
    let mut run = folder.start(&[]);
    run.send(&format!("id,n,at\na,7,{}\n", now()));
    (0..3).map(|_| run.row()).collect()
}

#[test]
fn a_quiet_live_device_is_reported_on_time() {
    let windows =
        quiet_device("window: { size: 300ms }, use: aggregate, with: { field: n, functions: [time_mean] }");
    assert_eq!(column(&windows, "n_time_mean"), json!([7.0, 7.0, 7.0]));
    assert_eq!(moment(&windows[2]["window_end"]) - moment(&windows[0]["window_end"]), 600);

    let steps = quiet_device("use: resample, with: { fields: [n], every: 300ms }");
    assert_eq!(column(&steps, "n"), json!([7, 7, 7]));
    assert_eq!(moment(&steps[2]["at"]) - moment(&steps[0]["at"]), 600);
}

#[test]
fn one_delayed_reading_does_not_set_a_quiet_devices_results_back() {
    let nodes = [
        (
            "window: { size: 1s }, use: aggregate, with: { field: n, functions: [time_mean] }",
            "window_end",
            "n_time_mean",
        ),
        ("use: resample, with: { fields: [n], every: 1s }", "at", "n"),
    ];
    let runs = nodes.map(|(node, time, value)| {
        let (folder, start) = (topology(LIVE, &format!("last: {{ from: a, {node} }}")), now());
        let mut run = folder.start(&[]);
        run.send(&format!("id,n,at\na,7,{start}\nb,7,{start}\n"));
        (folder, run, start, time, value)
    });
    for (_folder, mut run, start, time, value) in runs {
        (0..10).for_each(|_| _ = run.row());
        run.send(&format!("a,9,{}\n", start + 1));
        let mut rows = vec![run.row()];
        while rows[rows.len() - 1][value].as_f64() != Some(9.0) {
            rows.push(run.row());
        }
        // The other device shows how far time has come.
        let times: Vec<i64> = rows.iter().map(|row| moment(&row[time])).collect();
        assert!(times.iter().all(|other| other - times[times.len() - 1] <= 3000), "{rows:?}");
    }
}

#[test]
fn resample_keeps_a_quiet_weekend_and_counts_what_max_gap_skips() {
    let run = |max_gap: &str| {
        let folder = topology(
            FILE,
            &format!(
                "steps: {{ from: a, use: resample, with: {{ fields: [n], every: 1s{max_gap} }} }},
                 off: {{ from: steps, use: filter, with: {{ where: n = 0 }} }},
                 last: {{ from: off, window: {{ size: 1d }}, use: aggregate, with: {{ functions: [count] }} }}"
            ),
        );
        let hours = [(0, 1), (18, 0), (54, 1), (72, 1)].map(|(hour, value)| (hour * 60, value));
        folder.write("in.csv", one_device(&hours)).run(&[]).succeeded()
    };
    assert_eq!(column(&run("").json_lines(), "count"), json!([21_600, 86_400, 21_600]));
    assert_eq!(column(&run(", max_gap: 1d").said("1 to .gaps").json_lines(), "count"), json!([1]));
}
