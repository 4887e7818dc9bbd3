//! A cache of the topics' settings, used to refuse a record before a broker does. A broker would refuse the whole batch
//! around the record, and so abort a transaction.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use contextor_model::wording::grouped;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, OwnedResourceSpecifier, ResourceSpecifier};
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::runtime::Handle;

use super::records::{RecordEncoder, Row, Rows};
use crate::kafka::client::{ClientError, ErrorListener, MAX_TIMEOUT, Producer, Record, describe_code};

const MAX_TOPICS: usize = 10_000;
/// How long a cached setting may refuse records. The topic may since have been created, or its limit raised.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(60);
/// How long to wait for a topic that a row names. A broker that creates topics on demand first reports them as missing.
const CREATION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for the sink's fixed topic before reporting that it is missing.
const MISSING_TOPIC_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct TopicInfo {
    /// Why no record can be written to the topic.
    blocked_because: Option<String>,
    max_bytes: Option<usize>,
    is_compacted: bool,
    first_refusal: Cell<Option<Instant>>,
}

pub struct TopicCache {
    known: BTreeMap<String, TopicInfo>,
    /// The topics, named by rows, to which a row has been written.
    written: BTreeSet<String>,
    /// A broker measures a batch after compression, so a compressed record's size cannot be checked beforehand.
    compresses: bool,
    config: ClientConfig,
    runtime: Handle,
}

impl TopicCache {
    /// Must be called within a Tokio runtime.
    pub fn new(config: &ClientConfig) -> Self {
        let is_codec = |(name, value): (&str, &str)| {
            (name.ends_with("compression.type") || name.ends_with("compression.codec")) && value != "none"
        };
        TopicCache {
            known: BTreeMap::new(),
            written: BTreeSet::new(),
            compresses: config.config_map().into_iter().any(is_codec),
            config: config.clone(),
            runtime: Handle::current(),
        }
    }

    pub fn evict_stale(&mut self) {
        let is_crowded = self.known.len() > MAX_TOPICS;
        let is_stale = |at: Instant| at.elapsed() > REFUSAL_LIFETIME;
        self.known.retain(|_, topic| !is_crowded && !topic.first_refusal.get().is_some_and(is_stale));
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.known.remove(name);
    }

    /// The topics of these rows that are not in the cache. A fixed topic counts even without rows.
    pub fn unknown(&self, encoder: &RecordEncoder, rows: &Rows) -> BTreeSet<String> {
        let is_unknown = |topic: &str| !self.known.contains_key(topic);
        if let Some(topic) = &encoder.fixed_topic {
            return is_unknown(topic).then(|| topic.clone()).into_iter().collect();
        }
        let named = rows.iter().filter_map(|row| encoder.topic(row).ok());
        named.filter(|topic| is_unknown(topic)).map(String::from).collect()
    }

    /// If a topic that was written to refuses all rows later, that is an outage, and not the fault of the rows.
    pub(super) fn was_written(&self, name: &str) -> bool {
        self.written.contains(name)
    }

    pub(super) fn note_written(&mut self, name: String) {
        if self.written.len() >= MAX_TOPICS {
            self.written.pop_first();
        }
        self.written.insert(name);
    }

    /// Fetches the settings of these topics. A missing topic is an error to retry if the topology names it. If a row
    /// names it, the name may be wrong, so the topic is blocked.
    pub fn look_up(
        &mut self,
        mut names: BTreeSet<String>,
        encoder: &RecordEncoder,
        producer: &Producer,
        timeout: Duration,
    ) -> Result<(), ClientError> {
        let (began, mut found, must_exist) = (Instant::now(), Vec::new(), encoder.fixed_topic.is_some());
        while !names.is_empty() {
            let is_last_try =
                began.elapsed() > if must_exist { MISSING_TOPIC_TIMEOUT } else { CREATION_TIMEOUT };
            for name in std::mem::take(&mut names) {
                let must_exist = must_exist || self.was_written(&name);
                match producer.topic_error(&name, timeout)? {
                    None => found.push(name),
                    Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable) if !is_last_try => {
                        names.insert(name);
                    }
                    Some(Code::UnknownTopicOrPartition) if !must_exist => {
                        self.block(&name, "it does not exist")
                    }
                    Some(code @ (Code::TopicAuthorizationFailed | Code::InvalidTopic)) if !must_exist => {
                        self.block(&name, &describe_code(code));
                    }
                    Some(code) => return Err(ClientError::for_topic(&name, code)),
                }
            }
            if !names.is_empty() {
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        self.read_settings(found)
    }

    /// Without the right to describe a topic, its limits are learned from the brokers' refusals instead.
    fn read_settings(&mut self, names: Vec<String>) -> Result<(), ClientError> {
        if names.is_empty() {
            return Ok(());
        }
        let admin: AdminClient<_> = self.config.create_with_context(ErrorListener::default())?;
        let wanted: Vec<_> = names.iter().map(|name| ResourceSpecifier::Topic(name)).collect();
        let options = AdminOptions::new().request_timeout(Some(MAX_TIMEOUT));
        let answers = self.runtime.block_on(admin.describe_configs(&wanted, &options)).unwrap_or_default();
        for name in &names {
            let specifier = OwnedResourceSpecifier::Topic(name.clone());
            let answer = answers.iter().flatten().find(|answer| answer.specifier == specifier);
            let setting = |key| answer?.get(key)?.value.as_deref();
            let topic = TopicInfo {
                max_bytes: setting("max.message.bytes").and_then(|bytes| bytes.parse().ok()),
                is_compacted: setting("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
                ..TopicInfo::default()
            };
            self.known.insert(name.clone(), topic);
        }
        Ok(())
    }

    pub(super) fn block(&mut self, name: &str, reason: &str) {
        self.known.entry(name.into()).or_default().blocked_because = Some(reason.into());
    }

    /// Records that a broker has refused a record of `size` bytes as too large.
    pub(super) fn lower_limit(&mut self, name: &str, size: usize) {
        let topic = self.known.entry(name.into()).or_default();
        topic.max_bytes = Some(topic.max_bytes.unwrap_or(usize::MAX).min(size - 1));
    }

    /// The smallest size limit of any topic. Brokers apply that limit to whole batches too.
    pub(super) fn min_size_limit(&self) -> usize {
        self.known.values().filter_map(|topic| topic.max_bytes).min().unwrap_or(usize::MAX)
    }

    /// Encodes a row, or returns the reason why the row or its record must be refused. `payload` is a buffer to reuse.
    pub fn checked_record<'a>(
        &self,
        encoder: &'a RecordEncoder,
        row: Row,
        payload: &'a mut Vec<u8>,
    ) -> Result<Record<'a>, String> {
        let record = encoder.record(row, payload)?;
        let name = &*record.topic;
        let Some(topic) = self.known.get(name) else { return Ok(record) };
        let reason = match (&topic.blocked_because, topic.max_bytes) {
            (Some(reason), _) => format!("cannot write to topic `{name}`: {reason}"),
            (_, Some(max)) if record.size() > max && !self.compresses => format!(
                "the message is too large: it has {} bytes, and topic `{name}` takes at most {}",
                grouped(record.size() as u64),
                grouped(max as u64)
            ),
            _ if topic.is_compacted && record.key.is_none() => {
                format!("topic `{name}` is compacted, and takes no message without a key")
            }
            _ => return Ok(record),
        };
        topic.first_refusal.set(topic.first_refusal.get().or_else(|| Some(Instant::now())));
        Err(reason)
    }
}
