//! The writer of the `mqtt` and `amqp` sinks.

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Error, Offset, Position, Positions, Writer, WriterContext, Written, nothing_to_do,
};

use super::denials::DenialTracker;
use super::publisher::Publisher;

pub struct BrokerWriter {
    publisher: Publisher,
    denials: DenialTracker,
}

impl BrokerWriter {
    /// `peer` names the broker in messages to the user.
    pub fn new(publisher: Publisher, peer: String, context: &WriterContext) -> Self {
        let denials = DenialTracker::new(context, peer, publisher.protocol().safe_payload_bytes);
        BrokerWriter { publisher, denials }
    }
}

impl Writer for BrokerWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            let refusals = self.denials.write(&self.publisher, &rows).await?;
            Ok(Written { refusals, ..Written::default() })
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            self.publisher.close().await;
            Ok(())
        })
    }
}
