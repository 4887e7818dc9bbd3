//! InfluxDB 3 cannot be installed from a package registry, so these tests use a stand-in.

mod stand_in;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::stand_in::StandIn;
use super::{FIELDS, START, printing, writing};
use crate::harness::{Database, Folder, Reading, System, column};

fn through(database: &Database, port: u16, more: &str) -> String {
    database.connector("readings", more).replace(&database.address(), &format!("http://127.0.0.1:{port}"))
}

/// Twelve days, with a row every five minutes. Braces and quotes in a tag must not end a chunk.
fn twelve_days(database: &Database) -> Vec<Reading> {
    let reading =
        |n: i64| Reading { id: ["a", "}\"}{"][n as usize % 2], at: START + n * 300_000, value: Some(1.5), n };
    let readings = Vec::from_iter((0..3456).map(reading));
    database.create("readings", &readings);
    readings
}

#[test]
fn a_read_of_more_files_than_a_query_may_open_gives_every_row_in_order() {
    let database = Database::shared(System::Influx, "sliced");
    let stored = twelve_days(&database);
    let read = |file_limit, more: &str| {
        let (_, port) = StandIn::start(database.service().port, &stored, file_limit);
        printing(&format!("{}, {FIELDS}", through(&database, port, more))).run(&[])
    };
    assert!(read(432, "").succeeded().json_lines() == Vec::from_iter(stored.iter().map(Reading::json)));
    assert_eq!(read(432, "since: '2025-01-01T00:00:00Z'").succeeded().stdout, "");
    read(0, "").exited_with(1).said("exceeding the file limit");
}

#[test]
fn no_bucket_is_cut_where_a_read_is() {
    let database = Database::shared(System::Influx, "summed");
    let (_, port) = StandIn::start(database.service().port, &twelve_days(&database), 432);
    let sums = |port: u16| {
        let folder = Folder::with_topology(&format!(
            "sources: {{ in: {{ {}, {FIELDS} }} }}\n\
             nodes: {{ sums: {{ from: in, use: aggregate, window: {{ size: 7h, offset: 1h }}, with: {{ field: n, functions: [count, sum] }} }} }}\n\
             sinks: {{ out: {{ from: sums, file: '-', format: json }} }}",
            through(&database, port, "")
        ));
        folder.check(&[]).succeeded().printed("the store gives count, sum, min and max");
        let outcome = folder.run(&[]).succeeded();
        assert!(!outcome.stderr.contains("in place of buckets"), "{}", outcome.stderr);
        outcome.json_lines()
    };
    let sliced = sums(port);
    assert!(sliced.len() > 80 && sliced == sums(database.service().port));
}

#[test]
fn bad_points_are_found_without_a_wait_for_each_request() {
    let database = Database::shared(System::Influx, "flushed");
    let (server, port) = StandIn::start(database.service().port, &[], 432);
    let row = |n: i64| json!({ "n": n, "text": if n % 400 == 7 { "unparsable" } else { "fine" }, "t": 1_704_067_200 + n });
    let outcome = writing(
        "fields: { n: int, text: text, t: time }",
        &through(&database, port, ""),
        &Vec::from_iter((0..6000).map(row)),
    )
    .run(&[])
    .succeeded()
    .said("Could not parse entire line");
    assert_eq!(column(&outcome.json_lines(), "n"), Value::from_iter((7..6000).step_by(400)));
    assert!(database.numbers("readings") == Vec::from_iter((0..6000).filter(|n| n % 400 != 7)));
    let flushes = server.flushes.lock().unwrap();
    assert!(BTreeSet::from_iter(flushes.iter()).len() * 4 < flushes.len(), "{flushes:?}");
}

#[test]
fn points_of_another_type_are_found_without_a_search() {
    let database = Database::shared(System::Influx, "conflicting");
    let (server, port) = StandIn::start(database.service().port, &[], 432);
    let rows = Vec::from_iter(
        (0..1000).map(|n| json!({ "n": n, "x": (n % 2 == 1).then_some(1.5), "t": 1_704_067_200 + n })),
    );
    let outcome = writing("fields: { n: int, x: float, t: time }", &through(&database, port, ""), &rows)
        .run(&[])
        .succeeded();
    assert_eq!(
        column(&outcome.said("invalid column type").json_lines(), "n"),
        Value::from_iter((1..1000).step_by(2))
    );
    assert_eq!(database.numbers("readings"), Vec::from_iter((0..1000).step_by(2)));
    assert!(*server.rejections.lock().unwrap() < 10);
}
