//! Rebalancing, for a reader whose partitions are assigned by a consumer group.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::assignment::AssignedPartition;
use super::commits::{commit, commit_or_warn};
use super::offset::PartitionCursor;
use super::run::{POLL_INTERVAL, SourceState};
use crate::kafka::client::{BrokerQueries, ClientError, ErrorListener, TopicPartition};

/// How long a rebalance waits for the messages already read to settle, so that the next owner does not repeat them.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);

pub enum Rebalance {
    Assigned(Vec<(String, i32)>),
    /// The rebalance waits until the reader calls `unassign`.
    Revoked,
}

/// Stores a rebalance for the reader to handle after its current chunk.
#[derive(Default)]
pub struct RebalanceListener {
    pub rebalance: Mutex<Option<Rebalance>>,
    pub is_leaving: AtomicBool,
    log: ErrorListener,
}

impl ClientContext for RebalanceListener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log.log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ConsumerContext for RebalanceListener {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            // Nothing is fetched until the reader has found the offsets.
            consumer.assign(&TopicPartitionList::new()).ok();
            let partitions = list.elements().iter().map(|it| (it.topic().into(), it.partition())).collect();
            *self.rebalance.lock() = Some(Rebalance::Assigned(partitions));
        } else if self.is_leaving.load(SeqCst) {
            consumer.unassign().ok();
        } else {
            *self.rebalance.lock() = Some(Rebalance::Revoked);
        }
    }
}

/// Finds where to start in each partition that the group has assigned.
pub fn resume_partitions(
    shared: &SourceState,
    queries: &BrokerQueries<RebalanceListener>,
    partitions: &[(String, i32)],
) -> Result<Vec<AssignedPartition>, ClientError> {
    let partitions: Vec<TopicPartition> =
        partitions.iter().map(|(topic, number)| (topic.as_str(), *number)).collect();
    let committed = queries.committed(&partitions)?;
    let (firsts, ends) = (queries.beginning_offsets(&partitions)?, queries.end_offsets(&partitions)?);
    let (mut assignment, mut starts) = (Vec::new(), Vec::new());
    for (index, &partition) in partitions.iter().enumerate() {
        let committed = committed[index].filter(|offset| *offset <= ends[index]);
        let (cursor, floor) = match (shared.sent(partition), committed) {
            // The messages that this process has read are in the engine already, even if they have not settled.
            (Some(sent), _) if committed.is_none_or(|offset| offset <= sent.next) => (sent, committed),
            (_, Some(offset)) => (PartitionCursor::at(offset), committed),
            (_, None) => {
                let start = shared.starts.lock().get(partition).unwrap_or(PartitionCursor::at(firsts[index]));
                starts.push((partition, start.next));
                (start, Some(start.next))
            }
        };
        assignment.push(AssignedPartition::new(partition, cursor, floor));
    }
    // Commit the start offsets, or the next owner would resolve `latest` to later ones.
    commit(queries.consumer, &starts, CommitMode::Sync)?;
    Ok(assignment)
}

pub fn committable_offsets<'a>(
    shared: &SourceState,
    assignment: &'a [AssignedPartition],
) -> Vec<(TopicPartition<'a>, i64)> {
    let settled = shared.settled();
    let safe = |it: &AssignedPartition| settled.get(it.partition()).map(|cursor| cursor.next).max(it.floor);
    assignment.iter().filter_map(|it| Some((it.partition(), safe(it)?))).collect()
}

/// Waits for the partitions' messages to settle, and commits their offsets for the next owner.
pub fn release_partitions(
    shared: &SourceState,
    consumer: &BaseConsumer<RebalanceListener>,
    assignment: &[AssignedPartition],
) {
    if consumer.assignment_lost() {
        return;
    }
    let began = Instant::now();
    let have_settled = || {
        let safe = committable_offsets(shared, assignment);
        safe.len() == assignment.len()
            && assignment.iter().zip(safe).all(|(it, (_, next))| next >= it.sent.next)
    };
    while !have_settled() && began.elapsed() < SETTLE_TIMEOUT && !shared.has_ended.load(SeqCst) {
        std::thread::sleep(POLL_INTERVAL);
    }
    commit_or_warn(consumer, &committable_offsets(shared, assignment), shared.link.name());
}
