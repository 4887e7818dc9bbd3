//! Incremental checkpoints: they write what has changed, and lose nothing that has.

use std::collections::BTreeMap;
use std::fs;

use crate::harness::{Folder, assert_same_text};

const SOURCE: &str = "sources:
  readings: { file: in.csv, fields: { id: text, value: float, at: { type: time, unit: s } }, key: id, time: at }";

fn readings(keys: impl Iterator<Item = usize>) -> String {
    let row = |(second, key): (usize, usize)| format!("sensor-{key},{},{second}\n", second * 7 % 13);
    "id,value,at\n".to_owned() + &keys.enumerate().map(row).collect::<String>()
}

fn file_sizes(folder: &Folder) -> BTreeMap<String, u64> {
    let files = fs::read_dir(folder.path("state")).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().len())).collect()
}

#[test]
fn a_checkpoint_writes_only_the_keys_that_changed() {
    const KEYS: usize = 50_000;
    let folder = Folder::with_topology(&format!(
        "{SOURCE}\nnodes: {{ seen: {{ from: readings, use: count }} }}\nsinks: {{ out: {{ from: seen, file: out.jsonl }} }}"
    ));
    folder.write("in.csv", readings((0..KEYS).chain(0..10).chain([0, KEYS - 1])));
    folder.run(&["--state=state", &format!("--stop-after={KEYS}")]).succeeded();
    let before = file_sizes(&folder);
    let key_bytes: u64 = before.iter().filter(|(name, _)| name.starts_with("keys-")).map(|it| it.1).sum();
    assert!(key_bytes > 10 * KEYS as u64, "{before:?}");

    folder.run(&["--state=state", "--stop-after=10"]).succeeded();
    let mut written = file_sizes(&folder);
    written.retain(|name, _| !before.contains_key(name));
    assert!(!written.is_empty() && written.values().sum::<u64>() < 20_000, "{written:?}");

    folder.run(&["--state=state"]).succeeded();
    let rows = folder.json_lines("out.jsonl");
    assert_eq!([&rows[KEYS + 10]["count"], &rows[KEYS + 11]["count"]], [3, 2]);
}

#[test]
fn a_run_that_ends_without_its_key_files_says_so() {
    const KEYS: usize = 50_000;
    let folder = Folder::with_topology(&format!(
        "{}\nnodes: {{ seen: {{ from: readings, use: count }} }}\nsinks: {{ out: {{ from: seen, file: '-', format: json }} }}",
        SOURCE.replace("in.csv", "in.csv, follow: true")
    ));
    folder.write("in.csv", readings(0..KEYS + 1));
    folder.run(&["--state=state", &format!("--stop-after={KEYS}")]).succeeded();
    let mut run = folder.start(&["--state=state", "--checkpoint-every=1h"]);
    run.row();
    for name in file_sizes(&folder).keys().filter(|name| name.starts_with("keys-")) {
        fs::remove_file(folder.path("state").join(name)).unwrap();
    }
    run.stop().exited_with(1).said("keys-").said("none of its checkpoints is whole");
}

/// Each key falls silent and comes back much later. So its timer fires, its window closes, or it is forgotten, in a run
/// in which it has no row.
#[test]
fn keys_that_change_without_a_row_of_their_own_are_saved() {
    let keys = (0..1500).map(|second| (second / 6 + second % 5) % 70);
    let input = readings(keys);
    for node in [
        "use: silence, with: { after: 45s }",
        "use: count, state_ttl: 45s",
        "use: count, max_keys: 40",
        "use: resample, with: { fields: [value], every: 20s, max_gap: 2m }",
        "use: aggregate, with: { field: value, functions: [sum] }, window: { size: 1m, slide: 20s }, max_keys: 40",
        "use: aggregate, with: { field: value, functions: [median] }, window: { size: 200s, slide: 10s }, state_ttl: 5m",
    ] {
        let folder = Folder::with_topology(&format!(
            "{SOURCE}\nnodes: {{ n: {{ from: readings, {node} }} }}\nsinks: {{ out: {{ from: n, file: '-' }} }}"
        ));
        let whole = folder.write("in.csv", &input).run(&[]).succeeded().stdout;
        assert!(whole.lines().count() > 100, "{node}");
        let in_legs = folder.in_legs(&["run", "topology.yaml"], &[200, 31, 60, 9, 150, 70, 300, 45, 400]);
        assert_same_text(&whole, &in_legs.stdout, node);
    }
}
