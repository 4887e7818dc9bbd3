//! The calls to a sink's writer, and what their failures mean for the run.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{Int64Array, RecordBatch, TimestampNanosecondArray};
use arrow_schema::SchemaRef;
use contextor_model::connector::{
    self, BoxFuture, Connection, Link, Offset, Positions, Refusal, Sink, Writer, Written, committer_of,
};
use contextor_model::plan::Stream;
use contextor_model::{Field, Kind, arrow_schema};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::data::batch::{Batch, record_batch};
use crate::data::key;
use crate::data::order::{Stamp, stamp_of};
use crate::error::{Error, Flow};
use crate::exchange::Packer;

/// After a stop, how long a destination may stay out of reach.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Line {
    /// None once nobody reads the output, or after a failure to reach it.
    pub writer: Option<Box<dyn Writer>>,
    pub layout: Arc<Layout>,
    pub link: Link,
    pub stop: watch::Receiver<bool>,
    /// None if a closed pipe is a failure, as it is where a checkpoint would count the rows as written.
    pub on_pipe_closed: Option<Box<dyn Fn() + Send>>,
    pub is_flushed: bool,
    pub packer: Option<Packer>,
}

type Call<'a, T> = BoxFuture<'a, Result<T, connector::Error>>;

/// The columns that a sink's writer gets.
pub struct Layout {
    schema: SchemaRef,
    /// The fields of its key, if the sink takes hidden columns.
    shown_key: Option<Vec<Field>>,
}

impl Layout {
    pub fn new(sink: &dyn Sink, stream: &Stream) -> Self {
        let shown_key = sink.info().takes_hidden_columns.then(|| stream.key.clone());
        let hidden = shown_key
            .iter()
            .map(|key| [&[Field::new("", Kind::Time), Field::new("", Kind::Int)], &key[..]].concat());
        let fields: Vec<Field> = stream.fields().iter().cloned().chain(hidden.flatten()).collect();
        Layout { schema: arrow_schema(&fields), shown_key }
    }

    pub fn table(&self, rows: &Batch) -> Flow<RecordBatch> {
        let (mut columns, count) = (rows.columns.clone(), rows.len());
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
    Box::new((0..rows.len()).map(move |row| stamp_of(&rows, row).position()))
}

impl Line {
    pub fn name(&self) -> &str {
        self.link.name()
    }

    /// None after a closed pipe. The sink then still takes rows, so that the other sinks get theirs.
    pub async fn write(&mut self, rows: &Batch) -> Flow<Option<Written>> {
        if let Some(packer) = &mut self.packer {
            if packer.add(rows) {
                self.send_parcels().await?;
            }
            return Ok(Some(Written::default()));
        }
        let positions = positions_of(rows.clone());
        let rows = self.layout.table(rows)?;
        self.is_flushed = false;
        self.call(|writer| writer.write(rows, positions)).await
    }

    async fn send_parcels(&mut self) -> Flow {
        let Some(parcels) = self.packer.as_mut().map(Packer::take).transpose()?.flatten() else {
            return Ok(());
        };
        self.call(|writer| writer.write(parcels, Box::new(std::iter::empty()))).await.map(drop)
    }

    pub async fn reach(&mut self, through: Stamp) -> Flow {
        self.call(|writer| writer.advance(through.position())).await.map(drop)
    }

    pub async fn flush(&mut self) -> Flow {
        if !std::mem::replace(&mut self.is_flushed, true) {
            self.call(|writer| writer.flush()).await?;
        }
        Ok(())
    }

    pub async fn secure(&mut self) -> Flow<Option<Offset>> {
        self.send_parcels().await?;
        self.flush().await?;
        Ok(self.call(|writer| writer.sync()).await?.flatten())
    }

    pub async fn screen(&mut self, rows: &Batch) -> Flow<Vec<Refusal>> {
        let rows = self.layout.table(rows)?;
        Ok(self
            .call(|writer| Box::pin(async move { committer_of(writer)?.validate(rows).await }))
            .await?
            .unwrap_or_default())
    }

    pub async fn commit(&mut self, number: u64, rows: Vec<Batch>) -> Flow<Vec<Refusal>> {
        let rows = rows.iter().map(|rows| self.layout.table(rows)).collect::<Flow<_>>()?;
        Ok(self
            .call(|writer| Box::pin(async move { committer_of(writer)?.commit(number, rows).await }))
            .await?
            .unwrap_or_default())
    }

    pub async fn close(&mut self) -> Flow {
        let Some(writer) = self.writer.take() else { return Ok(()) };
        let closed = tokio::select! {
            closed = writer.close() => closed,
            _ = out_of_patience(self.stop.clone(), &self.link) => Ok(()),
        };
        self.settle(closed).map(drop)
    }

    async fn call<T>(&mut self, call: impl FnOnce(&mut dyn Writer) -> Call<'_, T>) -> Flow<Option<T>> {
        let Some(writer) = &mut self.writer else { return Ok(None) };
        let outcome = tokio::select! {
            biased;
            result = call(&mut **writer) => Ok(result),
            reason = out_of_patience(self.stop.clone(), &self.link) => Err(reason),
        };
        outcome.map(|result| self.settle(result)).unwrap_or_else(|reason| {
            self.writer = None;
            Err(Error::OutOfReach { name: self.name().into(), reason }.into())
        })
    }

    fn settle<T>(&mut self, result: Result<T, connector::Error>) -> Flow<Option<T>> {
        match (result, &self.on_pipe_closed) {
            (Ok(value), _) => Ok(Some(value)),
            (Err(connector::Error::PipeClosed), Some(on_pipe_closed)) => {
                self.writer = None;
                on_pipe_closed();
                Ok(None)
            }
            (Err(cause), _) => Err(Error::Sink { name: self.name().into(), cause }.into()),
        }
    }
}

/// Resolves, with the reason, when the run is stopping and the link stays down.
async fn out_of_patience(mut stop: watch::Receiver<bool>, link: &Link) -> String {
    stop.wait_for(|stop| *stop).await.ok();
    let is_down = |state: &Connection| matches!(state, Connection::Connecting | Connection::Down(_));
    let mut states = link.watch();
    loop {
        states.wait_for(is_down).await.ok();
        if timeout(PATIENCE, states.wait_for(|state| !is_down(state))).await.is_err() {
            return if let Connection::Down(reason) = link.state() {
                reason
            } else {
                "it does not answer".into()
            };
        }
    }
}
