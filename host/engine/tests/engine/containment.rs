//! A bad row costs only itself, and is counted.

use contextor_engine::{Error, SetAside};

use crate::harness::{Harness, REFUSED, all_options, options, readings, running_sums};

const FAULTY: &str = "
sources: { in: { memory: in, key: id } }
nodes: { sums: { from: in, use: sum, with: { fault_on: 666 } } }
sinks:
  out: { from: sums, memory: out }
  errors: { from: sums.errors, memory: errors }";

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_that_breaks_down_costs_only_its_row() {
    let mut readings = readings(8, 400);
    [0, 199, 200, 399].into_iter().for_each(|row| readings[row][2] = 666);
    let (bad, good): (Vec<_>, Vec<_>) = readings.iter().partition(|reading| reading[2] == 666);
    for options in all_options() {
        let run = Harness::new(&readings).run(FAULTY, options).await;
        assert_eq!(run.output["out"], running_sums(&good), "{options:?}");
        assert_eq!(run.output["errors"], bad);
        assert_eq!((run.meters["sums"].crashes(), run.meters["sums"].count_of(SetAside::Failed)), (4, 4));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plugin_that_always_breaks_down_fails_the_run() {
    let harness = Harness::new(&[[0, 1, 666]; 100]);
    let error = harness.finish(harness.start(FAULTY, options(16, 1), None).await).await.err();
    assert!(matches!(error, Some(Error::Crashes { .. })), "{error:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_a_sink_refuses_is_counted() {
    let yaml = "{ sources: { in: { memory: in } }, sinks: { out: { from: in, memory: out } } }";
    let run = Harness::new(&[[1, 1, 5], [2, 1, REFUSED], [3, 1, 7]]).run(yaml, options(16, 1)).await;
    assert_eq!(run.output["out"], [[1, 1, 5], [3, 1, 7]]);
    let meter = &run.meters["out"];
    assert_eq!((meter.rows_in(), meter.rows_out(0), meter.count_of(SetAside::Failed)), (3, 2, 1));
}
