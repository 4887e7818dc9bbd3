use super::one_node;
use crate::harness::column;

const READINGS: &str = "simulate: { sensors: 1, rows: 3, every: 20s }, key: id, time: timestamp";

#[test]
fn parameters_that_cannot_work_are_refused_at_check() {
    for (node, message) in [
        ("use: ewma, with: { field: value, lambda: 0.2, target: 0, sigma: -1 }", "`sigma` must be above 0"),
        ("use: sample-k, with: { fraction: 1.5 }", "`fraction` must be at most 1"),
        ("use: classify, with: { field: value, bounds: [2, 1], labels: [a, b, c] }", "bounds must ascend"),
        ("use: kalman, with: { field: id, q: 1, r: 1 }", "`id` is text, but a number is needed"),
        ("use: count, with: { as: value }", "give it another with `as`"),
        ("use: alarm, with: { raise: 'valeu > 3' }", "`value`?"),
        ("use: lookup, with: { file: missing.csv, on: id }", "missing.csv"),
        (
            "use: bayes, with: { network: { a: { states: [x, y], table: [0.5, 0.6] } }, query: [a] }",
            "the probabilities of `a` sum to 1.1",
        ),
    ] {
        one_node(READINGS, node).check(&[]).exited_with(2).said(message).said("topology.yaml:3");
    }
}

#[test]
fn a_bare_null_is_a_way_to_fill() {
    let folder = one_node(READINGS, "use: resample, with: { fields: [value], every: 10s, fill: null }");
    let values = column(&folder.run(&[]).succeeded().json_lines(), "value");
    let gaps: Vec<_> = values.as_array().unwrap().iter().map(|value| value.is_null()).collect();
    assert_eq!(gaps, [false, true, false, true, false]);
}
