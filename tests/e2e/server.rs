//! `contextor serve`, through its API and the commands that are its clients.

mod access;
mod accounts;
mod calls;
mod confinement;
mod dead_letters;
mod durability;
mod editing;
mod editors;
mod life;
mod limits;
mod losses;
mod named;
mod observing;
mod plugins;
mod stores;

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::{Service, post};

/// Numbers each key's rows. It takes them on a port of its own.
const COUNTING: &str = "
sources:
  rows: { http: { listen: 0 }, fields: { id: text, n: int }, key: id }
nodes:
  seen: { from: rows, use: count }
sinks:
  out: { from: seen, file: out.jsonl }
";

/// It can be planned, but not started.
fn too_large(topology: &str) -> String {
    topology.replace("from: rows", "from: { node: rows, buffer: { size: 100000000 } }")
}

fn rows(numbers: Range<i64>) -> String {
    numbers.map(|n| format!("{{\"id\":\"k{}\",\"n\":{n}}}\n", n % 7)).collect()
}

#[track_caller]
fn send(port: u16, numbers: Range<i64>) {
    let rows = format!("[{}]", rows(numbers).trim_end().replace('\n', ","));
    assert!(post(port, &rows).is_some_and(|status| status / 100 == 2));
}

#[track_caller]
fn publish(broker: &Service, topic: &str, numbers: Range<i64>) {
    let mut command = Command::new("mosquitto_pub");
    command.args(["-h", "127.0.0.1", "-p", &broker.port.to_string(), "-t", topic, "-q", "1", "-l"]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(rows(numbers).as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

fn mqtt(broker: &Service, topic: &str) -> String {
    format!("mqtt: {{ url: 'mqtt://127.0.0.1:{}', topic: {topic} }}", broker.port)
}

fn numbers(rows: &[Value]) -> Vec<i64> {
    rows.iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

/// Each key's count has gone up by one with each of its rows.
#[track_caller]
fn assert_counted(rows: &[Value]) {
    let mut counts = std::collections::HashMap::new();
    for row in rows {
        let count = counts.entry(row["id"].as_str().unwrap()).and_modify(|count| *count += 1).or_insert(1);
        assert_eq!(row["count"], *count, "{row}");
    }
}
