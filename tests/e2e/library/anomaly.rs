use super::series::{Noise, assert_repeatable, during, folder_of_x, rows_by_key, signals, wave};
use super::{assert_close, numbers};
use crate::harness::column;

const NODE: &str = "use: anomaly, with: { field: x }";

/// Busy from 8 to 18 o'clock on working days, with a row each hour.
fn office(row: usize) -> f64 {
    20.0 * during(row % 24, 8..18) * if row / 24 % 7 < 5 { 1.0 } else { 0.2 }
}

#[test]
fn each_kind_of_fault_gives_one_signal_with_its_reason() {
    let mut noise = Noise(1);
    let mut series = |reading: fn(usize, f64) -> f64| noise.series(5000, reading);
    let faults = [
        ("spike up", series(|row, noise| noise + 9.0 * during(row, 3000..3001))),
        ("spike down", series(|row, noise| 100.0 * wave(row, 288) + noise - 15.0 * during(row, 3000..3001))),
        ("level shift up", series(|row, noise| noise + 2.0 * during(row, 3000..5000))),
        ("level shift down", series(|row, noise| noise - 2.0 * during(row, 3000..5000))),
        (
            "more variance",
            series(|row, noise| noise.signum() * (1.0 + 1.2 * during(row, 3000..5000)) + noise / 20.0),
        ),
        ("less variance", series(|row, noise| noise * (1.0 - 0.7 * during(row, 3000..5000)))),
        (
            "change of shape",
            series(|row, noise| if row < 3000 { noise } else { [0.6, -0.6][row % 2] + noise / 9.0 }),
        ),
        ("stuck at one value", series(|row, noise| if (3000..3300).contains(&row) { 0.5 } else { noise })),
        (
            "break in the daily pattern",
            series(|row, noise| 10.0 * wave(row, 288) * (1.0 - 0.5 * during(row, 3024..3168)) + noise),
        ),
    ];
    for (reason, rows) in rows_by_key(&folder_of_x(NODE, 300, &faults)) {
        // The first day shows each part of the daily cycle for the first time.
        let found = Vec::from_iter(signals(&rows, "anomaly").into_iter().filter(|(at, _)| *at >= 288));
        assert!(matches!(found[..], [(3000..3150, given)] if given == reason), "{reason}: {found:?}");
        assert!(rows.iter().all(|row| (0.0..=1.0).contains(&row["anomaly_score"].as_f64().unwrap())));
    }
}

#[test]
fn a_working_day_that_looks_like_a_sunday_breaks_the_weekly_pattern() {
    let holiday = 30 * 24..31 * 24;
    let series = Noise(2)
        .series(42 * 24, |row, noise| office(row) * (1.0 - 0.8 * during(row, holiday.clone())) + noise);
    let rows = &rows_by_key(&folder_of_x(NODE, 3600, &[("a", series)]))["a"];
    // The first weekend is news too.
    let found = Vec::from_iter(signals(rows, "anomaly").into_iter().filter(|(at, _)| *at >= 7 * 24));
    assert!(matches!(found[..], [(at, "break in the weekly pattern")] if holiday.contains(&at)), "{found:?}");
}

#[test]
fn an_absurd_reading_hides_nothing_and_a_rare_spike_is_found_each_time() {
    let spikes = [2000, 2700, 3500, 4300, 5000];
    let mut series = Noise(3).series(6000, |row, noise| noise + 10.0 * f64::from(spikes.contains(&row)));
    series[..8].fill(-9999.0);
    (series[1500], series[1700]) = (f64::MAX, f64::NAN);
    let rows = &rows_by_key(&folder_of_x(NODE, 60, &[("a", series)]))["a"];
    let found: Vec<_> = signals(rows, "anomaly").into_iter().map(|(at, _)| at).collect();
    assert_eq!(found, [&[1500][..], &spikes].concat());
    assert!(rows[1700]["anomaly"].is_null());
}

#[test]
fn steady_noise_gives_under_one_signal_in_20_000_rows() {
    let (mut noise, rows) = (Noise(4), 61_000);
    let keys = [
        ("normal", noise.series(rows, |_, noise| noise)),
        ("rounded", noise.series(rows, |_, noise| (noise / 2.0).round())),
        ("flickering", noise.series(rows, |_, noise| (noise / 5.0).round())),
        ("correlated", noise.correlated(rows)),
        ("daily", noise.series(rows, |row, noise| 10.0 * wave(row, 288) + noise)),
        ("shifts", noise.series(rows, |row, noise| 20.0 * during(row % 288, 96..216) + noise)),
    ];
    for (key, rows) in rows_by_key(&folder_of_x(NODE, 300, &keys)) {
        let found = signals(&rows[1000..], "anomaly");
        assert!(found.len() < 3, "{key}: {found:?}");
    }
}

#[test]
fn unit_and_offset_change_no_score_and_sensitivity_only_the_signals() {
    let series = Noise(5)
        .series(3000, |row, noise| (5.0 * wave(row, 24) + noise + 6.0 * during(row, 2000..2050)).round());
    let scaled = |factor: f64, offset: f64| series.iter().map(|value| value * factor + offset).collect();
    let keys = [
        ("a", scaled(1.0, 0.0)),
        ("b", scaled(1.8, 32.0)),
        ("c", scaled(1e-12, 0.0)),
        ("d", scaled(1e3, 1e9)),
    ];
    let plain = rows_by_key(&folder_of_x(NODE, 3600, &keys));
    let scores = |rows| numbers(&column(rows, "anomaly_score"));
    for rows in plain.values() {
        assert_close(&scores(rows), &scores(&plain["a"]), 1e-6);
        assert_eq!(signals(rows, "anomaly"), signals(&plain["a"], "anomaly"));
    }
    let keen = &rows_by_key(&folder_of_x(
        "use: anomaly, with: { field: x, sensitivity: 0.85 }",
        3600,
        &keys[..1],
    ))["a"];
    assert_eq!(scores(keen), scores(&plain["a"]));
    assert!(signals(keen, "anomaly").len() > signals(&plain["a"], "anomaly").len());
}

#[test]
fn weeks_of_learning_outlast_a_restart() {
    let series = Noise(6).series(2000, |row, noise| office(row) + noise + 20.0 * during(row, 1500..1503));
    assert_repeatable(&folder_of_x(NODE, 3600, &[("a", series)]), &[100, 700, 701]);
}
