use serde_json::Value;

use super::series::{Noise, assert_repeatable, during, folder_of_x, rows_by_key, wave};

fn number(row: &Value, part: &str) -> f64 {
    row[format!("forecast{part}")].as_f64().unwrap_or_else(|| panic!("no forecast{part} in {row}"))
}

#[test]
fn level_trend_and_season_are_told_apart_and_the_interval_holds_its_share() {
    let truth = |row: usize| 20.0 + row as f64 / 120.0 + 10.0 * wave(row, 288);
    let mut series = Noise(1).series(4000, |row, noise| truth(row) + noise);
    (series[0], series[400], series[2000]) = (-9999.0, 1e9, f64::NAN);
    let folder =
        folder_of_x("use: forecast, with: { field: x, ahead: 6h, per: 1h }", 300, &[("a", series.clone())]);
    let rows = &rows_by_key(&folder)["a"];
    assert!(rows[8]["forecast"].is_null() && rows[2000]["forecast"].is_null());
    let late = 2100..3900;
    let errors = late.clone().map(|row| (number(&rows[row], "") - truth(row + 72)).abs());
    assert!(errors.sum::<f64>() / 1800.0 < 0.35);
    let is_held =
        |row: &usize| (number(&rows[*row], "_low")..number(&rows[*row], "_high")).contains(&series[row + 72]);
    let held = late.filter(is_held).count() as f64 / 1800.0;
    assert!((0.92..0.98).contains(&held), "{held}");
    let [level, trend, season] = ["_level", "_trend", "_season"].map(|part| number(&rows[3528], part));
    assert!((level - 49.4).abs() < 0.3 && (trend - 0.1).abs() < 0.01 && (season - 10.0).abs() < 0.8);
    assert_repeatable(&folder, &[5, 560, 1000]);
}

#[test]
fn the_time_to_a_limit_allows_for_refills_and_seasons() {
    let mut noise = Noise(2);
    let keys = [
        ("tank", noise.series(3000, |row, noise| 100.0 - (row % 1000) as f64 / 20.0 + noise / 3.0)),
        (
            "warming",
            noise.series(3000, |row, noise| row as f64 / 144.0 + 10.0 * wave(row, 288) + noise / 10.0),
        ),
        ("steady", noise.series(3000, |_, noise| noise)),
        ("beyond", noise.series(3000, |row, noise| 50.0 * during(row, 2000..3000) + noise)),
    ];
    let rows = rows_by_key(&folder_of_x("use: forecast, with: { field: x, limit: 40, per: 5m }", 300, &keys));
    let arrival = |key: &str, row: usize| row as f64 + number(&rows[key][row], "_time_to_limit");
    assert!((arrival("tank", 2050) - 3200.0).abs() < 30.0, "{}", arrival("tank", 2050));
    // The level alone would need until row 5,760, but the day's peak gets there first.
    assert!((arrival("warming", 2900) - 4379.0).abs() < 10.0, "{}", arrival("warming", 2900));
    assert!(rows["steady"][2900]["forecast_time_to_limit"].is_null());
    assert_eq!(arrival("beyond", 2900), 2900.0);
}

#[test]
fn a_rise_that_repeats_the_first_day_is_no_trend_but_a_new_one_is() {
    let mut noise = Noise(5);
    let keys = [
        ("wave", noise.series(1200, |row, noise| 20.0 + 3.0 * wave(row, 288) + noise / 5.0)),
        ("leak", noise.series(1200, |row, noise| 20.0 + row.saturating_sub(330) as f64 / 20.0 + noise / 5.0)),
    ];
    let rows = rows_by_key(&folder_of_x("use: forecast, with: { field: x, limit: 30, per: 5m }", 300, &keys));
    let is_heading_there = |row: &&Value| !row["forecast_time_to_limit"].is_null();
    assert_eq!(rows["wave"][288..].iter().find(is_heading_there), None);
    let arrival = 450.0 + number(&rows["leak"][450], "_time_to_limit");
    assert!((arrival - 530.0).abs() < 20.0, "{arrival}");
}

#[test]
fn whole_numbers_have_a_trend_and_short_glitches_leave_no_trace() {
    let mut noise = Noise(3);
    let mut glitched = |rows: usize, value: f64| {
        let mut series = noise.series(3000, |row, noise| row as f64 / 50.0 + noise / 10.0);
        series[2500..][..rows].fill(value);
        series
    };
    let stairs = (0..3000).map(|row| (f64::from(row) / 50.0).floor()).collect();
    let keys = [("stairs", stairs), ("one", glitched(1, 9.9e37)), ("three", glitched(3, -9999.0))];
    let folder = folder_of_x("use: forecast, with: { field: x, ahead: 6h, limit: 100, per: 5m }", 300, &keys);
    for (key, rows) in rows_by_key(&folder) {
        let (row, reading) = (&rows[2600], rows[2672]["x"].as_f64().unwrap());
        let interval = number(row, "_low")..number(row, "_high");
        assert!(interval.contains(&reading) && interval.end - interval.start < 3.0, "{key}: {row}");
        assert!((number(row, "_time_to_limit") - 2400.0).abs() < 150.0, "{key}: {row}");
    }
}
