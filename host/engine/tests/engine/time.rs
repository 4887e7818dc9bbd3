//! Event time: sorting, late rows, windows and timers, each against a simple model.

use std::collections::BTreeMap;

use contextor_engine::SetAside;

use crate::harness::{Harness, Reading, Row, all_options, options, readings, running_sums};
use crate::plugins::SILENCE;

/// One node, between a source with these extra settings and the sinks `out` and `late`.
fn topology(source: &str, node: &str) -> String {
    let late = if node.contains("silence") { "" } else { "late: { from: node.late, memory: late }" };
    format!(
        "sources: {{ in: {{ memory: in, key: id, time: time, {source} }} }}
nodes: {{ node: {{ from: in, {node} }} }}
sinks: {{ out: {{ from: node, memory: out }}, {late} }}"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bounded_source_is_sorted_by_time_and_equal_times_keep_their_order() {
    let mut readings = readings(2, 300);
    readings.sort_by_key(|[.., value]| *value);
    let output = Harness::new(&readings).run(&topology("", "use: ordered_sum"), options(16, 3)).await.output;
    readings.sort_by_key(|[time, ..]| *time);
    assert_eq!(output["out"], running_sums(&readings));
    assert!(output["late"].is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn lateness_puts_rows_in_order_and_an_older_row_is_late() {
    let harness = Harness::new(&[0, 4, 2, 10, 3].map(|time| [time, 1, time]));
    for options in all_options() {
        let run = harness.run(&topology("order: file", "lateness: 5s, use: ordered_sum"), options).await;
        assert_eq!(run.output["out"], running_sums(&[0, 2, 4, 10].map(|time| [time, 1, time])));
        assert_eq!(run.output["late"], [[3, 1, 3]]);
        assert_eq!(run.meters["node"].count_of(SetAside::Late), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_key_has_its_own_watermark() {
    // Key 1 closes its first window at 12. Key 2 is behind, and its first window stays open.
    let harness =
        Harness::new(&[[1, 1, 1], [2, 2, 10], [11, 1, 2], [3, 1, 4], [12, 1, 8], [4, 2, 20], [5, 1, 16]]);
    let yaml = topology("order: file", "window: { size: 10s, lateness: 2s }, use: total");
    for options in all_options() {
        let output = harness.run(&yaml, options).await.output;
        assert_eq!(output["out"], [[1, 0, 10, 5], [2, 0, 10, 30], [1, 10, 20, 10]]);
        assert_eq!(output["late"], [[5, 1, 16]]);
    }
}

/// The key, start, end and sum of every window that has a reading, by key and start.
fn window_totals(readings: &[Reading], size: i64, slide: i64) -> Vec<Row> {
    let mut totals = BTreeMap::new();
    for [time, id, value] in readings {
        for start in (time - size + 1..=*time).filter(|start| start % slide == 0) {
            *totals.entry((*id, start)).or_insert(0) += value;
        }
    }
    totals.into_iter().map(|((id, start), total)| vec![id, start, start + size, total]).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn tumbling_and_sliding_windows_match_a_model() {
    for (seed, (size, slide)) in (0..).zip([(10, 10), (40, 10), (25, 10), (5, 10)]) {
        let readings = readings(seed, 300);
        for (mergeable, options) in
            [false, true].into_iter().flat_map(|it| all_options().map(|options| (it, options)))
        {
            let node = format!(
                "window: {{ size: {size}s, slide: {slide}s }}, use: total, with: {{ mergeable: {mergeable} }}"
            );
            let mut output = Harness::new(&readings).run(&topology("", &node), options).await.output;
            // The sort is stable, so this also checks the order of each key's windows.
            output.get_mut("out").unwrap().sort_by_key(|row| row[0]);
            assert_eq!(output["out"], window_totals(&readings, size, slide), "{node}, {options:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn timers_fire_in_order_of_time_up_to_the_end_of_the_input() {
    let readings = readings(3, 400);
    let end = readings[readings.len() - 1][0];
    let alarm = |(at, [time, id, _]): (usize, &Reading)| {
        let next = readings[at + 1..].iter().find(|other| other[1] == *id).map_or(end + 1, |next| next[0]);
        (time + SILENCE < next).then(|| vec![*id, time + SILENCE])
    };
    let mut expected: Vec<Row> = readings.iter().enumerate().filter_map(alarm).collect();
    expected.sort_by_key(|row| (row[1], row[0]));
    assert!(expected.len() > 50);
    for options in all_options() {
        let output = Harness::new(&readings).run(&topology("", "use: silence"), options).await.output;
        assert_eq!(output["out"], expected, "{options:?}");
    }
}
