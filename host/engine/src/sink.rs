//! Drives one sink.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions, StringArray};
use contextor_model::connector::{self, Refusal, Writer};
use contextor_model::{Field, arrow_schema};

use crate::batch::{Batch, Hidden};
use crate::edge::{Outlets, Signal};
use crate::error::{Error, Flow};
use crate::example;
use crate::inlet::Inlet;
use crate::meter::{Aside, Meter};

pub struct Driver {
    pub name: String,
    pub fields: Vec<Field>,
    pub inlet: Inlet,
    /// None once nobody reads the output.
    pub writer: Option<Box<dyn Writer>>,
    /// Only `.errors`.
    pub outlets: Outlets,
    pub meter: Arc<Meter>,
    pub on_pipe_closed: Box<dyn Fn() + Send>,
}

impl Driver {
    pub async fn run(mut self) -> Flow {
        let outcome = self.write_all().await;
        // What was written is kept, however the run ends.
        let closed = match self.writer.take() {
            Some(writer) => writer.close().await,
            None => Ok(()),
        };
        outcome.and(self.settle(closed).map(drop))
    }

    async fn write_all(&mut self) -> Flow {
        let schema = arrow_schema(&self.fields);
        let mut is_flushed = false;
        loop {
            let message = self.inlet.next().await?;
            let mut refused = None;
            if let (Some(batch), Some(writer)) = (message.rows, &mut self.writer) {
                let options = RecordBatchOptions::new().with_row_count(Some(batch.len()));
                let written = writer
                    .write(RecordBatch::try_new_with_options(
                        schema.clone(),
                        batch.columns.clone(),
                        &options,
                    )?)
                    .await;
                if let Some(written) = self.settle(written)? {
                    refused = self.count(&batch, &written.refusals)?;
                }
                is_flushed = false;
            }
            if let Some(writer) = self.writer.as_mut().filter(|_| !is_flushed && self.inlet.is_drained()) {
                let flushed = writer.flush().await;
                is_flushed = self.settle(flushed)?.is_some();
            }
            let signal = message.signal.filter(|signal| !matches!(signal, Signal::InputEnded(_)));
            self.outlets.send(vec![refused], message.through, signal).await?;
            if signal == Some(Signal::End) {
                return Ok(());
            }
        }
    }

    /// After a closed pipe the sink still takes rows, so that the other sinks get theirs.
    fn settle<T>(&mut self, result: Result<T, connector::Error>) -> Flow<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(connector::Error::PipeClosed) => {
                self.writer = None;
                (self.on_pipe_closed)();
                Ok(None)
            }
            Err(cause) => Err(Error::Sink { name: self.name.clone(), cause }.into()),
        }
    }

    /// Returns the rows for `.errors`.
    fn count(&self, batch: &Batch, refusals: &[Refusal]) -> Flow<Option<Batch>> {
        self.meter.took(batch.len());
        self.meter.gave(0, batch.len() - refusals.len());
        let Some(first) = refusals.first() else { return Ok(None) };
        let example =
            || format!("{}\n{}", first.reason, example::row(&self.fields, &batch.columns, first.row));
        self.meter.set_aside(Aside::Failed, refusals.len(), None, example);
        let mut refused = batch.take(refusals.iter().map(|refusal| refusal.row as u32).collect())?;
        refused
            .columns
            .push(Arc::new(StringArray::from_iter_values(refusals.iter().map(|refusal| &refusal.reason))));
        Ok(Some(refused.with(Hidden::Key, None).with(Hidden::Input, None).with(Hidden::Forwarded, None)))
    }
}
