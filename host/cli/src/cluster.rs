//! The options of `--cluster`, and the description of the stages that `check --cluster` prints.

use std::sync::Arc;

use contextor_cluster::{Fabric, Layout, Stage, Width};
use contextor_model::Problem;
use contextor_model::plan::{Partitioning, Plan};
use contextor_model::wording::excerpt;

use crate::arguments::ClusterArguments;
use crate::failure::Failure;
use crate::terminal::say_error;

pub fn refused(problems: Vec<Problem>) -> Failure {
    problems.iter().for_each(|problem| say_error(&problem.message, problem.cure.as_deref()));
    Failure::WrongUse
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
