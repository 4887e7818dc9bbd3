use super::*;

fn trial(mut parameters: Json) -> Trial {
    parameters["fields"] = json!(["x"]);
    parameters.as_object_mut().unwrap().entry("every").or_insert(json!("10s"));
    Resample::trial(parameters)
}

fn rows(readings: Json) -> Json {
    readings
        .as_array()
        .unwrap()
        .iter()
        .map(|reading| json!({ "time": reading[0], "x": reading[1] }))
        .collect()
}

fn run(parameters: Json, readings: Json) -> Outcome {
    trial(parameters).rows(rows(readings))
}

#[test]
fn each_way_to_fill() {
    let filled = |fill: &str| run(json!({ "fill": fill }), json!([[8, 8], [15, null], [40, 40], [45, 0]]));
    assert_eq!(filled("previous").column("time"), json!([10, 20, 30, 40]));
    assert_eq!(filled("previous").column("x"), json!([8, 8, 8, 40]));
    assert_eq!(filled("linear").column("x"), json!([10.0, 20.0, 30.0, 40.0]));
    assert_eq!(filled("zero").column("x"), json!([8, 0, 0, 40]));
    assert_eq!(filled("null").column("x"), json!([8, null, null, 40]));
}

#[test]
fn a_long_gap_is_not_filled_but_counted() {
    let outcome = run(json!({ "max_gap": "20s" }), json!([[-10, 1], [10, 2], [10, 3], [40, 4]]));
    assert_eq!(outcome.column("time"), json!([-10, 0, 10, 40]));
    assert_eq!(outcome.outputs["gaps"], [json!({ "gap_start": 10, "gap_end": 40, "skipped_steps": 2 })]);
}

#[test]
fn a_wrong_clock_costs_only_its_own_row() {
    let outcome = run(json!({}), json!([[0, 1], [4_000_000_001_i64, 2], [10, 3], [5, 4], [20, 5]]));
    assert_eq!(outcome.column("x"), json!([1, 3, 5]));
    assert_eq!(outcome.errors, ["its time is before the key's previous reading, at 1970-01-01T00:00:10Z"]);
}

#[test]
fn a_gap_of_more_steps_than_one_answer_holds_is_filled() {
    let outcome =
        run(json!({ "every": "1s", "fill": "linear" }), json!([[0, 0], [131_072, 131_072], [131_073, 0]]));
    assert_eq!(outcome.column("x"), (0..=131_072).chain([0]).map(f64::from).collect::<Json>());
}

#[test]
fn on_a_live_stream_steps_come_while_the_key_is_quiet() {
    let live = |parameters| trial(parameters).live().rows_until(rows(json!([[8, 8], [25, 9]])), 100.0);
    assert_eq!(live(json!({})).column("x"), json!([8, 8, 9, 9, 9, 9, 9, 9, 9]));
    assert_eq!(live(json!({ "max_gap": "30s" })).column("time"), json!([10, 20, 30, 40, 50]));
    assert_eq!(live(json!({ "fill": "linear" })).column("time"), json!([10, 20]));
    assert_eq!(
        trial(json!({})).rows_until(rows(json!([[8, 8], [25, 9]])), 100.0).column("time"),
        json!([10, 20])
    );
}
