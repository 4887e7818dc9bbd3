//! Encodes rows as messages, and hands them to the async task that owns the connection to the broker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use bytes::Bytes;
use contextor_formats::Encoder;
use contextor_formats::field::print::Values;
use contextor_model::connector::{Error, Refusal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::net::FieldTemplate;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// What differs between the protocols. A message's address is its topic or routing key.
pub struct Protocol {
    /// Whether a character of a field's value must be escaped in an address.
    pub is_special: fn(char) -> bool,
    pub max_address_bytes: usize,
    /// The reason for refusing a row whose address is longer.
    pub address_too_long: &'static str,
    /// The error for a write after the publishing task has ended.
    pub task_ended: &'static str,
    /// A denial of a payload up to this size is never about its size.
    pub safe_payload_bytes: usize,
}

pub struct MessageEncoder {
    pub protocol: Protocol,
    pub address: FieldTemplate,
    pub payload: Encoder,
}

#[derive(Clone)]
pub struct OutgoingMessage {
    /// The row's index in the current write.
    pub row: usize,
    pub address: String,
    pub payload: Bytes,
}

impl OutgoingMessage {
    pub fn digest(&self) -> u64 {
        xxh3_64_with_seed(&self.payload, xxh3_64(self.address.as_bytes()))
    }
}

pub enum PublishOutcome {
    Accepted,
    /// The broker will never accept this message, for this reason.
    Refused(String),
    /// The broker did not accept the message, for this reason. The address may be at fault, or the broker.
    Denied(String),
}

pub struct PublishReport {
    pub outcomes: Vec<(OutgoingMessage, PublishOutcome)>,
    /// The messages that were not sent, because an earlier message was denied.
    pub unsent: VecDeque<OutgoingMessage>,
}

/// Messages for the publishing task. The task keeps trying while the broker is unreachable, and stops sending
/// after the first denial.
pub struct PublishRequest {
    pub unsent: VecDeque<OutgoingMessage>,
    outcomes: Vec<(OutgoingMessage, PublishOutcome)>,
    is_denied: bool,
    reply: oneshot::Sender<PublishReport>,
}

impl PublishRequest {
    pub fn record(&mut self, message: OutgoingMessage, outcome: PublishOutcome) {
        self.is_denied |= matches!(outcome, PublishOutcome::Denied(_));
        self.outcomes.push((message, outcome));
    }

    pub fn is_denied(&self) -> bool {
        self.is_denied
    }

    /// Whether nothing more is to be sent.
    pub fn is_done(&self) -> bool {
        self.unsent.is_empty() || self.is_denied
    }

    /// Reports the outcomes to the writer.
    pub fn finish(self) {
        self.reply.send(PublishReport { outcomes: self.outcomes, unsent: self.unsent }).ok();
    }
}

/// The handle of the publishing task, which also keeps the connection alive between writes. Dropping the handle
/// aborts the task.
pub struct Publisher {
    encoder: Arc<MessageEncoder>,
    requests: mpsc::Sender<PublishRequest>,
    task: JoinSet<()>,
}

impl Publisher {
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        encoder: Arc<MessageEncoder>,
        run: impl FnOnce(mpsc::Receiver<PublishRequest>) -> F,
    ) -> Self {
        let ((requests, queue), mut task) = (mpsc::channel(1), JoinSet::new());
        task.spawn(run(queue));
        Publisher { encoder, requests, task }
    }

    /// Returns the rows' messages, and a refusal for each row that has no valid address or payload.
    pub fn messages(&self, rows: &RecordBatch) -> (VecDeque<OutgoingMessage>, Vec<Refusal>) {
        let MessageEncoder { protocol, address, payload } = &*self.encoder;
        let (columns, mut messages, mut refusals) = (Values::of_batch(rows), VecDeque::new(), Vec::new());
        for row in 0..rows.num_rows() {
            let (encoder, mut payload) = (payload, Vec::new());
            let encoded = encoder.message(&columns, row, &mut payload);
            match encoded.and_then(|()| address.address(&columns, row, protocol.is_special)) {
                Ok(address) if address.len() <= protocol.max_address_bytes => {
                    messages.push_back(OutgoingMessage { row, address, payload: payload.into() })
                }
                Ok(_) => refusals.push(Refusal { row, reason: protocol.address_too_long.into() }),
                Err(reason) => refusals.push(Refusal { row, reason }),
            }
        }
        (messages, refusals)
    }

    pub async fn publish(&self, unsent: VecDeque<OutgoingMessage>) -> Result<PublishReport, Error> {
        let (reply, report) = oneshot::channel();
        self.requests
            .send(PublishRequest { unsent, outcomes: Vec::new(), is_denied: false, reply })
            .await
            .ok();
        report.await.map_err(|_| Error::Refused(self.encoder.protocol.task_ended.into()))
    }

    pub async fn close(self) {
        let Publisher { requests, mut task, .. } = self;
        drop(requests);
        tokio::time::timeout(CLOSE_TIMEOUT, task.join_next()).await.ok();
    }
}
