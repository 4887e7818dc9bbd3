//! A source that cannot rewind, on a cluster: one host puts its messages into a topic, and they are read from there.
//!
//! A record is [`MAGIC`], and then its arrival and [`Item`]s in Postcard's encoding. An update of the session follows
//! the messages that it describes, so the next host never takes a message for stored that is not.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use contextor_connectors::fabric::{Admin, Appender, MOST_MESSAGE_BYTES};
use contextor_model::connector::{
    AmbiguousTime, BoxFuture, Chunk, Decoded, Error, Feed, FeedParts, Input, Link, Message, Origin, Recovery,
    Reject, SessionLog, SessionUpdate, Source, SourceInfo,
};
use contextor_model::time::wall_clock;
use contextor_model::{Field, arrow_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, watch};

const MAGIC: &[u8; 8] = b"CXFEED02";
/// Such a record has no arrival, and [`Entry`]s in place of items.
const VERSION_1: &[u8; 8] = b"CXFEED01";
const WAITING_DELIVERIES: usize = 64;
const RECORD_BYTES: usize = 256 << 10;
/// How many of the last records are first searched for the session.
const FIRST_SEARCH: i64 = 64;

#[derive(Serialize, Deserialize)]
enum Item {
    Entry(Entry),
    Session(SessionUpdate),
}

#[derive(Serialize, Deserialize)]
struct Entry {
    message: Message,
    /// Then only the beginning of its payload is there.
    is_too_large: bool,
}

impl Entry {
    fn of(mut message: Message) -> Self {
        let headers: usize = message.headers.iter().map(|(name, value)| name.len() + value.len() + 8).sum();
        let is_too_large = message.weight() + headers > MOST_MESSAGE_BYTES - 2 * RECORD_BYTES;
        if is_too_large {
            message.payload.truncate(1024);
            message.headers.clear();
        }
        Entry { message, is_too_large }
    }
}

pub struct Feeder {
    pub source: Arc<dyn Source>,
    pub link: Link,
    /// The same on every host, so that the broker keeps one session for them all.
    pub identity: String,
    pub topic: String,
}

impl Feeder {
    /// What the source knew of its session on the host before this one. It blocks.
    pub fn last_session(&self, admin: &mut Admin) -> Result<SessionLog, Error> {
        let (partition, mut records) = ((&*self.topic, 0), FIRST_SEARCH);
        let end = admin.end_of(partition)?;
        loop {
            let session = SessionLog::default();
            admin.replay(partition, (end - records).max(0), |_, _, record| {
                for item in items_in(record).unwrap_or_default() {
                    if let Item::Session(update) = item {
                        session.push(update);
                    }
                }
            })?;
            if records >= end || !matches!(session.updates().first(), Some(SessionUpdate::Delta(_))) {
                return Ok(session);
            }
            records *= 8;
        }
    }

    /// The source's work, and the deliveries that it makes.
    pub fn listen(
        &self,
        session: SessionLog,
        stop: watch::Receiver<bool>,
    ) -> (BoxFuture<'static, Result<(), Error>>, mpsc::Receiver<Input>) {
        let ((inputs, deliveries), link) = (mpsc::channel(WAITING_DELIVERIES), self.link.clone());
        let (identity, settled) = (Some(self.identity.clone()), watch::Sender::new(None).subscribe());
        (
            self.source.run(Feed::new(FeedParts {
                identity,
                settled,
                session,
                ..FeedParts::afresh(inputs, stop, link)
            })),
            deliveries,
        )
    }

    /// Lets the source acknowledge a message only once Kafka has it. It blocks until the source has ended.
    pub fn forward(
        &self,
        mut deliveries: mpsc::Receiver<Input>,
        appender: &mut Appender,
    ) -> Result<(), Error> {
        let (mut waiting, headers) = (Vec::new(), self.source.info().headers.clone());
        while deliveries.blocking_recv_many(&mut waiting, WAITING_DELIVERIES) > 0 {
            let head = postcard::to_extend(&wall_clock(), MAGIC.to_vec())
                .map_err(|it| Error::Input(it.to_string()))?;
            let (mut tells, mut record) = (Vec::new(), head.clone());
            let mut send = |record: Vec<u8>| appender.send((&self.topic, 0), None, Some(&record));
            for input in waiting.drain(..) {
                let Input::Messages(mut messages, update, tell) = input else { continue };
                messages.iter_mut().for_each(|message| message.keep_headers(headers.as_deref()));
                for item in
                    messages.into_iter().map(Entry::of).map(Item::Entry).chain(update.map(Item::Session))
                {
                    if record.len() >= RECORD_BYTES {
                        send(std::mem::replace(&mut record, head.clone()))?;
                    }
                    record = postcard::to_extend(&item, record).map_err(|it| Error::Input(it.to_string()))?;
                }
                tells.push(tell);
            }
            if record.len() > head.len() {
                send(record)?;
                appender.flush()?;
            }
            tells.into_iter().for_each(|tell| _ = tell.send(()));
        }
        Ok(())
    }
}

/// Reads the topic, and decodes as the original source does.
pub struct Fed {
    info: SourceInfo,
    original: Arc<dyn Source>,
    topic: Arc<dyn Source>,
}

impl Fed {
    pub fn new(original: Arc<dyn Source>, topic: Arc<dyn Source>) -> Self {
        let (SourceInfo { fields, description, .. }, addresses) =
            (original.info().clone(), topic.info().addresses.clone());
        let info = SourceInfo {
            is_live: true,
            ..SourceInfo::new(fields, description, addresses, Recovery::Rewinds)
        };
        Fed { info, original, topic }
    }
}

impl Source for Fed {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let (original, (inputs, mut records)) = (self.original.clone(), mpsc::channel(1));
        let reading = self.topic.run(feed.diverted(inputs));
        let decoding = async move {
            while let Some(mut input) = records.recv().await {
                if let Input::Chunk(Chunk { decode, .. }) = &mut input {
                    let (original, records) =
                        (original.clone(), std::mem::replace(decode, Box::new(|| nothing(&[]))));
                    *decode = Box::new(move || rows_in(&records().rows, &*original));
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

fn nothing(fields: &[Field]) -> Decoded {
    Decoded::of(RecordBatch::new_empty(arrow_schema(fields)))
}

fn items_in(record: Option<&[u8]>) -> Option<Vec<Item>> {
    if let Some(body) = record?.strip_prefix(VERSION_1) {
        return Some(all_in(body)?.into_iter().map(Item::Entry).collect());
    }
    let (arrival, body) = postcard::take_from_bytes(record?.strip_prefix(MAGIC)?).ok()?;
    let mut items = all_in(body)?;
    for item in &mut items {
        if let Item::Entry(entry) = item {
            entry.message.arrival = Some(arrival);
        }
    }
    Some(items)
}

fn all_in<T: DeserializeOwned>(mut rest: &[u8]) -> Option<Vec<T>> {
    let mut all = Vec::new();
    while !rest.is_empty() {
        let one;
        (one, rest) = postcard::take_from_bytes(rest).ok()?;
        all.push(one);
    }
    Some(all)
}

fn rows_in(records: &RecordBatch, source: &dyn Source) -> Decoded {
    let (mut messages, mut all) = (Vec::new(), nothing(source.info().fields.as_slice()));
    let mut reject =
        |origin, reason: &str| all.rejects.push(Reject { rows_before: 0, origin, reason: reason.into() });
    for record in records.column(0).as_binary::<i32>() {
        let Some(items) = items_in(record) else {
            reject(Origin::default(), "its topic in Kafka has a message that no host of the cluster wrote");
            continue;
        };
        for item in items {
            let Item::Entry(Entry { message, is_too_large }) = item else { continue };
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
    source.decode(&messages).into_iter().map(|chunk| (chunk.decode)()).fold(all, joined)
}

/// An offset can stand only after all the rows of its records, so those must be one chunk.
fn joined(mut first: Decoded, second: Decoded) -> Decoded {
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
