//! `--cluster`: several hosts on one machine, and real Kafka. Each test's topology has a name of its own.

mod changes;
mod failures;
mod feeds;
pub mod pool;
mod refusals;
mod sizes;

use std::ops::Range;

use serde_json::Value;

use crate::harness::{Folder, Live, Service, wait_until};
use crate::kafka::Topic;

const KEYS: i64 = 20;

pub const QUICK: [&str; 3] = [
    "--checkpoint-every=100ms",
    "--cluster-property=session.timeout.ms=3000",
    "--cluster-property=heartbeat.interval.ms=300",
];

pub fn host(folder: &Folder, kafka: &Service, options: &[&str]) -> Live {
    folder.start(&[&["--cluster", &kafka.address], &QUICK[..], options].concat())
}

/// Waits until it has a task of this stage.
#[track_caller]
fn at_work(mut host: Live, stage: &str) -> Live {
    host.await_said(&format!("of `{stage}` runs here"));
    host
}

/// `node` is the one between two topics, which have the topology's name in theirs.
fn between(name: &str, from: &Topic, node: &str, to: &Topic) -> String {
    format!(
        "name: {name}
sources:
  rows: {{ kafka: {{ {} }}, fields: {{ id: text, n: int, x: float }}, key: id }}
nodes:
  work: {{ from: rows, {node} }}
sinks:
  out: {{ from: work, kafka: {{ {}, key: id }} }}",
        from.address(),
        to.address()
    )
}

/// Each key's rows have the `x` 0, 1, 2 and so on.
pub fn publish(topic: &Topic, numbers: Range<i64>) {
    let line = |n| format!("k{0}|{{\"id\":\"k{0}\",\"n\":{n},\"x\":{1}}}\n", n % KEYS, n / KEYS);
    topic.publish(&["-K|"], &numbers.map(line).collect::<String>());
}

/// In the order of their `n`, which must be all from 0 on, once each.
#[track_caller]
fn await_rows(topic: &Topic, count: i64) -> Vec<Value> {
    let mut rows = Vec::new();
    wait_until(&format!("{count} rows are committed"), || {
        rows = topic.rows();
        rows.len() as i64 >= count
    });
    rows.sort_by_key(|row| row["n"].as_i64());
    assert!(rows.iter().map(|row| row["n"].as_i64().unwrap()).eq(0..count), "{} rows", rows.len());
    rows
}

/// For the output of `count`.
#[track_caller]
pub fn await_counted(topic: &Topic, count: i64) {
    for row in await_rows(topic, count) {
        assert_eq!(row["count"], row["n"].as_i64().unwrap() / KEYS + 1, "{row}");
    }
}
