//! The `kafka` source: its settings, and what the engine sees of it.
//!
//! One overseer finds the partitions, says where each starts and watches the brokers. Each reader consumes a
//! share of the partitions. `run` hands their chunks to the engine.

mod commits;
mod faults;
mod intake;
mod member;
mod overseer;
mod places;
pub mod queries;
mod reader;
mod run;
mod seats;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use contextor_model::Problem;
use contextor_model::connector::{
    BoxFuture, Chunk, Error, Feed, Message, Offset, Planned, Recovery, Source, SourceInfo,
};
use contextor_model::time::{MILLISECOND, timestamp};
use contextor_model::wording::{counted, excerpt, grouped, quoted_list};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::places::Places;
use super::cluster::{Cluster, ClusterSettings, RESERVED, is_topic, no_topic};
use super::properties::Role;
use contextor_formats::field::FieldSettings;
use contextor_formats::field::time::TimeReader;
use contextor_formats::format::{MessageDecoder, SourceFormat, Transport};
use contextor_formats::settings::{OneOrMany, parse};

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
    cluster: ClusterSettings,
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

/// The partitions whose numbers leave `index` when divided by `of`.
#[derive(Clone)]
pub struct Share {
    pub index: i32,
    pub of: i32,
    /// The source keeps here how many of their offsets it has yet to read.
    pub lag: Arc<AtomicU64>,
}

impl Share {
    fn all() -> Share {
        Share { index: 0, of: 1, lag: Arc::default() }
    }
}

#[derive(Clone)]
pub struct Job {
    share: Share,
    pub cluster: Cluster,
    /// Sorted.
    pub topics: Vec<String>,
    group: Option<String>,
    always_joins: bool,
    start: Start,
    is_bounded: bool,
    readers: usize,
    decoder: Arc<MessageDecoder>,
}

pub fn plan(settings: Settings, always_joins: bool) -> Planned<dyn Source> {
    let Settings { kafka, format, fields, parallelism } = settings;
    let mut problems = Vec::new();
    let cluster = kafka.cluster.plan(Role::Consumer).map_err(|all| problems.extend(all));
    let start = start(kafka.start.as_deref()).map_err(|problem| problems.push(problem));
    let mut topics = kafka.topic.as_slice().to_vec();
    topics.sort();
    topics.dedup();
    problems.extend(topics.iter().filter(|topic| !is_topic(topic)).map(|topic| no_topic(topic)));
    if topics.is_empty() {
        problems.push(Problem::error("`topic` is an empty list").cure("Name a topic.").at(["topic"]));
    }
    let is_name = |name: &str| (1..=255).contains(&name.len()) && !name.contains(char::is_control);
    if kafka.group.as_deref().is_some_and(|group| !is_name(group)) {
        let problem = Problem::error("`group` must be a name of 1 to 255 characters");
        problems.push(problem.cure("Name a group, or leave it out.").at(["group"]));
    }
    if kafka.group.as_deref().is_some_and(|group| group.starts_with(RESERVED)) {
        let problem = Problem::error(format!("groups that begin with `{RESERVED}` belong to clusters"));
        problems.push(problem.cure("Choose another name.").at(["group"]));
    }
    let mut problems: Vec<_> = problems.into_iter().map(|problem| problem.at(["kafka"])).collect();
    let decoder = MessageDecoder::plan(format.as_ref(), &fields, TRANSPORT);
    match (cluster, start, decoder.map_err(|all| problems.extend(all))) {
        (Ok(cluster), Ok(start), Ok(decoder)) if problems.is_empty() => {
            let (group, is_bounded, readers) = (kafka.group, kafka.until.is_some(), parallelism.unwrap_or(1));
            let (share, decoder) = (Share::all(), Arc::new(decoder));
            let job =
                Job { share, cluster, topics, group, always_joins, start, is_bounded, readers, decoder };
            Ok(Arc::new(KafkaSource::new(job)))
        }
        _ => Err(problems),
    }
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

impl Job {
    /// None unless it is a `kafka` source.
    pub fn of(source: &dyn Source) -> Option<&Job> {
        Some(&(source as &dyn Any).downcast_ref::<KafkaSource>()?.job)
    }

    /// With each message whole, in one field.
    pub fn for_bytes(cluster: Cluster, topic: &str) -> Result<Job, Vec<Problem>> {
        let settings = json!({ "kafka": { "brokers": "", "topic": topic }, "format": "bytes" });
        let Settings { format, fields, .. } = parse(settings)?;
        let decoder = Arc::new(MessageDecoder::plan(format.as_ref(), &fields, TRANSPORT)?);
        let (share, topics, start) = (Share::all(), vec![topic.into()], Start::Earliest);
        Ok(Job {
            share,
            cluster,
            topics,
            group: None,
            always_joins: false,
            start,
            is_bounded: false,
            readers: 1,
            decoder,
        })
    }

    pub fn reading(&self, share: Share) -> Arc<dyn Source> {
        Arc::new(KafkaSource::new(Job { share, readers: 1, ..self.clone() }))
    }

    fn topic_names(&self) -> String {
        let plural = if self.topics.len() == 1 { "" } else { "s" };
        let share =
            if self.share.of > 1 { format!("partition {} of ", self.share.index) } else { String::new() };
        format!("{share}topic{plural} {}", quoted_list(self.topics.iter().map(String::as_str)))
    }

    /// Without the topics that are no longer read.
    fn places_in(&self, offset: &Offset) -> Result<Places, Error> {
        let mut places: Places = offset.read()?;
        let before = quoted_list(places.0.keys().map(String::as_str));
        places.0.retain(|topic, _| self.topics.contains(topic));
        if places.0.is_empty() {
            return Err(Error::Changed(format!("it was reading {before}, not {}", self.topic_names())));
        }
        Ok(places)
    }
}

struct KafkaSource {
    info: SourceInfo,
    job: Arc<Job>,
}

impl KafkaSource {
    fn new(job: Job) -> Self {
        let mut line = format!("Kafka {} at {}, from ", job.topic_names(), job.cluster.brokers);
        if let Some(group) = &job.group {
            line += &format!("the offsets of group `{group}` or else ");
        }
        line += &match job.start {
            Start::Earliest => "the earliest message".into(),
            Start::Latest => "the next message to come".into(),
            Start::Milliseconds(time) => timestamp(time * MILLISECOND).to_string(),
        };
        if job.is_bounded {
            line += " to the present end";
        }
        if job.readers > 1 {
            line += &format!(", with {} consumers", job.readers);
        }
        let info = SourceInfo {
            is_live: !job.is_bounded,
            reads_messages: true,
            ..SourceInfo::new(
                job.decoder.fields().into(),
                vec![line],
                job.cluster.addresses(),
                Recovery::Rewinds,
            )
        };
        KafkaSource { info, job: Arc::new(job) }
    }
}

impl Source for KafkaSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        let places = self.job.places_in(offset)?;
        let offsets: Vec<_> = places.iter().map(|(.., place)| grouped(place.next.unsigned_abs())).collect();
        let topics = quoted_list(places.0.keys().map(String::as_str));
        Ok(match &offsets[..] {
            [only] => format!("offset {only} of {topics}"),
            few if few.len() <= 8 => format!("offsets {} of {topics}", few.join(", ")),
            many => format!("its offsets in {} of {topics}", counted(many.len() as u64, "partition")),
        })
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        intake::decode(&self.job.decoder, messages)
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(run::run(self.job.clone(), feed))
    }
}
