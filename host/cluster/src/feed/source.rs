//! The source that reads a feed topic.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use contextor_model::connector::{
    AmbiguousTime, BoxFuture, Chunk, Decoded, Error, Feed, Input, Origin, Recovery, Reject, Source,
    SourceInfo,
};
use contextor_model::{Field, arrow_schema};
use tokio::sync::mpsc;

use super::record::{FeedItem, StoredMessage, decode_items};

/// Reads the feed topic, and has the original source decode the messages in it.
pub struct FeedSource {
    info: SourceInfo,
    original: Arc<dyn Source>,
    topic: Arc<dyn Source>,
}

impl FeedSource {
    pub fn new(original: Arc<dyn Source>, topic: Arc<dyn Source>) -> Self {
        let (SourceInfo { fields, description, .. }, addresses) =
            (original.info().clone(), topic.info().addresses.clone());
        let info = SourceInfo {
            is_live: true,
            ..SourceInfo::new(fields, description, addresses, Recovery::Rewinds)
        };
        FeedSource { info, original, topic }
    }
}

impl Source for FeedSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let (original, (inputs, mut records)) = (self.original.clone(), mpsc::channel(1));
        let reading = self.topic.run(feed.with_sender(inputs));
        let decoding = async move {
            while let Some(mut input) = records.recv().await {
                if let Input::Chunk(Chunk { decode, .. }) = &mut input {
                    let (original, records) =
                        (original.clone(), std::mem::replace(decode, Box::new(|| no_rows(&[]))));
                    *decode = Box::new(move || decode_rows(&records().rows, &*original));
                }
                if feed.forward(input).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        Box::pin(async { tokio::try_join!(reading, decoding).map(drop) })
    }
}

fn no_rows(fields: &[Field]) -> Decoded {
    Decoded::of(RecordBatch::new_empty(arrow_schema(fields)))
}

fn decode_rows(records: &RecordBatch, source: &dyn Source) -> Decoded {
    let (mut messages, mut all) = (Vec::new(), no_rows(&source.info().fields));
    let mut reject =
        |origin, reason: &str| all.rejects.push(Reject { rows_before: 0, origin, reason: reason.into() });
    for record in records.column(0).as_binary::<i32>() {
        let Some(items) = decode_items(record) else {
            reject(Origin::default(), "its topic in Kafka has a message that no host of the cluster wrote");
            continue;
        };
        for item in items {
            let FeedItem::Message(StoredMessage { message, is_too_large }) = item else { continue };
            if is_too_large {
                let text = String::from_utf8_lossy(&message.payload).into();
                reject(
                    Origin { place: message.topic, line: None, text },
                    "the message is too large for Kafka",
                );
            } else {
                messages.push(message);
            }
        }
    }
    source.decode(&messages).into_iter().map(|chunk| (chunk.decode)()).fold(all, concat)
}

/// A chunk's offset must cover all the rows of its records, so those rows must stay in one chunk.
fn concat(mut first: Decoded, second: Decoded) -> Decoded {
    let count = first.rows.num_rows();
    first
        .rejects
        .extend(second.rejects.into_iter().map(|it| Reject { rows_before: it.rows_before + count, ..it }));
    let rows = match arrow_select::concat::concat_batches(&second.rows.schema(), [&first.rows, &second.rows])
    {
        Ok(rows) => rows,
        Err(error) => {
            let reject = Reject { rows_before: count, origin: Origin::default(), reason: error.to_string() };
            first.rejects.extend(std::iter::repeat_n(reject, second.rows.num_rows()));
            return first;
        }
    };
    first.ambiguous.extend(second.ambiguous.iter().map(|it| AmbiguousTime { row: it.row + count, ..*it }));
    let locate = move |wanted: &[usize]| {
        let (early, late) = wanted.split_at(wanted.partition_point(|row| *row < count));
        let late: Vec<usize> = late.iter().map(|row| row - count).collect();
        (first.locate)(early).into_iter().chain((second.locate)(&late)).collect()
    };
    Decoded { rows, rejects: first.rejects, locate: Box::new(locate), ambiguous: first.ambiguous }
}
