use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{assert_close, numbers, one_node, reference};
use crate::harness::{column, public_data};

fn run_on_values(table: &Value, plugin: &str, parameters: Value) -> Vec<Value> {
    let folder =
        one_node("file: values.csv, fields: { x: float }", &format!("use: {plugin}, with: {parameters}"));
    let lines: String = numbers(&table["values"]).iter().map(|value| format!("{value}\n")).collect();
    folder.write("values.csv", format!("x\n{lines}")).run(&[]).succeeded().json_lines()
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn cusum_gives_the_nist_and_montgomery_tables() {
    for name in ["nist_cusum", "montgomery_cusum"] {
        let table = reference(name);
        let parameters = json!({
            "field": "x", "target": table["target"], "tolerance": table["k"], "threshold": table["h"],
            "reset": false, "sums": true,
        });
        let rows = run_on_values(&table, "cusum", parameters);
        let published = &table["published"];
        let upper = numbers(&column(&rows, "cusum_above"));
        assert_close(&upper, &numbers(&published["upper"]), published["tolerance"].as_f64().unwrap());
        // The books give the lower sum as a positive number.
        let lower: Vec<_> = numbers(&column(&rows, "cusum_below")).iter().map(|sum| -sum).collect();
        assert_close(&lower, &numbers(&table["computed"]["lower"]), 1e-9);
        assert_eq!(json!(rows.iter().position(|row| row["cusum"] != 0)), published["first_signal_row"]);
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn ewma_gives_the_nist_table_and_its_limits() {
    let mut table = reference("nist_ewma");
    let parameters =
        json!({ "field": "x", "lambda": table["lambda"], "target": table["ewma0"], "sigma": table["s"] });
    let rows = run_on_values(&table, "ewma", parameters.clone());
    assert_close(&numbers(&column(&rows, "ewma")), &numbers(&table["published"]["ewma"]), 0.0051);
    assert!(rows.iter().all(|row| row["ewma_signal"] == 0));

    // Constant readings bring the average to themselves: just inside the upper limit, then just outside.
    let limit = table["published"]["ucl"].as_f64().unwrap();
    table["values"] = json!([[limit - 0.001; 50], [limit + 0.001; 50]].concat());
    let rows = run_on_values(&table, "ewma", parameters);
    assert_eq!((&rows[49]["ewma_signal"], &rows[99]["ewma_signal"]), (&json!(0), &json!(1)));
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn kalman_gives_filterpys_series() {
    let expected = reference("kalman_ambient");
    let file = json!(public_data(expected["input"].as_str().unwrap()));
    let folder = one_node(&format!("file: {file}"), "use: kalman, with: { field: value, q: 0.01, r: 1 }");
    let estimates = numbers(&column(&folder.run(&[]).succeeded().json_lines(), "kalman"));
    assert_close(&estimates[..20], &numbers(&expected["first_20"]), 1e-9);
    let ends = [estimates.len() as f64, *estimates.last().unwrap(), estimates.iter().sum()];
    assert_close(&ends, &numbers(&json!([expected["rows"], expected["last"], expected["sum"]])), 1e-7);
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn a_learning_cusum_signals_a_handful_of_times_on_each_library_mote() {
    let file = public_data("ulb-library/R1.txt");
    let source = format!(
        "file: {}, format: {{ csv: {{ delimiter: ' ', decimal: ',', header: false }} }}, key: mote, \
         fields: {{ mote: {{ type: int, from: 1 }}, temperature: {{ type: float, from: 6 }} }}",
        json!(file)
    );
    let node =
        "use: cusum, with: { field: temperature, learn: 30, min_sigma: 0.2, tolerance: 0.5, threshold: 5 }";
    let mut signals = BTreeMap::<i64, usize>::new();
    for row in one_node(&source, node).run(&["--strict"]).succeeded().json_lines() {
        *signals.entry(row["mote"].as_i64().unwrap()).or_default() += usize::from(row["cusum"] != 0);
    }
    assert_eq!(signals.len(), 19);
    assert!(signals.values().all(|count| (1..=10).contains(count)), "{signals:?}");
}

#[test]
fn a_flat_start_lets_no_nan_or_infinity_reach_a_sink() {
    for (plugin, parameters) in [
        ("cusum", json!({ "field": "x", "learn": 4, "tolerance": 0.5, "threshold": 5, "sums": true })),
        ("shewhart", json!({ "field": "x" })),
    ] {
        let rows = run_on_values(&json!({ "values": [5, 5, 5, 5, 6] }), plugin, parameters);
        assert_eq!(rows.len(), 5);
        assert!(rows[4].as_object().unwrap().values().all(Value::is_number), "{}", rows[4]);
    }
}
