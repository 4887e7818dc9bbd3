//! `run --cluster`: this host's share of a topology that several hosts run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_cluster::{Error, Fabric, Layout, Member, Partitions, Recall, Settings};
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

const METRICS_EVERY: Duration = Duration::from_secs(1);

pub async fn take_part(
    plan: Arc<Plan>,
    (fabric, surroundings): (Fabric, Arc<dyn RunContext>),
    options: RunOptions,
    pools: &ThreadPools,
    arguments: &RunArguments,
) -> Result<(), Failure> {
    let layout = Layout::of(plan.clone(), None).map_err(refused)?;
    layout.warnings(&fabric).for_each(|warning| tracing::warn!("{warning}"));
    let (started, signals, shown, recall) =
        (Instant::now(), Signals::listen(), MetricsEndpoint::default(), Recall::default());
    if let Some(address) = arguments.metrics {
        shown.serve_at(address).await?;
    }
    let stopping = recall.clone();
    tokio::spawn(async move {
        signals::requested(signals).await;
        say("Stopping: this host commits its work and hands it over. Press Ctrl-C again to quit at once.");
        stopping.call(Duration::ZERO);
    });
    // The partitions are what runs in parallel.
    let options = RunOptions { parallelism: arguments.parallelism.unwrap_or(1), ..options };
    let partitions = arguments.cluster.partitions.map(|count| Partitions::Exactly(count as i32));
    let (cache, pools, patience) = (arguments.state.directory.clone(), pools.clone(), recall.clone());
    let settings = Settings { options, partitions, seats: None, cache, surroundings };
    let preparing =
        tokio::task::spawn_blocking(move || Member::prepare(layout, fabric, settings, pools, &patience));
    let member = preparing.await.map_err(|error| run_failed(error.into()))?.map_err(failed)?;

    let (working, leaving) = (member.clone(), member.clone());
    tokio::spawn(async move {
        recall.called().await;
        leaving.leave();
    });
    let mut working = tokio::task::spawn_blocking(move || working.take_part());
    let outcome = loop {
        shown.show(plan.clone(), member.meters());
        if let Ok(outcome) = tokio::time::timeout(METRICS_EVERY, &mut working).await {
            break outcome.map_err(|error| run_failed(error.into()))?;
        }
    };
    let (meters, ending) = (member.meters(), outcome.is_ok().then_some(Ending::Stopped));
    say(summary::write(&plan, &meters, ending.as_ref(), started.elapsed()));
    outcome.map_err(failed)?;
    judge(&plan, &meters, Ending::Stopped, arguments.strict)
}

fn failed(error: Error) -> Failure {
    match error {
        Error::Unfit(problem) => refused(vec![problem]),
        Error::Run(error) => {
            // Its cure may be a reset, which a cluster does not have.
            say_error(&error, error.cure().filter(|cure| !cure.contains("--reset")).as_deref());
            Failure::RunFailed
        }
        Error::Kafka(error) => {
            say_error(error, None);
            Failure::RunFailed
        }
    }
}
