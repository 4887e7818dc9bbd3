use super::*;

/// Readings a minute apart.
fn counted(mut parameters: Json, readings: Json) -> Outcome {
    (parameters["field"], parameters["counter"]) = (json!("x"), json!(true));
    let rows = readings
        .as_array()
        .unwrap()
        .iter()
        .zip(0..)
        .map(|(x, minute)| json!({ "time": minute * 60, "x": x }));
    Delta::trial(parameters).rows(rows.collect())
}

/// What was used, the resets, and why readings were ignored.
fn told(parameters: Json, readings: Json) -> (f64, usize, String) {
    let outcome = counted(parameters, readings);
    let changes: Vec<f64> = outcome.rows.iter().filter_map(|row| row["delta"].as_f64()).collect();
    assert!(changes.iter().all(|change| *change >= 0.0), "{changes:?}");
    let reasons: Vec<&str> =
        outcome.outputs["ignored"].iter().map(|row| row["delta_reason"].as_str().unwrap()).collect();
    ((changes.iter().sum::<f64>() * 1e6).round() / 1e6, outcome.outputs["resets"].len(), reasons.join(" "))
}

#[test]
fn a_counter_that_falls_has_restarted() {
    let run = |counter| {
        let trial = Delta::trial(json!({ "field": "x", "counter": counter }));
        trial.series("x", json!([10, null, 15, 2])).column("delta")
    };
    assert_eq!(run(false), json!([null, null, 5.0, -13.0]));
    assert_eq!(run(true), json!([null, null, 5.0, 2.0]));
}

#[test]
fn a_rate_needs_time_to_have_passed() {
    let readings = [(0, 0), (30, 1), (30, 2), (60, 4), (10, 5), (70, 6)];
    let rows = readings.iter().map(|(time, x)| json!({ "time": time, "x": x })).collect();
    let outcome = Delta::trial(json!({ "field": "x", "per": "1m" })).rows(rows);
    assert_eq!(outcome.column("delta"), json!([null, 2.0, null, 6.0, null, 1.0]));
}

#[test]
fn faults_are_ignored_and_resets_count_from_zero() {
    for (readings, used, resets, ignored) in [
        (json!([5200.0, 5200.5, 0.0, 5201.0, 5200.99, 5201.5]), 1.5, 0, "stray dip"),
        (json!([5200, 5201, 0, 0, 0, 5202]), 2.0, 0, "stray stray stray"),
        (json!([5200, 0, 5200, 5201]), 1.0, 0, "stray"),
        (json!([5200, 5201, 520, 5202]), 2.0, 0, "stray"),
        (json!([5200, 5201, 0, 5200, 5202]), 2.0, 0, "stray dip"),
        (json!([5200, 5201, -999, 5202]), 2.0, 0, "stray"),
        (json!([5200, 5201, 2, 5202, 5210]), 10.0, 1, "stray"),
        (json!([10, 20, 30, 0, 40]), 30.0, 0, "stray"),
        (json!([0, 0, 5200, 5200, 5201]), 1.0, 0, "stray"),
        (json!([0, 1000, 2000]), 2000.0, 0, ""),
        (json!([50, 51, 52, 53, 65535, 65535, 54]), 4.0, 0, "spike spike"),
        (json!([50, 51, 52, 53, 900, 901]), 851.0, 0, ""),
        (json!([50000, 50001, 50002, 50003, 65535, 50005]), 5.0, 0, "spike"),
        (json!([100, 100, 100, 999999, 100, 102]), 2.0, 0, "spike"),
        (json!([100, 101, 999999, 102, 104]), 4.0, 0, "spike"),
        (json!([100, 101, 102, 900000, 900001, 105, 108]), 8.0, 0, "spike spike"),
        (json!([100, 101, 102, 900000, 900001, 900002, 900003, 900004]), 6.0, 1, ""),
        (json!([5200, 5201, 0, 0, 1, 2]), 3.0, 1, ""),
        (json!([5200, 5201, 40, 41]), 42.0, 1, ""),
        (json!([100, 5, 10]), 10.0, 1, ""),
        (json!([0, 2, 2, 0, 0, 0, 2, 2, 0, 0, 0, 4, 4]), 8.0, 2, ""),
        (json!([0, 1, 2, 3, 4, 5, 4, 4, 5, 6]), 6.0, 0, "dip dip"),
        (json!([65535, 5001, 5002, 5003, 5004]), 3.0, 1, ""),
        (json!([0, 10, 20, 0, 25]), 45.0, 1, ""),
        (json!([0, 10, 20, 0, 10, 20, 30, 0, 10]), 60.0, 2, ""),
        (json!([0, 50, 100, 70, 120]), 220.0, 1, ""),
        (json!([5200, 5201, 3000, 3001, 3002, 3003, 3004]), 5.0, 1, ""),
        (json!([5200, 5201, 5100, 5101, 5102, 5103, 5104]), 5.0, 1, "dip dip dip"),
    ] {
        assert_eq!(told(json!({}), readings.clone()), (used, resets, ignored.into()), "{readings}");
    }
}

#[test]
fn a_spike_that_was_counted_is_taken_back() {
    let changes = counted(json!({}), json!([50, 51, 52, 53, 120, 55, 56])).column("delta");
    assert_eq!(changes, json!([null, 1.0, 1.0, 1.0, 67.0, -65.0, 1.0]));
}

#[test]
fn a_reading_with_a_wrong_year_is_no_reset_from_zero() {
    let readings = [(0, 1000), (60, 1001), (180, 1003), (4_000_000_000_i64, 1002)];
    let rows = readings.iter().map(|(time, x)| json!({ "time": time, "x": x })).collect();
    let outcome = Delta::trial(json!({ "field": "x", "counter": true })).rows(rows);
    assert_eq!(outcome.column("delta"), json!([null, 1.0, 2.0, 0.0]));
}

#[test]
fn a_counter_of_fixed_width_wraps() {
    let sixteen_bits = || json!({ "wraps_at": 65536 });
    assert_eq!(
        counted(sixteen_bits(), json!([64000, 65000, 464, 1464])).column("delta"),
        json!([null, 1000.0, 1000.0, 1000.0])
    );
    assert_eq!(told(sixteen_bits(), json!([65535, 0, 1])), (2.0, 0, "".into()));
    assert_eq!(told(sixteen_bits(), json!([62000, 62001, 62002, 0, 62004])), (4.0, 0, "stray".into()));
    assert_eq!(told(sixteen_bits(), json!([30000, 30010, 30009, 0, 30020])), (20.0, 0, "dip stray".into()));
    assert_eq!(told(sixteen_bits(), json!([64000, 65000, 0, 65400, 864])), (2400.0, 0, "stray".into()));
    assert_eq!(told(sixteen_bits(), json!([40000, 40010, 5, 15])), (25.0, 1, "".into()));
    assert_eq!(told(sixteen_bits(), json!([60000, 60010, 5, 15])), (25.0, 1, "".into()));
    assert_eq!(told(json!({ "wraps_at": 256 }), json!([0, 200, 144, 88, 32, 232])), (1000.0, 0, "".into()));
}

#[test]
fn large_ints_lose_no_digits() {
    let large = 1_i64 << 62;
    assert_eq!(
        counted(json!({}), json!([large, large + 1, large + 4])).column("delta"),
        json!([null, 1.0, 3.0])
    );
    assert_eq!(
        told(json!({ "wraps_at": 2f64.powi(63) }), json!([i64::MAX - 2, i64::MAX, 3])),
        (6.0, 0, "".into())
    );
}

#[test]
fn readings_that_come_again_are_ignored_with_or_without_their_times() {
    let rows = json!([{ "time": 0, "x": 7 }, { "time": 60, "x": 8 }, { "time": 60, "x": 8 }, { "time": 120, "x": 9 }]);
    let trial = Delta::trial(json!({ "field": "x", "counter": true }));
    let outcome = trial.rows(rows);
    assert_eq!(
        (outcome.column("delta"), outcome.outputs["ignored"].len()),
        (json!([null, 1.0, 0.0, 1.0]), 1)
    );
    let replayed = trial.series("x", (1000..1010).chain(1002..1012).collect());
    assert_eq!(replayed.rows.iter().filter_map(|row| row["delta"].as_f64()).sum::<f64>(), 11.0);
}

#[test]
fn a_rate_spans_the_readings_that_were_ignored() {
    assert_eq!(
        counted(json!({ "per": "1m" }), json!([100, 102, 0, 106])).column("delta"),
        json!([null, 2.0, null, 2.0])
    );
}

#[test]
fn a_meter_with_every_kind_of_fault_sums_to_what_it_used() {
    for seed in 0..200 {
        let (mut random, mut readings) = (Random::from_seed(seed), Vec::new());
        let (mut meter, mut used) = (5000 + random.below(50_000) as i64, 0);
        readings.push(meter);
        for number in 1..600 {
            let step = if number / 20 % 3 == 2 { 0 } else { 1 + random.below(40) as i64 };
            // A fault comes alone, and not while the counter is still near 0.
            let fault = if number % 5 == 4 && number < 590 && meter > 1000 { random.below(30) } else { 30 };
            (meter, used) = (if fault == 0 { step } else { meter + step }, used + step);
            readings.push(match fault {
                1 | 2 => 0,
                3 | 4 => readings[number - 1] - 1,
                5 => meter / 10,
                6 => i64::from(u32::MAX),
                _ => meter,
            });
        }
        readings.push(meter + 1);
        assert_eq!(told(json!({}), json!(readings)).0, used as f64 + 1.0, "seed {seed}");
    }
}

#[test]
fn it_goes_on_from_the_state_of_the_first_release() {
    let trial = Delta::trial(json!({ "field": "x", "counter": true })).resuming(Some((Time(0), 40.0)));
    assert_eq!(trial.rows(json!([{ "time": 1, "x": 42 }])).column("delta"), json!([2.0]));
}
