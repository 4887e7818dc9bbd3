use super::*;

fn summed_up(mut parameters: Json, values: Json) -> Json {
    parameters["field"] = json!("x");
    let rows = values.as_array().unwrap().iter().map(|x| json!({ "x": x })).collect();
    let row = Aggregate::trial(parameters).window(rows).rows.remove(0);
    row.as_object().unwrap().values().cloned().collect()
}

#[test]
fn numbers_with_nulls_left_out() {
    let values = json!([1.0, null, 7.0, 1.0, 7.0, 4.0]);
    let of = |functions: Json| summed_up(json!({ "functions": functions }), values.clone());
    assert_eq!(of(json!(["count", "sum", "min", "max", "mean"])), json!([5, 20.0, 1.0, 7.0, 4.0]));
    assert_eq!(of(json!(["std", "variance", "max"])), json!([3.0, 9.0, 7.0]));
    assert_eq!(of(json!(["median", "p0", "p37.5", "p100"])), json!([4.0, 1.0, 2.5, 7.0]));
    assert_eq!(summed_up(json!({ "functions": ["rms"] }), json!([1, -7])), json!([5.0]));
}

#[test]
fn too_few_or_too_large_values_give_null() {
    let functions = json!({ "functions": ["count", "sum", "std", "last"] });
    assert_eq!(summed_up(functions.clone(), json!([null])), json!([0, null, null, null]));
    assert_eq!(summed_up(functions.clone(), json!([2.0])), json!([1, 2.0, null, 2.0]));
    assert_eq!(summed_up(functions, json!([1.0, 2.0, 1e308, 1e308])), json!([4, null, null, 1e308]));
}

#[test]
fn ints_stay_exact() {
    let large = (1i64 << 60) + 1;
    let functions = json!({ "functions": ["sum", "min", "max"] });
    assert_eq!(summed_up(functions, json!([large, 2])), json!([large + 2, 2, large]));
    let overflown = Aggregate::trial(json!({ "field": "x", "functions": ["sum"] }))
        .window(json!([{ "x": i64::MAX }, { "x": 1 }]));
    assert_eq!(overflown.rows, [] as [Json; 0]);
    assert_eq!(
        overflown.errors,
        ["the sum of `x`, 9223372036854775808, is too large for an int; make the field a float"]
    );
}

#[test]
fn directions_are_averaged_round_the_circle() {
    let mean = |values| summed_up(json!({ "functions": ["circular_mean"] }), values);
    assert_eq!(
        [mean(json!([350, 10])), mean(json!([-10, 330])), mean(json!([0, 180]))],
        [json!([0.0]), json!([340.0]), json!([null])]
    );
    assert_eq!(
        summed_up(json!({ "functions": ["circular_mean"], "period": 24 }), json!([23, 3])),
        json!([1.0])
    );
}

#[test]
fn values_are_weighted_by_how_long_they_stand() {
    let of = |parameters: Json, readings: &[(i64, Json)]| {
        let rows = readings.iter().map(|(time, x)| json!({ "time": time, "x": x })).collect();
        let row = Aggregate::trial(parameters).window(rows).rows.remove(0);
        row.as_object().unwrap().values().cloned().collect::<Json>()
    };
    let watts =
        [(0, json!(1000)), (1800, json!(null)), (3600, json!(4000)), (4500, json!(4000)), (5400, json!(0))];
    let functions = json!(["time_mean", "integral", "changes", "time_in"]);
    assert_eq!(
        of(json!({ "field": "x", "functions": functions, "per": "1h" }), &watts),
        json!([2000.0, 3000.0, 2, r#"{"1000":3600,"4000":1800}"#])
    );
    assert_eq!(
        of(json!({ "field": "x", "functions": ["time_in"], "max_gap": "20m", "bounds": [2000] }), &watts),
        json!([r#"{"<2000":1200,">=2000":1800}"#])
    );
    let switch = [(0, json!(true)), (1, json!(false)), (4, json!(true))];
    assert_eq!(of(json!({ "field": "x", "functions": ["time_mean"] }), &switch), json!([0.25]));
}

#[test]
fn first_and_last_go_by_time_and_then_by_arrival() {
    let rows = [(5, "a"), (1, "b"), (9, "c"), (1, "d"), (9, "e"), (5, "f")];
    let rows = rows.iter().map(|(time, name)| json!({ "time": time, "name": name, "n": time })).collect();
    let trial = Aggregate::trial(json!({ "fields": ["name", "n"], "functions": ["first", "last"] }));
    assert_eq!(
        trial.window(rows).rows,
        [json!({ "name_first": "b", "name_last": "e", "n_first": 1, "n_last": 9 })]
    );
}

#[test]
fn counts_rows_without_a_field() {
    let outcome =
        Aggregate::trial(json!({ "functions": ["count"] })).window(json!([{ "x": null }, { "x": 1 }]));
    assert_eq!(outcome.rows, [json!({ "count": 2 })]);
}

#[test]
fn histograms_of_values_and_of_ranges() {
    let values = json!([10, 2, 10, 30]);
    assert_eq!(
        summed_up(json!({ "functions": ["histogram"] }), values.clone())[0],
        r#"{"2":1,"10":2,"30":1}"#
    );
    assert_eq!(
        summed_up(json!({ "functions": ["histogram"], "bounds": [0, 10] }), values)[0],
        r#"{"<0":0,"0..10":1,">=10":3}"#
    );
}

#[test]
fn the_sketch_keeps_its_accuracy_on_both_sides_of_zero() {
    let mut random = Random::from_seed(3);
    let values: Json = (0..2001).map(|_| ((random.fraction() - 0.3) * 20.0).powi(5).round()).collect();
    let functions = json!(["p0", "p10", "p30", "median", "p95", "p99.9"]);
    let exact = summed_up(json!({ "functions": functions }), values.clone());
    let sketched = summed_up(json!({ "functions": functions, "approximate": true }), values);
    assert_ne!(exact, sketched);
    for (exact, sketched) in exact.as_array().unwrap().iter().zip(sketched.as_array().unwrap()) {
        let (exact, sketched) = (exact.as_f64().unwrap(), sketched.as_f64().unwrap());
        assert!((sketched - exact).abs() <= 0.005001 * exact.abs(), "{sketched} for {exact}");
    }
}

#[test]
fn says_what_cannot_work() {
    let problems = |field, function| {
        Aggregate::trial(json!({ "field": field, "functions": [function] }))
            .problems(json!({ "x": 1, "id": "a" }))
    };
    assert_eq!(problems("x", "maen"), ["functions.0: `maen` is not a function; did you mean `mean`?"]);
    assert_eq!(problems("x", "p101"), ["functions.0: percentiles run from `p0` to `p100`, as in `p99.9`"]);
    assert_eq!(problems("id", "mean"), ["functions: `mean` needs numbers, but field `id` is text"]);
}
