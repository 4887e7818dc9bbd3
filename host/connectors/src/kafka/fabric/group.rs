//! A group that shares out the partitions of a topic. Its members read nothing through it.

use std::sync::Mutex;
use std::time::Duration;

use contextor_model::connector::Error;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::{Fabric, Recall};
use crate::kafka::contact::{Complaints, Trouble, lock, unusable};

pub enum Assignment {
    Granted(Vec<i32>),
    /// The group waits until they are given up.
    Revoked(Vec<i32>),
    /// They may be in other hands already.
    Lost(Vec<i32>),
    /// It is about to leave, and is to give up all that it has.
    Leaving,
}

struct Seat<F>(Mutex<F>);

impl<F: Send> ClientContext for Seat<F> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Complaints::default().log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
    }
}

impl<F: FnMut(Assignment) + Send> ConsumerContext for Seat<F> {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|it| it.partition()).collect();
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            consumer.incremental_assign(list).and_then(|()| consumer.pause(list)).ok();
            lock(&self.0)(Assignment::Granted(partitions));
        } else {
            let change = if consumer.assignment_lost() { Assignment::Lost } else { Assignment::Revoked };
            lock(&self.0)(change(partitions));
            consumer.incremental_unassign(list).ok();
        }
    }
}

impl Fabric {
    /// Is a member of the group that is named after `topic`, until it is recalled.
    pub fn belong(
        &self,
        topic: &str,
        recall: &Recall,
        follow: impl FnMut(Assignment) + Send,
    ) -> Result<(), Error> {
        let mut config = self.consumer.config.clone();
        config.set("group.id", topic).set("partition.assignment.strategy", "cooperative-sticky");
        config.set("auto.offset.reset", "latest");
        let consumer: BaseConsumer<_> =
            config.create_with_context(Seat(Mutex::new(follow))).map_err(unusable)?;
        let refused = |reason| Error::Refused(format!("cannot join group `{topic}`: {reason}"));
        let mut outcome = consumer.subscribe(&[topic]).map_err(|error| refused(error.to_string()));
        while outcome.is_ok() && !recall.is_called() {
            match consumer.poll(Duration::from_millis(100)) {
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    outcome = Err(refused(error.to_string()))
                }
                Some(Err(error)) => {
                    if let Trouble::Denied(reason) = error.into() {
                        outcome = Err(refused(reason));
                    }
                }
                _ => {}
            }
        }
        lock(&consumer.context().0)(Assignment::Leaving);
        outcome
    }
}
