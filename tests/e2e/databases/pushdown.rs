//! A store that sums up gives the windows that its rows would.

use serde_json::Value;

use super::{FIELDS, readings};
use crate::harness::{Database, Folder, Outcome, System};

const SUMMING: &str = "pushdown: the store gives count, sum, min and max";

/// `others` are more sinks.
fn summing(source: &str, node: &str, others: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ {source} }} }}\n\
         nodes: {{ sums: {{ from: in, use: aggregate, {node} }} }}\n\
         sinks: {{ out: {{ from: sums, file: '-', format: json }}, {others} }}"
    ))
}

fn rows_read(outcome: &Outcome) -> u64 {
    let line = outcome.stderr.lines().find(|line| line.starts_with("in ")).unwrap();
    line.split_whitespace().nth(1).unwrap().replace(',', "").parse().unwrap()
}

#[track_caller]
fn assert_alike(a: &Outcome, b: &Outcome, case: &str) {
    let sorted = |outcome: &Outcome| {
        let mut rows = outcome.json_lines();
        rows.sort_by_key(|row| (row["id"].to_string(), row["window_end"].to_string()));
        rows
    };
    let (a, b) = (sorted(a), sorted(b));
    assert!(a.len() == b.len() && a.len() > 1, "{case}: {} and {} rows", a.len(), b.len());
    for (a, b) in a.iter().zip(&b) {
        let is_near = |(name, value): (&String, &Value)| {
            *value == b[name]
                || value.is_f64()
                    && b[name].as_f64().is_some_and(|other| {
                        (value.as_f64().unwrap() - other).abs() < 1e-9 * other.abs().max(1.0)
                    })
        };
        assert!(a.as_object().unwrap().iter().all(is_near), "{case}: {a} and {b}");
    }
}

/// With buckets, and then with rows.
fn both_ways(source: &str, node: &str) -> (Outcome, Outcome) {
    let (pushed, plain) =
        (summing(source, node, ""), summing(source, node, "all: { from: in, file: all.csv }"));
    pushed.check(&[]).succeeded().printed(SUMMING);
    plain.check(&[]).succeeded().printed("the store gives every row, since no single node reads them");
    (pushed.run(&[]).succeeded(), plain.run(&[]).succeeded())
}

#[test]
fn the_answer_is_the_same_either_way() {
    let all = "with: { fields: [value, n], functions: [count, sum, min, max, mean] }";
    for system in System::ALL {
        let database = Database::shared(system, "pushed");
        // In one stretch `value` is null throughout.
        let mut rows = readings(0..9000);
        rows[3000..4500].iter_mut().for_each(|reading| reading.value = None);
        database.create("readings", &rows);
        let source = format!("{}, {FIELDS}", database.connector("readings", "since: '2024-01-01T00:00:07Z'"));
        for node in [
            format!("window: {{ size: 5m, slide: 2m }}, {all}"),
            format!("window: {{ size: 90s, offset: 7s, closed: right, lateness: 0s }}, key: [], {all}"),
            format!(
                "window: {{ since: '2024-01-01T00:10:30Z', every: 5m, until: '2024-01-01T00:41:00Z' }}, {all}"
            ),
            "window: { size: 1m }, with: { field: value, functions: [count, mean] }".into(),
            "window: { size: 2h, zone: Asia/Kathmandu }, with: { field: value, functions: [max] }".into(),
        ] {
            let (pushed, plain) = both_ways(&source, &node);
            assert_alike(&pushed, &plain, &format!("{system:?} {node}"));
            assert!(rows_read(&pushed) * 5 < rows_read(&plain), "{system:?} {node}:\n{}", pushed.stderr);
        }
    }
}

#[test]
fn values_that_a_store_would_sum_up_wrongly_are_read_as_rows() {
    let huge = format!("n = {}", i64::MAX - 5);
    for (system, name, change) in [
        (System::Sqlite, "", "value = 'warm'"),
        (System::Sqlite, "", "timestamp = 'soon'"),
        (System::Sqlite, "", &huge),
        (System::Postgres, "odd", "value = 'NaN'"),
        (System::Postgres, "huge", &huge),
        (System::Cassandra, "huge", &huge),
    ] {
        let database = Database::shared(system, name);
        database.create("readings", &readings(0..900));
        database.run(&format!(
            "UPDATE {} SET {change} WHERE id = 'a' AND timestamp = '2024-01-01T00:02:30Z'",
            database.qualified("readings")
        ));
        let source = format!("{}, {FIELDS}", database.connector("readings", ""));
        let (pushed, plain) = both_ways(
            &source,
            "window: { size: 1m }, with: { fields: [value, n], functions: [count, sum, mean] }",
        );
        assert_alike(&pushed.said("reads rows in place of buckets"), &plain, change);
    }
}

#[test]
fn check_says_why_a_store_gives_rows() {
    let source = format!("sql: {{ url: 'postgres://h/d', table: t }}, {FIELDS}");
    let mean = "window: { size: 1h }, with: { field: value, functions: [mean] }";
    for (source, node, others, reason) in [
        (source.clone(), mean.replace("mean", "mean, std"), "", "`sums` needs the rows themselves"),
        (source.clone(), mean.replace("size: 1h", "gap: 1h"), "", "the windows of `sums` fit no buckets"),
        (source.clone(), mean.into(), "late: { from: sums.late, file: late.csv }", "`sums.late` is read"),
        (
            format!("{source}, missing: -200"),
            mean.into(),
            "",
            "`value` has several columns, a `default` or `missing`",
        ),
        (source.replace("table: t", "table: t, poll: 1s"), mean.into(), "", "it is polled"),
    ] {
        summing(&source, &node, others)
            .check(&[])
            .succeeded()
            .printed(&format!("the store gives every row, since {reason}"));
    }
}

#[test]
fn state_that_came_of_buckets_goes_on_with_rows() {
    let database = Database::shared(System::Sqlite, "");
    database.create("readings", &readings(0..900));
    let source = format!("{}, {FIELDS}", database.connector("readings", ""));
    let node = "window: { size: 1h }, with: { field: n, functions: [count, sum] }";
    let folder = summing(&source, node, "");
    folder.run(&["--state", "state", "--stop-after", "1"]).succeeded();
    folder.write(
        "topology.yaml",
        summing(&source, node, "all: { from: in, file: all.csv }").read("topology.yaml"),
    );
    let rows = folder.run(&["--state", "state"]).succeeded().json_lines();
    assert_eq!(rows.iter().map(|row| row["n_sum"].as_i64().unwrap()).sum::<i64>(), (0..900).sum::<i64>());
}
