//! Rows that are stored out of the order of their cursor or time.

use std::ops::Range;

use serde_json::json;

use crate::databases::{FIELDS, START, printing, readings, sorted_numbers};
use crate::harness::{Database, Live, Reading, System};

fn numbers(run: &mut Live, count: usize) -> Vec<i64> {
    sorted_numbers(&(0..count).map(|_| run.row()).collect::<Vec<_>>())
}

#[test]
fn four_writers_that_commit_out_of_order_lose_no_row_through_restarts() {
    let database = Database::shared(System::Postgres, "writers");
    database
        .run("CREATE TABLE writers.t (n bigserial PRIMARY KEY); CREATE VIEW writers.v AS TABLE writers.t");
    for relation in ["t", "v"] {
        database.run("TRUNCATE writers.t RESTART IDENTITY");
        let folder = printing(&format!(
            "{}, fields: {{ n: int }}",
            database.connector(relation, "cursor: n, poll: 5ms")
        ));
        let (mut rows, mut run) = (Vec::new(), folder.start(&["--state", "state"]));
        // In each round the transaction with the least ids commits last, after the others' rows have been read.
        for round in 0..2 {
            let insert = "INSERT INTO writers.t SELECT FROM generate_series(1, 500)";
            database.run(
                &(0..4)
                    .map(|it| format!("BEGIN; {insert}; PREPARE TRANSACTION 'writer {it}';"))
                    .collect::<String>(),
            );
            for writer in [3, 1, 2, 0] {
                database.run(&format!("COMMIT PREPARED 'writer {writer}'"));
                rows.extend(numbers(&mut run, 500));
                if (round, writer) == (0, 2) {
                    assert_eq!(run.stop().succeeded().stdout, "");
                    run = folder.start(&["--state", "state"]);
                }
            }
        }
        assert_eq!(run.stop().succeeded().stdout, "");
        rows.sort_unstable();
        assert!(rows == Vec::from_iter(1..=4000), "{relation}");
    }
}

#[test]
fn a_device_that_is_a_day_behind_loses_no_row_and_an_update_repeats_none() {
    for system in System::ALL {
        let database = Database::shared(system, "behind");
        let slow = |n: i64| [Reading { id: "slow", at: START - 86_400_000 + n, value: Some(1.5), n }];
        database.create("readings", &readings(0..90));
        let folder = printing(&format!("{}, {FIELDS}", database.connector("readings", "poll: 10ms")));
        let mut run = folder.start(&["--state", "state"]);
        assert_eq!(numbers(&mut run, 90), Vec::from_iter(0..90));
        database.add("readings", &slow(90));
        assert_eq!(run.row()["n"], 90, "{system:?}");
        assert_eq!(run.stop().succeeded().stdout, "");

        match system {
            System::Sqlite | System::Postgres => {
                database.run(&format!("UPDATE {} SET value = 7", database.qualified("readings")));
            }
            _ => database.add("readings", &[Reading { value: Some(7.0), ..readings(4..5).remove(0) }]),
        }
        database.add("readings", &[&slow(91)[..], &readings(92..93)].concat());
        let mut run = folder.start(&["--state", "state"]);
        assert_eq!(numbers(&mut run, 2), [91, 92], "{system:?}");
        assert_eq!(run.stop().succeeded().stdout, "", "{system:?}");
    }
}

/// More rows than a source knows one by one.
const MANY: i64 = 56_000;

#[test]
fn a_large_table_gives_its_late_rows_and_not_its_updates() {
    for (system, order) in [(System::Postgres, "cursor: n"), (System::Postgres, ""), (System::Sqlite, "")] {
        let name = if order.is_empty() { "large_by_time" } else { "large_by_cursor" };
        let database = Database::shared(system, name);
        let table = database.qualified("t");
        if system == System::Postgres {
            database.run(&format!(
                "CREATE TABLE {table} (n int, t bigint, note text) PARTITION BY HASH (n);
                 CREATE TABLE {table}0 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                 CREATE TABLE {table}1 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 1)"
            ));
        } else {
            database.run(&format!("CREATE TABLE {table} (n int, t bigint, note text)"));
        }
        let insert = |Range { start, end }| {
            format!(
                "WITH RECURSIVE s (n) AS (SELECT {start} UNION ALL SELECT n + 1 FROM s WHERE n + 1 < {end}) \
                 INSERT INTO {table} SELECT n, {START} + n / 2, '' FROM s"
            )
        };
        let time = if order.is_empty() { ", time: t" } else { "" };
        let folder =
            printing(&format!("{}, fields: {{ n: int, t: time }}{time}", database.connector("t", order)));
        let next_run = || sorted_numbers(&folder.run(&["--state", "state"]).succeeded().json_lines());
        if system == System::Postgres {
            // A subtransaction's id is in none of the server's snapshots.
            database.run(&format!(
                "BEGIN; SAVEPOINT s; {}; RELEASE s; PREPARE TRANSACTION '{name}'",
                insert(10..21)
            ));
        }
        database.run(&insert(21..MANY));
        assert!(next_run() == Vec::from_iter(21..MANY), "{system:?} {order}");

        database.run(&if system == System::Postgres {
            format!("COMMIT PREPARED '{name}'")
        } else {
            insert(10..21)
        });
        database.run(&insert(0..10));
        assert_eq!(next_run(), Vec::from_iter(0..21), "{system:?} {order}");

        database.run(&format!("UPDATE {table} SET note = 'seen' WHERE n % 7 = 0"));
        database.run(&insert(MANY..MANY + 1));
        assert_eq!(next_run(), [MANY], "{system:?} {order}");
    }
}

#[test]
fn a_sqlite_file_that_is_replaced_is_polled_on() {
    let (database, copy) = (Database::shared(System::Sqlite, ""), Database::shared(System::Sqlite, ""));
    database.create("readings", &readings(0..3));
    copy.create("readings", &readings(0..4));
    let folder = printing(&format!("{}, {FIELDS}", database.connector("readings", "poll: 10ms")));
    let mut run = folder.start(&[]);
    assert_eq!(numbers(&mut run, 3), [0, 1, 2]);
    std::fs::rename(copy.file(), database.file()).unwrap();
    assert_eq!(run.row()["n"], json!(3));
    assert_eq!(run.stop().succeeded().stdout, "");
}

#[test]
fn a_query_waits_for_a_transaction_that_stays_open_while_many_rows_come() {
    let database = Database::shared(System::Postgres, "patient");
    database.run(&format!(
        "CREATE TABLE patient.t (n int); BEGIN; INSERT INTO patient.t VALUES (0); PREPARE TRANSACTION 'patient';
         INSERT INTO patient.t SELECT generate_series(1, {MANY})"
    ));
    let source =
        format!("sql: {{ url: '{}', query: SELECT n FROM patient.t, cursor: n }}", database.address());
    let folder = printing(&format!("{source}, fields: {{ n: int }}"));
    assert_eq!(folder.run(&["--state", "state"]).succeeded().stdout.lines().count() as i64, MANY);
    database.run("COMMIT PREPARED 'patient'");
    assert_eq!(folder.run(&["--state", "state"]).succeeded().json_lines(), [json!({ "n": 0 })]);
}
