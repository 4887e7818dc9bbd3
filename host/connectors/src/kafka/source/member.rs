//! A reader's dealings with a consumer group that hands out the partitions.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::commits::{commit, commit_or_warn};
use super::places::Place;
use super::queries::{Partition, Queries};
use super::run::{Shared, TICK};
use super::seats::Seat;
use crate::kafka::contact::{Complaints, Trouble, lock};

/// How long the group waits for what we have read to settle, so that the next owner need not repeat it.
const TIME_TO_SETTLE: Duration = Duration::from_secs(5);

pub enum Change {
    Granted(Vec<(String, i32)>),
    /// The group waits for `unassign`.
    Revoked,
}

/// Notes a rebalance for the reader, which first has a chunk to finish.
#[derive(Default)]
pub struct Membership {
    pub change: Mutex<Option<Change>>,
    pub is_leaving: AtomicBool,
    log: Complaints,
}

impl ClientContext for Membership {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log.log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.log.error(error, reason);
    }
}

impl ConsumerContext for Membership {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            // Nothing is fetched until the reader has found the offsets.
            consumer.assign(&TopicPartitionList::new()).ok();
            let granted = list.elements().iter().map(|it| (it.topic().into(), it.partition())).collect();
            *lock(&self.change) = Some(Change::Granted(granted));
        } else if self.is_leaving.load(SeqCst) {
            consumer.unassign().ok();
        } else {
            *lock(&self.change) = Some(Change::Revoked);
        }
    }
}

pub fn take_over(
    shared: &Shared,
    queries: &Queries<Membership>,
    granted: &[(String, i32)],
) -> Result<Vec<Seat>, Trouble> {
    let partitions: Vec<Partition> =
        granted.iter().map(|(topic, number)| (topic.as_str(), *number)).collect();
    let committed = queries.committed(&partitions)?;
    let (firsts, ends) =
        (queries.edges(&partitions, Offset::Beginning)?, queries.edges(&partitions, Offset::End)?);
    let (mut seats, mut starts) = (Vec::new(), Vec::new());
    for (index, &(topic, number)) in partitions.iter().enumerate() {
        let committed = committed[index].filter(|offset| *offset <= ends[index]);
        let (place, floor) = match (shared.sent(topic, number), committed) {
            // What this process has read is on its way, though it may not have settled.
            (Some(sent), _) if committed.is_none_or(|offset| offset <= sent.next) => (sent, committed),
            (_, Some(offset)) => (Place::at(offset), committed),
            (_, None) => {
                let start = lock(&shared.starts).get(topic, number).unwrap_or(Place::at(firsts[index]));
                starts.push(((topic, number), start.next));
                (start, Some(start.next))
            }
        };
        seats.push(Seat::new((topic, number), place, floor));
    }
    // Or else the next owner would have a later `latest`.
    commit(queries.consumer, &starts, CommitMode::Sync)?;
    Ok(seats)
}

pub fn safe_offsets<'a>(shared: &Shared, seats: &'a [Seat]) -> Vec<(Partition<'a>, i64)> {
    let settled = shared.settled();
    let safe = |seat: &Seat| settled.get(&seat.topic, seat.number).map(|place| place.next).max(seat.floor);
    seats.iter().filter_map(|seat| Some((seat.partition(), safe(seat)?))).collect()
}

pub fn hand_over(shared: &Shared, consumer: &BaseConsumer<Membership>, seats: &[Seat]) {
    if consumer.assignment_lost() {
        return;
    }
    let began = Instant::now();
    let have_settled = || {
        let safe = safe_offsets(shared, seats);
        safe.len() == seats.len() && seats.iter().zip(safe).all(|(seat, (_, next))| next >= seat.sent.next)
    };
    while !have_settled() && began.elapsed() < TIME_TO_SETTLE && !shared.over.load(SeqCst) {
        std::thread::sleep(TICK);
    }
    commit_or_warn(consumer, &safe_offsets(shared, seats), shared.link.name());
}
