//! The `kafka` source: its settings, and its implementation of [`Source`].
//!
//! At run time one `discovery` thread finds the partitions and their start offsets, and watches the connection. Each
//! `reader` thread consumes some of the partitions. `run` forwards the readers' chunks to the engine.

mod assignment;
mod chunks;
mod commits;
mod discovery;
mod group;
mod offset;
mod reader;
mod run;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use contextor_formats::field::FieldSettings;
use contextor_formats::field::time::TimeReader;
use contextor_formats::settings::{OneOrMany, parse};
use contextor_formats::{MessageDecoder, SourceFormat, Transport};
use contextor_model::Problem;
use contextor_model::connector::{
    BoxFuture, Chunk, Error, Feed, Message, Offset, Recovery, Source, SourceInfo,
};
use contextor_model::time::{MILLISECOND, timestamp};
use contextor_model::wording::{counted, excerpt, grouped, quoted_list};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::offset::SourceOffset;
use super::client::{
    BrokerConfig, BrokerSettings, ClientRole, RESERVED_PREFIX, invalid_topic, is_valid_topic,
};

const TRANSPORT: Transport = Transport { separator: '.', is_log: true };

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Settings {
    /// The Kafka topics to read.
    kafka: Subscription,
    /// How a message is written. JSON unless given.
    format: Option<SourceFormat>,
    #[serde(flatten)]
    fields: FieldSettings,
    /// How many consumers share the partitions. One unless given.
    #[schemars(range(min = 1, max = 64))]
    parallelism: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Subscription {
    #[serde(flatten)]
    brokers: BrokerSettings,
    /// A topic, or a list of them.
    topic: OneOrMany<String>,
    /// The consumer group that keeps the offsets. Without `--state`, its members share the partitions.
    group: Option<String>,
    /// Where to begin if no offsets are kept: `earliest`, `latest` or a time. `earliest` unless given.
    start: Option<String>,
    /// `end` reads what the topics hold at the first start, and then ends.
    until: Option<Until>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Until {
    End,
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Earliest,
    Latest,
    Milliseconds(i64),
}

/// The partitions whose number modulo `count` is `index`.
#[derive(Clone)]
pub struct PartitionSubset {
    pub index: i32,
    pub count: i32,
    /// Where the source publishes how many offsets of these partitions it has yet to read.
    pub lag: Arc<AtomicU64>,
}

/// The checked settings of a `kafka` source.
#[derive(Clone)]
pub struct KafkaSourceConfig {
    subset: PartitionSubset,
    pub brokers: BrokerConfig,
    /// Sorted.
    pub topics: Vec<String>,
    group: Option<String>,
    pub(super) joins_group_with_state: bool,
    start: Start,
    is_bounded: bool,
    readers: usize,
    decoder: Arc<MessageDecoder>,
}

fn start(written: Option<&str>) -> Result<Start, Problem> {
    match written {
        None | Some("earliest") => Ok(Start::Earliest),
        Some("latest") => Ok(Start::Latest),
        Some(time) => match TimeReader::default().read(time.as_bytes()) {
            Ok(time) => Ok(Start::Milliseconds(time.max(0) / MILLISECOND)),
            Err(_) => {
                let message = format!("`{}` is not `earliest`, `latest` or a time", excerpt(time, 80));
                let otherwise = "Write a time as `2024-01-01T00:00:00Z`.";
                Err(Problem::error(message).suggest(time, ["earliest", "latest"], otherwise).at(["start"]))
            }
        },
    }
}

impl KafkaSourceConfig {
    /// Checks the settings that the connector plans a source from. Opens no connection.
    pub fn plan(settings: Value) -> Result<Self, Vec<Problem>> {
        let Settings { kafka, format, fields, parallelism } = parse(settings)?;
        let mut problems = Vec::new();
        let brokers = kafka.brokers.plan(ClientRole::Consumer).map_err(|all| problems.extend(all));
        let start = start(kafka.start.as_deref()).map_err(|problem| problems.push(problem));
        let mut topics = kafka.topic.as_slice().to_vec();
        topics.sort();
        topics.dedup();
        problems.extend(topics.iter().filter(|it| !is_valid_topic(it)).map(|it| invalid_topic(it)));
        if topics.is_empty() {
            problems.push(Problem::error("`topic` is an empty list").cure("Name a topic.").at(["topic"]));
        }
        let is_name = |name: &str| (1..=255).contains(&name.len()) && !name.contains(char::is_control);
        if kafka.group.as_deref().is_some_and(|group| !is_name(group)) {
            let problem = Problem::error("`group` must be a name of 1 to 255 characters");
            problems.push(problem.cure("Name a group, or leave it out.").at(["group"]));
        }
        if kafka.group.as_deref().is_some_and(|group| group.starts_with(RESERVED_PREFIX)) {
            let problem =
                Problem::error(format!("groups that begin with `{RESERVED_PREFIX}` belong to clusters"));
            problems.push(problem.cure("Choose another name.").at(["group"]));
        }
        let mut problems: Vec<_> = problems.into_iter().map(|problem| problem.at(["kafka"])).collect();
        let decoder = MessageDecoder::plan(format.as_ref(), &fields, TRANSPORT);
        match (brokers, start, decoder.map_err(|all| problems.extend(all))) {
            (Ok(brokers), Ok(start), Ok(decoder)) if problems.is_empty() => Ok(KafkaSourceConfig {
                subset: PartitionSubset { index: 0, count: 1, lag: Arc::default() },
                brokers,
                topics,
                group: kafka.group,
                joins_group_with_state: false,
                start,
                is_bounded: kafka.until.is_some(),
                readers: parallelism.unwrap_or(1),
                decoder: Arc::new(decoder),
            }),
            _ => Err(problems),
        }
    }

    /// Reads `topic` from its beginning. Each message becomes a row with one field of bytes.
    pub fn for_bytes(brokers: BrokerConfig, topic: &str) -> Result<Self, Vec<Problem>> {
        // `plan` would refuse a cluster's own topics, so the topic and the brokers are set afterwards.
        let defaults = Self::plan(json!({ "kafka": { "brokers": "b", "topic": "t" }, "format": "bytes" }))?;
        Ok(KafkaSourceConfig { brokers, topics: vec![topic.into()], ..defaults })
    }

    /// A source that reads only these partitions, with one consumer.
    pub fn source_for(&self, subset: PartitionSubset) -> Arc<dyn Source> {
        Arc::new(KafkaSource::new(KafkaSourceConfig { subset, readers: 1, ..self.clone() }))
    }

    fn topic_names(&self) -> String {
        let plural = if self.topics.len() == 1 { "" } else { "s" };
        let PartitionSubset { index, count, .. } = self.subset;
        let subset = if count > 1 { format!("partition {index} of ") } else { String::new() };
        format!("{subset}topic{plural} {}", quoted_list(self.topics.iter().map(String::as_str)))
    }

    /// Decodes a saved offset, and drops the topics that the source no longer reads.
    fn read_offset(&self, offset: &Offset) -> Result<SourceOffset, Error> {
        let mut cursors: SourceOffset = offset.read()?;
        let before = quoted_list(cursors.0.keys().map(String::as_str));
        cursors.0.retain(|topic, _| self.topics.contains(topic));
        if cursors.0.is_empty() {
            return Err(Error::Changed(format!("it was reading {before}, not {}", self.topic_names())));
        }
        Ok(cursors)
    }
}

pub struct KafkaSource {
    info: SourceInfo,
    config: Arc<KafkaSourceConfig>,
}

impl KafkaSource {
    pub fn new(config: KafkaSourceConfig) -> Self {
        let mut line = format!("Kafka {} at {}, from ", config.topic_names(), config.brokers.servers);
        if let Some(group) = &config.group {
            line += &format!("the offsets of group `{group}` or else ");
        }
        line += &match config.start {
            Start::Earliest => "the earliest message".into(),
            Start::Latest => "the next message to come".into(),
            Start::Milliseconds(time) => timestamp(time * MILLISECOND).to_string(),
        };
        if config.is_bounded {
            line += " to the present end";
        }
        if config.readers > 1 {
            line += &format!(", with {} consumers", config.readers);
        }
        let fields = config.decoder.fields().into();
        let info = SourceInfo::new(fields, vec![line], config.brokers.addresses(), Recovery::Rewinds);
        let info = SourceInfo { is_live: !config.is_bounded, reads_messages: true, ..info };
        KafkaSource { info, config: Arc::new(config) }
    }
}

impl Source for KafkaSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        let cursors = self.config.read_offset(offset)?;
        let offsets: Vec<_> = cursors.iter().map(|(_, it)| grouped(it.next.unsigned_abs())).collect();
        let topics = quoted_list(cursors.0.keys().map(String::as_str));
        Ok(match &offsets[..] {
            [only] => format!("offset {only} of {topics}"),
            few if few.len() <= 8 => format!("offsets {} of {topics}", few.join(", ")),
            many => format!("its offsets in {} of {topics}", counted(many.len() as u64, "partition")),
        })
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        chunks::decode(&self.config.decoder, messages)
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(run::run(self.config.clone(), feed))
    }
}
