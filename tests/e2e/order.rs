//! The ordering rule: equal input gives equal output, however the run is cut up.

use serde_json::json;

use crate::harness::{Folder, WAYS_TO_RUN, assert_same_text, column};

/// Whatever can reorder rows, with order-sensitive plugins behind each: two sources, a diamond, changes of
/// key, rows that multiply, timers, expiry, eviction, and windows over windows.
const TANGLE: &str = r#"
sources:
  fast: { simulate: { sensors: 7, rows: 900, seed: 1, every: 3s }, key: id, time: timestamp }
  slow: { simulate: { sensors: 9, rows: 300, seed: 2, every: 10s }, key: id, time: timestamp }
nodes:
  high: { from: fast, use: threshold, with: { field: value, above: 50.5 } }
  counted: { from: high, use: count, state_ttl: 10s }
  recounted: { from: counted, use: select, with: { drop: [count] } }
  united: { from: [recounted, slow, high.rest], use: pass }
  banded: { from: united, use: compute, with: { set: { band: "'b' || floor(value)::int || ' all'" } } }
  pieces: { from: banded, use: split, with: { field: band, on: " " } }
  by_band: { from: pieces, key: band, use: ewma, max_keys: 4, with: { field: value, lambda: 0.3, target: 50, sigma: 1 } }
  everything: { from: by_band, key: [], use: count }
  quiet: { from: high, use: silence, with: { after: 7s } }
  quiet_count: { from: quiet, key: alarm, use: count }
  newest: { from: [high, slow], use: latest }
  sliding: { from: [high, slow], window: { size: 1m, slide: 7s }, max_keys: 8, use: aggregate, with: { field: value, functions: [sum, last] } }
  nested: { from: sliding, key: [], window: { count: 5, slide: 2 }, use: aggregate, with: { field: value_sum, functions: [median, first] } }
  sessions: { from: high, window: { gap: 7s }, state_ttl: 9s, use: sample-reservoir, with: { size: 2 } }
  fused: { from: [sessions, sliding], window: { size: 30s }, use: merge }
sinks:
  a: { from: everything, file: a.csv }
  b: { from: quiet_count, file: b.csv }
  c: { from: newest, file: c.csv }
  d: { from: nested, file: d.csv }
  e: { from: fused, formatter: nest, file: e.csv }
"#;

#[test]
fn a_tangled_topology_gives_the_same_bytes_however_it_is_run() {
    let folder = Folder::with_topology(TANGLE);
    let outputs = |options: &[&str]| {
        let outcome = folder.run(options).succeeded();
        let counts: Vec<&str> = outcome
            .stderr
            .lines()
            .take_while(|line| !line.contains(": ") || line.contains("warning") || line.starts_with(' '))
            .collect();
        (["a", "b", "c", "d", "e"].map(|sink| folder.read(&format!("{sink}.csv"))), counts.join("\n"))
    };
    let (expected, expected_counts) = outputs(WAYS_TO_RUN[0]);
    assert!(expected.iter().all(|file| file.lines().count() > 50));
    assert!(expected_counts.contains("expired") && expected_counts.contains("evicted"), "{expected_counts}");
    for options in &WAYS_TO_RUN[1..] {
        let (actual, counts) = outputs(options);
        expected
            .iter()
            .zip(&actual)
            .for_each(|(expected, actual)| assert_same_text(expected, actual, &format!("{options:?}")));
        assert_same_text(&expected_counts, &counts, &format!("the summary with {options:?}"));
    }
}

#[test]
fn a_tangled_topology_gives_the_same_bytes_across_restarts() {
    let folder = Folder::with_topology(TANGLE);
    let outputs = || ["a", "b", "c", "d", "e"].map(|sink| folder.read(&format!("{sink}.csv")));
    folder.run(&[]).succeeded();
    let expected = outputs();
    for (delivery, options) in
        [("at-least-once", "--window-memory=0"), ("exactly-once", "--move-state-every=23")]
    {
        folder.write("topology.yaml", format!("{TANGLE}delivery: {delivery}\n"));
        folder.in_legs(&["run", "topology.yaml", "--checkpoint-every=1ms", options], &[1, 40, 97, 150, 211]);
        expected
            .iter()
            .zip(outputs())
            .for_each(|(expected, actual)| assert_same_text(expected, &actual, delivery));
    }
}

#[test]
fn files_interleave_by_their_next_rows_time() {
    let folder = Folder::with_topology(
        "
vars: { order: time }
sources:
  a: &file { file: a.csv, fields: { name: text, at: { type: time, unit: s } }, time: at, order: '${order}' }
  b: { <<: *file, file: b.csv }
sinks: { out: { from: [b, a], file: '-', format: json } }
",
    );
    folder.write("a.csv", "name,at\na1,1\na5,5\na2,2\na7,7\n").write("b.csv", "at,name\n3,b3\n5,b5\n6,b6\n");
    for options in WAYS_TO_RUN {
        let names = |order| {
            column(&folder.run(&[options, &["--set", order]].concat()).succeeded().json_lines(), "name")
        };
        assert_eq!(names("order=time"), json!(["a1", "a2", "b3", "a5", "b5", "b6", "a7"]));
        assert_eq!(names("order=file"), json!(["a1", "b3", "a5", "a2", "b5", "b6", "a7"]));
    }
}

#[test]
fn a_key_travels_on_when_its_field_is_dropped_or_renamed() {
    let folder = Folder::with_topology(
        "
sources: { a: { file: in.csv, key: [site, unit] } }
nodes:
  bare: { from: a, use: select, with: { drop: [unit], rename: { site: place } } }
  counted: { from: bare, use: count }
  totals: { from: bare, window: { count: 9 }, use: aggregate, with: { field: x, functions: [count] } }
sinks:
  out: { from: counted, file: '-', format: json }
  end: { from: totals, file: totals.jsonl }
",
    );
    folder.write("in.csv", "site,unit,x\nn,1,0\nn,2,0\nn,1,0\n,1,0\n");
    assert_eq!(column(&folder.run(&[]).succeeded().json_lines(), "count"), json!([1, 1, 2, 1]));
    let totals = folder.json_lines("totals.jsonl");
    let totals: Vec<_> =
        totals.iter().map(|row| json!([row["place"], row["unit"], row["x_count"]])).collect();
    assert_eq!(totals, [json!([null, 1, 1]), json!(["n", 1, 2]), json!(["n", 2, 1])]);
}

/// At the end all windows close at one position, and far more of them than the queues hold.
#[test]
fn a_diamond_behind_a_flood_of_results_does_not_deadlock() {
    let folder = Folder::with_topology(
        "
sources: { a: { simulate: { sensors: 50, rows: 50 }, key: id, time: timestamp } }
nodes:
  flood: { from: a, window: { size: 100s, slide: 1s }, use: aggregate, with: { field: value, functions: [max] } }
  left: { from: flood, use: pass, parallelism: 2 }
  right: { from: flood, use: pass, parallelism: 3 }
sinks: { out: { from: [left, right], file: out.csv } }
",
    );
    folder.start(&["--batch-rows", "3"]).finish().succeeded();
    assert_eq!(folder.read("out.csv").lines().count(), 1 + 2 * 50 * 100);
}
