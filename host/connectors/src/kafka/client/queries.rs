//! Requests for the partitions of a topic, and for the offsets of many partitions at once.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::{Offset, TopicPartitionList};

use super::ClientError;

pub type TopicPartition<'a> = (&'a str, i32);

/// For each partition, its offset if it has one.
type Answers = Result<Vec<Option<i64>>, ClientError>;

/// Each method that takes partitions returns its answers in their order.
pub struct BrokerQueries<'a, C: ConsumerContext> {
    pub consumer: &'a BaseConsumer<C>,
    pub timeout: Duration,
}

pub fn partition_list<'a>(
    offsets: impl IntoIterator<Item = (TopicPartition<'a>, Offset)>,
) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        // This fails only for a negative offset, which no caller passes.
        list.add_partition(topic, partition).set_offset(offset).ok();
    }
    list
}

impl<C: ConsumerContext> BrokerQueries<'_, C> {
    /// Zero if the topic does not exist.
    pub fn partition_count(&self, topic: &str) -> Result<i32, ClientError> {
        use rdkafka::error::RDKafkaErrorCode::UnknownTopicOrPartition;
        let metadata = self.consumer.fetch_metadata(Some(topic), self.timeout)?;
        let Some(found) = metadata.topics().first() else { return Ok(0) };
        match found.error().map(Into::into) {
            None => Ok(found.partitions().len() as i32),
            Some(UnknownTopicOrPartition) => Ok(0),
            Some(code) => Err(ClientError::for_topic(topic, code)),
        }
    }

    pub fn beginning_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, ClientError> {
        self.resolve(partitions, Offset::Beginning)
    }

    /// Each partition's last stable offset, which lies before any open transaction.
    pub fn end_offsets(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>, ClientError> {
        self.resolve(partitions, Offset::End)
    }

    fn resolve(&self, partitions: &[TopicPartition], boundary: Offset) -> Result<Vec<i64>, ClientError> {
        let offsets: Option<_> = self.offsets_at(partitions, boundary)?.into_iter().collect();
        offsets.ok_or_else(|| ClientError::Retriable("a partition has no leader".into()))
    }

    /// The first offset at or after `time`, which is in milliseconds. None for a partition without such a message.
    pub(crate) fn offsets_at(&self, partitions: &[TopicPartition], time: Offset) -> Answers {
        query_offsets(partitions, time, |list| Ok(self.consumer.offsets_for_times(list, self.timeout)?))
    }

    /// The offsets that the consumer's group has committed.
    pub(crate) fn committed(&self, partitions: &[TopicPartition]) -> Answers {
        query_offsets(partitions, Offset::Invalid, |list| {
            Ok(self.consumer.committed_offsets(list, self.timeout)?)
        })
    }
}

fn query_offsets(
    partitions: &[TopicPartition],
    offset: Offset,
    call: impl FnOnce(TopicPartitionList) -> Result<TopicPartitionList, ClientError>,
) -> Answers {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let answers = call(partition_list(partitions.iter().map(|partition| (*partition, offset))))?;
    let answer_for = |&(topic, partition): &TopicPartition| {
        let Some(answer) = answers.find_partition(topic, partition) else { return Ok(None) };
        match answer.error().err().and_then(|error| error.rdkafka_error_code()) {
            Some(code) => Err(ClientError::for_topic(topic, code)),
            None => Ok(answer.offset().to_raw().filter(|offset| *offset >= 0)),
        }
    };
    partitions.iter().map(answer_for).collect()
}
