//! What only SQLite and PostgreSQL have: queries, cursors and transactions.

mod connecting;
mod outages;

use serde_json::json;

use super::{FIELDS, printing, readings, sorted_numbers, writing};
use crate::harness::{Database, Folder, System, column, wait_until};

const BOTH: [System; 2] = [System::Sqlite, System::Postgres];

#[test]
fn a_cursor_is_polled_through_ties_and_restarts() {
    for system in BOTH {
        let database = Database::shared(system, "cursors");
        database.create("readings", &readings(0..4));
        let query = format!("SELECT n, n / 3 AS tens FROM {} -- all of them", database.qualified("readings"));
        let folder = printing(&format!(
            "sql: {{ url: '{}', query: '{query}', cursor: tens, poll: 10ms }}, fields: {{ n: int }}",
            database.address()
        ));
        let mut run = folder.start(&["--state", "state"]);
        assert_eq!(sorted_numbers(&[(); 4].map(|()| run.row())), [0, 1, 2, 3]);
        database.add("readings", &readings(4..5));
        assert_eq!(run.row()["n"], 4);
        run.stop().succeeded();
        database.add("readings", &readings(5..40));
        let mut run = folder.start(&["--state", "state"]);
        assert_eq!(sorted_numbers(&[(); 35].map(|()| run.row())), Vec::from_iter(5..40));
        assert_eq!(run.stop().said("goes on from the cursor `1`").stdout, "");
    }
}

#[test]
fn rows_without_an_order_go_on_by_their_count_unless_they_have_changed() {
    for system in BOTH {
        let database = Database::shared(system, "counted");
        database.create("readings", &readings(0..5));
        let folder = printing(&format!("{}, fields: {{ n: int }}", database.connector("readings", "")));
        folder.run(&["--state", "state"]).succeeded();
        database.add("readings", &readings(5..7));
        assert_eq!(column(&folder.run(&["--state", "state"]).succeeded().json_lines(), "n"), json!([5, 6]));
        database.run(&format!("DELETE FROM {} WHERE n = 1", database.qualified("readings")));
        folder
            .run(&["--state", "state"])
            .exited_with(1)
            .said("not those that it gave before")
            .said("--reset in");
    }
}

#[test]
fn a_query_cannot_write() {
    for (system, query) in [
        (System::Sqlite, "DELETE FROM readings RETURNING n"),
        (System::Sqlite, "SELECT 1 AS n) AS t; DELETE FROM readings; SELECT * FROM (SELECT 1"),
        (System::Postgres, "SELECT nextval(''harmless.numbers'') AS n"),
    ] {
        let database = Database::shared(system, "harmless");
        database.create("readings", &readings(0..2));
        database.run(if system == System::Postgres {
            "CREATE SEQUENCE harmless.numbers"
        } else {
            "SELECT 1"
        });
        printing(&format!(
            "sql: {{ url: '{}', query: '{query}' }}, fields: {{ n: int }}",
            database.address()
        ))
        .run(&[])
        .exited_with(1);
        if system == System::Postgres {
            let query =
                "SELECT 1 AS n) AS t; COMMIT; DELETE FROM harmless.readings; SELECT * FROM (SELECT 1 AS n";
            let source =
                format!("sql: {{ url: '{}', query: '{query}' }}, fields: {{ n: int }}", database.address());
            printing(&source).run(&[]).exited_with(1);
        }
        assert_eq!(database.numbers("readings"), [0, 1]);
    }
}

#[test]
fn a_sqlite_file_gives_its_own_fields_and_can_be_read_and_written_at_once() {
    let database = Database::shared(System::Sqlite, "");
    database.create("readings", &readings(0..30_000));
    database.run("INSERT INTO readings VALUES ('a', '2024-02-01', 'warm', -1)");
    let folder = Folder::new();
    std::fs::copy(database.file(), folder.write("inner/note", "").path("inner/r.db")).unwrap();
    folder.write(
        "inner/topology.yaml",
        "sources: { in: { sql: { url: 'sqlite://r.db', table: readings }, time: timestamp } }\n\
         sinks: { copy: { from: in, sql: { url: r.db, table: copy } } }",
    );
    folder
        .contextor(&["check", "inner/topology.yaml"])
        .succeeded()
        .printed("{ id: text, timestamp: time, value: float, n: int }");
    folder
        .contextor(&["run", "inner/topology.yaml", "--batch-rows", "500"])
        .succeeded()
        .said("`value`: `warm` is not a number");
    std::fs::copy(folder.path("inner/r.db"), database.file()).unwrap();
    assert!(database.numbers("copy") == Vec::from_iter(0..30_000));

    folder.write("topology.yaml", "sources: { in: { sql: { url: inner/r.db, table: copy } } }\nsinks: { out: { from: in, file: inner/r.db, format: csv } }");
    folder.check(&[]).exited_with(2).said("would overwrite");
}

#[test]
fn exactly_once_holds_through_kills_and_refuses_an_older_state() {
    for system in BOTH {
        let database = Database::shared(system, "once");
        let sink = format!("{}, delivery: exactly-once", database.connector("readings", ""));
        let folder = writing(&format!("{FIELDS}, follow: true"), &sink, &[]);
        let (options, mut lines) = (["--state", "state", "--checkpoint-every", "5ms"], String::new());
        for round in 0..8 {
            lines.extend(
                readings(round * 3000..(round + 1) * 3000).iter().map(|it| format!("{}\n", it.json())),
            );
            let mut run = folder.write("rows.jsonl", &lines).start(&options);
            run.await_said("is writing to");
            // Early rounds die at any moment, and later ones just after a commit.
            wait_until("rows come", || round < 3 || database.numbers("readings").len() as i64 > round * 3000);
            run.kill();
            if round == 3 {
                std::process::Command::new("cp")
                    .arg("-r")
                    .args([folder.path("state"), folder.path("older")])
                    .status()
                    .unwrap();
            }
        }
        let mut run = folder.start(&options);
        run.await_said("is writing to");
        wait_until("all are in", || database.numbers("readings").len() >= 24_000);
        run.stop().succeeded();
        folder.run(&["--state", "older"]).exited_with(1).said("holds output from after the checkpoint");
        assert!(database.numbers("readings") == Vec::from_iter(0..24_000), "{system:?}");
    }
}

#[test]
fn a_time_may_be_a_number_a_text_or_a_local_time() {
    for system in BOTH {
        let database = Database::shared(system, "times");
        let table = database.qualified("t");
        database.run(&format!("CREATE TABLE {table} (n int, seconds int, ms bigint, fraction float8, words text, local timestamp)"));
        let row = |n: i64| {
            let at = 1_704_067_200 + n * 86_400;
            format!("({n}, {at}, {at}000, {at}.5, '0{}/01/2024', '2024-01-0{} 01:00:00')", n + 1, n + 1)
        };
        database.run(&format!("INSERT INTO {table} VALUES {}", [3, 0, 2, 1].map(row).join(", ")));
        for time in [
            "from: seconds",
            "from: ms",
            "from: fraction",
            "from: words, format: '%d/%m/%Y'",
            "from: local, zone: Europe/Berlin",
        ] {
            let source = format!(
                "{}, fields: {{ n: int, t: {{ type: time, {time} }} }}, time: t",
                database.connector("t", "since: '2024-01-02'")
            );
            let rows = printing(&source).run(&[]).succeeded().printed("2024-01-02T00:00:00").json_lines();
            assert_eq!(column(&rows, "n"), json!([1, 2, 3]), "{system:?} {time}");
        }
    }
}

#[test]
fn settings_that_cannot_work_are_refused_without_a_connection() {
    for (source, message) in [
        ("sql: { url: 'postgres://h/d', table: t }", "cannot be known without a connection"),
        ("sql: { url: 'mysql://h/d', table: t }, fields: { n: int }", "must begin with one of `postgres`"),
        ("sql: { url: 'postgres://h/d' }, fields: { n: int }", "needs `table` or `query`"),
        (
            "sql: { url: 'postgres://h/d', table: t, poll: 1s }, fields: { n: int }",
            "must know which rows are new",
        ),
        (
            "sql: { url: 'postgres://h/d?sslmod=require', table: t }, fields: { n: int }",
            "Did you mean `sslmode`?",
        ),
        ("sql: { url: 'postgres://h/d?sslmode=on', table: t }, fields: { n: int }", "`verify-full`"),
        ("sql: { url: 'postgres:///d?host=/run/postgresql', table: t }, fields: { n: int }", "Unix socket"),
        ("sql: { url: 'postgres://a,b,c/d?port=1,2', table: t }, fields: { n: int }", "do not fit its hosts"),
        ("sql: { url: 'sqlite::memory:', table: t }", "names no file"),
        ("sql: { url: 'sqlite:none.db', table: t }", "there is no such file"),
        ("sql: { url: topology.yaml, table: t }", "not a database"),
    ] {
        printing(source).check(&[]).exited_with(2).said(message);
    }
}
