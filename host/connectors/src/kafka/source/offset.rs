//! The source's offset. Checkpoints store these types, so their layout must not change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::kafka::client::TopicPartition;

/// A cursor for each topic and partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SourceOffset(pub BTreeMap<String, BTreeMap<i32, PartitionCursor>>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PartitionCursor {
    /// The offset of the next message to read.
    pub next: i64,
    /// Under `until: end`, the first offset that is not read.
    pub end: Option<i64>,
    /// If a different message is later found at this message's offset, the topic has been recreated.
    pub last: Option<LastMessage>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LastMessage {
    pub offset: i64,
    pub timestamp: Option<i64>,
}

impl PartitionCursor {
    pub fn at(next: i64) -> Self {
        PartitionCursor { next, end: None, last: None }
    }

    pub fn is_finished(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }

    /// Moves forward to `next`, but not past the end.
    pub fn advance(&mut self, next: i64) {
        self.next = self.next.max(next.min(self.end.unwrap_or(i64::MAX)));
    }
}

impl SourceOffset {
    pub fn get(&self, (topic, partition): TopicPartition) -> Option<PartitionCursor> {
        self.0.get(topic)?.get(&partition).copied()
    }

    pub fn set(&mut self, (topic, partition): TopicPartition, cursor: PartitionCursor) {
        match self.0.get_mut(topic) {
            Some(partitions) => _ = partitions.insert(partition, cursor),
            None => _ = self.0.insert(topic.into(), [(partition, cursor)].into()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TopicPartition<'_>, PartitionCursor)> {
        self.0.iter().flat_map(|(topic, partitions)| {
            partitions.iter().map(move |(partition, cursor)| ((topic.as_str(), *partition), *cursor))
        })
    }
}
