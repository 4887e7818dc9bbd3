//! Questions to the brokers about many partitions at once. Answers come in the order of the question.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::{Offset, TopicPartitionList};

use crate::kafka::contact::Trouble;

pub type Partition<'a> = (&'a str, i32);

pub struct Queries<'a, C: ConsumerContext> {
    pub consumer: &'a BaseConsumer<C>,
    pub patience: Duration,
}

pub fn list_of<'a>(offsets: impl IntoIterator<Item = (Partition<'a>, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        // It fails only for a negative offset, and none is.
        list.add_partition(topic, partition).set_offset(offset).ok();
    }
    list
}

impl<C: ConsumerContext> Queries<'_, C> {
    /// Zero if the topic does not exist.
    pub fn partition_count(&self, topic: &str) -> Result<i32, Trouble> {
        use rdkafka::error::RDKafkaErrorCode::UnknownTopicOrPartition;
        let metadata = self.consumer.fetch_metadata(Some(topic), self.patience)?;
        let Some(found) = metadata.topics().first() else { return Ok(0) };
        match found.error().map(Into::into) {
            None => Ok(found.partitions().len() as i32),
            Some(UnknownTopicOrPartition) => Ok(0),
            Some(code) => Err(Trouble::with_topic(topic, code)),
        }
    }

    /// `Beginning`, or `End`, which lies before any transaction that is still open.
    pub fn edges(&self, partitions: &[Partition], edge: Offset) -> Result<Vec<i64>, Trouble> {
        let offsets: Option<_> = self.offsets_at(partitions, edge)?.into_iter().collect();
        offsets.ok_or_else(|| Trouble::Passing("a partition has no leader".into()))
    }

    /// `time` is in milliseconds. None where no message is that late.
    pub fn offsets_at(&self, partitions: &[Partition], time: Offset) -> Result<Vec<Option<i64>>, Trouble> {
        ask(partitions, time, |list| Ok(self.consumer.offsets_for_times(list, self.patience)?))
    }

    pub fn committed(&self, partitions: &[Partition]) -> Result<Vec<Option<i64>>, Trouble> {
        ask(partitions, Offset::Invalid, |list| Ok(self.consumer.committed_offsets(list, self.patience)?))
    }
}

fn ask(
    partitions: &[Partition],
    offset: Offset,
    call: impl FnOnce(TopicPartitionList) -> Result<TopicPartitionList, Trouble>,
) -> Result<Vec<Option<i64>>, Trouble> {
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let answers = call(list_of(partitions.iter().map(|partition| (*partition, offset))))?;
    let answer_for = |&(topic, partition): &Partition| {
        let Some(answer) = answers.find_partition(topic, partition) else { return Ok(None) };
        match answer.error().err().and_then(|error| error.rdkafka_error_code()) {
            Some(code) => Err(Trouble::with_topic(topic, code)),
            None => Ok(answer.offset().to_raw().filter(|offset| *offset >= 0)),
        }
    };
    partitions.iter().map(answer_for).collect()
}
