//! Runs a source that cannot rewind, and copies its messages into the feed topic.

use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Error, Feed, FeedParts, Input, Link, SessionLog, SessionUpdate, Source,
};
use contextor_model::time::wall_clock;
use tokio::sync::{mpsc, watch};

use super::record::{FeedItem, MAGIC, RECORD_BYTES, StoredMessage, decode_items};
use crate::coordination::{BlockingProducer, TopicAdmin};

const QUEUED_DELIVERIES: usize = 64;

/// How many of the newest records are searched for the session state at first. The search widens until it has all of
/// that state.
const FIRST_SEARCH: i64 = 64;

pub struct FeedWriter {
    pub source: Arc<dyn Source>,
    pub link: Link,
    /// The same on every host, so that the broker keeps one session for them all.
    pub identity: String,
    pub topic: String,
}

impl FeedWriter {
    /// Reads the session state that the source had on the previous host. Blocks.
    pub fn last_session(&self, admin: &mut TopicAdmin) -> Result<SessionLog, Error> {
        let (partition, mut records) = ((&*self.topic, 0), FIRST_SEARCH);
        let end = admin.end_offset(partition)?;
        loop {
            let session = SessionLog::default();
            admin.read_to_end(partition, (end - records).max(0), |_, _, record| {
                for item in decode_items(record).unwrap_or_default() {
                    if let FeedItem::Session(update) = item {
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

    /// Returns the future that runs the source, and the queue of its deliveries.
    pub fn listen(
        &self,
        session: SessionLog,
        stop: watch::Receiver<bool>,
    ) -> (BoxFuture<'static, Result<(), Error>>, mpsc::Receiver<Input>) {
        let ((inputs, deliveries), link) = (mpsc::channel(QUEUED_DELIVERIES), self.link.clone());
        let (identity, committed) = (Some(self.identity.clone()), watch::Sender::new(None).subscribe());
        let parts = FeedParts { identity, committed, session, ..FeedParts::from_start(inputs, stop, link) };
        (self.source.run(Feed::new(parts)), deliveries)
    }

    /// Writes the deliveries to the topic, and lets the source acknowledge each only once Kafka has it. Blocks until
    /// the source has ended.
    pub fn forward(
        &self,
        mut deliveries: mpsc::Receiver<Input>,
        producer: &mut BlockingProducer,
    ) -> Result<(), Error> {
        let (mut waiting, headers) = (Vec::new(), self.source.info().headers.as_deref());
        while deliveries.blocking_recv_many(&mut waiting, QUEUED_DELIVERIES) > 0 {
            let head = postcard::to_extend(&wall_clock(), MAGIC.to_vec())
                .map_err(|it| Error::Input(it.to_string()))?;
            let (mut acks, mut record) = (Vec::new(), head.clone());
            let mut send = |record: Vec<u8>| producer.send((&self.topic, 0), None, Some(&record));
            for input in waiting.drain(..) {
                let Input::Messages(mut messages, update, ack) = input else { continue };
                messages.iter_mut().for_each(|message| message.keep_headers(headers));
                for item in messages
                    .into_iter()
                    .map(StoredMessage::of)
                    .map(FeedItem::Message)
                    .chain(update.map(FeedItem::Session))
                {
                    if record.len() >= RECORD_BYTES {
                        send(std::mem::replace(&mut record, head.clone()))?;
                    }
                    record = postcard::to_extend(&item, record).map_err(|it| Error::Input(it.to_string()))?;
                }
                acks.push(ack);
            }
            if record.len() > head.len() {
                send(record)?;
                producer.flush()?;
            }
            acks.into_iter().for_each(|ack| _ = ack.send(()));
        }
        Ok(())
    }
}
