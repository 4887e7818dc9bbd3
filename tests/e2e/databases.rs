//! SQLite, PostgreSQL, InfluxDB and Cassandra, as sources and as sinks.

mod access;
mod cassandra;
mod duplicates;
mod influxdb;
mod influxdb3;
mod pushdown;
mod sinks;
mod sources;
mod sql;

use std::ops::Range;

use serde_json::Value;

use crate::harness::{Folder, Live, Reading, post};

pub const FIELDS: &str =
    "fields: { id: text, value: float, n: int, timestamp: time }, key: id, time: timestamp";

/// 2024-01-01.
pub const START: i64 = 1_704_067_200_000;

/// Three devices report in each second.
pub fn readings(numbers: Range<i64>) -> Vec<Reading> {
    let value = |n: i64| (n % 11 != 0).then(|| (n * 37 % 1000) as f64 / 10.0 - 20.0);
    numbers
        .map(|n| Reading {
            id: ["a", "b", "c"][n as usize % 3],
            at: START + n / 3 * 1000,
            value: value(n),
            n,
        })
        .collect()
}

fn printing(source: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ {source} }} }}\nsinks: {{ out: {{ from: in, file: '-', format: json }} }}"
    ))
}

/// From `rows.jsonl`, with the refused rows on standard output.
fn writing(fields: &str, sink: &str, rows: &[Value]) -> Folder {
    let folder = Folder::with_topology(&format!(
        "sources: {{ in: {{ file: rows.jsonl, {fields} }} }}\n\
         sinks:\n  out: {{ from: in, {sink} }}\n  refused: {{ from: out.errors, file: '-', format: json }}"
    ));
    folder.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    folder
}

/// From HTTP, with the refused rows on standard output.
fn receiving(fields: &str, sink: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ in: {{ http: {{ listen: 0 }}, {fields} }} }}\n\
         sinks:\n  out: {{ from: in, {sink} }}\n  refused: {{ from: out.errors, file: '-', format: json }}"
    ))
}

#[track_caller]
fn send(port: u16, rows: impl IntoIterator<Item = Value>) {
    assert_eq!(post(port, &Value::from_iter(rows).to_string()), Some(202));
}

/// Until the sink has connected, and so has made its table.
fn await_connection(run: &mut Live) {
    if !run.said_so_far().contains("is writing to") {
        run.await_said("is writing to");
    }
}

/// Going on from the copy is like going on after a crash: all that was written since is written again.
fn copy_state(folder: &Folder) {
    folder.shell("cp -r state older").succeeded();
}

pub fn sorted_numbers(rows: &[Value]) -> Vec<i64> {
    let mut numbers: Vec<i64> = rows.iter().map(|row| row["n"].as_i64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}
