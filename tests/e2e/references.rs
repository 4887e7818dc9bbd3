//! Real sensor files against independently computed results.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Folder, public_data, repository};

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn cusum_and_shewhart_signal_where_the_reference_does() {
    let input = public_data("nab/machine_temperature_system_failure.csv");
    let folder = Folder::with_topology(
        r#"
sources:
  machine: { file: "${input}", time: timestamp }
nodes:
  drift: { from: machine, use: cusum, with: { field: value, target: 90, tolerance: 10, threshold: 50 } }
  outliers: { from: drift, use: shewhart, with: { field: value, k: 3 } }
sinks:
  out: { from: outliers, file: "-", format: json }
"#,
    );
    let rows = folder.run(&["--set", &format!("input={input}")]).succeeded().json_lines();
    for detector in ["cusum", "shewhart"] {
        let reference =
            fs::read_to_string(public_data(&format!("expected/{detector}_machine.json"))).unwrap();
        let reference: Value = serde_json::from_str(&reference).unwrap();
        let signals = rows.iter().enumerate().filter(|(_, row)| row[detector] != 0);
        assert_eq!(json!(rows.len()), reference["rows"]);
        assert_eq!(
            signals.map(|(index, row)| json!([index, row[detector]])).collect::<Value>(),
            reference["signals"]
        );
    }
}

fn cells(csv: &str) -> Vec<Vec<&str>> {
    csv.lines().skip(1).map(|line| line.split(',').collect()).collect()
}

fn is_near(a: &str, b: &str) -> bool {
    a == b || (a.parse::<f64>().unwrap() - b.parse::<f64>().unwrap()).abs() < 1e-9
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn daily_windows_equal_the_reference() {
    let input = public_data("nab/ambient_temperature_system_failure.csv");
    let folder = Folder::with_topology(
        r#"
sources:
  ambient: { file: "${input}", time: timestamp }
nodes:
  daily: { from: ambient, window: { size: 1d }, use: aggregate, with: { field: value, functions: "${functions}" } }
sinks:
  out: { from: daily, file: "-", format: csv }
"#,
    );
    let reference = fs::read_to_string(public_data("expected/windows_ambient_1d.csv")).unwrap();
    // With the median the windows keep rows, and without it partial results.
    for (functions, columns) in [
        ("count,min,max,mean,median,std", &[0, 1, 2, 3, 4, 5, 6, 7][..]),
        ("count,min,max,mean,std", &[0, 1, 2, 3, 4, 5, 7]),
    ] {
        let output = folder
            .run(&["--set", &format!("input={input}"), "--set", &format!("functions=[{functions}]")])
            .succeeded()
            .stdout;
        assert_eq!(cells(&output).len(), 311);
        for (actual, expected) in cells(&output).iter().zip(cells(&reference)) {
            assert_eq!(actual.len(), columns.len());
            assert!(
                actual.iter().zip(columns).all(|(cell, column)| is_near(cell, expected[*column])),
                "{actual:?} {expected:?}"
            );
        }
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn the_traffic_example_merges_real_files_by_the_hour() {
    let occupancy = public_data("nab/occupancy_6005.csv");
    let speed = public_data("nab/speed_6005.csv");
    let example = repository().join("topologies/traffic-by-hour.yaml");
    let (first, second) = (format!("occupancy={occupancy}"), format!("speed={speed}"));
    let output = Folder::new()
        .contextor(&["run", example.to_str().unwrap(), "--set", &first, "--set", &second])
        .succeeded()
        .stdout;

    let files = [occupancy, speed].map(|file| fs::read_to_string(file).unwrap());
    let readings = files.each_ref().map(|file| cells(file));
    let hours: std::collections::BTreeSet<&str> =
        readings.iter().flatten().map(|reading| &reading[0][..13]).collect();
    assert_eq!(cells(&output).len(), hours.len());
    for (row, hour) in cells(&output).iter().zip(hours) {
        assert_eq!(row[0], format!("{}:00:00Z", hour.replace(' ', "T")));
        for (cell, readings) in row[2..].iter().zip(&readings) {
            let values: Vec<f64> = readings
                .iter()
                .filter(|reading| reading[0].starts_with(hour))
                .map(|reading| reading[1].parse().unwrap())
                .collect();
            let mean = if values.is_empty() {
                String::new()
            } else {
                (values.iter().sum::<f64>() / values.len() as f64).to_string()
            };
            assert!(is_near(cell, &mean), "{row:?}");
        }
    }
}
