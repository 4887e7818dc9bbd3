//! The `kafka` sink: its settings, and its implementation of [`Sink`].
//!
//! The `writer` passes the engine's calls to a thread that runs the `worker`. The worker sends rows by way of
//! `delivery`, and for exactly-once delivery wraps that in `transactions`.

mod delivery;
mod marker;
mod records;
mod topics;
mod transactions;
mod worker;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_formats::SinkFormat;
use contextor_formats::settings::{Spelling, parse};
use contextor_model::connector::{BoxFuture, Error, Sink, SinkContext, SinkInfo, Writer, WriterContext};
use contextor_model::wording::excerpt;
use contextor_model::{Field, Problem, index_of};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::records::{RecordEncoder, Rows};
pub use self::topics::TopicCache;
use super::client::{BrokerConfig, BrokerSettings, ClientRole, invalid_topic, is_valid_topic};
use crate::net::FieldTemplate;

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
    brokers: BrokerSettings,
    /// It may have fields in it, as in "alarms.{site}".
    topic: String,
    /// Such as "{id}". Rows with one key go to one partition, and so stay in order.
    key: Option<String>,
    /// Names and values. A value may have fields in it.
    #[serde(default)]
    headers: BTreeMap<String, Spelling>,
}

/// The checked settings of a `kafka` sink.
pub struct KafkaSinkConfig {
    pub brokers: BrokerConfig,
    pub encoder: RecordEncoder,
    pub description: String,
}

impl KafkaSinkConfig {
    /// Checks the settings that the connector plans a sink from, for these rows. Opens no connection.
    pub fn plan(settings: Value, context: SinkContext) -> Result<Self, Vec<Problem>> {
        let (settings, fields): (Settings, _) = (parse(settings)?, context.fields);
        let (kafka, format) = (settings.kafka, settings.format.unwrap_or(SinkFormat::JSON).for_rows(context));
        let mut problems = Vec::new();
        let brokers = kafka.brokers.plan(ClientRole::Producer).map_err(|all| problems.extend(all));
        let topic = topic(&kafka.topic, fields).map_err(|problem| problems.push(problem));
        let key = kafka.key.as_deref().map(|written| key(written, fields)).transpose();
        let key = key.map_err(|problem| problems.push(problem.at(["key"])));
        let mut headers = Vec::new();
        for (name, Spelling(value)) in kafka.headers {
            match FieldTemplate::parse(&value, fields) {
                Ok(value) => headers.push((name, value)),
                Err(problem) => problems.push(problem.at(["headers", &name])),
            }
        }
        let mut problems: Vec<_> = problems.into_iter().map(|problem| problem.at(["kafka"])).collect();
        match (brokers, topic, key, format.row_encoder(fields).map_err(|all| problems.extend(all))) {
            (Ok(brokers), Ok(topic), Ok(key), Ok(encoder)) if problems.is_empty() => {
                let description =
                    format!("Kafka topic `{}` at {}, as {}", kafka.topic, brokers.servers, format.describe());
                Ok(KafkaSinkConfig {
                    brokers,
                    encoder: RecordEncoder::new(topic, key, headers, encoder),
                    description,
                })
            }
            _ => Err(problems),
        }
    }
}

fn topic(written: &str, fields: &[Field]) -> Result<FieldTemplate, Problem> {
    let pattern = FieldTemplate::parse(written, fields).map_err(|problem| problem.at(["topic"]))?;
    if is_valid_topic(&pattern.sample("x")) { Ok(pattern) } else { Err(invalid_topic(written)) }
}

fn key(written: &str, fields: &[Field]) -> Result<FieldTemplate, Problem> {
    if index_of(fields, written).is_some() {
        return FieldTemplate::parse(&format!("{{{written}}}"), fields);
    }
    let pattern = FieldTemplate::parse(written, fields)?;
    if pattern.has_fields() {
        return Ok(pattern);
    }
    let message =
        format!("the key `{}` has no field in it, so all rows would share it", excerpt(written, 80));
    let names = fields.iter().map(|field| field.name.as_str());
    Err(Problem::error(message).suggest(written, names, "Name a field, as in `key: \"{id}\"`."))
}

pub struct KafkaSink {
    info: SinkInfo,
    config: Arc<KafkaSinkConfig>,
}

impl KafkaSink {
    pub fn new(config: KafkaSinkConfig) -> Self {
        let info = SinkInfo::new(config.description.clone(), config.brokers.addresses());
        KafkaSink { info: SinkInfo { can_commit: true, ..info }, config: Arc::new(config) }
    }
}

impl Sink for KafkaSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async move { Ok(Box::new(writer::open(self.config.clone(), context)?) as Box<dyn Writer>) })
    }
}
