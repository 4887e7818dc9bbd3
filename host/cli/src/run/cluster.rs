//! `run --cluster`: this host's share of a topology that several hosts run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_cluster::{
    CancellationToken, ClusterHost, Error, HostSettings, KafkaCoordination, KeyedPartitions, StageGraph,
};
use contextor_engine::{Ending, RunContext, RunOptions, ThreadPools};
use contextor_model::plan::Plan;

use super::arguments::RunArguments;
use super::metrics::MetricsEndpoint;
use super::verdict::judge;
use crate::cluster::refused;
use crate::diagnostics::run_failed;
use crate::failure::Failure;
use crate::signals::{self, Signals};
use crate::summary;
use crate::terminal::{say, say_error};

const METRICS_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(
    plan: Arc<Plan>,
    (kafka, context): (KafkaCoordination, Arc<dyn RunContext>),
    options: RunOptions,
    pools: &ThreadPools,
    arguments: &RunArguments,
) -> Result<(), Failure> {
    let graph = StageGraph::new(plan.clone(), None).map_err(refused)?;
    graph.warnings(&kafka).for_each(|warning| tracing::warn!("{warning}"));
    let (started, signals, metrics, token) =
        (Instant::now(), Signals::listen(), MetricsEndpoint::default(), CancellationToken::default());
    if let Some(address) = arguments.metrics {
        metrics.serve_at(address).await?;
    }
    let stopping = token.clone();
    tokio::spawn(async move {
        signals::requested(signals).await;
        say("Stopping: this host commits its work and hands it over. Press Ctrl-C again to quit at once.");
        stopping.cancel(Duration::ZERO);
    });
    // The partitions already run in parallel, so each needs only one task by default.
    let options = RunOptions { parallelism: arguments.parallelism.unwrap_or(1), ..options };
    let partitions = arguments.cluster.partitions.map(|count| KeyedPartitions::Exactly(count as i32));
    let (cache, pools, give_up) = (arguments.state.directory.clone(), pools.clone(), token.clone());
    let settings = HostSettings { options, partitions, max_hosts: None, cache, context };
    let preparing =
        tokio::task::spawn_blocking(move || ClusterHost::prepare(graph, kafka, settings, pools, &give_up));
    let host = preparing.await.map_err(|error| run_failed(error.into()))?.map_err(failed)?;

    let (working, leaving) = (host.clone(), host.clone());
    tokio::spawn(async move {
        token.cancelled().await;
        leaving.leave();
    });
    let mut working = tokio::task::spawn_blocking(move || working.run());
    let outcome = loop {
        metrics.show(plan.clone(), host.meters());
        if let Ok(outcome) = tokio::time::timeout(METRICS_INTERVAL, &mut working).await {
            break outcome.map_err(|error| run_failed(error.into()))?;
        }
    };
    let (meters, ending) = (host.meters(), outcome.is_ok().then_some(Ending::Stopped));
    say(summary::write(&plan, &meters, ending.as_ref(), started.elapsed()));
    outcome.map_err(failed)?;
    judge(&plan, &meters, Ending::Stopped, arguments.strict)
}

fn failed(error: Error) -> Failure {
    match error {
        Error::Incompatible(problem) => refused(vec![problem]),
        Error::Run(error) => {
            // The cure may suggest `--reset`, which a cluster does not have.
            say_error(&error, error.cure().filter(|cure| !cure.contains("--reset")).as_deref());
            Failure::RunFailed
        }
        Error::Kafka(error) => {
            say_error(error, None);
            Failure::RunFailed
        }
    }
}
