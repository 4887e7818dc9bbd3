//! The built-in algorithms, through the binary: against published values, and where the host has a part in them.

mod anomaly;
mod bayes;
mod changepoint;
mod detectors;
mod forecast;
mod multivariate;
mod onnx;
mod parameters;
mod sampling;
mod series;

use serde_json::Value;

use crate::harness::{Folder, public_data};

fn reference(name: &str) -> Value {
    let text = std::fs::read_to_string(public_data(&format!("expected/{name}.json"))).unwrap();
    serde_json::from_str(&text).unwrap()
}

/// The source and the node are the insides of YAML maps. JSON is YAML too, so parameters may come from `json!`.
fn one_node(source: &str, node: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ input: {{ {source} }} }}\n\
         nodes:\n  tested: {{ from: input, {node} }}\n\
         sinks: {{ out: {{ from: tested, file: '-', format: json }} }}\n"
    ))
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (position, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "value {position} is {actual}, not {expected}");
    }
}
