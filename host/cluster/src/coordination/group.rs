//! A consumer group that only assigns a topic's partitions. Its members consume nothing through it.

use std::time::Duration;

use contextor_connectors::kafka::client::{ClientError, ErrorListener, Watchdog, creation_failed};
use contextor_model::connector::Error;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::KafkaCoordination;
use crate::cancellation::CancellationToken;

pub enum RebalanceEvent {
    Assigned(Vec<i32>),
    /// The rebalance waits until the listener returns.
    Revoked(Vec<i32>),
    /// Another member may have these partitions already.
    Lost(Vec<i32>),
    /// This member is about to leave the group, and must give up all its partitions.
    Leaving,
}

struct RebalanceListener<F>(Mutex<F>);

impl<F: Send> ClientContext for RebalanceListener<F> {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        ErrorListener::default().log(level, facility, message);
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
    }
}

impl<F: FnMut(RebalanceEvent) + Send> ConsumerContext for RebalanceListener<F> {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|it| it.partition()).collect();
        if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            consumer.incremental_assign(list).and_then(|()| consumer.pause(list)).ok();
            self.0.lock()(RebalanceEvent::Assigned(partitions));
        } else {
            let change =
                if consumer.assignment_lost() { RebalanceEvent::Lost } else { RebalanceEvent::Revoked };
            self.0.lock()(change(partitions));
            consumer.incremental_unassign(list).ok();
        }
    }
}

impl KafkaCoordination {
    /// Joins the group that has the name of `topic`, and blocks until cancellation.
    pub(crate) fn join_group(
        &self,
        topic: &str,
        token: &CancellationToken,
        mut on_rebalance: impl FnMut(RebalanceEvent) + Send,
    ) -> Result<(), Error> {
        while !token.is_cancelled() {
            self.take_part(topic, token, &mut on_rebalance)?;
        }
        Ok(())
    }

    /// Is a member of the group until cancellation, or until the consumer must be replaced.
    fn take_part(
        &self,
        topic: &str,
        token: &CancellationToken,
        on_rebalance: impl FnMut(RebalanceEvent) + Send,
    ) -> Result<(), Error> {
        let mut config = self.consumer.client.clone();
        config.set("group.id", topic).set("partition.assignment.strategy", "cooperative-sticky");
        config.set("auto.offset.reset", "latest");
        let consumer: BaseConsumer<_> = config
            .create_with_context(RebalanceListener(Mutex::new(on_rebalance)))
            .map_err(creation_failed)?;
        let refused = |reason| Error::Refused(format!("cannot join group `{topic}`: {reason}"));
        let mut outcome = consumer.subscribe(&[topic]).map_err(|error| refused(error.to_string()));
        let mut watchdog = Watchdog::new(&config);
        while outcome.is_ok() && !token.is_cancelled() {
            if watchdog.is_stranded(consumer.client(), Some(topic)) {
                // Closing the consumer revokes the partitions that it still has.
                return Ok(());
            }
            match consumer.poll(Duration::from_millis(100)) {
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                    outcome = Err(refused(error.to_string()))
                }
                Some(Err(error)) => {
                    if let ClientError::Denied(reason) = error.into() {
                        outcome = Err(refused(reason));
                    }
                }
                _ => {}
            }
        }
        consumer.context().0.lock()(RebalanceEvent::Leaving);
        outcome
    }
}
