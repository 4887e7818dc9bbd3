//! Windows with `first`, `until` and `punctual`.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::harness::{Folder, column, moment, now, post};

fn at(milliseconds: i64) -> String {
    jiff::Timestamp::from_millisecond(milliseconds).unwrap().to_string()
}

fn counting(source: &str, window: &str, functions: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ {source}, fields: {{ id: text, n: int, t: {{ type: time, unit: ms }} }}, time: t }} }}\n\
         nodes: {{ w: {{ from: in, window: {{ {window} }}, use: aggregate, with: {{ field: n, functions: [{functions}] }} }} }}\n\
         sinks: {{ out: {{ from: w, file: '-', format: json }} }}"
    ))
}

#[test]
fn the_windows_from_first_to_until_are_those_of_a_direct_count() {
    let times = prop::collection::vec(0..200i64, 1..25);
    let case = (times, prop::option::of(1..60i64), 1..25i64, 20..120i64, 0..120i64, any::<[bool; 4]>());
    let config =
        Config { cases: 60, rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(
        &case,
        |(mut times, size, step, first, length, [punctual, right, keeps_rows, in_legs])| {
            times.sort_unstable();
            let until = first + length / step * step;
            let kind = size.map_or(format!("since: '{}', every: {step}ms", at(10)), |size| {
                format!("size: {size}ms, slide: {step}ms")
            });
            let side = if right { "right" } else { "left" };
            let window = format!(
                "{kind}, first: '{}', until: '{}', punctual: {punctual}, closed: {side}",
                at(first),
                at(until)
            );
            let folder =
                counting("file: in.csv", &window, if keeps_rows { "count, median" } else { "count" });
            folder.write(
                "in.csv",
                times.iter().fold("id,n,t\n".into(), |text: String, time| format!("{text}a,1,{time}\n")),
            );
            let rows = match in_legs && times.len() > 2 {
                true => folder.in_legs(&["run", "topology.yaml"], &[times.len() / 2]),
                false => folder.run(&["--batch-rows", "3"]).succeeded(),
            };
            let found: Vec<(i64, i64)> = rows
                .json_lines()
                .iter()
                .map(|row| (moment(&row["window_end"]), row["n_count"].as_i64().unwrap()))
                .collect();

            let count = |start: i64, end: i64| {
                times.iter().filter(|time| (start..end).contains(&(**time - i64::from(right)))).count() as i64
            };
            let ends = (first..=until).step_by(step as usize);
            let expected = ends.filter_map(|end| {
                let whole = count(size.map_or(10, |size| end - size), end);
                let has_rows =
                    if size.is_some() || end == first { whole > 0 } else { count(end - step, end) > 0 };
                let has_passed = end + i64::from(right) <= times[times.len() - 1];
                (has_rows || punctual && (has_passed || end == first)).then_some((end, whole))
            });
            prop_assert_eq!(found, expected.collect::<Vec<_>>(), "{}", window);
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn a_silent_key_and_a_fast_one_go_by_the_streams_clock() {
    let first = now() + 1000;
    let window = format!(
        "since: '{}', every: 300ms, first: '{}', punctual: true, idle: 100ms",
        at(first - 60_000),
        at(first)
    );
    let folder = counting("http: { listen: 0 }, key: id", &window, "count");
    let mut run = folder.start(&[]);
    let rows = json!([{ "id": "slow", "n": 1, "t": first - 50_000 }, { "id": "fast", "n": 1, "t": first - 1 }, { "id": "fast", "n": 1, "t": first + 1_000_000 }]);
    post(run.listening_port(), &rows.to_string());
    for _ in 0..4 {
        let pair = [run.row(), run.row()];
        assert!(
            pair.iter().all(|row| moment(&row["window_end"]) <= now() && row["n_count"] == 1),
            "{pair:?}"
        );
    }
}

#[test]
fn a_key_that_expires_ends_its_reports() {
    let window = format!("since: '{}', every: 10ms, first: '{}', punctual: true", at(0), at(10));
    let folder = counting("file: in.csv, key: id", &window, "count");
    folder.write("topology.yaml", folder.read("topology.yaml").replace("use:", "state_ttl: 25ms, use:"));
    let rows = folder.write("in.csv", "id,n,t\na,1,1\nb,1,95\n").run(&[]).succeeded().json_lines();
    let ends: Value = rows.iter().map(|row| moment(&row["window_end"])).collect();
    assert_eq!((column(&rows, "id"), ends), (json!(["a", "a", "b"]), json!([10, 20, 100])));
}

#[test]
fn settings_that_do_not_go_together_are_refused() {
    for (window, message) in [
        ("size: 1m, punctual: true", "`punctual` goes with `first`"),
        ("count: 5, first: 2026-01-01", "`first` goes with `size` or `since`"),
        ("size: 1m, first: 2026-01-01, offset: 1s", "`offset` goes only without `first`"),
        ("size: 1mo, first: 2026-01-01", "steps of a fixed length"),
        ("size: 1m, first: 2026-01-02, until: 2026-01-01", "`until` cannot come before `first`"),
        ("since: 2026-01-02, every: 1m, first: 2026-01-01", "`first` must come after `since`"),
    ] {
        counting("http: { listen: 0 }", window, "count").check(&[]).exited_with(2).said(message);
    }
}
