//! `--cluster`, for `check` and `run`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use contextor_cluster::{Error, Fabric, Layout, Member, Partitions, Recall, Settings, Stage, Width};
use contextor_engine::{Ending, RunContext, RunOptions, ThreadPools};
use contextor_model::Problem;
use contextor_model::plan::{Partitioning, Plan};
use contextor_model::wording::excerpt;

use crate::arguments::{ClusterArguments, RunArguments};
use crate::run::metrics::Shown;
use crate::run::signals::{self, Signals};
use crate::terminal::{say, say_error};
use crate::{Failure, run, summary};

const METRICS_EVERY: Duration = Duration::from_secs(1);

fn refused(problems: Vec<Problem>) -> Failure {
    problems.iter().for_each(|problem| say_error(&problem.message, problem.cure.as_deref()));
    Failure::WrongUse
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

/// None without `--cluster`.
pub fn fabric(arguments: &ClusterArguments, plan: &Plan) -> Result<Option<Fabric>, Failure> {
    let password = std::env::var("CONTEXTOR_CLUSTER_PASSWORD").ok().filter(|password| !password.is_empty());
    let given = password.map(|it| ("password".into(), it)).into_iter().chain(arguments.properties.clone());
    let given: Vec<_> = given.collect();
    arguments.brokers.as_ref().map(|brokers| Fabric::new(brokers, &given, plan).map_err(refused)).transpose()
}

/// The stages and their topics.
pub fn describe(plan: Arc<Plan>) -> Result<String, Failure> {
    let layout = Layout::of(plan, None).map_err(refused)?;
    let stages: String = layout.stages.iter().map(|stage| describe_stage(&layout, stage)).collect();
    Ok(format!("{stages}hosts agree on these through topic {}\n\n", layout.charter_topic()))
}

fn describe_stage(layout: &Layout, stage: &Stage) -> String {
    let width = match stage.width {
        Width::Source => "a task for each partition of its source",
        Width::Keys => "a task for each partition of the keys",
        Width::One => "one task",
    };
    let parts: Vec<&str> = stage.parts.iter().map(|place| layout.plan.parts[*place].name()).collect();
    let mut lines = vec![format!("stage {}: {width}", stage.name), format!("runs {}", parts.join(", "))];
    lines.extend(stage.feed.iter().map(|topic| format!("listens on one host, through topic {topic}")));
    lines.extend(stage.imports.iter().map(|crossing| {
        let stream = &layout.plan.streams[crossing.stream];
        let key = if let Partitioning::NewKey(key) = &crossing.route { key } else { &stream.key };
        let key: Vec<&str> = key.iter().map(|field| &*field.name).collect();
        let route = match crossing.route {
            Partitioning::Everywhere => " in every task".into(),
            _ if key.is_empty() || stage.width == Width::One => String::new(),
            _ => format!(" by {}", key.join(", ")),
        };
        format!("takes {}{route}, through topic {}", stream.name, crossing.topic)
    }));
    lines.push(format!("keeps its state in topic {}", stage.changelog));
    lines.iter().map(|line| excerpt(line, usize::MAX)).collect::<Vec<_>>().join("\n  ") + "\n\n"
}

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
        (Instant::now(), Signals::listen(), Shown::default(), Recall::default());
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
    let member = preparing.await.map_err(|error| run::failed(error.into()))?.map_err(failed)?;

    let (working, leaving) = (member.clone(), member.clone());
    tokio::spawn(async move {
        recall.called().await;
        leaving.leave();
    });
    let mut working = tokio::task::spawn_blocking(move || working.take_part());
    let outcome = loop {
        shown.show(plan.clone(), member.meters());
        if let Ok(outcome) = tokio::time::timeout(METRICS_EVERY, &mut working).await {
            break outcome.map_err(|error| run::failed(error.into()))?;
        }
    };
    let (meters, ending) = (member.meters(), outcome.is_ok().then_some(Ending::Stopped));
    say(summary::write(&plan, &meters, ending.as_ref(), started.elapsed()));
    outcome.map_err(failed)?;
    run::judge(&plan, &meters, Ending::Stopped, arguments.strict)
}
