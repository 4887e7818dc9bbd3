use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, TimestampNanosecondType};
use contextor_model::time::{MILLISECOND, wall_clock};
use serde_json::{Value, json};

use crate::harness::{Running, assert_refused, plan, run, try_run};

fn values(simulation: Value) -> Vec<f64> {
    run(json!({ "simulate": simulation })).rows.column(1).as_primitive::<Float64Type>().values().to_vec()
}

#[test]
fn flat_out_the_seed_decides_everything() {
    let lines =
        |seed| run(json!({ "simulate": { "sensors": 2, "rows": 3, "every": "1m", "seed": seed } })).lines();
    assert_eq!(lines(1), lines(1));
    assert_ne!(lines(1), lines(2));
    let quiet =
        json!({ "sensors": 2, "rows": 3, "start": "2025-05-01", "every": "1m", "sigma": 0, "mean": 7 });
    let expected = [
        "sensor-0,7.0,2025-05-01T00:00:00Z",
        "sensor-1,7.0,2025-05-01T00:00:00Z",
        "sensor-0,7.0,2025-05-01T00:01:00Z",
    ];
    assert_eq!(run(json!({ "simulate": quiet })).lines(), expected);
}

#[test]
fn noise_has_the_mean_and_sigma_asked_for() {
    let values = values(json!({ "rows": 20_000, "mean": 10, "sigma": 2, "drifts": 0, "spikes": 0 }));
    let mean = values.iter().sum::<f64>() / 20_000.0;
    let sigma = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 20_000.0).sqrt();
    assert!((mean - 10.0).abs() < 0.05 && (sigma - 2.0).abs() < 0.05, "{mean}, {sigma}");
}

#[test]
fn spikes_and_drifts_stand_out() {
    let spiky = values(json!({ "rows": 10_000, "drifts": 0, "spikes": 0.01 }));
    assert!((70..130).contains(&spiky.iter().filter(|value| (**value - 50.0).abs() > 5.0).count()));
    for drift in values(json!({ "rows": 200, "sensors": 1, "drifts": 1, "spikes": 0 })).chunks(20) {
        assert!((2.0..4.0).contains(&(drift.iter().sum::<f64>() / 20.0 - 50.0).abs()));
    }
}

#[test]
fn without_rows_it_goes_on_until_stopped() {
    let source = plan(json!({ "simulate": {} })).unwrap();
    assert_eq!((source.info().is_live, source.info().total_work), (false, None));
    let mut running = Running::start(&*source);
    assert!(running.take(20_000).rows.num_rows() >= 20_000);
    running.stop().unwrap();
}

#[test]
fn at_a_rate_timestamps_follow_the_real_time() {
    let before = wall_clock();
    let read = run(json!({ "simulate": { "rate": 1000, "rows": 5 } }));
    let times = read.rows.column(2).as_primitive::<TimestampNanosecondType>().values();
    assert!(before <= times[0] && times[4] <= wall_clock());
    assert_eq!(times[4] - times[0], 4 * MILLISECOND);
}

#[test]
fn a_slow_rate_does_not_hold_up_a_stop() {
    let mut running = Running::start(&*plan(json!({ "simulate": { "rate": 1e-300 } })).unwrap());
    assert_eq!(running.take(1).rows.num_rows(), 1);
    running.stop().unwrap();
}

#[test]
fn settings_that_clash_are_refused() {
    assert_refused(try_run(json!({ "simulate": { "rate": 1, "every": "1s" } })), &["simulate.every"]);
    assert_refused(try_run(json!({ "simulate": { "start": "soon" } })), &["simulate.start"]);
}

#[test]
fn texts_are_drawn_from_lists() {
    let choices = json!({ "status": ["ok", "ok", "ok", "fault"], "side": ["left", "right"] });
    let lines =
        run(json!({ "simulate": { "rows": 4000, "choices": choices, "keep": ["side", "status"] } })).lines();
    for (line, expected) in [("left,ok", 1500), ("right,ok", 1500), ("left,fault", 500), ("right,fault", 500)]
    {
        assert!(lines.iter().filter(|it| *it == line).count().abs_diff(expected) < 120, "{line}");
    }
    assert_eq!(values(json!({ "rows": 9, "choices": choices })), values(json!({ "rows": 9 })));
    assert_refused(try_run(json!({ "simulate": { "choices": { "a": [] } } })), &["at least one text"]);
    assert_refused(try_run(json!({ "simulate": { "keep": ["valeu"] } })), &["no field `valeu`"]);
}
