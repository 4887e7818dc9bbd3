//! The options of `--cluster`, and the description of the stages that `check --cluster` prints.

use std::sync::Arc;

use contextor_cluster::{KafkaCoordination, PartitionCount, Stage, StageGraph};
use contextor_model::Problem;
use contextor_model::plan::{Partitioning, Plan};
use contextor_model::wording::excerpt;

use crate::arguments::ClusterArguments;
use crate::failure::Failure;
use crate::terminal::say_error;

/// Prints the problems, and returns the failure to exit with.
pub fn refused(problems: Vec<Problem>) -> Failure {
    problems.iter().for_each(|problem| say_error(&problem.message, problem.cure.as_deref()));
    Failure::WrongUse
}

/// The connection settings for the cluster's brokers. None without `--cluster`.
pub fn coordination(arguments: &ClusterArguments, plan: &Plan) -> Result<Option<KafkaCoordination>, Failure> {
    let password = std::env::var("CONTEXTOR_CLUSTER_PASSWORD").ok().filter(|password| !password.is_empty());
    let given = password.map(|it| ("password".into(), it)).into_iter().chain(arguments.properties.clone());
    let given: Vec<_> = given.collect();
    arguments
        .brokers
        .as_ref()
        .map(|brokers| KafkaCoordination::new(brokers, &given, plan).map_err(refused))
        .transpose()
}

/// Describes the stages and their topics.
pub fn describe(plan: Arc<Plan>) -> Result<String, Failure> {
    let graph = StageGraph::new(plan, None).map_err(refused)?;
    let stages: String = graph.stages.iter().map(|stage| describe_stage(&graph, stage)).collect();
    Ok(format!("{stages}hosts agree on these through topic {}\n\n", graph.manifest_topic()))
}

fn describe_stage(graph: &StageGraph, stage: &Stage) -> String {
    let partition_count = match stage.partition_count {
        PartitionCount::Source => "a task for each partition of its source",
        PartitionCount::Keys => "a task for each partition of the keys",
        PartitionCount::One => "one task",
    };
    let parts: Vec<&str> = stage.parts.iter().map(|index| graph.plan.parts[*index].name()).collect();
    let mut lines =
        vec![format!("stage {}: {partition_count}", stage.name), format!("runs {}", parts.join(", "))];
    lines.extend(stage.feed.iter().map(|topic| format!("listens on one host, through topic {topic}")));
    lines.extend(stage.inputs.iter().map(|edge| {
        let stream = &graph.plan.streams[edge.stream];
        let key = if let Partitioning::NewKey(key) = &edge.route { key } else { &stream.key };
        let key: Vec<&str> = key.iter().map(|field| &*field.name).collect();
        let route = match edge.route {
            Partitioning::Everywhere => " in every task".into(),
            _ if key.is_empty() || stage.partition_count == PartitionCount::One => String::new(),
            _ => format!(" by {}", key.join(", ")),
        };
        format!("takes {}{route}, through topic {}", stream.name, edge.topic)
    }));
    lines.push(format!("keeps its state in topic {}", stage.changelog));
    lines.iter().map(|line| excerpt(line, usize::MAX)).collect::<Vec<_>>().join("\n  ") + "\n\n"
}
