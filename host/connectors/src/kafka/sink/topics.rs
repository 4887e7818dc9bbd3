//! What is known of the topics, so that a record which a broker would refuse need not be sent. A broker
//! refuses the whole batch around it, and with that a transaction.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use contextor_model::wording::grouped;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, OwnedResourceSpecifier, ResourceSpecifier};
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::runtime::Handle;

use super::producer::Producer;
use super::records::Record;
use crate::kafka::contact::{Complaints, MOST_PATIENCE, Trouble, in_words};

const MOST_TOPICS: usize = 10_000;
/// Somebody may since have created the topic, or raised its limit.
const REFUSALS_HOLD_FOR: Duration = Duration::from_secs(60);
/// A broker that creates topics on demand says for a while that they do not exist.
const TIME_TO_APPEAR: Duration = Duration::from_secs(10);
const TIME_TO_MENTION: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Topic {
    /// Why it takes nothing.
    barred: Option<String>,
    most_bytes: Option<usize>,
    is_compacted: bool,
    first_refusal: Cell<Option<Instant>>,
}

pub struct Topics {
    known: BTreeMap<String, Topic>,
    /// Those that rows have named, and that have taken a row.
    written: BTreeSet<String>,
    /// A broker measures a batch as it arrives, so the size of compressed records cannot be told.
    compresses: bool,
    runtime: Handle,
}

impl Topics {
    pub fn new(config: &ClientConfig, runtime: Handle) -> Self {
        let is_codec = |(name, value): (&str, &str)| {
            (name.ends_with("compression.type") || name.ends_with("compression.codec")) && value != "none"
        };
        Topics {
            known: BTreeMap::new(),
            written: BTreeSet::new(),
            compresses: config.config_map().into_iter().any(is_codec),
            runtime,
        }
    }

    pub fn forget_stale(&mut self) {
        let is_crowded = self.known.len() > MOST_TOPICS;
        let is_stale = |at: Instant| at.elapsed() > REFUSALS_HOLD_FOR;
        self.known.retain(|_, topic| !is_crowded && !topic.first_refusal.get().is_some_and(is_stale));
    }

    pub fn forget(&mut self, name: &str) {
        self.known.remove(name);
    }

    pub fn knows(&self, name: &str) -> bool {
        self.known.contains_key(name)
    }

    /// If such a topic refuses all rows later, that is an outage, and not the fault of the rows that name it.
    pub fn has_taken_rows(&self, name: &str) -> bool {
        self.written.contains(name)
    }

    pub fn took_row(&mut self, name: String) {
        if self.written.len() >= MOST_TOPICS {
            self.written.pop_first();
        }
        self.written.insert(name);
    }

    /// A topic that the topology names is waited for. One that a row names may never exist.
    pub fn learn(
        &mut self,
        mut names: BTreeSet<String>,
        must_exist: bool,
        producer: &Producer,
        config: &ClientConfig,
        patience: Duration,
    ) -> Result<(), Trouble> {
        let (began, mut found) = (Instant::now(), Vec::new());
        while !names.is_empty() {
            let is_last_try = began.elapsed() > if must_exist { TIME_TO_MENTION } else { TIME_TO_APPEAR };
            for name in std::mem::take(&mut names) {
                let must_exist = must_exist || self.has_taken_rows(&name);
                match producer.obstacle_to(&name, patience)? {
                    None => found.push(name),
                    Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable) if !is_last_try => {
                        names.insert(name);
                    }
                    Some(Code::UnknownTopicOrPartition) if !must_exist => {
                        self.bar(&name, "it does not exist")
                    }
                    Some(code @ (Code::TopicAuthorizationFailed | Code::InvalidTopic)) if !must_exist => {
                        self.bar(&name, &in_words(code));
                    }
                    Some(code) => return Err(Trouble::with_topic(&name, code)),
                }
            }
            if !names.is_empty() {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        self.read_settings(found, config)
    }

    /// We may lack the right to see them. The brokers' refusals then tell.
    fn read_settings(&mut self, names: Vec<String>, config: &ClientConfig) -> Result<(), Trouble> {
        if names.is_empty() {
            return Ok(());
        }
        let admin: AdminClient<_> = config.create_with_context(Complaints::default())?;
        let wanted: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let options = AdminOptions::new().request_timeout(Some(MOST_PATIENCE));
        let answers = self.runtime.block_on(admin.describe_configs(&wanted, &options)).unwrap_or_default();
        for name in &names {
            let specifier = OwnedResourceSpecifier::Topic(name.clone());
            let answer = answers.iter().flatten().find(|answer| answer.specifier == specifier);
            let setting = |key| answer?.get(key)?.value.as_deref();
            let topic = Topic {
                most_bytes: setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
                is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
                ..Topic::default()
            };
            self.known.insert(name.clone(), topic);
        }
        Ok(())
    }

    pub fn bar(&mut self, name: &str, reason: &str) {
        self.known.entry(name.into()).or_default().barred = Some(reason.into());
    }

    /// After a broker found a record of this size too large.
    pub fn lower_limit(&mut self, name: &str, size: usize) {
        let topic = self.known.entry(name.into()).or_default();
        topic.most_bytes = Some(topic.most_bytes.unwrap_or(usize::MAX).min(size - 1));
    }

    /// A topic's limit is also that of a batch.
    pub fn least_limit(&self) -> usize {
        self.known.values().filter_map(|topic| topic.most_bytes).min().unwrap_or(usize::MAX)
    }

    pub fn admit(&self, record: &Record) -> Result<(), String> {
        let name = &*record.topic;
        let Some(topic) = self.known.get(name) else { return Ok(()) };
        let reason = match (&topic.barred, topic.most_bytes) {
            (Some(reason), _) => format!("cannot write to topic `{name}`: {reason}"),
            (_, Some(most)) if record.size() > most && !self.compresses => format!(
                "the message is too large: it has {} bytes, and topic `{name}` takes at most {}",
                grouped(record.size() as u64),
                grouped(most as u64)
            ),
            _ if topic.is_compacted && record.key.is_none() => {
                format!("topic `{name}` is compacted, and takes no message without a key")
            }
            _ => return Ok(()),
        };
        topic.first_refusal.set(topic.first_refusal.get().or_else(|| Some(Instant::now())));
        Err(reason)
    }
}
