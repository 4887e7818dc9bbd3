//! Sources whose record batches come from code in this process.

use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use contextor_formats::field::print::Values;
use contextor_model::Field;
use contextor_model::connector::{
    self, BoxFuture, Chunk, Decoded, Feed, Offset, Recovery, Source, SourceInfo,
};
use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use tokio::sync::mpsc;
use xxhash_rust::xxh3::Xxh3;

use super::channel::{Channel, QUEUED_BATCHES};
use super::columns::{conform, fields_of};
use crate::defaults::BATCH_ROWS;
use crate::error::Error;

const OFFSET_VERSION: u8 = 1;

/// Batches that are all there from the start. Its offset is a count of rows, and a hash of all the batches.
pub struct BoundedSource {
    info: SourceInfo,
    data: Data,
}

/// Serializes as its hash, which is computed only if an offset is ever stored.
#[derive(Clone)]
struct Data {
    batches: Arc<[RecordBatch]>,
    hash: Arc<OnceLock<u64>>,
}

impl Data {
    /// Depends on the rows' values, and not on how they are divided into batches.
    fn hash(&self) -> u64 {
        *self.hash.get_or_init(|| {
            let (mut hash, mut text) = (Xxh3::new(), Vec::new());
            for batch in self.batches.iter() {
                let columns: Vec<Values> = batch.columns().iter().map(|column| Values::of(column)).collect();
                for row in 0..batch.num_rows() {
                    text.clear();
                    for column in &columns {
                        column.get(row).inspect(|value| value.print(&mut text));
                        text.push(0xff);
                    }
                    hash.update(&text);
                }
            }
            hash.digest()
        })
    }

    /// Returns the number of rows before the offset, unless the offset is from other data.
    fn rows_before(&self, offset: &Offset) -> Result<usize, connector::Error> {
        match offset.read::<(u8, usize, u64)>()? {
            (OFFSET_VERSION, rows, hash) if hash == self.hash() => Ok(rows),
            _ => Err(connector::Error::Changed("its batches are not those that it was reading".into())),
        }
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.hash().serialize(serializer)
    }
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
        Ok(BoundedSource { info, data: Data { batches, hash: Arc::default() } })
    }
}

impl Source for BoundedSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, connector::Error> {
        self.data.rows_before(offset).map(|rows| format!("row {}", rows + 1))
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), connector::Error>> {
        let data = self.data.clone();
        Box::pin(async move {
            let (resumes_at, mut end) = (feed.offset().map_or(Ok(0), |offset| data.rows_before(offset))?, 0);
            for rows in data.batches.iter().flat_map(slices) {
                end += rows.num_rows();
                let unread = end.saturating_sub(resumes_at).min(rows.num_rows());
                let rows = rows.slice(rows.num_rows() - unread, unread);
                if unread > 0
                    && feed
                        .send(chunk(rows).up_to(Offset::of((OFFSET_VERSION, end, data.clone()))))
                        .await
                        .is_err()
                {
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
    /// None once a job has begun to read, or has closed the channel.
    receiver: Arc<Mutex<Option<mpsc::Receiver<RecordBatch>>>>,
}

impl StreamSource {
    pub fn new(name: &str, schema: &Schema) -> Result<(Self, Arc<Channel>, BatchSender), Error> {
        // Only the program can send rows again. Unlike a pipe's, the next job continues this one, and appends to its files.
        let info = SourceInfo { is_live: true, ..info(name, schema, Recovery::Rewinds)? };
        let (sender, receiver) = mpsc::channel(QUEUED_BATCHES);
        let sender = BatchSender { fields: info.fields.as_slice().into(), sender };
        let receiver = Arc::new(Mutex::new(Some(receiver)));
        let source = StreamSource { info, receiver: receiver.clone() };
        Ok((source, Channel::new(name, move || *receiver.lock() = None), sender))
    }
}

impl Source for StreamSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), connector::Error>> {
        let receiver = self.receiver.lock().take();
        Box::pin(async move {
            let taken = || connector::Error::Refused("a stream in memory can be read only once".into());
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
    Ok(SourceInfo::new(fields_of(schema)?, vec![format!("`{name}` in memory")], Vec::new(), recovery))
}

fn slices(batch: &RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(BATCH_ROWS).map(move |first| batch.slice(first, BATCH_ROWS.min(rows - first)))
}

fn chunk(rows: RecordBatch) -> Chunk {
    Chunk::new(rows.num_rows() as u64, || Decoded::of(rows))
}
