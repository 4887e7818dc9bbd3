//! Answers that a healthy InfluxDB does not give come from a stand-in.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use serde_json::json;

use super::{FIELDS, printing, readings, writing};
use crate::harness::{Database, Service, System, column};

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
