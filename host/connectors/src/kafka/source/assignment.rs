//! The partitions that are assigned to one reader, and how far it has read each.

use contextor_model::connector::Error;
use contextor_model::wording::{counted, grouped};
use rdkafka::consumer::ConsumerContext;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::offset::{LastMessage, PartitionCursor};
use crate::kafka::client::{BrokerQueries, ClientError, TopicPartition, partition_list};

pub struct AssignedPartition {
    pub topic: String,
    pub number: i32,
    pub cursor: PartitionCursor,
    /// The cursor as of the last chunk that was sent.
    pub sent: PartitionCursor,
    /// The group's committed offset when it assigned the partition. No commit may be lower.
    pub floor: Option<i64>,
}

#[derive(Default)]
pub struct Assignment {
    pub all: Vec<AssignedPartition>,
    /// The index of the partition found last. Consecutive messages mostly come from one partition.
    recent: usize,
}

impl AssignedPartition {
    pub fn new((topic, number): TopicPartition, cursor: PartitionCursor, floor: Option<i64>) -> Self {
        AssignedPartition { topic: topic.into(), number, cursor, sent: cursor, floor }
    }

    pub fn partition(&self) -> TopicPartition<'_> {
        (&self.topic, self.number)
    }

    /// Moves the cursor past the message, and returns whether the message should be delivered.
    pub fn advance_past(&mut self, message: &BorrowedMessage) -> Result<bool, Error> {
        let found = LastMessage { offset: message.offset(), timestamp: message.timestamp().to_millis() };
        if found.offset < self.cursor.next {
            return match self.cursor.last {
                Some(last) if last.offset == found.offset && last != found => {
                    Err(self.changed(format!("has another message at offset {} than before", last.offset)))
                }
                _ => Ok(false),
            };
        }
        let is_wanted = self.cursor.end.is_none_or(|end| found.offset < end);
        self.cursor.advance(found.offset.saturating_add(1));
        if is_wanted {
            self.cursor.last = Some(found);
        }
        Ok(is_wanted)
    }

    fn changed(&self, how: String) -> Error {
        let AssignedPartition { topic, number, .. } = self;
        Error::Changed(format!(
            "partition {number} of `{topic}` {how}, so the topic has been created anew or has lost messages"
        ))
    }
}

impl Assignment {
    pub fn find(&mut self, partition: TopicPartition) -> Option<&mut AssignedPartition> {
        let is_it = |it: &AssignedPartition| it.number == partition.1 && it.topic == partition.0;
        if !self.all.get(self.recent).is_some_and(is_it) {
            self.recent = self.all.iter().position(is_it)?;
        }
        self.all.get_mut(self.recent)
    }

    pub fn have_moved(&self) -> bool {
        self.all.iter().any(|assigned| assigned.cursor != assigned.sent)
    }

    pub fn unfinished(&self) -> usize {
        self.all.iter().filter(|assigned| !assigned.cursor.is_finished()).count()
    }

    /// Handles an end-of-partition event, which is the only sign of the end if compaction has removed the last offsets.
    /// rdkafka does not name the event's topic, so an ambiguous event is ignored.
    pub fn reach_end(&mut self, number: i32) {
        let mut candidates = self.all.iter_mut().filter(|assigned| assigned.number == number);
        if let (Some(AssignedPartition { cursor, .. }), None) = (candidates.next(), candidates.next()) {
            cursor.advance(cursor.end.unwrap_or(cursor.next));
        }
    }

    /// Checks each cursor against the offsets that its partition has now, and returns the offsets to fetch from.
    pub fn verify<C: ConsumerContext>(
        &mut self,
        queries: &BrokerQueries<C>,
        source: &str,
    ) -> Result<TopicPartitionList, ClientError> {
        let partitions: Vec<_> = self.all.iter().map(AssignedPartition::partition).collect();
        let (firsts, ends) = (queries.beginning_offsets(&partitions)?, queries.end_offsets(&partitions)?);
        let mut offsets = Vec::new();
        for ((assigned, first), end) in self.all.iter_mut().zip(firsts).zip(ends) {
            let before = assigned.cursor;
            if before.is_finished() {
                continue;
            }
            let needed = before.end.unwrap_or(before.next);
            if needed > end {
                let how = format!("ends at offset {end}, and had reached {needed}");
                return Err(ClientError::Fatal(assigned.changed(how)));
            }
            assigned.cursor.advance(first);
            if assigned.cursor.next > before.next {
                tracing::warn!(
                    "`{source}` has lost up to {} of partition {} of `{}`: Kafka removed offsets {} to {} \
                     before they were read",
                    counted(assigned.cursor.next.abs_diff(before.next), "message"),
                    assigned.number,
                    assigned.topic,
                    grouped(before.next.unsigned_abs()),
                    grouped((assigned.cursor.next - 1).unsigned_abs()),
                );
            }
            // Fetch the last message again, to check that it is still the same.
            let last_offset = before.last.map(|last| last.offset).filter(|offset| *offset >= first);
            let assigned = &*assigned;
            if !assigned.cursor.is_finished() {
                let next = last_offset.unwrap_or(assigned.cursor.next);
                offsets.push((assigned.partition(), Offset::Offset(next)));
            }
        }
        Ok(partition_list(offsets))
    }
}
