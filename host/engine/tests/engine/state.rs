//! State outlasts a stop, a crash and a swap.

use std::sync::atomic::Ordering;

use std::fs;
use std::path::Path;

use contextor_engine::{Error, RestoredState, Run, RunOptions, StateOptions, SwapError};

use crate::harness::{Harness, Output, Reading, options, readings, running_sums};
use crate::order::EVERYTHING;
use crate::plugins::LOADED_TABLES;

async fn run_with_state(harness: &Harness, directory: &Path, options: RunOptions) -> Output {
    let state_options =
        StateOptions { directory: directory.into(), resets: Vec::new(), spool_bytes: 0, is_update: false };
    let state = RestoredState::open(&harness.plan(EVERYTHING), &state_options).unwrap();
    harness.finish(harness.start(EVERYTHING, options, Some(state)).await).await.unwrap().output
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_run_resumes_at_another_parallelism() {
    let (harness, directory) = (Harness::new(&readings(4, 400)), tempfile::tempdir().unwrap());
    let mut joined = Output::new();
    for (parallelism, stop_after) in [(3, Some(123)), (1, Some(77)), (8, Some(1)), (2, None)] {
        let options = RunOptions { stop_after, ..options(16, parallelism) };
        let output = run_with_state(&harness, directory.path(), options).await;
        assert!(output["merged"].len() < 500, "each run has only a share of the input");
        output.into_iter().for_each(|(sink, rows)| joined.entry(sink).or_default().extend(rows));
    }
    assert_eq!(joined, harness.run(EVERYTHING, options(16, 1)).await.output);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_lost_its_newest_checkpoint_repeats_rows_and_loses_none() {
    let (harness, directory) = (Harness::new(&readings(5, 400)), tempfile::tempdir().unwrap());
    let stopping = RunOptions { barrier_every: Some(130), stop_after: Some(300), ..options(16, 3) };
    let before = run_with_state(&harness, directory.path(), stopping).await;
    let files = fs::read_dir(directory.path()).unwrap().map(|entry| entry.unwrap().file_name());
    let newest = files.filter(|name| name.to_string_lossy().starts_with("checkpoint-")).max().unwrap();
    fs::write(directory.path().join(newest), "damaged").unwrap();

    let after = run_with_state(&harness, directory.path(), options(16, 2)).await;
    for (sink, expected) in harness.run(EVERYTHING, options(16, 1)).await.output {
        let (before, after) = (&before[&sink], &after[&sink]);
        assert!(expected.starts_with(before) && expected.ends_with(after), "{sink}");
        assert!(after.len() < expected.len() && expected.len() <= before.len() + after.len(), "{sink}");
    }
}

fn summing(settings: &str) -> String {
    format!(
        "sources: {{ in: {{ memory: in, key: id }} }}
nodes: {{ sums: {{ from: in, use: sum, {settings} }} }}
sinks: {{ out: {{ from: sums, memory: out }} }}"
    )
}

/// Starts a run that has written the first 100 readings, and whose source waits.
async fn half_way(readings: &[Reading]) -> (Harness, Run) {
    let harness = Harness::new(readings);
    harness.limit_source(100);
    let run = harness.start(&summing(""), RunOptions { swaps: true, ..options(16, 3) }, None).await;
    harness.wait_for_rows("out", 100).await;
    (harness, run)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_swap_keeps_state() {
    let readings = readings(6, 200);
    // The node keeps its instances; it gets new ones; its keys move to other tasks.
    for (settings, scale) in [("", 1), ("with: { scale: 2 }", 2), ("parallelism: 5", 1)] {
        let (harness, mut run) = half_way(&readings).await;
        run.swap(harness.plan(&summing(settings))).await.unwrap();
        harness.limit_source(200);
        let mut expected = running_sums(&readings);
        expected[100..].iter_mut().for_each(|row| row[3] *= scale);
        assert_eq!(harness.finish(run).await.unwrap().output["out"], expected, "{settings}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_refused_swap_the_old_plan_runs_on() {
    let readings = readings(7, 200);
    for (settings, reason) in
        [("key: value", "its key was"), ("with: { state_version: 2 }", "it migrates nothing")]
    {
        let (harness, mut run) = half_way(&readings).await;
        match run.swap(harness.plan(&summing(settings))).await {
            Err(SwapError::Refused(Error::Incompatible(parts))) => {
                assert!(parts["sums"].contains(reason), "{parts:?}")
            }
            other => panic!("{settings}: {other:?}"),
        }
        harness.limit_source(200);
        assert_eq!(harness.finish(run).await.unwrap().output["out"], running_sums(&readings), "{settings}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_swap_keeps_the_rows_that_wait_in_a_merge() {
    let yaml = "
sources:
  one: { memory: in, time: time, order: file }
  other: { memory: in, time: time, order: file }
sinks: { out: { from: [one, other], memory: out } }";
    let readings: Vec<Reading> = (0..200).map(|time| [time, 1, 0]).collect();
    let harness = Harness::new(&readings);
    harness.limit_source(100);
    let mut run = harness.start(yaml, RunOptions { swaps: true, ..options(16, 1) }, None).await;
    // The last row of `other` waits, since `one` may have more rows of the same time.
    harness.wait_for_rows("out", 199).await;
    run.swap(harness.plan(yaml)).await.unwrap();
    harness.limit_source(200);
    let expected: Vec<Reading> = readings.iter().flat_map(|reading| [*reading; 2]).collect();
    assert_eq!(harness.finish(run).await.unwrap().output["out"], expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_with_a_large_table_gets_fewer_tasks_unless_it_asks_for_more() {
    let readings = readings(1, 200);
    for (megabytes, setting, tasks) in [(1, "", 8), (40, "", 3), (500, "", 1), (500, ", parallelism: 4", 4)] {
        let yaml = format!(
            "
sources: {{ in: {{ memory: in, key: id }} }}
nodes: {{ sums: {{ from: in, use: sum, with: {{ table_megabytes: {megabytes} }}{setting} }} }}
sinks: {{ out: {{ from: sums, memory: out }} }}"
        );
        let output = Harness::new(&readings).run(&yaml, options(64, 8)).await.output;
        assert_eq!(output["out"], running_sums(&readings));
        assert_eq!(LOADED_TABLES.swap(0, Ordering::Relaxed), tasks, "{megabytes} MB{setting}");
    }
}
