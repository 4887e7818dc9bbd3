//! Tells the consumer group how far its topics have been dealt with.

use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;

use super::queries::{Partition, list_of};
use crate::kafka::contact::in_words;

const LEAST_GAP: Duration = Duration::from_millis(200);
/// Nobody waits to see whether a commit arrives, so it is repeated.
const REPEAT_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Commits {
    last: Option<(Instant, Vec<i64>)>,
}

impl Commits {
    pub fn in_passing<C: ConsumerContext>(
        &mut self,
        consumer: &BaseConsumer<C>,
        offsets: &[(Partition, i64)],
    ) {
        let numbers: Vec<_> = offsets.iter().map(|(_, offset)| *offset).collect();
        let is_due = |(at, last): &(Instant, Vec<i64>)| {
            at.elapsed() >= if *last == numbers { REPEAT_AFTER } else { LEAST_GAP }
        };
        if self.last.as_ref().is_none_or(is_due) {
            commit(consumer, offsets, CommitMode::Async).ok();
            self.last = Some((Instant::now(), numbers));
        }
    }
}

pub fn commit<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    offsets: &[(Partition, i64)],
    mode: CommitMode,
) -> KafkaResult<()> {
    if offsets.is_empty() {
        return Ok(());
    }
    consumer
        .commit(&list_of(offsets.iter().map(|(partition, next)| (*partition, Offset::Offset(*next)))), mode)
}

/// For the last commit of some partitions, which nothing will repeat.
pub fn commit_or_warn<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    offsets: &[(Partition, i64)],
    source: &str,
) {
    if let Err(error) = commit(consumer, offsets, CommitMode::Sync) {
        let reason = error.rdkafka_error_code().map_or_else(|| error.to_string(), in_words);
        tracing::warn!("`{source}` could not commit its last offsets to its group: {reason}");
    }
}
