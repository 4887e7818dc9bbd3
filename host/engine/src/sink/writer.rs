//! Calls a sink's writer, and decides what its failures mean for the run.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{Int64Array, RecordBatch, TimestampNanosecondArray};
use arrow_schema::SchemaRef;
use contextor_model::connector::{
    self, BoxFuture, Connection, Link, Offset, Positions, Refusal, Sink, Writer, WriterContext, Written,
    committer_of,
};
use contextor_model::plan::{Plan, SinkPlan, Stream};
use contextor_model::{Field, Kind, arrow_schema};
use tokio::time::timeout;

use crate::data::{Batch, Position, key, position_at, record_batch};
use crate::error::{Error, Result};
use crate::exchange::ExchangeSerializer;
use crate::runtime::StopSignal;

/// After a stop, how long a destination may stay out of reach.
const UNREACHABLE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct SinkWriter {
    /// None once nobody reads the output, or after a failure to reach it.
    pub writer: Option<Box<dyn Writer>>,
    pub schema: Arc<SinkSchema>,
    pub link: Link,
    stop: StopSignal,
    /// None if a closed pipe is a failure. It is in a run with state, whose checkpoint counts the rows as written.
    pub on_pipe_closed: Option<Box<dyn Fn() + Send>>,
    is_flushed: bool,
    serializer: Option<ExchangeSerializer>,
}

type Call<'a, T> = BoxFuture<'a, Result<T, connector::Error>>;

/// The columns that a sink's writer gets.
pub struct SinkSchema {
    schema: SchemaRef,
    /// The fields of the key, if the sink takes hidden columns.
    shown_key: Option<Vec<Field>>,
}

impl SinkSchema {
    pub fn new(sink: &dyn Sink, stream: &Stream) -> Self {
        let shown_key = sink.info().takes_hidden_columns.then(|| stream.key.clone());
        let hidden = shown_key
            .iter()
            .map(|key| [&[Field::new("", Kind::Time), Field::new("", Kind::Int)], &key[..]].concat());
        let fields: Vec<Field> = stream.fields().iter().cloned().chain(hidden.flatten()).collect();
        SinkSchema { schema: arrow_schema(&fields), shown_key }
    }

    pub fn to_record_batch(&self, rows: &Batch) -> Result<RecordBatch> {
        let (mut columns, count) = (rows.columns.to_vec(), rows.len());
        if let Some(key) = &self.shown_key {
            let input = |row| rows.inputs().get(row).map_or(0, |input| i64::from(*input));
            columns.push(Arc::new(TimestampNanosecondArray::from(rows.times().to_vec())));
            columns.push(Arc::new(Int64Array::from_iter_values((0..count).map(input))));
            columns.extend(key::decode(rows.keys(), count, key)?);
        }
        Ok(record_batch(self.schema.clone(), columns, count)?)
    }
}

fn positions_of(rows: Batch) -> Positions {
    Box::new((0..rows.len()).map(move |row| position_at(&rows, row).unpack()))
}

impl SinkWriter {
    pub async fn open(
        plan: &Plan,
        sink: &SinkPlan,
        context: WriterContext,
        stop: StopSignal,
    ) -> Result<Self> {
        let (link, stream) = (context.link.clone(), &plan.streams[sink.inputs[0]]);
        let writer = Some(sink.sink.open(context).await.map_err(|cause| Error::of_sink(&sink.name, cause))?);
        let schema = Arc::new(SinkSchema::new(&*sink.sink, stream));
        let serializer = sink.exchange.as_ref().map(|exchange| ExchangeSerializer::new(stream, exchange));
        Ok(SinkWriter { writer, schema, link, stop, on_pipe_closed: None, is_flushed: false, serializer })
    }

    pub fn is_open(&self) -> bool {
        self.writer.is_some()
    }

    pub fn name(&self) -> &str {
        self.link.name()
    }

    /// Returns None after a closed pipe. The sink then still takes rows, so that the other sinks get theirs.
    pub async fn write(&mut self, rows: &Batch) -> Result<Option<Written>> {
        if let Some(serializer) = &mut self.serializer {
            if serializer.add(rows) {
                self.send_serialized().await?;
            }
            return Ok(Some(Written::default()));
        }
        let positions = positions_of(rows.clone());
        let rows = self.schema.to_record_batch(rows)?;
        self.is_flushed = false;
        self.call(|writer| writer.write(rows, positions)).await
    }

    async fn send_serialized(&mut self) -> Result {
        let Some(serialized) = self.serializer.as_mut().map(ExchangeSerializer::take).transpose()?.flatten()
        else {
            return Ok(());
        };
        self.call(|writer| writer.write(serialized, Box::new(std::iter::empty()))).await.map(drop)
    }

    pub async fn advance(&mut self, frontier: Position) -> Result {
        self.call(|writer| writer.advance(frontier.unpack())).await.map(drop)
    }

    pub async fn flush(&mut self) -> Result {
        if !std::mem::replace(&mut self.is_flushed, true) {
            self.call(|writer| writer.flush()).await?;
        }
        Ok(())
    }

    pub async fn sync(&mut self) -> Result<Option<Offset>> {
        self.send_serialized().await?;
        self.flush().await?;
        Ok(self.call(|writer| writer.sync()).await?.flatten())
    }

    pub async fn validate(&mut self, rows: &Batch) -> Result<Vec<Refusal>> {
        let rows = self.schema.to_record_batch(rows)?;
        let call = self.call(|writer| Box::pin(async move { committer_of(writer)?.validate(rows).await }));
        Ok(call.await?.unwrap_or_default())
    }

    pub async fn commit(&mut self, number: u64, rows: Vec<Batch>) -> Result<Vec<Refusal>> {
        let rows = rows.iter().map(|rows| self.schema.to_record_batch(rows)).collect::<Result<_>>()?;
        let call =
            self.call(|writer| Box::pin(async move { committer_of(writer)?.commit(number, rows).await }));
        Ok(call.await?.unwrap_or_default())
    }

    pub async fn close(&mut self) -> Result {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let closed = tokio::select! {
            closed = writer.close() => closed,
            _ = stays_unreachable(self.stop.clone(), &self.link) => Ok(()),
        };
        self.handle_result(closed).map(drop)
    }

    async fn call<T>(&mut self, call: impl FnOnce(&mut dyn Writer) -> Call<'_, T>) -> Result<Option<T>> {
        let Some(writer) = &mut self.writer else { return Ok(None) };
        let outcome = tokio::select! {
            biased;
            result = call(&mut **writer) => Ok(result),
            reason = stays_unreachable(self.stop.clone(), &self.link) => Err(reason),
        };
        outcome.map(|result| self.handle_result(result)).unwrap_or_else(|reason| {
            self.writer = None;
            Err(Error::Unreachable { name: self.name().into(), reason }.into())
        })
    }

    fn handle_result<T>(&mut self, result: Result<T, connector::Error>) -> Result<Option<T>> {
        match (result, &self.on_pipe_closed) {
            (Ok(value), _) => Ok(Some(value)),
            (Err(connector::Error::PipeClosed), Some(on_pipe_closed)) => {
                self.writer = None;
                on_pipe_closed();
                Ok(None)
            }
            (Err(cause), _) => Err(Error::of_sink(self.name(), cause).into()),
        }
    }
}

/// Resolves, with the reason, when the run is stopping and the link stays down.
async fn stays_unreachable(mut stop: StopSignal, link: &Link) -> String {
    stop.wait_for(|stop| *stop).await.ok();
    let is_down = |state: &Connection| matches!(state, Connection::Connecting | Connection::Down(_));
    let mut states = link.watch();
    loop {
        states.wait_for(is_down).await.ok();
        if timeout(UNREACHABLE_TIMEOUT, states.wait_for(|state| !is_down(state))).await.is_err() {
            return if let Connection::Down(reason) = link.state() {
                reason
            } else {
                "it does not answer".into()
            };
        }
    }
}
