//! In a real Storm cluster: `tests/storm/BoltInCluster.java`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, repository};

const TOPOLOGY: &str = "
sources:
  readings: { file: '-', fields: { id: text, n: int, value: float }, key: id }
nodes:
  high: { from: readings, use: filter, with: { where: value > 90 } }
  latest: { from: readings, window: { count: 250 }, use: aggregate, with: { field: n, functions: [max], as: last } }
  brief: { from: latest, use: select, with: { keep: [id, last] } }
sinks:
  alarms: { from: high, file: alarms.csv }
  windows: { from: brief, file: windows.csv }
";

#[test]
fn storm_gets_the_results_and_fails_only_the_tuples_that_failed_results_are_anchored_to() {
    let folder = Folder::with_topology(TOPOLOGY);
    let (bolt, mut cluster) = (folder.command(&["storm-bolt", "topology.yaml"]), Command::new("python3"));
    cluster.args(
        ["services/storm_cluster.py", "storm/BoltInCluster.java"]
            .map(|file| repository().join("tests").join(file)),
    );
    cluster.arg(bolt.get_program()).args(bolt.get_args()).current_dir(folder.path(""));
    cluster.envs(bolt.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let outcome = Outcome::of(&mut cluster);
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
    assert!(!outcome.stdout.contains("ShellBolt died"), "{}", outcome.stdout);
    outcome.printed("a tuple of sensors/default is rejected: `value`: `warm` is not a number");

    let events = folder.json_lines("events.jsonl");
    let all = |kind: &str| {
        let mut found: Vec<Value> = events.iter().filter_map(|event| event.get(kind).cloned()).collect();
        found.sort_by_key(|it| it.get(1).unwrap_or(it).as_i64());
        found
    };
    let id = |n: i64| format!("Kessel/ü{}", n % 2);
    let alarms = (0..2000).filter(|n| n % 100 >= 90).map(|n| json!([id(n), n, (n % 100) as f64 + 0.5]));
    assert_eq!(all("alarms"), alarms.collect::<Vec<_>>());
    // The odd key lacks its reading 7.
    assert_eq!(all("windows"), [498, 501, 998, 1001, 1498, 1501, 1998].map(|n| json!([id(n), n])));
    let failed = [1095, 1498];
    assert_eq!(all("failed"), failed);
    assert_eq!(all("acked"), (0..=2000).filter(|n| !failed.contains(n)).collect::<Vec<_>>());
}
