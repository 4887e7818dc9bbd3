//! Sources whose record batches come from code in this process.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::Schema;
use contextor_formats::field::Rule;
use contextor_formats::field::convert;
use contextor_model::connector::{
    self, BoxFuture, Chunk, Decoded, Feed, Offset, Recovery, Source, SourceInfo,
};
use contextor_model::{Field, arrow_schema, index_of};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::defaults::BATCH_ROWS;
use crate::error::Error;

/// How many batches a job may fall behind before a sender waits for it.
const QUEUED_BATCHES: usize = 16;

/// Batches that are all there from the start. Its offset counts rows.
pub struct BoundedSource {
    info: SourceInfo,
    batches: Arc<[RecordBatch]>,
}

impl BoundedSource {
    pub fn new(
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Self, Error> {
        let info = info(name, schema, Recovery::Rereads)?;
        let batches =
            batches.into_iter().map(|batch| conform(&batch, &info.fields)).collect::<Result<_, _>>()?;
        Ok(BoundedSource { info, batches })
    }
}

impl Source for BoundedSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), connector::Error>> {
        let batches = self.batches.clone();
        Box::pin(async move {
            let (resumes_at, mut end): (usize, usize) = (feed.offset().map_or(Ok(0), Offset::read)?, 0);
            for rows in batches.iter().flat_map(slices) {
                end += rows.num_rows();
                let unread = end.saturating_sub(resumes_at).min(rows.num_rows());
                let rows = rows.slice(rows.num_rows() - unread, unread);
                if unread > 0 && feed.send(chunk(rows).up_to(Offset::of(end))).await.is_err() {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// Batches that arrive through a [`BatchSender`].
pub struct StreamSource {
    info: SourceInfo,
    /// None once a job has begun to read.
    receiver: Mutex<Option<mpsc::Receiver<RecordBatch>>>,
}

impl StreamSource {
    pub fn new(name: &str, schema: &Schema) -> Result<(Self, BatchSender), Error> {
        let info = SourceInfo { is_live: true, ..info(name, schema, Recovery::Never)? };
        let (sender, receiver) = mpsc::channel(QUEUED_BATCHES);
        let sender = BatchSender { fields: info.fields.as_slice().into(), sender };
        Ok((StreamSource { info, receiver: Mutex::new(Some(receiver)) }, sender))
    }
}

impl Source for StreamSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), connector::Error>> {
        let receiver = self.receiver.lock().take();
        Box::pin(async move {
            let taken = || {
                connector::Error::Refused("another source or job has read this stream; add it again".into())
            };
            let mut receiver = receiver.ok_or_else(taken)?;
            loop {
                let batch = tokio::select! {
                    batch = receiver.recv() => batch,
                    // Senders are refused from now on, and what they have sent is still delivered.
                    () = feed.stopped() => {
                        receiver.close();
                        receiver.recv().await
                    }
                };
                let Some(batch) = batch else { return Ok(()) };
                for rows in slices(&batch) {
                    feed.send(chunk(rows)).await.ok();
                }
            }
        })
    }
}

/// Sends record batches to a live source. The source ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct BatchSender {
    fields: Arc<[Field]>,
    sender: mpsc::Sender<RecordBatch>,
}

impl BatchSender {
    /// Waits while the job is a few batches behind. Columns are matched to the source's schema by name.
    pub async fn send(&self, batch: RecordBatch) -> Result<(), Error> {
        self.sender.send(conform(&batch, &self.fields)?).await.map_err(|_| Error::Ended)
    }
}

fn info(name: &str, schema: &Schema, recovery: Recovery) -> Result<SourceInfo, Error> {
    let mut fields = Vec::new();
    for column in schema.fields() {
        let (name, data_type) = (column.name(), column.data_type());
        let unknown = || wrong_column(name, format!("no field can hold the type {data_type}; cast it first"));
        if index_of(&fields, name).is_some() {
            return Err(wrong_column(name, "the schema has it twice".into()));
        }
        fields.push(Field::new(name, convert::kind_of(data_type).ok_or_else(unknown)?));
    }
    Ok(SourceInfo::new(fields, vec![format!("`{name}` in memory")], Vec::new(), recovery))
}

/// Converts the batch to the order and the Arrow types of `fields`, as a Parquet file's columns are converted.
fn conform(batch: &RecordBatch, fields: &[Field]) -> Result<RecordBatch, Error> {
    let column = |field: &Field| {
        let wrong = |reason| wrong_column(&field.name, reason);
        let array = batch.column_by_name(&field.name).ok_or_else(|| wrong("the batch lacks it".into()))?;
        if convert::kind_of(array.data_type()) != Some(field.kind) {
            return Err(wrong(format!(
                "it is {} in the batch, and {} in the source",
                array.data_type(),
                field.kind
            )));
        }
        let column =
            convert::read(&Rule::plain(field.clone()), std::slice::from_ref(array), batch.num_rows());
        match column.flaws.first() {
            Some((row, flaw)) => Err(wrong(format!("the value in row {row} {flaw}"))),
            None => Ok(column.array),
        }
    };
    let columns = fields.iter().map(column).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(arrow_schema(fields), columns, &options)
        .map_err(|it| Error::Run(it.into()))
}

fn wrong_column(column: &str, reason: String) -> Error {
    Error::Column { column: column.into(), reason }
}

fn slices(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(BATCH_ROWS).map(move |first| batch.slice(first, BATCH_ROWS.min(rows - first)))
}

fn chunk(rows: RecordBatch) -> Chunk {
    Chunk::new(rows.num_rows() as u64, || Decoded::of(rows))
}
