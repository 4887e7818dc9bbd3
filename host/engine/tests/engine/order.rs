//! Equal input gives equal output, at any batch size and parallelism.

use crate::harness::{Harness, all_options, options, readings, running_sums};

/// Every kind of operator, a change of key, and a merge of streams.
pub const EVERYTHING: &str = "
sources:
  in: { memory: in, key: id, time: time }
nodes:
  sums: { from: in, use: sum }
  rekeyed: { from: sums, key: value, use: sum }
  held: { from: in, lateness: 5s, use: ordered_sum }
  rows: { from: in, window: { size: 30s, slide: 10s }, use: total }
  partials: { from: in, window: { size: 30s, slide: 10s }, use: total, with: { mergeable: true } }
  quiet: { from: in, use: silence }
sinks:
  merged: { from: [rekeyed, held], memory: merged }
  windows: { from: [rows, partials], memory: windows }
  alarms: { from: quiet, memory: alarms }
";

#[tokio::test(flavor = "multi_thread")]
async fn parallel_tasks_keep_the_order_of_the_input() {
    let yaml = "
sources: { in: { memory: in, key: id } }
nodes: { sums: { from: in, use: sum } }
sinks: { out: { from: sums, memory: out } }";
    let readings = readings(1, 600);
    for options in all_options() {
        let output = Harness::new(&readings).run(yaml, options).await.output;
        assert_eq!(output["out"], running_sums(&readings), "{options:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn batch_size_and_parallelism_change_no_output() {
    for seed in 0..3 {
        let harness = Harness::new(&readings(seed, 400));
        let expected = harness.run(EVERYTHING, options(64, 1)).await.output;
        assert_eq!(expected["merged"].len(), 800);
        assert!(expected.values().all(|rows| rows.len() > 50));
        for options in all_options() {
            assert_eq!(harness.run(EVERYTHING, options).await.output, expected, "seed {seed}, {options:?}");
        }
    }
}
