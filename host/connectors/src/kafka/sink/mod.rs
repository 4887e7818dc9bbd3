//! The `kafka` sink: its settings, and what the engine sees of it. The work is done on a thread of its own.

mod delivery;
mod ledger;
pub mod producer;
pub mod records;
pub mod topics;
mod transactions;
mod worker;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Error, Planned, Sink, SinkContext, SinkInfo, Writer, WriterContext,
};
use contextor_model::wording::excerpt;
use contextor_model::{Field, Problem, position_of};
use schemars::JsonSchema;
use serde::Deserialize;

use self::records::Recipe;
use super::cluster::{Cluster, ClusterSettings, is_topic, no_topic};
use super::properties::Role;
use crate::net::Pattern;
use contextor_formats::format::SinkFormat;
use contextor_formats::settings::Spelling;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The Kafka topic to write, a message for each row.
    kafka: Destination,
    /// How a row is written. JSON unless given.
    format: Option<SinkFormat>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Destination {
    #[serde(flatten)]
    cluster: ClusterSettings,
    /// It may have fields in it, as in "alarms.{site}".
    topic: String,
    /// Such as "{id}". Rows with one key go to one partition, and so stay in order.
    key: Option<String>,
    /// Names and values. A value may have fields in it.
    #[serde(default)]
    headers: BTreeMap<String, Spelling>,
}

pub struct Job {
    pub cluster: Cluster,
    pub recipe: Recipe,
    pub description: String,
}

impl Job {
    /// None unless it is a `kafka` sink.
    pub fn of(sink: &dyn Sink) -> Option<&Arc<Job>> {
        Some(&(sink as &dyn std::any::Any).downcast_ref::<KafkaSink>()?.job)
    }
}

pub fn plan(settings: Settings, SinkContext { fields, .. }: SinkContext<'_>) -> Planned<dyn Sink> {
    let (kafka, format) = (settings.kafka, settings.format.unwrap_or(SinkFormat::JSON));
    let mut problems = Vec::new();
    let cluster = kafka.cluster.plan(Role::Producer).map_err(|all| problems.extend(all));
    let topic = topic(&kafka.topic, fields).map_err(|problem| problems.push(problem));
    let key = kafka.key.as_deref().map(|written| key(written, fields)).transpose();
    let key = key.map_err(|problem| problems.push(problem.at(["key"])));
    let mut headers = Vec::new();
    for (name, Spelling(value)) in kafka.headers {
        match Pattern::parse(&value, fields) {
            Ok(value) => headers.push((name, value)),
            Err(problem) => problems.push(problem.at(["headers", &name])),
        }
    }
    let mut problems: Vec<_> = problems.into_iter().map(|problem| problem.at(["kafka"])).collect();
    match (cluster, topic, key, format.encoder(fields, false).map_err(|all| problems.extend(all))) {
        (Ok(cluster), Ok(topic), Ok(key), Ok(encoder)) if problems.is_empty() => {
            let description =
                format!("Kafka topic `{}` at {}, as {}", kafka.topic, cluster.brokers, format.describe());
            let recipe = Recipe::new(topic, key, headers, encoder);
            {
                let info =
                    SinkInfo { can_commit: true, ..SinkInfo::new(description.clone(), cluster.addresses()) };
                Ok(Arc::new(KafkaSink { info, job: Arc::new(Job { cluster, recipe, description }) }))
            }
        }
        _ => Err(problems),
    }
}

fn topic(written: &str, fields: &[Field]) -> Result<Pattern, Problem> {
    let pattern = Pattern::parse(written, fields).map_err(|problem| problem.at(["topic"]))?;
    if is_topic(&pattern.sample("x")) { Ok(pattern) } else { Err(no_topic(written)) }
}

fn key(written: &str, fields: &[Field]) -> Result<Pattern, Problem> {
    if position_of(fields, written).is_some() {
        return Pattern::parse(&format!("{{{written}}}"), fields);
    }
    let pattern = Pattern::parse(written, fields)?;
    if pattern.has_fields() {
        return Ok(pattern);
    }
    let message =
        format!("the key `{}` has no field in it, so all rows would share it", excerpt(written, 80));
    let names = fields.iter().map(|field| field.name.as_str());
    Err(Problem::error(message).suggest(written, names, "Name a field, as in `key: \"{id}\"`."))
}

struct KafkaSink {
    info: SinkInfo,
    job: Arc<Job>,
}

impl Sink for KafkaSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, opening: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async move { Ok(Box::new(writer::open(self.job.clone(), opening)?) as Box<dyn Writer>) })
    }
}
