use serde_json::{Value, json};

use super::{FIELDS, await_connection, printing, readings, receiving, send, sorted_numbers, writing};
use crate::harness::{Database, Reading, Service, System, column, post, wait_until};

/// It would end a statement, a name or a line if it were pasted into one.
const AWKWARD: &str = "a\"b'; DROP TABLE x, y=z --";

#[test]
fn a_sink_makes_its_table_and_every_type_and_name_comes_back() {
    let fields = format!(
        "fields: {{ id: text, {}: text, n: int, x: float, ok: bool, raw: bytes, at: time, timestamp: time }}, key: id, time: timestamp",
        json!(AWKWARD)
    );
    let rows = [
        json!({ "id": AWKWARD, AWKWARD: "é \\ \"", "n": i64::MAX, "x": 0.1 + 0.2, "ok": true, "raw": "AP8=", "at": "1969-12-31T23:59:59.250Z", "timestamp": "2024-01-01T00:00:00.001Z" }),
        json!({ "id": "b", AWKWARD: null, "n": null, "x": 21.0, "ok": null, "raw": null, "at": null, "timestamp": "2024-01-02T00:00:00Z" }),
    ];
    for system in System::ALL {
        let database = Database::shared(system, "round");
        let table = database.connector(if system == System::Cassandra { "Made" } else { "ma de\"" }, "");
        assert_eq!(writing(&fields, &table, &rows).run(&[]).succeeded().stdout, "", "{system:?}");
        // InfluxDB has no bytes, and keeps them in Base64.
        let fields =
            if system == System::Influx { fields.replace("raw: bytes", "raw: text") } else { fields.clone() };
        assert_eq!(
            printing(&format!("{table}, {fields}")).run(&[]).succeeded().json_lines(),
            rows,
            "{system:?}"
        );
    }
}

#[test]
fn whole_floats_stay_floats_and_rows_without_a_time_or_a_key_stay_apart() {
    for system in System::ALL {
        let database = Database::shared(system, "floats");
        let rows = [
            json!({ "n": 1, "x": 21 }),
            json!({ "n": 1, "x": 21 }),
            json!({ "n": 2, "x": 21.5 }),
            json!({ "n": 3, "x": "22.5" }),
        ];
        let table = database.connector("readings", "");
        writing("fields: { n: int, x: float }", &table, &rows).run(&["--batch-rows", "1"]).succeeded();
        assert_eq!(database.numbers("readings"), [1, 1, 2, 3], "{system:?}");
        let sum = database.run(&format!("SELECT sum(x) FROM {}", database.qualified("readings")));
        assert!(
            sum[0].as_array().unwrap().last().unwrap().to_string().trim_matches('"').starts_with("86"),
            "{sum}"
        );
    }
}

#[test]
fn a_row_that_a_table_refuses_goes_to_errors_and_the_others_get_in() {
    for system in System::ALL {
        let database = Database::shared(system, "strict");
        let mut rows: Vec<Value> = readings(0..100).iter().map(Reading::json).collect();
        match system {
            System::Influx => [7, 60].into_iter().for_each(|row| rows[row]["id"] = json!("two\nlines")),
            _ => [7, 60].into_iter().for_each(|row| rows[row]["id"] = Value::Null),
        }
        match system {
            System::Influx => {}
            System::Cassandra => _ = database.run("CREATE TABLE strict.readings (id text, timestamp timestamp, value float, n int, PRIMARY KEY (id, timestamp))"),
            _ => _ = database.run(&format!("CREATE TABLE {} (ID varchar(5) NOT NULL, timestamp timestamp, value numeric, n int, other int)", database.qualified("readings"))),
        }
        let outcome = writing(FIELDS, &database.connector("readings", ""), &rows)
            .run(&[])
            .succeeded()
            .said("2 rows failed");
        assert_eq!(column(&outcome.json_lines(), "n"), json!([7, 60]), "{system:?}");
        assert_eq!(
            database.numbers("readings"),
            Vec::from_iter((0..100).filter(|n| ![7, 60].contains(n))),
            "{system:?}"
        );

        if system != System::Influx {
            let wider =
                writing(&FIELDS.replace("n: int", "m: int"), &database.connector("readings", ""), &rows);
            wider.run(&[]).exited_with(1).said("has no column `m`");
        }
    }
}

#[test]
fn a_missing_database_fails_a_sink() {
    for system in System::ALL {
        let sink = Database::shared(system, "absent").connector("t", "");
        let sink = sink
            .replace(": absent", ": nowhere")
            .replace("/postgres'", "/nowhere'")
            .replace("readings.db", "nowhere/x.db");
        writing("fields: { n: int }", &sink, &[json!({ "n": 1 })]).run(&[]).exited_with(1).said("nowhere");
    }
}

#[test]
fn rows_wait_while_a_server_is_down() {
    for system in [System::Postgres, System::Influx, System::Cassandra] {
        let service = Service::start(system.service().unwrap(), &[]);
        let database = Database::on(system, Some(&service), "outage");
        let folder = crate::harness::Folder::with_topology(&format!(
            "sources: {{ in: {{ http: {{ listen: 0 }}, {FIELDS} }} }}\nsinks: {{ out: {{ from: in, {} }} }}",
            database.connector("readings", "")
        ));
        let mut run = folder.start(&[]);
        let port = run.listening_port();
        let send = |numbers| {
            assert!(
                post(port, &Value::from_iter(readings(numbers).iter().map(Reading::json)).to_string())
                    .is_some()
            )
        };
        send(0..5);
        wait_until("the first rows are in", || database.numbers("readings").len() == 5);
        service.stop();
        send(5..9);
        run.await_said("keeps trying");
        service.start_again();
        wait_until("all are in", || database.numbers("readings").len() >= 9);
        run.stop().succeeded();
        let rows = printing(&format!("{}, {FIELDS}", database.connector("readings", "")))
            .run(&[])
            .succeeded()
            .json_lines();
        assert_eq!(sorted_numbers(&rows), Vec::from_iter(0..9), "{system:?}");
    }
}

#[test]
fn rows_wait_while_a_database_or_a_column_is_gone() {
    for system in System::ALL {
        let database = Database::shared(system, "dropped");
        let (removal, repair) = match system {
            System::Sqlite => {
                ("ALTER TABLE readings DROP COLUMN value", "ALTER TABLE readings ADD COLUMN value REAL")
            }
            System::Postgres => ("DROP SCHEMA dropped CASCADE", "CREATE SCHEMA dropped"),
            System::Influx => ("DROP DATABASE dropped", "CREATE DATABASE dropped"),
            System::Cassandra => (
                "DROP KEYSPACE dropped",
                "CREATE KEYSPACE dropped WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
            ),
        };
        let folder = receiving(FIELDS, &database.connector("readings", ""));
        let mut run = folder.start(&[]);
        let port = run.listening_port();
        send(port, readings(0..5).iter().map(Reading::json));
        await_connection(&mut run);
        wait_until("the first rows are in", || database.numbers("readings").len() == 5);
        database.run(removal);
        send(port, readings(5..9).iter().map(Reading::json));
        run.await_said("keeps trying");
        database.run(repair);
        run.await_said("is writing to");
        assert_eq!(run.stop().succeeded().stdout, "", "{system:?}");
        assert!(database.numbers("readings").ends_with(&[5, 6, 7, 8]), "{system:?}");
    }
}
