use super::series::{Noise, START, assert_repeatable, during, folder_of_x, rows_by_key, signals};

const NODE: &str = "use: changepoint, with: { field: x }";

#[test]
fn a_lasting_change_is_found_once_with_its_start() {
    let mut noise = Noise(1);
    let mut series =
        |reading: fn(f64, f64) -> f64| noise.series(2000, |row, it| reading(during(row, 1000..2000), it));
    let changes = [
        ("mean up", series(|after, noise| 1e9 + noise + 1.5 * after)),
        ("mean up, without noise", series(|after, _| 1e-9 * after)),
        ("mean down", series(|after, noise| noise - 100.0 * after)),
        ("variance up", series(|after, noise| noise * (1.0 + 3.0 * after))),
        ("variance down", series(|after, noise| noise * (1.0 - 0.8 * after))),
    ];
    let folder = folder_of_x(NODE, 1, &changes);
    for (key, rows) in rows_by_key(&folder) {
        let found = signals(&rows, "changepoint");
        let [(at @ 1007..1070, reason)] = found[..] else { panic!("{key}: {found:?}") };
        let start = at - rows[at]["changepoint_delay"].as_u64().unwrap() as usize;
        assert!(key.starts_with(reason) && start.abs_diff(1000) <= 10, "{key}: {reason} from {start}");
        let time: jiff::Timestamp = rows[at]["changepoint_start"].as_str().unwrap().parse().unwrap();
        assert_eq!(time.as_second() as usize, START + start);
    }
    assert_repeatable(&folder, &[5020]);
}

#[test]
fn every_step_of_a_clean_setpoint_is_found() {
    let series = Noise(3).series(4000, |row, _| 10.0 * during(row % 400, 200..400));
    let rows = &rows_by_key(&folder_of_x(NODE, 1, &[("a", series)]))["a"];
    let reasons: Vec<_> = signals(rows, "changepoint").into_iter().map(|(_, reason)| reason).collect();
    assert_eq!(reasons, ["mean up", "mean down"].repeat(10)[..19]);
}

#[test]
fn noise_and_short_spikes_are_no_change() {
    let (mut noise, rows) = (Noise(2), 20_000);
    let keys = [
        ("normal", noise.series(rows, |_, noise| noise)),
        ("correlated", noise.correlated(rows)),
        ("rounded", noise.series(rows, |_, noise| (noise / 4.0).round())),
        ("spikes", noise.series(rows, |row, noise| noise + 1e9 * during(row % 500, 100..104))),
        ("constant", noise.series(rows, |row, _| during(row, 5000..5002))),
    ];
    for (key, rows) in rows_by_key(&folder_of_x(NODE, 1, &keys)) {
        assert_eq!(signals(&rows, "changepoint"), [], "{key}");
    }
}
