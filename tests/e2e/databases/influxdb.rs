//! Answers that a healthy InfluxDB does not give come from a stand-in.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;

use super::{FIELDS, await_connection, printing, readings, receiving, send, writing};
use crate::harness::{Database, Reading, Service, System, column, now, wait_until};

const ROW: &str = r#"{"name":"m","columns":["time","n"],"values":[[1,1]]"#;

/// It knows the field `n`, and answers a SELECT with this. Also gives the head of each request.
fn stand_in(answer: String) -> (u16, Receiver<String>) {
    let (listener, (sender, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: String = BufReader::new(&stream)
                .lines()
                .map_while(|line| line.ok().filter(|it| !it.is_empty()))
                .collect();
            let body = match &head {
                head if head.contains("FIELD+KEYS") => {
                    r#"{"results":[{"series":[{"values":[["n","integer"]]}]}]}"#
                }
                head if head.contains("TAG+KEYS") => r#"{"results":[{}]}"#,
                _ => &answer,
            };
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}").ok();
            sender.send(head).ok();
        }
    });
    (port, heads)
}

fn source(port: u16, more: &str) -> String {
    format!(
        "influxdb: {{ url: 'http://127.0.0.1:{port}', database: d, measurement: m, {more} }}, fields: {{ n: int }}"
    )
}

#[test]
fn an_answer_that_is_short_or_has_an_error_in_it_fails_the_run() {
    let partial = format!(r#"{{"results":[{{"series":[{ROW}}}],"partial":true}}]}}"#);
    for (answer, message) in [
        (String::new(), "cut short"),
        (partial.clone(), "cut short"),
        (format!(r#"{{"results":[{{"series":[{ROW},"partial":true}}]}}]}}"#), "cut short"),
        (format!(r#"{{"results":[{{"series":[{ROW}"#), "cut short"),
        (
            format!("{partial}\n{}\n", r#"{"results":[{"error":"max-select-point limit exceeded"}]}"#),
            "limit exceeded",
        ),
        (r#"{"error":"out of memory"}"#.into(), "out of memory"),
        ("<html>Sign in</html>".into(), "not one of InfluxDB's"),
    ] {
        let outcome = printing(&source(stand_in(answer).0, "")).run(&[]).exited_with(1).said(message);
        assert!(outcome.json_lines().len() <= 1, "{}", outcome.stdout);
    }
}

#[test]
fn a_token_goes_in_its_header_and_nowhere_else() {
    let (port, heads) = stand_in(format!(r#"{{"results":[{{"series":[{ROW}}}]}}]}}"#));
    let outcome =
        printing(&source(port, "token: s3cr3t==")).run(&["--verbose"]).succeeded().printed(r#"{"n":1}"#);
    let head = heads.recv().unwrap().to_lowercase();
    assert!(head.contains("authorization: token s3cr3t==") && head.matches("s3cr3t").count() == 1, "{head}");
    assert!(!outcome.stderr.contains("s3cr3t"));
}

#[test]
fn a_limit_on_rows_cuts_nothing_off() {
    let service = Service::start("influxdb", &["max-row-limit = 5"]);
    let database = Database::on(System::Influx, Some(&service), "limited");
    database.create("readings", &readings(0..50));
    assert_eq!(
        printing(&format!("{}, {FIELDS}", database.connector("readings", "")))
            .run(&[])
            .succeeded()
            .json_lines()
            .len(),
        50
    );
}

#[test]
fn a_point_of_another_type_is_refused_alone() {
    let database = Database::shared(System::Influx, "typed");
    database.write("readings x=\"text\" 1704067200000000000\n");
    let rows = (0..9)
        .map(|n| json!({ "n": n, "x": (n == 4).then_some(1.5), "t": 1_704_067_201 + n }))
        .collect::<Vec<_>>();
    let outcome =
        writing("fields: { n: int, x: float, t: time }", &database.connector("readings", ""), &rows)
            .run(&[])
            .succeeded();
    assert_eq!(column(&outcome.said("field type conflict").json_lines(), "n"), json!([4]));
    assert_eq!(database.numbers("readings"), [0, 1, 2, 3, 5, 6, 7, 8]);
}

#[test]
fn a_type_that_conflicts_in_every_row_is_no_rows_fault() {
    let database = Database::shared(System::Influx, "mistyped");
    database.write("readings n=\"text\" 1704067200000000000\n");
    let (sink, rows) =
        (database.connector("readings", ""), Vec::from_iter(readings(1..9).iter().map(Reading::json)));
    assert_eq!(
        writing(FIELDS, &sink, &rows).run(&[]).exited_with(1).said("Convert or rename `n`").stdout,
        ""
    );

    // After a row has got in, it is an outage.
    let folder = receiving(FIELDS, &sink);
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    send(port, [json!({ "id": "a", "n": -1, "timestamp": "2020-01-01T00:00:00Z" })]);
    wait_until("another shard has taken a row", || {
        database.run("SELECT n FROM mistyped..readings WHERE time < '2021-01-01T00:00:00Z'") != json!([])
    });
    send(port, rows);
    assert!(run.await_said("keeps trying").contains("field type conflict"));
    database.run("DROP DATABASE mistyped");
    database.run("CREATE DATABASE mistyped");
    wait_until("all are in", || database.numbers("readings").len() == 8);
    assert_eq!(run.stop().succeeded().stdout, "");
}

#[test]
fn points_older_than_the_retention_policy_are_refused_and_a_missing_policy_fails_the_run() {
    let database = Database::shared(System::Influx, "retained");
    database.run("CREATE RETENTION POLICY day ON retained DURATION 1d REPLICATION 1 DEFAULT");
    let mut rows = readings(0..500);
    rows[250].at = now();
    let (fields, rows) =
        ("fields: { id: text, n: int, timestamp: time }", Vec::from_iter(rows.iter().map(Reading::json)));
    let outcome = writing(fields, &database.connector("readings", "tags: [id]"), &rows).run(&[]).succeeded();
    assert_eq!(outcome.said("beyond retention policy").json_lines().len(), 499);
    assert_eq!(database.numbers("readings"), [250]);
    writing(fields, &database.connector("readings", "retention_policy: week"), &rows)
        .run(&[])
        .exited_with(1)
        .said("retention policy not found");
}

#[test]
fn rows_wait_while_the_right_to_write_is_revoked() {
    let service = Service::shared("influxdb");
    let order = |statement: &str| service.ask(&format!("secure run {}", json!(statement)))["rows"].take();
    for statement in [
        "CREATE DATABASE revoked",
        "CREATE USER writer WITH PASSWORD 'pw'",
        "GRANT WRITE ON revoked TO writer",
    ] {
        order(statement);
    }
    let sink = format!(
        "influxdb: {{ url: 'https://127.0.0.1:{}', database: revoked, measurement: m, username: writer, password: pw, tls: {{ ca: '{}' }} }}",
        service.secure_port, service.ca
    );
    let folder = receiving(FIELDS, &sink);
    let mut run = folder.start(&[]);
    let port = run.listening_port();
    await_connection(&mut run);
    for (numbers, revocation, restoration) in [
        (0..5, "REVOKE WRITE ON revoked FROM writer", "GRANT WRITE ON revoked TO writer"),
        (5..9, "SET PASSWORD FOR writer = 'other'", "SET PASSWORD FOR writer = 'pw'"),
    ] {
        order(revocation);
        send(port, readings(numbers).iter().map(Reading::json));
        run.await_said("keeps trying");
        order(restoration);
        run.await_said("is writing to");
    }
    assert_eq!(run.stop().succeeded().stdout, "");
    wait_until("all are in", || order("SELECT count(n) FROM revoked..m")[0][1] == 9);
}

#[test]
fn rows_wait_while_a_server_has_too_many_series() {
    let service = Service::start("influxdb", &["max-series-per-database = 20"]);
    let database = Database::on(System::Influx, Some(&service), "full");
    database.write(&(0..20).map(|id| format!("other,id={id} n=1i\n")).collect::<String>());
    let folder = writing(
        FIELDS,
        &database.connector("readings", ""),
        &Vec::from_iter(readings(0..9).iter().map(Reading::json)),
    );
    let mut run = folder.start(&[]);
    assert!(run.await_said("keeps trying").contains("max-series-per-database"));
    database.run("DROP DATABASE full");
    database.run("CREATE DATABASE full");
    assert_eq!(run.wait().succeeded().stdout, "");
    assert_eq!(database.numbers("readings"), Vec::from_iter(0..9));
}
