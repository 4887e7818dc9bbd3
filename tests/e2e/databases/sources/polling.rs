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
fn a_device_that_is_a_day_behind_loses_no_row_and_only_a_changed_row_comes_again() {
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
                database.run(&format!(
                    "UPDATE {} SET value = CASE n WHEN 4 THEN 7 ELSE value END",
                    database.qualified("readings")
                ));
            }
            _ => database.add("readings", &[Reading { value: Some(7.0), ..readings(4..5).remove(0) }]),
        }
        database.add("readings", &[&slow(91)[..], &readings(92..93)].concat());
        let mut run = folder.start(&["--state", "state"]);
        assert_eq!(numbers(&mut run, 3), [4, 91, 92], "{system:?}");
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
fn an_update_comes_though_it_takes_the_time_of_another_row_or_keeps_its_own() {
    let database = Database::shared(System::Postgres, "latest");
    database.run(
        "CREATE TABLE latest.t (dev text PRIMARY KEY, n int, at timestamptz(0));
         INSERT INTO latest.t VALUES ('a', 1, '2026-01-01 00:00:05Z'), ('b', 2, '2026-01-01 00:00:00Z')",
    );
    let source = database.connector("t", "poll: 10ms");
    let folder = printing(&format!("{source}, fields: {{ dev: text, n: int, at: time }}, time: at"));
    let mut run = folder.start(&[]);
    assert_eq!(numbers(&mut run, 2), [1, 2]);
    database.run("UPDATE latest.t SET n = n + 2, at = at + interval '5s'");
    assert_eq!(numbers(&mut run, 2), [3, 4]);
    database.run("UPDATE latest.t SET n = 5 WHERE dev = 'a'");
    assert_eq!(numbers(&mut run, 1), [5]);
    assert_eq!(run.stop().succeeded().stdout, "");
}

#[test]
fn a_field_that_is_added_to_a_point_comes() {
    let database = Database::shared(System::Influx, "halves");
    database.write(&format!("two,id=a temp=2 {START}000000\ntwo,id=b hum=1 1"));
    let source = database.connector("two", "poll: 10ms");
    let folder = printing(&format!("{source}, fields: {{ id: text, temp: float, hum: float }}"));
    let mut run = folder.start(&[]);
    assert_eq!(run.row()["id"], "b");
    assert_eq!(run.row()["hum"], json!(null));
    database.write(&format!("two,id=a hum=2.5 {START}000000"));
    assert_eq!(run.row()["hum"], 2.5);
    assert_eq!(run.stop().succeeded().stdout, "");
}

/// Inserts the rows `(id, n, t)` whose ids lie in the range, with `n` so much greater.
fn insert(table: &str, Range { start, end }: Range<i64>, more: i64) -> String {
    format!(
        "WITH RECURSIVE s (id) AS (SELECT {start} UNION ALL SELECT id + 1 FROM s WHERE id + 1 < {end}) \
         INSERT INTO {table} (id, n, t) SELECT id, id + {more}, {START} + id FROM s"
    )
}

#[test]
fn deleting_old_rows_hides_no_late_row_and_repeats_none_silently() {
    for (system, order) in [(System::Postgres, "cursor: id"), (System::Postgres, ""), (System::Sqlite, "")] {
        let database =
            Database::shared(system, if order.is_empty() { "kept_by_time" } else { "kept_by_cursor" });
        let table = database.qualified("t");
        database.run(&format!("CREATE TABLE {table} (id int PRIMARY KEY, n int, t bigint, note text)"));
        database.run(&insert(&table, 0..MANY, 0));
        let time = if order.is_empty() { ", time: t" } else { "" };
        let folder =
            printing(&format!("{}, fields: {{ n: int, t: time }}{time}", database.connector("t", order)));
        let after = |changes: &[String], expected: Range<i64>| {
            for change in changes {
                database.run(change);
            }
            let outcome = folder.run(&["--state", "state"]).succeeded();
            let numbers = sorted_numbers(&outcome.json_lines());
            assert!(numbers == Vec::from_iter(expected), "{system:?} {changes:?}: {}", numbers.len());
            outcome
        };
        let delete = |until: i64| format!("DELETE FROM {table} WHERE id < {until}");
        after(&[], 0..MANY);
        // As many as were deleted and at their very times, and then fewer.
        after(&[delete(10), insert(&table, 0..10, 100_000)], 100_000..100_010);
        after(&[insert(&table, MANY..MANY + 1, 0)], MANY..MANY + 1);
        after(&[delete(50), insert(&table, 20..25, 200_000)], 200_020..200_025);

        let update = format!("UPDATE {table} SET note = 'seen' WHERE id BETWEEN 500 AND 5499");
        let outcome =
            after(&[delete(150), update, insert(&table, MANY + 1..MANY + 2, 0)], MANY + 1..MANY + 2);
        assert!(!outcome.stderr.contains("again"), "{}", outcome.stderr);
        if system == System::Postgres {
            let update = format!("UPDATE {table} SET note = 'seen' WHERE id = 170");
            after(&[delete(160), update], 170..171).said("may give 1 row again");
        }
    }
}

#[test]
fn a_polled_table_whose_ids_begin_again_loses_no_row() {
    let database = Database::shared(System::Postgres, "anew");
    let insert = |first, last| format!("INSERT INTO anew.t (n) SELECT generate_series({first}, {last})");
    database.run(&format!("CREATE TABLE anew.t (id serial PRIMARY KEY, n int); {}", insert(0, 19)));
    let folder =
        printing(&format!("{}, fields: {{ n: int }}", database.connector("t", "cursor: id, poll: 10ms")));
    let mut run = folder.start(&[]);
    assert_eq!(numbers(&mut run, 20), Vec::from_iter(0..20));
    database.run(&format!("BEGIN; TRUNCATE anew.t RESTART IDENTITY; {}; COMMIT", insert(20, 29)));
    assert_eq!(numbers(&mut run, 10), Vec::from_iter(20..30));
    assert_eq!(run.stop().succeeded().stdout, "");
}

#[test]
fn a_large_table_whose_ids_begin_again_loses_no_row() {
    for (system, name, relation) in [
        (System::Postgres, "anew_large", "t"),
        (System::Postgres, "anew_view", "v"),
        (System::Sqlite, "", "t"),
    ] {
        let database = Database::shared(system, name);
        let (table, is_postgres) = (database.qualified("t"), system == System::Postgres);
        let id = if is_postgres { "serial" } else { "integer" };
        database.run(&format!("CREATE TABLE {table} (id {id} PRIMARY KEY, n int, t bigint)"));
        database.run(&format!("CREATE VIEW {} AS SELECT * FROM {table}", database.qualified("v")));
        database.run(&insert(&table, 1..MANY + 1, 0));
        let folder =
            printing(&format!("{}, fields: {{ n: int }}", database.connector(relation, "cursor: id")));
        let next_run = || sorted_numbers(&folder.run(&["--state", "state"]).succeeded().json_lines());
        assert_eq!(next_run().len() as i64, MANY);
        database.run(&if is_postgres {
            format!("TRUNCATE {table} RESTART IDENTITY")
        } else {
            format!("DELETE FROM {table}")
        });
        database.run(&insert(&table, 1..11, 100_000));
        assert_eq!(next_run(), Vec::from_iter(100_001..100_011), "{system:?} {name}");
        database.run(&insert(&table, 11..12, 100_000));
        assert_eq!(next_run(), [100_011], "{system:?} {name}");
    }
}

#[test]
fn a_late_row_with_an_old_rowid_comes_among_its_neighbours() {
    let database = Database::shared(System::Sqlite, "");
    database.run("CREATE TABLE t (id integer PRIMARY KEY, n int, t bigint)");
    database.run(&insert("t", 0..MANY, 0));
    database.run("DELETE FROM t WHERE id = 3050");
    let folder = printing(&format!("{}, fields: {{ n: int }}", database.connector("t", "cursor: id")));
    folder.run(&["--state", "state"]).succeeded();
    database.run("DELETE FROM t WHERE id < 200");
    database.run(&insert("t", 3050..3051, 0));
    database.run(&insert("t", MANY..MANY + 1, 0));
    let outcome = folder.run(&["--state", "state"]).succeeded().said("may give 100 rows again");
    assert_eq!(sorted_numbers(&outcome.json_lines()), Vec::from_iter((3000..3101).chain([MANY])));
}

#[test]
fn a_source_that_gets_another_field_repeats_no_row() {
    let database = Database::shared(System::Sqlite, "");
    database.run("CREATE TABLE t (id int, n int, t bigint)");
    let source = database.connector("t", "cursor: id");
    let folder = printing(&format!("{source}, fields: {{ n: int }}"));
    database.run(&insert("t", 0..20, 0));
    assert_eq!(folder.run(&["--state", "state"]).succeeded().json_lines().len(), 20);
    let wider = printing(&format!("{source}, fields: {{ n: int, t: int }}"));
    folder.write("topology.yaml", wider.read("topology.yaml"));
    for n in 20..22 {
        database.run(&insert("t", n..n + 1, 0));
        assert_eq!(sorted_numbers(&folder.run(&["--state", "state"]).succeeded().json_lines()), [n]);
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
