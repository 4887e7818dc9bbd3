use super::*;

/// Readings are `[time, x]`, and changes come back as `[time, x, alarm]`.
fn changes(mut parameters: Json, readings: Json) -> Json {
    parameters["raise"] = json!("x > 10");
    let rows =
        readings.as_array().unwrap().iter().map(|reading| json!({ "time": reading[0], "x": reading[1] }));
    let outcome = Alarm::trial(parameters).rows_until(rows.collect(), 1000.0);
    outcome.rows.iter().map(|row| json!([row["time"], row["x"], row["alarm"]])).collect()
}

#[test]
fn emits_only_changes_and_null_is_none() {
    let readings = json!([[0, 1], [1, 11], [2, 12], [3, null], [4, 9], [5, 1]]);
    assert_eq!(changes(json!({}), readings.clone()), json!([[1, 11, "raised"], [4, 9, "cleared"]]));
    assert_eq!(changes(json!({ "clear": "x < 5" }), readings), json!([[1, 11, "raised"], [5, 1, "cleared"]]));
}

#[test]
fn a_wait_ends_without_a_further_row() {
    let readings = json!([[0, 11], [5, 1], [20, 12], [25, 13], [26, null], [100, 2]]);
    assert_eq!(
        changes(json!({ "for": "10s", "clear_for": "3s" }), readings),
        json!([[30, 13, "raised"], [103, 2, "cleared"]])
    );
}

#[test]
fn a_row_at_the_end_of_the_wait_decides() {
    assert_eq!(changes(json!({ "for": "10s" }), json!([[0, 11], [10, 12]])), json!([[10, 12, "raised"]]));
    assert_eq!(changes(json!({ "for": "10s" }), json!([[0, 11], [10, 1]])), json!([]));
}

#[test]
fn cooldown_drops_a_brief_alarm_and_delays_a_lasting_one() {
    let readings = json!([[0, 11], [1, 1], [2, 12], [3, 1], [4, 13]]);
    assert_eq!(
        changes(json!({ "cooldown": "1m" }), readings),
        json!([[0, 11, "raised"], [1, 1, "cleared"], [60, 13, "raised"]])
    );
}

#[test]
fn event_time_ends_a_wait_while_the_clock_stands_still() {
    let readings = json!([[900, 1], [0, 11], [10, 12], [20, 1]]);
    assert_eq!(changes(json!({ "for": "10s" }), readings), json!([[10, 12, "raised"], [20, 1, "cleared"]]));
}
