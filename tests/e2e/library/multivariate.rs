use serde_json::Value;

use super::series::{Noise, assert_repeatable, during, folder_of, rows_by_key, wave};
use super::{assert_close, numbers};
use crate::harness::{Folder, column};

const FAULT: std::ops::Range<usize> = 1500..1800;

/// `a`, `b` and `c` follow one load. `own` is noise, `drifting` a random walk, and `fixed` a constant.
fn machine(seed: u64) -> Vec<Vec<f64>> {
    let (mut noise, mut walked) = (Noise(seed), 0.0);
    let mut columns = Vec::from(
        [3.0, 2.0, -3.0, 0.0].map(|gain| noise.series(2500, |row, it| gain * wave(row, 90) + 0.2 * it)),
    );
    columns.push(noise.series(2500, |_, step| {
        walked += step;
        walked
    }));
    columns.push(vec![7.0; 2500]);
    columns
}

fn with_fault(field: usize, mut change: impl FnMut(usize, f64) -> f64) -> Vec<Vec<f64>> {
    let mut columns = machine(field as u64);
    FAULT.for_each(|row| columns[field][row] = change(row, columns[field][row]));
    columns
}

fn folder(learn: &str, keys: &[(&str, Vec<Vec<f64>>)]) -> Folder {
    let fields = ["a", "b", "c", "own", "drifting", "fixed"];
    folder_of(
        &format!("use: multivariate, with: {{ fields: {fields:?}, learn: {learn} }}"),
        &fields,
        60,
        keys,
    )
}

fn alarms(rows: &[Value]) -> Vec<usize> {
    (0..rows.len()).filter(|row| rows[*row]["multivariate"] == 1).collect()
}

#[test]
fn a_fault_is_abnormal_while_it_lasts_and_its_field_is_blamed() {
    let (mut noise, mut gaps) = (Noise(9), with_fault(2, |_, value| value + 2.0));
    gaps.iter_mut().flatten().filter(|_| noise.uniform() < 0.15).for_each(|value| *value = f64::NAN);
    // It stays within its own range, but no longer fits the others. One reading in learning is wrong too.
    let mut misfit = with_fault(0, |_, value| (value + 1.5).min(4.0));
    misfit[0][100] = -20.0;
    let keys = [
        ("a", misfit),
        ("b", with_fault(1, |_, value| value + 500.0)),
        ("c", gaps),
        ("own", with_fault(3, |_, value| value * 6.0)),
        ("fixed", with_fault(5, |_, _| 7.1)),
    ];
    for (field, rows) in rows_by_key(&folder("400", &keys)) {
        let alarms = alarms(&rows);
        assert!(
            alarms.len() > 270 && alarms.iter().all(|row| (1500..1850).contains(row)),
            "{field}: {alarms:?}"
        );
        let is_blamed =
            |row: &&usize| rows[**row]["multivariate_cause"].as_str().unwrap().starts_with(&field);
        assert!(alarms.iter().filter(is_blamed).count() > alarms.len() * 9 / 10, "{field}");
    }
}

#[test]
fn dead_fields_and_single_absurd_readings_are_no_fault() {
    let (mut dying, mut absent, mut absurd) = (machine(1), machine(2), machine(3));
    dying[1][1000..].fill(f64::NAN);
    absent[0][..1000].fill(f64::NAN);
    (absurd[0][0], absurd[1][100], absurd[2][1000], absurd[5][1200]) = (-9999.0, 1e300, f64::MAX, 0.0);
    let folder = folder("400", &[("dying", dying), ("absent", absent), ("absurd", absurd)]);
    folder.run(&[]).said("`a` is left out");
    for (key, rows) in rows_by_key(&folder) {
        assert_eq!(alarms(&rows), [0; 0], "{key}");
    }
}

#[test]
fn units_make_no_difference_nor_whether_learning_is_given_in_rows_or_time() {
    let plain = with_fault(0, |row, value| value + during(row, 1600..1700));
    let scaled = plain.iter().zip([1e-9, 1.8, -1.0, 1e6, 3.0, 0.1]);
    let scaled = scaled
        .map(|(column, factor)| column.iter().map(|value| (value + 1000.0) * factor).collect())
        .collect();
    let scores = |folder: &Folder| numbers(&column(&rows_by_key(folder)["a"], "multivariate_score"));
    let by_rows = folder("360", &[("a", plain)]);
    assert_close(&scores(&folder("6h", &[("a", scaled)])), &scores(&by_rows), 1e-6);
    assert_repeatable(&by_rows, &[200, 1450]);
}

#[test]
fn too_little_to_learn_from_is_refused() {
    folder("5", &[("a", machine(1))]).check(&[]).exited_with(2).said("at least 30 rows");
}
