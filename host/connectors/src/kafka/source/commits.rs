//! Commits offsets to the source's consumer group.

use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;

use crate::kafka::client::{TopicPartition, describe_code, partition_list};

const MIN_INTERVAL: Duration = Duration::from_millis(200);
/// An asynchronous commit may be lost unnoticed, so even unchanged offsets are committed again.
const REPEAT_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct OffsetCommitter {
    last: Option<(Instant, Vec<i64>)>,
}

impl OffsetCommitter {
    pub fn commit_if_due<C: ConsumerContext>(
        &mut self,
        consumer: &BaseConsumer<C>,
        offsets: &[(TopicPartition, i64)],
    ) {
        let numbers: Vec<_> = offsets.iter().map(|(_, offset)| *offset).collect();
        let is_due = |(at, last): &(Instant, Vec<i64>)| {
            at.elapsed() >= if *last == numbers { REPEAT_AFTER } else { MIN_INTERVAL }
        };
        if self.last.as_ref().is_none_or(is_due) {
            commit(consumer, offsets, CommitMode::Async).ok();
            self.last = Some((Instant::now(), numbers));
        }
    }
}

pub fn commit<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    offsets: &[(TopicPartition, i64)],
    mode: CommitMode,
) -> KafkaResult<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    consumer.commit(
        &partition_list(offsets.iter().map(|(partition, next)| (*partition, Offset::Offset(*next)))),
        mode,
    )
}

/// Makes the last commit for some partitions. No later commit will repeat it, so a failure is logged.
pub fn commit_or_warn<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    offsets: &[(TopicPartition, i64)],
    source: &str,
) {
    if let Err(error) = commit(consumer, offsets, CommitMode::Sync) {
        let reason = error.rdkafka_error_code().map_or_else(|| error.to_string(), describe_code);
        tracing::warn!("`{source}` could not commit its last offsets to its group: {reason}");
    }
}
