//! The sink of the `mqtt` and `amqp` connectors.

use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Error, Positions, Sink, SinkInfo, UnbufferedWriter, Writer, WriterContext, Written,
};
use tokio::sync::mpsc;

use super::denials::DenialTracker;
use super::publisher::{MessageEncoder, PublishRequest, Publisher};

/// `peer` names the broker in messages to the user. `publish` makes a writer's publishing task, which must close its
/// connection and return once the queue of requests is closed.
pub fn broker_sink<F: Future<Output = ()> + Send + 'static>(
    info: SinkInfo,
    peer: String,
    encoder: MessageEncoder,
    publish: impl Fn(WriterContext, mpsc::Receiver<PublishRequest>) -> F + Send + Sync + 'static,
) -> Arc<dyn Sink> {
    let encoder = Arc::new(encoder);
    let open = move |context: WriterContext| {
        let denials = DenialTracker::new(&context, peer.clone(), encoder.protocol.safe_payload_bytes);
        BrokerWriter {
            publisher: Publisher::spawn(encoder.clone(), |queue| publish(context, queue)),
            denials,
        }
    };
    Arc::new(BrokerSink { info, open: Box::new(open) })
}

struct BrokerSink {
    info: SinkInfo,
    open: Box<dyn Fn(WriterContext) -> BrokerWriter + Send + Sync>,
}

impl Sink for BrokerSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async { Ok(Box::new((self.open)(context)) as _) })
    }
}

struct BrokerWriter {
    publisher: Publisher,
    denials: DenialTracker,
}

impl UnbufferedWriter for BrokerWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            let refusals = self.denials.write(&self.publisher, &rows).await?;
            Ok(Written { refusals, ..Written::default() })
        })
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            self.publisher.close().await;
            Ok(())
        })
    }
}
