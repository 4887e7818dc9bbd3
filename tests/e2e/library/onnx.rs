//! `onnx` on the models that `tests/fixtures/onnx/make.py` writes.

use std::fs;

use serde_json::{Value, json};

use super::one_node;
use crate::harness::{Folder, Server, WAYS_TO_RUN, assert_same_text, column, post, repository};

fn fixture(name: &str) -> Vec<u8> {
    fs::read(repository().join("tests/fixtures/onnx").join(name)).unwrap()
}

fn folder_with(model: &[u8], mut parameters: Value) -> Folder {
    parameters["model"] = json!("model.onnx");
    parameters["fields"] = parameters.get("fields").cloned().unwrap_or(json!(["a", "b", "c", "d"]));
    let folder = one_node("file: readings.csv, key: id", &format!("use: onnx, with: {parameters}"));
    folder.write("model.onnx", model).write("readings.csv", fixture("readings.csv"));
    folder
}

/// Each model's name, a folder that runs it, and onnxruntime's values for each added field.
fn cases() -> impl Iterator<Item = (String, Folder, Value)> {
    let lines = String::from_utf8(fixture("cases.jsonl")).unwrap();
    let cases: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(cases.len() > 50, "{}", cases.len());
    cases.into_iter().map(|case| {
        let name = case["model"].as_str().unwrap();
        (name.to_owned(), folder_with(&fixture(name), case["with"].clone()), case["expected"].clone())
    })
}

#[test]
fn every_model_gives_what_onnxruntime_does() {
    for (name, folder, expected) in cases() {
        let (rows, expected) = (folder.run(&[]).succeeded().json_lines(), expected.as_object().unwrap());
        let added = rows[0].as_object().unwrap().keys().filter(|field| field.starts_with("prediction"));
        assert_eq!(added.count(), expected.len(), "{name}: {}", rows[0]);
        for (field, expected) in expected {
            let (actual, expected) = (column(&rows, field), expected.as_array().unwrap());
            assert_eq!(rows.len(), expected.len(), "{name}");
            for (row, expected) in expected.iter().enumerate() {
                let actual = &actual[row];
                let is_close = match (actual.as_f64(), expected.as_f64()) {
                    (Some(actual), Some(expected)) => (actual - expected).abs() <= 1e-5,
                    _ => actual == expected,
                };
                assert!(is_close, "{name}: `{field}` in row {row} is {actual}, not {expected}");
            }
        }
    }
}

#[test]
fn results_are_identical_at_any_batch_size_and_across_restarts() {
    for (name, folder, _) in cases() {
        let expected = folder.run(WAYS_TO_RUN[0]).succeeded().stdout;
        for options in [WAYS_TO_RUN[1], WAYS_TO_RUN[3]] {
            let actual = folder.run(options).succeeded().stdout;
            assert_same_text(&expected, &actual, &format!("{name} with {options:?}"));
        }
        let resumed = folder.in_legs(&["run", "topology.yaml"], &[21]);
        assert_same_text(&expected, &resumed.stdout, &format!("{name} with a stop"));
    }
}

#[test]
fn check_says_what_is_wrong_with_a_model() {
    for (name, problem) in [
        ("unknown", "attribute `leak` of `Relu`, operator `Einsum`, operator `LSTM`"),
        ("shapes", "node `dense` (MatMul), given [1, 4] and [3, 2]"),
        ("cycle", "depends on a cycle"),
        ("huge", "shape [100000, 100000, 4] is over the limit"),
        ("index", "index 4 is outside axis 1"),
        ("fixed_batch", "takes 32 rows at once"),
        ("external", "without external data"),
        ("tree_cycle", "one of its trees has a cycle"),
        ("tree_child", "tree 0 has no node 9"),
        ("tree_feature", "tests feature 4, but the input has only 4"),
    ] {
        folder_with(&fixture(&format!("broken/{name}.onnx")), json!({}))
            .check(&[])
            .exited_with(2)
            .said(problem);
    }
}

#[test]
fn check_says_when_a_file_is_no_model() {
    let model = fixture("models/forest.onnx");
    let files: [(&[u8], &str); 4] = [
        (b"", "the file is empty"),
        (b"\x80\x04\x95\x10\x00", "a pickle or joblib file"),
        (b"a,b\n1,2\n", "not an ONNX model"),
        (&model[..model.len() / 2], "truncated"),
    ];
    for (file, problem) in files {
        folder_with(file, json!({})).check(&[]).exited_with(2).said(problem);
    }
}

#[test]
fn check_says_when_the_parameters_do_not_fit_the_model() {
    for (name, parameters, problem) in [
        ("pca", json!({ "fields": ["a", "b", "c"] }), "takes 4 values, but `fields` has 3"),
        ("pca", json!({ "fields": ["a", "b", "c", "site"] }), "field `site` is text"),
        ("pca", json!({ "as": ["x", "y", "z"] }), "`as` has 3 names, but the model gives 2"),
        ("svr", json!({ "as": "a" }), "give it another with `as`"),
        ("flat_window", json!({}), "or set `window: 3`"),
        ("indexing", json!({}), "takes any number of rows; set `window`"),
        ("square", json!({}), "set `layout`"),
        ("torch_autoencoder", json!({ "window": 5 }), "its window is 8 rows"),
        ("torch_autoencoder", json!({ "fields": ["a"] }), "has shape [N, 4, 8], but `fields` has 1"),
    ] {
        folder_with(&fixture(&format!("models/{name}.onnx")), parameters)
            .check(&[])
            .exited_with(2)
            .said(problem);
    }
}

const SCORED: &str = "
sources: { rows: { SOURCE, fields: { a: float, b: float, c: float, d: float } } }
nodes: { scored: { from: rows, use: onnx, with: { model: model.onnx, fields: [a, b, c, d] } } }
sinks: { out: { from: scored, SINK } }
";
const FIRST_READING: &str = "{\"a\": 0.2, \"b\": 0.0, \"c\": -1.4, \"d\": -1.7}\n";
/// What onnxruntime makes of that reading with the models `mlp_identity` and `extra_trees`.
const PREDICTIONS: [f64; 2] = [1.6558108, 0.53440732];

fn is_from_model(row: &Value, model: usize) -> bool {
    (row["prediction"].as_f64().unwrap() - PREDICTIONS[model]).abs() < 1e-5
}

#[test]
fn a_new_file_is_swapped_in_and_a_bad_one_costs_only_an_error() {
    let topology =
        SCORED.replace("SOURCE", "file: '-', format: json").replace("SINK", "file: '-', format: json");
    let (folder, new) = (Folder::with_topology(&topology), fixture("models/extra_trees.onnx"));
    let mut run = folder.write("model.onnx", fixture("models/mlp_identity.onnx")).start(&["--watch"]);
    run.send(FIRST_READING);
    assert!(is_from_model(&run.row(), 0));

    folder.write("model.onnx", &new[..new.len() / 2]);
    run.await_said("model.onnx");
    run.await_said("the old version runs on");
    run.send(FIRST_READING);
    assert!(is_from_model(&run.row(), 0));

    folder.write("model.onnx", &new);
    run.await_said("changed `scored`");
    run.send(FIRST_READING);
    assert!(is_from_model(&run.row(), 1));

    // A file that is named before it exists.
    folder.write("topology.yaml", topology.replace("model.onnx", "next.onnx"));
    run.await_said("the old version runs on");
    folder.write("next.onnx", fixture("models/mlp_identity.onnx"));
    run.await_said("changed `scored`");
    run.send(FIRST_READING);
    assert!(is_from_model(&run.row(), 0));
    run.finish().succeeded();
}

#[test]
fn a_server_swaps_in_a_new_file_and_runs_on_with_a_bad_one() {
    let server = Server::start(&[]);
    let ada = server.user("ada", "editor");
    ada.upload("model.onnx", fixture("models/mlp_identity.onnx"));
    ada.submit("a", &SCORED.replace("SOURCE", "http: { listen: 0 }").replace("SINK", "file: out.jsonl"))
        .succeeded();
    let (port, file) = (server.port_of("rows"), server.workspace_of("ada").join("model.onnx"));

    fs::write(&file, "no model").unwrap();
    server.await_said("ada/a: What it uses has changed, but it goes on as it was");
    post(port, FIRST_READING).unwrap();
    assert!(is_from_model(&ada.await_rows("out.jsonl", 1)[0], 0));

    fs::write(&file, fixture("models/extra_trees.onnx")).unwrap();
    server.await_said("ada/a: What it uses has changed: swapped");
    post(port, FIRST_READING).unwrap();
    assert!(is_from_model(&ada.await_rows("out.jsonl", 2)[1], 1));
}
