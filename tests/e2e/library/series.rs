//! Made-up readings, and a way to run one node over several series of them, each as a key.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fmt::Write;

use serde_json::Value;

use super::one_node;
use crate::harness::{Folder, WAYS_TO_RUN, assert_same_text};

/// Midnight before a Monday.
pub const START: usize = 1_767_571_200;

pub struct Noise(pub u64);

impl Noise {
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
    }

    /// `reading` gets each row's number, and normal noise.
    pub fn series(&mut self, rows: usize, mut reading: impl FnMut(usize, f64) -> f64) -> Vec<f64> {
        (0..rows).map(|row| reading(row, self.normal())).collect()
    }

    /// With a sigma of 1, and a correlation of 0.9 from row to row.
    pub fn correlated(&mut self, rows: usize) -> Vec<f64> {
        let mut last = 0.0;
        self.series(rows, |_, noise| {
            last = 0.9 * last + 0.436 * noise;
            last
        })
    }
}

pub fn wave(row: usize, period: usize) -> f64 {
    (TAU * row as f64 / period as f64).sin()
}

pub fn during(row: usize, rows: std::ops::Range<usize>) -> f64 {
    f64::from(rows.contains(&row))
}

/// Each key has a column for each field. NaN is a null.
pub fn folder_of(node: &str, fields: &[&str], seconds: usize, keys: &[(&str, Vec<Vec<f64>>)]) -> Folder {
    let types: String = fields.iter().map(|field| format!(", {field}: float")).collect();
    let source = format!(
        "file: in.csv, key: id, time: at, fields: {{ id: text, at: {{ type: time, unit: s }}{types} }}"
    );
    let mut csv = format!("id,at,{}\n", fields.join(","));
    for row in 0..keys[0].1[0].len() {
        for (key, columns) in keys {
            let cell = |column: &Vec<f64>| {
                if column[row].is_nan() { ",".into() } else { format!(",{:e}", column[row]) }
            };
            writeln!(csv, "{key},{}{}", START + row * seconds, columns.iter().map(cell).collect::<String>())
                .unwrap();
        }
    }
    let folder = one_node(&source, node);
    folder.write("in.csv", csv);
    folder
}

pub fn rows_by_key(folder: &Folder) -> BTreeMap<String, Vec<Value>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for row in folder.run(&[]).succeeded().json_lines() {
        keys.entry(row["id"].as_str().unwrap().to_owned()).or_default().push(row);
    }
    keys
}

/// The same, for series of the one field `x`.
pub fn folder_of_x(node: &str, seconds: usize, keys: &[(&str, Vec<f64>)]) -> Folder {
    let keys: Vec<_> = keys.iter().map(|(key, series)| (*key, vec![series.clone()])).collect();
    folder_of(node, &["x"], seconds, &keys)
}

/// The rows in which a detector's field is 1, each with its reason.
pub fn signals<'a>(rows: &'a [Value], name: &str) -> Vec<(usize, &'a str)> {
    let reason = |row: &'a Value| row[format!("{name}_reason")].as_str().unwrap();
    rows.iter().enumerate().filter(|(_, row)| row[name] == 1).map(|(at, row)| (at, reason(row))).collect()
}

/// `legs` are the numbers of rows after which the run stops and starts again.
pub fn assert_repeatable(folder: &Folder, legs: &[usize]) {
    let expected = folder.run(&[]).succeeded().stdout;
    assert_same_text(&expected, &folder.run(WAYS_TO_RUN[3]).succeeded().stdout, "in other batches");
    assert_same_text(&expected, &folder.in_legs(&["run", "topology.yaml"], legs).stdout, "with stops");
}
