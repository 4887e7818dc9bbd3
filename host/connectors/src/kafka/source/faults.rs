//! What a reader makes of its consumer's errors.

use contextor_model::connector::Error;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::reader::Reader;
use crate::kafka::contact::{Trouble, in_words};

impl Reader<'_> {
    pub fn suffer(&self, trouble: Trouble) -> Result<(), Error> {
        match trouble {
            Trouble::Final(error) => return Err(error),
            Trouble::Denied(reason) if !self.has_read => {
                return Err(Error::Refused(format!(
                    "cannot read {}: {reason}",
                    self.shared.job.topic_names()
                )));
            }
            Trouble::Denied(reason) => {
                tracing::warn!("`{}` is refused, and keeps trying: {reason}", self.shared.link.name());
            }
            Trouble::Passing(reason) => tracing::debug!("`{}`: {reason}", self.shared.link.name()),
            Trouble::Silence => {}
        }
        Ok(())
    }

    pub fn consider(&mut self, error: KafkaError) -> Result<(), Error> {
        let code = match error {
            KafkaError::PartitionEOF(number) => {
                self.seats.reach_end(number);
                return Ok(());
            }
            KafkaError::MessageConsumption(code) => code,
            fatal => {
                let reason = self.consumer.client().fatal_error().map_or(fatal.to_string(), |it| it.1);
                return Err(Error::Refused(format!("Kafka has shut its consumer out: {reason}")));
            }
        };
        match code {
            Code::AutoOffsetReset
            | Code::LogTruncation
            | Code::UnknownTopicOrPartition
            | Code::UnknownPartition
            | Code::UnknownTopic => self.stop_fetching(),
            // librdkafka would go on after the batch.
            Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage => {
                return Err(Error::Input(format!(
                    "Kafka sent messages that cannot be read: {}",
                    in_words(code)
                )));
            }
            Code::GroupAuthorizationFailed if !self.shared.is_member() => {}
            _ => self.suffer(Trouble::of(code))?,
        }
        Ok(())
    }
}
