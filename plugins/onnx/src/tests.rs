use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::*;

fn fixture(name: &str) -> String {
    format!("{}/../../tests/fixtures/onnx/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn trial(model: &str, mut parameters: Json) -> Trial {
    parameters["model"] = json!(fixture(&format!("models/{model}.onnx")));
    parameters["fields"] = parameters.get("fields").cloned().unwrap_or(json!(["a", "b", "c", "d"]));
    Onnx::trial(parameters)
}

fn rows(range: std::ops::Range<i32>) -> Json {
    range.map(|at| json!({ "a": f64::from(at) / 4.0, "b": at % 3, "c": -0.5, "d": at % 2 == 0 })).collect()
}

/// Plans a model and runs a few rows through it.
fn try_out(file: Vec<u8>, fields: &[&str], window: Option<usize>) -> Result<()> {
    let kind = |name| if name == "site" { Kind::Text } else { Kind::Int };
    let fields = fields.iter().map(|name| (*name, kind(*name))).collect();
    let settings = Settings { fields, window, layout: None };
    let mut model = Model::plan(file, &settings, None)?;
    let size = model.steps * settings.fields.len();
    for odd in [0.5, f64::NAN, 1e300] {
        let input =
            Vec::from_iter((0..9 * size).map(|at| if at % 7 == 0 { odd } else { at as f64 % 5.0 - 2.0 }));
        let mut results = Vec::new();
        model.program.run(&input, &mut results);
        assert_eq!(results.len(), 9 * model.columns.len());
    }
    Ok(())
}

#[test]
fn a_damaged_file_runs_or_is_refused_but_never_panics() {
    let (mut random, mut ran, mut refused) = (Random::from_seed(1), 0, 0);
    for line in fs::read_to_string(fixture("cases.jsonl")).unwrap().lines() {
        let case: Json = line.parse().unwrap();
        let fields = case["with"]["fields"].as_array().unwrap();
        let fields = Vec::from_iter(fields.iter().map(|field| field.as_str().unwrap()));
        let window = case["with"]["window"].as_u64().map(|window| window as usize);
        let intact = fs::read(fixture(case["model"].as_str().unwrap())).unwrap();
        for round in 0..200 {
            let mut file = intact.clone();
            for _ in 0..=round % 2 {
                let at = random.below(file.len() as u64) as usize;
                file[at] =
                    [0, 1, 0x7f, file[at].wrapping_add(1), random.bits() as u8][random.below(5) as usize];
            }
            match catch_unwind(AssertUnwindSafe(|| try_out(file, &fields, window))) {
                Ok(Ok(())) => ran += 1,
                Ok(Err(_)) => refused += 1,
                Err(_) => panic!("{} in round {round}", case["model"]),
            }
        }
    }
    assert!(ran > 1000 && refused > 1000, "{ran} ran, and {refused} were refused");
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused() {
    let file = fs::read(fixture("models/dense_autoencoder.onnx")).unwrap();
    let plan = |length: usize| try_out(file[..length].into(), &["a", "b", "c", "d"], None);
    plan(file.len()).unwrap();
    // The file ends with the version of a set of operators that this model does not use.
    let unused = 2 + file.windows(2).rposition(|pair| pair == [0x10, 11]).unwrap();
    for length in (1..file.len()).filter(|length| *length != unused) {
        assert!(plan(length).unwrap_err().to_string().contains("truncated"), "{length} bytes");
    }
}

#[test]
fn a_small_file_of_many_empty_nodes_is_not_decoded() {
    let (mut file, nodes) = (vec![0x3a], [0x0a, 0].repeat(2_000_000));
    prost::encode_length_delimiter(nodes.len(), &mut file).unwrap();
    let problem = try_out([file, nodes].concat(), &["a"], None).unwrap_err();
    assert!(problem.to_string().contains("MiB to read"), "{problem}");
}

#[test]
fn a_model_takes_over_a_window_of_another_length() {
    let flat = || trial("flat_window", json!({ "window": 3 }));
    let expected = flat().rows(rows(0..9)).column("prediction");
    let state = |range| {
        let readings = |at: i32| [f64::from(at) / 4.0, (at % 3).into(), -0.5, (1 - at % 2).into()];
        Vec::from_iter(std::ops::Range::flat_map(range, readings))
    };
    let after_longer = flat().resuming(state(0..7)).rows(rows(7..9)).column("prediction");
    assert_eq!(after_longer, json!([expected[7], expected[8]]));
    let after_shorter = flat().resuming(state(6..7)).rows(rows(7..9)).column("prediction");
    assert_eq!(after_shorter, json!([null, expected[8]]));
    assert!(expected[8].is_f64());
}

#[test]
fn a_list_names_each_field() {
    let suffixed = trial("pca", json!({ "as": ["pc"] })).rows(rows(0..3));
    let named = trial("pca", json!({ "as": ["x", "y"] })).rows(rows(0..3));
    assert_eq!([named.column("x"), named.column("y")], [suffixed.column("pc_0"), suffixed.column("pc_1")]);
    assert_ne!(named.column("x"), named.column("y"));
}

#[test]
fn an_output_shaped_like_the_input_need_not_be_a_reconstruction() {
    let plain = trial("scalers", json!({ "autoencoder": false })).rows(rows(0..3));
    assert_eq!(
        plain.column("prediction_3"),
        trial("scalers", json!({})).rows(rows(0..3)).column("prediction_d")
    );
    let problems = trial("pca", json!({ "autoencoder": true })).problems(rows(0..1));
    assert!(problems[0].starts_with("autoencoder: an autoencoder has"), "{problems:?}");
}

#[test]
fn inputs_are_matched_by_name_or_else_by_position() {
    let row = json!([{ "a": 2.0, "b": -3.0, "c": 0.5, "d": 1.0, "w": 1.0, "x": -3.0, "y": 2.0, "z": 0.5 }]);
    let run =
        |fields| trial("data_frame", json!({ "fields": fields })).rows(row.clone()).column("prediction_low");
    assert_eq!(run(["a", "b", "c", "d"]), run(["w", "x", "y", "z"]));
    assert_ne!(run(["a", "b", "c", "d"]), run(["y", "w", "z", "x"]));
    let problems = trial("data_frame", json!({ "fields": ["a", "x", "w", "z"] })).problems(row);
    assert!(problems[0].ends_with("list them in the order `d`, `b`, `a`, `c`"), "{problems:?}");
}
