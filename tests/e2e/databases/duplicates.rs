//! In InfluxDB and Cassandra a row replaces another with the same tags and time, or the same primary key.

use serde_json::{Value, json};

use super::{FIELDS, START, copy_state, printing, receiving, send, writing};
use crate::harness::{Database, Folder, Reading, Server, Service, System, column, now, wait_until};

const BOTH: [System; 2] = [System::Influx, System::Cassandra];

/// One device's, at ten times in turn.
fn crowded(numbers: impl Iterator<Item = i64>) -> Vec<Value> {
    let reading =
        |(turn, n): (usize, i64)| Reading { id: "a", at: START + turn as i64 % 10 * 1000, value: None, n };
    numbers.enumerate().map(reading).map(|it| it.json()).collect()
}

#[test]
fn points_with_equal_tags_and_times_stay_apart_and_a_second_run_corrects_them() {
    let database = Database::shared(System::Influx, "crowded");
    // Unsorted, so that equal times are not next to each other.
    let (fields, sink) =
        ("fields: { id: text, n: int, timestamp: time }, key: id", database.connector("kept", ""));
    writing(fields, &sink, &crowded(0..100)).run(&["--batch-rows", "7"]).succeeded();
    let stored = printing(&format!("{sink}, {FIELDS}").replace("value: float, ", ""))
        .run(&[])
        .succeeded()
        .json_lines();
    assert_eq!(column(&stored, "n"), Value::from_iter((0..100).map(|at| at % 10 * 10 + at / 10)));
    assert_eq!(
        column(&stored[..2], "timestamp"),
        json!(["2024-01-01T00:00:00Z", "2024-01-01T00:00:00.000000001Z"])
    );
    writing(fields, &sink, &crowded(1000..1100)).run(&[]).succeeded();
    assert_eq!(database.numbers("kept"), Vec::from_iter(1000..1100));

    writing(fields, &database.connector("replaced", "duplicates: replace"), &crowded(0..12_000))
        .run(&[])
        .succeeded();
    assert_eq!(database.numbers("replaced"), Vec::from_iter(11_990..12_000));
}

#[test]
fn a_point_that_was_moved_takes_no_other_points_time() {
    let database = Database::shared(System::Influx, "dense");
    let rows = Vec::from_iter(
        (0..6000).map(|n| json!({ "n": n, "t": format!("2024-01-01T00:00:00.{:09}Z", n / 3) })),
    );
    writing("fields: { n: int, t: time }, time: t", &database.connector("readings", ""), &rows)
        .run(&[])
        .succeeded();
    assert_eq!(database.numbers("readings"), Vec::from_iter(0..6000));
}

#[test]
fn equal_rows_stay_apart_through_restarts_and_a_repeat_adds_none() {
    // Each row is there twice, and so many share a time that they fill more than a bookmark's page.
    let (rows, twice) =
        (crowded((0..3000).map(|turn| turn / 20 * 10 + turn % 10)), Vec::from_iter((0..3000).map(|n| n / 2)));
    for system in BOTH {
        let database = Database::shared(system, "repeated");
        for (table, fields) in [("timed", FIELDS), ("untimed", "fields: { id: text, n: int }, key: id")] {
            let folder = writing(fields, &database.connector(table, ""), &rows);
            folder.run(&["--state", "state", "--stop-after", "1651"]).succeeded();
            copy_state(&folder);
            folder.run(&["--state", "state"]).succeeded();
            folder.run(&["--state", "older", "--batch-rows", "100"]).succeeded().said("Resuming");
            assert!(database.numbers(table) == twice, "{system:?} {table}");
            if table == "timed" {
                folder.run(&["--state", "state", "--reset", "in"]).succeeded();
                assert!(database.numbers(table) == twice, "{system:?} after a reset");
            }
        }
    }
}

#[test]
fn rows_that_were_held_at_a_stop_replace_none_that_were_written() {
    let service = Service::start("influxdb", &[]);
    let database = Database::on(System::Influx, Some(&service), "held");
    let (folder, rows) = (receiving(FIELDS, &database.connector("readings", "")), crowded(0..40));
    let options = ["--state", "state", "--checkpoint-every", "1h"];
    let mut run = folder.start(&options);
    let port = run.listening_port();
    send(port, rows[..20].to_vec());
    wait_until("the first rows are in", || database.numbers("readings").len() == 20);
    service.stop();
    send(port, rows[20..].to_vec());
    run.await_said("keeps trying");
    run.stop().succeeded();
    service.start_again();
    let run = folder.start(&options);
    wait_until("the last row is in", || database.numbers("readings").contains(&39));
    run.stop().succeeded();
    assert_eq!(database.numbers("readings"), Vec::from_iter(0..40));
}

#[test]
fn the_results_of_one_row_stay_apart() {
    for system in BOTH {
        let database = Database::shared(system, "forked");
        let folder = Folder::with_topology(&format!(
            "sources: {{ in: {{ file: rows.csv, fields: {{ n: int }} }} }}\n\
             nodes: {{ copy: {{ from: in, use: pass }} }}\n\
             sinks: {{ out: {{ from: [in, copy], {} }} }}",
            database.connector("readings", "")
        ));
        folder.write("rows.csv", "n\n1\n2\n3\n").run(&[]).succeeded();
        assert_eq!(database.numbers("readings"), [1, 1, 2, 2, 3, 3], "{system:?}");
    }
}

#[test]
fn rows_without_a_time_stay_apart_through_a_named_destination() {
    let server = Server::start(&[]);
    let (admin, started) = (server.admin(), now());
    admin.upload("in.jsonl", "{\"id\":\"a\",\"n\":1}\n{\"id\":\"b\",\"n\":1}\n".repeat(10));
    for (system, name) in BOTH.into_iter().zip(["points", "rows"]) {
        let database = Database::shared(system, "named");
        admin.define("destination", name, &database.connector("readings", "")).succeeded();
        let topology = format!(
            "{{ sources: {{ in: {{ file: in.jsonl, key: id }} }}, sinks: {{ out: {{ from: in, destination: {name} }} }} }}"
        );
        admin.submit(name, &topology).succeeded();
        admin.await_state(name, "finished");
        assert_eq!(database.numbers("readings"), [1; 20], "{system:?}");
        if system == System::Influx {
            let first = database.run("SELECT first(n) FROM named..readings")[0][0].as_i64().unwrap();
            assert!(first / 1_000_000 >= started, "{first}");
        }
    }
}
