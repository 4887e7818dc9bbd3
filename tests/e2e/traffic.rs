//! A short version of `topologies/traffic`: SUMO feeds the topology through Kafka, and obeys it.

use std::process::Command;

use serde_json::Value;

use crate::harness::{Folder, Outcome, Service, binary, repository};

const ACCIDENT_TICK: f64 = 500.0;

/// The run in which the shoulder never opens, and then one for each window.
fn runs(windows: &[&str]) -> Vec<Value> {
    let folder = Folder::new();
    // Only Debian's own Python has SUMO's module.
    let mut driver = Command::new("/usr/bin/python3");
    driver.arg("-B").arg(repository().join("topologies/traffic/driver/compare.py")).arg(binary());
    driver.args(["--brokers", &Service::shared("kafka").address]);
    driver.args(["--json", "--ticks=1500", "--seeds=1", "--windows"]).args(windows);
    for (name, value) in folder.command(&[]).get_envs() {
        match value {
            Some(value) => driver.env(name, value),
            None => driver.env_remove(name),
        };
    }
    Outcome::of(&mut driver).succeeded().json_lines()
}

#[track_caller]
fn number(object: &Value, field: &str) -> f64 {
    object[field].as_f64().unwrap_or_else(|| panic!("no `{field}` in {object}"))
}

fn verdicts(run: &Value) -> &[Value] {
    run["verdicts"].as_array().unwrap()
}

#[test]
fn the_shoulder_opens_after_an_accident_and_sooner_with_a_small_window() {
    let [never, small, small_again, large, sliding] =
        runs(&["50", "50", "500", "500/250"]).try_into().unwrap();
    assert_eq!(small, small_again, "equal seeds give equal runs");

    let is_jam = number(&never, "mean_speed") < 0.6 * number(&never, "mean_speed_before_accident");
    assert!(is_jam, "{never}");

    for (run, windows) in [(&small, 30), (&large, 3), (&sliding, 6)] {
        assert_eq!(verdicts(run).len(), windows);
        for verdict in verdicts(run) {
            let is_crowded = number(verdict, "occupancy") > 30.0;
            assert_eq!(verdict["command"], if is_crowded { "open the shoulder lane" } else { "close" });
            assert!(!is_crowded || number(verdict, "tick") > ACCIDENT_TICK, "{verdict}");
        }
    }

    // Up to the accident all runs see the same traffic.
    let small_means = verdicts(&small)[..10].iter().map(|verdict| number(verdict, "occupancy"));
    let mean_before = small_means.sum::<f64>() / 10.0;
    for verdict in [&verdicts(&large)[0], &verdicts(&sliding)[1]] {
        assert!((number(verdict, "occupancy") - mean_before).abs() < 1e-9, "{verdict}, not {mean_before}");
    }

    assert!(number(&small, "time_to_open") < large["time_to_open"].as_f64().unwrap_or(f64::INFINITY));

    assert_eq!(never["shoulder_car_ticks"], 0);
    assert!(number(&small, "shoulder_car_ticks") > 0.0, "{small}");
    assert!(number(&small, "mean_speed") > number(&never, "mean_speed"), "{small}\n{never}");
}
