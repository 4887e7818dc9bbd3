//! Creates and deletes topics, and reads partitions to their ends.

use std::time::Duration;

use contextor_connectors::kafka::client::{
    BrokerConfig, BrokerQueries, ClientError, ConnectionMonitor, ErrorListener, MAX_TIMEOUT, RESERVED_PREFIX,
    TopicPartition, Watchdog, creation_failed, describe_code, partition_list,
};
use contextor_model::connector::{Connection, Error, Link};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Message, Offset};

use super::MAX_MESSAGE_BYTES;
use crate::cancellation::CancellationToken;

const MAX_REPLICAS: usize = 3;

#[derive(Clone, Copy)]
pub enum TopicRetention {
    /// Messages are kept for as long as the brokers' settings say.
    BrokerDefault,
    Compacted,
    Forever,
}

/// Every method retries until it succeeds, fails for good or is cancelled.
pub struct TopicAdmin {
    config: ClientConfig,
    consumer: BaseConsumer<ErrorListener>,
    monitor: ConnectionMonitor,
    token: CancellationToken,
}

impl TopicAdmin {
    pub(crate) fn new(brokers: &BrokerConfig, link: Link, token: &CancellationToken) -> Result<Self, Error> {
        let monitor = ConnectionMonitor::new(link, &brokers.servers);
        let consumer = new_consumer(&brokers.client, &monitor.listener)?;
        Ok(TopicAdmin { config: brokers.client.clone(), consumer, monitor, token: token.clone() })
    }

    fn request<T>(
        &mut self,
        mut attempt: impl FnMut(&BrokerQueries<ErrorListener>) -> Result<T, ClientError>,
    ) -> Result<T, Error> {
        let (consumer, listener) = (&mut self.consumer, self.monitor.listener.clone());
        let mut watchdog = Watchdog::new(&self.config);
        let answer = self.token.retry(&mut self.monitor, |timeout| {
            if watchdog.is_stranded(consumer.client(), None) {
                *consumer = new_consumer(&self.config, &listener).map_err(ClientError::Fatal)?;
            }
            // The reason for a failure reaches the error listener only while the consumer is polled.
            attempt(&BrokerQueries { consumer, timeout }).inspect_err(|_| {
                consumer.unassign().ok();
                while consumer.poll(Duration::from_millis(1)).is_some() {}
            })
        })?;
        self.monitor.clear_error();
        self.monitor.link.change_to(Connection::Up);
        Ok(answer)
    }

    /// Zero if the topic does not exist.
    pub fn partition_count(&mut self, topic: &str) -> Result<i32, Error> {
        self.request(|queries| queries.partition_count(topic))
    }

    /// Creates the topic unless it exists, and returns its number of partitions.
    pub fn ensure_topic(
        &mut self,
        topic: &str,
        partitions: i32,
        retention: TopicRetention,
    ) -> Result<i32, Error> {
        let config = self.config.clone();
        self.request(|queries| {
            if let count @ 1.. = queries.partition_count(topic)? {
                return check_retention(&config, topic, retention).map(|()| count);
            }
            let brokers = queries.consumer.fetch_metadata(Some(topic), queries.timeout)?.brokers().len();
            create(&config, topic, partitions, brokers.clamp(1, MAX_REPLICAS), retention)?;
            for _ in 0..100 {
                match queries.partition_count(topic) {
                    Ok(0) | Err(ClientError::Retriable(_)) => std::thread::sleep(Duration::from_millis(20)),
                    known => return known,
                }
            }
            Err(ClientError::for_topic(topic, Code::UnknownTopicOrPartition))
        })
    }

    pub fn delete_topics(&mut self, prefix: &str) -> Result<(), Error> {
        let config = self.config.clone();
        self.request(|queries| {
            let metadata = queries.consumer.fetch_metadata(None, queries.timeout)?;
            let names = metadata.topics().iter().map(|topic| topic.name());
            let names: Vec<&str> = names.filter(|name| name.starts_with(prefix)).collect();
            if names.is_empty() {
                return Ok(());
            }
            let results =
                administer(&config, async |admin, options| admin.delete_topics(&names, options).await)?;
            let mut failures = results.into_iter().filter_map(Result::err);
            match failures.find(|(_, code)| *code != Code::UnknownTopicOrPartition) {
                Some((topic, code)) => Err(ClientError::for_topic(&topic, code)),
                None => Ok(()),
            }
        })
    }

    /// The last stable offset: every message before it is committed or aborted.
    pub fn end_offset(&mut self, partition: TopicPartition) -> Result<i64, Error> {
        self.request(|queries| Ok(queries.end_offsets(&[partition])?[0]))
    }

    /// Calls `each` with the offset, key and value of every committed message from `next` to the current end.
    pub fn read_to_end(
        &mut self,
        partition: TopicPartition,
        mut next: i64,
        mut each: impl FnMut(i64, &[u8], Option<&[u8]>),
    ) -> Result<(), Error> {
        let token = self.token.clone();
        self.request(|queries| {
            next = next.max(queries.beginning_offsets(&[partition])?[0]);
            queries.consumer.assign(&partition_list([(partition, Offset::Offset(next))]))?;
            while !token.is_cancelled() {
                match queries.consumer.poll(MAX_TIMEOUT / 4).ok_or(ClientError::Timeout)? {
                    Ok(message) => {
                        next = message.offset() + 1;
                        each(message.offset(), message.key().unwrap_or_default(), message.payload());
                    }
                    Err(KafkaError::PartitionEOF(_)) => return Ok(queries.consumer.unassign()?),
                    Err(error) => return Err(error.into()),
                }
            }
            Err(ClientError::Timeout)
        })
    }
}

fn new_consumer(
    config: &ClientConfig,
    listener: &ErrorListener,
) -> Result<BaseConsumer<ErrorListener>, Error> {
    let mut config = config.clone();
    // librdkafka requires a group id even for manual assignment, where it never uses the group.
    config
        .set("group.id", format!("{RESERVED_PREFIX}_reader"))
        .set("enable.partition.eof", "true")
        .set("fetch.wait.max.ms", "10");
    config.create_with_context(listener.clone()).map_err(creation_failed)
}

fn administer<T>(
    config: &ClientConfig,
    call: impl AsyncFnOnce(&AdminClient<ErrorListener>, &AdminOptions) -> Result<T, KafkaError>,
) -> Result<T, ClientError> {
    let admin = config.create_with_context(ErrorListener::default())?;
    let options = AdminOptions::new().request_timeout(Some(MAX_TIMEOUT)).operation_timeout(Some(MAX_TIMEOUT));
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    let runtime =
        runtime.map_err(|cause| ClientError::Fatal(Error::Io { action: "ask Kafka".into(), cause }))?;
    Ok(runtime.block_on(call(&admin, &options))?)
}

/// Checks the settings of a topic that exists already. A topic that the host has no right to describe passes.
fn check_retention(config: &ClientConfig, topic: &str, retention: TopicRetention) -> Result<(), ClientError> {
    let (setting, needed) = match retention {
        TopicRetention::BrokerDefault => return Ok(()),
        TopicRetention::Compacted => ("cleanup.policy", "compact"),
        TopicRetention::Forever => ("retention.ms", "-1"),
    };
    let wanted = [ResourceSpecifier::Topic(topic)];
    let answers = administer(config, async |admin, options| admin.describe_configs(&wanted, options).await);
    let found = answers.iter().flatten().flatten().find_map(|answer| answer.get(setting)?.value.as_deref());
    match found.filter(|found| *found != needed) {
        None => Ok(()),
        Some(found) => Err(ClientError::Fatal(Error::Refused(format!(
            "topic `{topic}` would forget what it holds: its `{setting}` is `{found}`, and must be `{needed}`"
        )))),
    }
}

fn create(
    config: &ClientConfig,
    topic: &str,
    partitions: i32,
    replicas: usize,
    retention: TopicRetention,
) -> Result<(), ClientError> {
    let (max_bytes, in_sync) = ((MAX_MESSAGE_BYTES + 4096).to_string(), (replicas / 2 + 1).to_string());
    let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas as i32));
    let new = new.set("max.message.bytes", &max_bytes).set("min.insync.replicas", &in_sync);
    let new = match retention {
        TopicRetention::BrokerDefault => new.set("cleanup.policy", "delete"),
        // The newest segment is never compacted, and a restore reads all of it.
        TopicRetention::Compacted => new.set("cleanup.policy", "compact").set("segment.bytes", "33554432"),
        TopicRetention::Forever => {
            new.set("cleanup.policy", "delete").set("retention.ms", "-1").set("retention.bytes", "-1")
        }
    };
    match administer(config, async |admin, options| admin.create_topics([&new], options).await)?.pop() {
        Some(Err((_, Code::TopicAlreadyExists)) | Ok(_)) | None => Ok(()),
        Some(Err((
            _,
            code @ (Code::RequestTimedOut | Code::NotController | Code::InvalidReplicationFactor),
        ))) => Err(ClientError::for_topic(topic, code)),
        Some(Err((_, code))) => {
            Err(ClientError::Denied(format!("it will not create topic `{topic}`: {}", describe_code(code))))
        }
    }
}
