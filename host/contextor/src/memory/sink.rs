//! The sink that hands rows to code in this process.

use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Error, Positions, Sink, SinkInfo, UnbufferedWriter, Writer, WriterContext, Written,
    nothing_to_do,
};
use tokio::sync::mpsc;

use super::channel::{Channel, QUEUED_BATCHES};

type Consumer = dyn Fn(RecordBatch, Positions) -> BoxFuture<'static, Result<(), Error>> + Send + Sync;

/// A sink that calls a function with each batch, for programs that change a plan themselves.
/// [`Environment::add_sink`](crate::Environment::add_sink) is the simple way to get a topology's output.
#[derive(Clone)]
pub struct MemorySink {
    pub info: SinkInfo,
    consume: Arc<Consumer>,
}

impl MemorySink {
    /// The run waits for each future before it gives the next batch. [`Error::PipeClosed`] ends the sink quietly.
    pub fn new(
        description: &str,
        consume: impl Fn(RecordBatch, Positions) -> BoxFuture<'static, Result<(), Error>> + Send + Sync + 'static,
    ) -> Self {
        MemorySink { info: SinkInfo::new(description.into(), Vec::new()), consume: Arc::new(consume) }
    }

    /// `consume` runs on the I/O runtime, and so must not block.
    pub fn for_each(
        description: &str,
        consume: impl Fn(RecordBatch, Positions) + Send + Sync + 'static,
    ) -> Self {
        MemorySink::new(description, move |rows, positions| {
            consume(rows, positions);
            nothing_to_do()
        })
    }
}

impl Sink for MemorySink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, _: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }
}

impl UnbufferedWriter for MemorySink {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async { (self.consume)(rows, positions).await.map(|()| Written::default()) })
    }
}

/// The rows that a topology writes to a sink in memory. If the receiver is dropped, the next write ends that sink, as
/// a closed pipe does.
///
/// Columns are `Utf8`, `Int64`, `Float64`, `Boolean`, `Binary`, or timestamps in nanoseconds of UTC.
#[derive(Debug)]
pub struct BatchReceiver(mpsc::Receiver<RecordBatch>);

impl BatchReceiver {
    /// Returns the next batch, or None once the job that writes this sink has ended. Safe to cancel.
    pub async fn recv(&mut self) -> Option<RecordBatch> {
        self.0.recv().await
    }

    /// Returns all batches, once the job has ended.
    pub async fn collect(mut self) -> Vec<RecordBatch> {
        let mut batches = Vec::new();
        while let Some(batch) = self.recv().await {
            batches.push(batch);
        }
        batches
    }
}

/// The sink holds only a weak sender, since a plan may outlive its job. So the receiver ends when the channel is closed.
pub fn channel(name: &str) -> (MemorySink, Arc<Channel>, BatchReceiver) {
    let (sender, receiver) = mpsc::channel(QUEUED_BATCHES);
    let weak = sender.downgrade();
    let sink = MemorySink::new(&format!("`{name}` in memory"), move |rows, _| {
        let sender = weak.upgrade();
        Box::pin(
            async move { sender.ok_or(Error::PipeClosed)?.send(rows).await.map_err(|_| Error::PipeClosed) },
        )
    });
    (sink, Channel::new(name, move || drop(sender)), BatchReceiver(receiver))
}
