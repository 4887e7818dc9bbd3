use std::net::TcpListener;

use crate::harness::{Folder, Outcome};

const WATCHING: &str = "
vars: { limit: 80, port: 1 }
sources:
  readings:
    mqtt: { url: 'mqtt://127.0.0.1:${port}', topic: boilers/+ }
    fields: { id: { type: text, from: '$topic[1]' }, value: float }
    key: id
nodes:
  hot: { from: readings, use: filter, with: { where: 'value > ${limit}' } }
  silent: { from: readings, use: silence, with: { after: 1h } }
  means: { from: readings, window: { size: 1d }, use: aggregate, with: { field: value, functions: [mean] } }
sinks:
  pager: { from: hot, mqtt: { url: 'mqtt://127.0.0.1:${port}', topic: hot } }
  log: { from: silent, file: silent.csv }
  daily: { from: means, file: means.csv }
";

fn test(topology: &str, tests: &str) -> Outcome {
    Folder::with_topology(&format!("{topology}tests:\n{tests}")).contextor(&["test", "topology.yaml"])
}

#[test]
fn days_pass_at_once_and_nothing_outside_is_touched() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let tests = "
tests:
- name: every kind of stream
  start: 2024-05-01T00:00:00Z
  given:
    readings:
    - { id: 0710, value: 81 }
    - { $at: 30m, $topic: boilers/0710, $payload: { value: 0.1 } }
    - { $at: 1d, $topic: boilers/b, $payload: 'nonsense' }
    - { $at: 2024-05-03T00:00:00Z, id: b, value: null }
  until: 30d
  expect:
    pager: [{ id: '0710', value: 81 }]
    hot.rest: [{ value: 0.1 }, { id: b, value: null }]
    readings.rejects: [{ text: nonsense, origin: boilers/b }]
    silent: [{ id: 0710, alarm: raised, $time: 90m }, { id: b, $time: 2024-05-03T01:00:00Z }]
    means: [{ value_mean: 40.55, window_end: 1d }, { id: b }]
- name: its own variables
  vars: { limit: 90 }
  given: { readings: [{ id: a, value: 81 }] }
  expect: { hot: [], silent: [] }
";
    let folder = Folder::with_topology(&format!("{WATCHING}{tests}"));
    let port = format!("port={}", broker.local_addr().unwrap().port());
    let outcome = folder.contextor(&["test", "topology.yaml", "--set", &port]);
    assert_eq!(
        outcome.stdout, "ok      every kind of stream\nok      its own variables\n",
        "{}",
        outcome.stderr
    );
    outcome.succeeded();
    broker.set_nonblocking(true).unwrap();
    assert!(broker.accept().is_err() && !folder.path("silent.csv").exists());

    folder.contextor(&["test", "topology.yaml", "--only", "own"]).succeeded().said("1 test passed");
    folder
        .contextor(&["test", "topology.yaml", "--only", "other"])
        .exited_with(2)
        .said("no test has `other`");
    folder.write("apart.yaml", "include: topology.yaml\ntests: [{ name: apart, expect: { pager: [] } }]");
    folder.contextor(&["test", "apart.yaml"]).succeeded().said("1 test passed");
}

#[test]
fn a_failure_shows_the_rows_that_differ_among_their_neighbours() {
    let rows = |values: Vec<i32>| {
        values.iter().map(|it| format!("{{ id: a, value: {it} }}")).collect::<Vec<_>>().join(", ")
    };
    let given = rows((81..=92).collect());
    let expected = rows(vec![81, 82, 83, 84, 99, 86, 87, 88, 89, 90, 91]);
    let outcome = test(
        WATCHING,
        &format!("- {{ name: t, given: {{ readings: [{given}] }}, expect: {{ hot: [{expected}] }} }}"),
    );
    let shown: Vec<&str> =
        outcome.stdout.lines().map(|line| line.strip_prefix("        ").unwrap_or(line)).collect();
    let difference = "FAILED  t (topology.yaml:17)|`hot` gave 12 rows, not 11 (- expected, + came):|   id  value|   …|   a   83|   a   84|\
                      -  a   99|+  a   85|   a   86|   a   87|   …|   a   90|   a   91|+  a   92";
    assert_eq!(shown.join("|"), difference);
    outcome.exited_with(1).said("1 of 1 test failed");
}

#[test]
fn floats_are_compared_within_the_tolerance_only() {
    let with = |tolerance| {
        let rows = "given: { readings: [{ id: a, value: 81.26 }] }, expect: { hot: [{ value: 81.3 }] }";
        test(WATCHING, &format!("- {{ name: t, tolerance: {tolerance}, {rows} }}"))
    };
    with(0.05).succeeded();
    with(0.03).exited_with(1).printed("81.26");
}

#[test]
fn a_test_cannot_pass_on_rows_that_were_rejected() {
    test(WATCHING, "- { name: t, given: { readings: [{ id: a, value: hot }] }, expect: { hot: [] } }")
        .exited_with(1)
        .printed("`readings` rejected 1 row, and the test expects nothing of `readings.rejects`")
        .printed("`hot` is not a number");
}

#[test]
fn a_given_file_source_needs_no_file_and_one_that_is_not_given_reads_its_own() {
    let folder = Folder::with_topology(
        "
sources:
  declared: { file: absent.csv, fields: { at: { type: time, unit: ms, from: 3 }, n: int }, time: at }
  inferred: { file: '-', time: at }
  real: { file: real.csv }
sinks: { a: { from: declared, file: a.csv }, b: { from: inferred, file: b.csv }, c: { from: real, file: c.csv } }
tests:
- name: t
  given:
    declared: [{ at: 1500, n: 1 }]
    inferred: [{ at: 2s, x: 1, ok: true }, { at: 3s, x: 1.5 }]
  expect:
    a: [{ at: '1970-01-01T00:00:01.5Z' }]
    b: [{ at: '1970-01-01T00:00:03.5Z', x: 1.0, ok: true }, { x: 1.5, ok: null }]
    c: [{ n: 7 }]
",
    );
    folder.write("real.csv", "n\n7\n").contextor(&["test", "topology.yaml"]).succeeded();
}

#[test]
fn a_test_that_is_written_wrongly_is_refused_at_its_line() {
    for (rest, message) in [
        ("given: { reading: [] }, expect: { hot: [] }", "Did you mean `readings`?"),
        ("given: { readings: [{ valeu: 1 }] }, expect: { hot: [] }", "Did you mean `value`?"),
        ("given: { readings: [{ $at: 2m }, { $at: 1m }] }, expect: { hot: [] }", "would arrive before"),
        ("given: { readings: [{ $at: 600 }] }, expect: { hot: [] }", "`$at` must be a time"),
        ("given: { readings: [{ $at: soon }] }, expect: { hot: [] }", "`$at` must be a time"),
        ("given: { readings: [{ $payload: a, id: b }] }, expect: { hot: [] }", "`id` cannot stand beside"),
        (
            "given: { readings: [{ $at: 2m }] }, until: 1m, expect: { hot: [] }",
            "`until` is before the last row",
        ),
        ("expect: { hot.rst: [] }", "Did you mean `hot.rest`?"),
        ("expect: { hot: [{ cusum: 1 }] }", "`hot` has no field `cusum`"),
        ("expect: { hot: [{ value: high }] }", "`value` is float, so it cannot be `high`"),
        ("expect: { hot: [3] }", "must be a map"),
        ("expect: {}", "this test expects nothing"),
        ("expected: { hot: [] }", "Did you mean `expect`?"),
        ("vars: { limt: 1 }, expect: { hot: [] }", "Did you mean `limit`?"),
    ] {
        let outcome = test(WATCHING, &format!("- {{ name: t, {rest} }}")).exited_with(2);
        assert_eq!(outcome.said("topology.yaml:17").said(message).stdout, "");
    }
    Folder::with_topology(WATCHING)
        .contextor(&["test", "topology.yaml"])
        .exited_with(2)
        .said("has no `tests`");
}

#[test]
fn a_flow_has_streams_an_endless_source_is_empty_and_a_late_row_fails_a_test() {
    let topology = "
flows:
  peak:
    nodes: { most: { from: input, window: { size: 1m }, use: aggregate, with: { field: value, functions: [max] } } }
    outputs: most
sources: { in: { simulate: {}, time: timestamp } }
nodes: { peaks: { from: in, use: peak } }
sinks: { out: { from: peaks, file: '-' } }
";
    test(topology, "- { name: t, expect: { peaks: [] } }").succeeded();
    let rows = "[{ timestamp: 10m, value: 1 }, { timestamp: 0m, value: 99 }]";
    let with = |more| {
        test(
            topology,
            &format!(
                "- {{ name: t, given: {{ in: {rows} }}, expect: {{ peaks: [{{ value_max: 1 }}], {more} }} }}"
            ),
        )
    };
    with("").exited_with(1).printed("`peaks/most` got 1 row too late");
    with("peaks/most.late: [{ value: 99 }]").succeeded();
}
