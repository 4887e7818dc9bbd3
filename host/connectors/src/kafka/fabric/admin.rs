//! Creates and deletes topics, and reads partitions to their ends.

use std::time::Duration;

use contextor_model::connector::{Connection, Error, Link};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Message, Offset};

use super::{MOST_MESSAGE_BYTES, PREFIX, Recall};
use crate::kafka::cluster::Cluster;
use crate::kafka::contact::{Complaints, Contact, MOST_PATIENCE, Trouble, in_words, unusable};
use crate::kafka::source::queries::{Queries, list_of};

const MOST_REPLICAS: usize = 3;

#[derive(Clone, Copy)]
pub enum Keeping {
    /// For as long as the brokers' own settings say.
    SourceDefaults,
    LastOfEachKey,
    Forever,
}

pub struct Admin {
    config: ClientConfig,
    consumer: BaseConsumer<Complaints>,
    contact: Contact,
    recall: Recall,
}

impl Admin {
    pub(super) fn new(cluster: &Cluster, link: Link, recall: &Recall) -> Result<Self, Error> {
        let (contact, mut reading) = (Contact::new(link, &cluster.brokers), cluster.config.clone());
        // librdkafka assigns nothing without a group's name, though it then never uses it.
        reading
            .set("group.id", format!("{PREFIX}_reader"))
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10");
        let consumer = reading.create_with_context(contact.complaints.clone()).map_err(unusable)?;
        Ok(Admin { config: cluster.config.clone(), consumer, contact, recall: recall.clone() })
    }

    fn ask<T>(
        &mut self,
        mut question: impl FnMut(&Queries<Complaints>) -> Result<T, Trouble>,
    ) -> Result<T, Error> {
        let consumer = &self.consumer;
        let answer = self.recall.persist(&mut self.contact, |patience| {
            // Why a call has failed is heard only by polling.
            question(&Queries { consumer, patience }).inspect_err(|_| {
                consumer.unassign().ok();
                while consumer.poll(Duration::from_millis(1)).is_some() {}
            })
        })?;
        self.contact.answered();
        self.contact.link.change_to(Connection::Up);
        Ok(answer)
    }

    /// Zero if the topic does not exist.
    pub fn partition_count(&mut self, topic: &str) -> Result<i32, Error> {
        self.ask(|queries| queries.partition_count(topic))
    }

    /// Creates it unless it is there, and says how many partitions it has.
    pub fn provide(&mut self, topic: &str, partitions: i32, keeping: Keeping) -> Result<i32, Error> {
        let config = self.config.clone();
        self.ask(|queries| {
            if let count @ 1.. = queries.partition_count(topic)? {
                return check_keeping(&config, topic, keeping).map(|()| count);
            }
            let brokers = queries.consumer.fetch_metadata(Some(topic), queries.patience)?.brokers().len();
            create(&config, topic, partitions, brokers.clamp(1, MOST_REPLICAS), keeping)?;
            for _ in 0..100 {
                match queries.partition_count(topic) {
                    Ok(0) | Err(Trouble::Passing(_)) => std::thread::sleep(Duration::from_millis(20)),
                    known => return known,
                }
            }
            Err(Trouble::with_topic(topic, Code::UnknownTopicOrPartition))
        })
    }

    pub fn delete_all(&mut self, prefix: &str) -> Result<(), Error> {
        let config = self.config.clone();
        self.ask(|queries| {
            let metadata = queries.consumer.fetch_metadata(None, queries.patience)?;
            let names = metadata.topics().iter().map(|topic| topic.name());
            let names: Vec<&str> = names.filter(|name| name.starts_with(prefix)).collect();
            if names.is_empty() {
                return Ok(());
            }
            let results =
                administer(&config, async |admin, options| admin.delete_topics(&names, options).await)?;
            let mut failures = results.into_iter().filter_map(Result::err);
            match failures.find(|(_, code)| *code != Code::UnknownTopicOrPartition) {
                Some((topic, code)) => Err(Trouble::with_topic(&topic, code)),
                None => Ok(()),
            }
        })
    }

    /// The offset before which all is committed or aborted.
    pub fn end_of(&mut self, partition: (&str, i32)) -> Result<i64, Error> {
        self.ask(|queries| Ok(queries.edges(&[partition], Offset::End)?[0]))
    }

    /// Gives `each` the offset, key and value of what is committed from `next` on, in order, up to the present end.
    pub fn replay(
        &mut self,
        partition: (&str, i32),
        mut next: i64,
        mut each: impl FnMut(i64, &[u8], Option<&[u8]>),
    ) -> Result<(), Error> {
        let recall = self.recall.clone();
        self.ask(|queries| {
            next = next.max(queries.edges(&[partition], Offset::Beginning)?[0]);
            queries.consumer.assign(&list_of([(partition, Offset::Offset(next))]))?;
            while !recall.is_called() {
                match queries.consumer.poll(MOST_PATIENCE / 4).ok_or(Trouble::Silence)? {
                    Ok(message) => {
                        next = message.offset() + 1;
                        each(message.offset(), message.key().unwrap_or_default(), message.payload());
                    }
                    Err(KafkaError::PartitionEOF(_)) => return Ok(queries.consumer.unassign()?),
                    Err(error) => return Err(error.into()),
                }
            }
            Err(Trouble::Silence)
        })
    }
}

fn administer<T>(
    config: &ClientConfig,
    call: impl AsyncFnOnce(&AdminClient<Complaints>, &AdminOptions) -> Result<T, KafkaError>,
) -> Result<T, Trouble> {
    let admin = config.create_with_context(Complaints::default())?;
    let options =
        AdminOptions::new().request_timeout(Some(MOST_PATIENCE)).operation_timeout(Some(MOST_PATIENCE));
    let waiting = tokio::runtime::Builder::new_current_thread().build();
    let waiting = waiting.map_err(|cause| Trouble::Final(Error::Io { action: "ask Kafka".into(), cause }))?;
    Ok(waiting.block_on(call(&admin, &options))?)
}

/// For a topic that somebody else may have made. Without the right to see its settings, it is trusted.
fn check_keeping(config: &ClientConfig, topic: &str, keeping: Keeping) -> Result<(), Trouble> {
    let (setting, needed) = match keeping {
        Keeping::SourceDefaults => return Ok(()),
        Keeping::LastOfEachKey => ("cleanup.policy", "compact"),
        Keeping::Forever => ("retention.ms", "-1"),
    };
    let wanted = [ResourceSpecifier::Topic(topic)];
    let answers = administer(config, async |admin, options| admin.describe_configs(&wanted, options).await);
    let found = answers.iter().flatten().flatten().find_map(|answer| answer.get(setting)?.value.as_deref());
    match found.filter(|found| *found != needed) {
        None => Ok(()),
        Some(found) => Err(Trouble::Final(Error::Refused(format!(
            "topic `{topic}` would forget what it holds: its `{setting}` is `{found}`, and must be `{needed}`"
        )))),
    }
}

fn create(
    config: &ClientConfig,
    topic: &str,
    partitions: i32,
    replicas: usize,
    keeping: Keeping,
) -> Result<(), Trouble> {
    let (most_bytes, in_sync) = ((MOST_MESSAGE_BYTES + 4096).to_string(), (replicas / 2 + 1).to_string());
    let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas as i32));
    let new = new.set("max.message.bytes", &most_bytes).set("min.insync.replicas", &in_sync);
    let new = match keeping {
        Keeping::SourceDefaults => new.set("cleanup.policy", "delete"),
        // The newest segment is never compacted, and a restore reads all of it.
        Keeping::LastOfEachKey => new.set("cleanup.policy", "compact").set("segment.bytes", "33554432"),
        Keeping::Forever => {
            new.set("cleanup.policy", "delete").set("retention.ms", "-1").set("retention.bytes", "-1")
        }
    };
    match administer(config, async |admin, options| admin.create_topics([&new], options).await)?.pop() {
        Some(Err((_, Code::TopicAlreadyExists)) | Ok(_)) | None => Ok(()),
        Some(Err((
            _,
            code @ (Code::RequestTimedOut | Code::NotController | Code::InvalidReplicationFactor),
        ))) => Err(Trouble::with_topic(topic, code)),
        Some(Err((_, code))) => {
            Err(Trouble::Denied(format!("it will not create topic `{topic}`: {}", in_words(code))))
        }
    }
}
