//! Takes some rows from a source. No message is acknowledged, so a broker keeps it for the real consumer.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use contextor_model::connector::{Chunk, Connection, Feed, Input, Link, Reject, Source};
use contextor_model::wording::excerpt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout, timeout_at};

const REJECTS_SHOWN: usize = 5;
const MAX_BYTES: usize = 128 << 20;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Reading stops at the first of these, or at 128 MiB of rows.
#[derive(Clone, Copy)]
pub struct Limits {
    pub rows: usize,
    pub rejects: usize,
    pub deadline: Instant,
}

#[derive(Default)]
pub struct Sample {
    pub batches: Vec<RecordBatch>,
    pub rows: usize,
    pub rejected: usize,
    /// The first few rejects, in words.
    pub rejects: Vec<String>,
    /// The source has ended.
    pub is_complete: bool,
    /// Why the source was not reached.
    pub failure: Option<String>,
    /// The memory that the rows take.
    pub bytes: usize,
}

impl Sample {
    /// Decodes the chunk, and so may take a while.
    pub fn add(&mut self, chunk: Chunk) {
        let decoded = (chunk.decode)();
        let describe = |Reject { reason, origin, .. }: &Reject| {
            let line = origin.line.map(|line| format!("line {line}: ")).unwrap_or_default();
            format!("{line}{}: {}", excerpt(reason, 400), excerpt(&origin.text, 160))
        };
        self.rejects.extend(decoded.rejects.iter().map(describe).take(REJECTS_SHOWN - self.rejects.len()));
        self.rejected += decoded.rejects.len();
        self.rows += decoded.rows.num_rows();
        self.bytes += decoded.rows.get_array_memory_size();
        self.batches.push(decoded.rows);
    }

    pub async fn add_all(mut self, chunks: Vec<Chunk>) -> Self {
        let adding = tokio::task::spawn_blocking(move || {
            chunks.into_iter().for_each(|chunk| self.add(chunk));
            self
        });
        adding.await.unwrap_or_else(|error| Sample { failure: Some(error.to_string()), ..Sample::default() })
    }
}

pub fn failure_of(link: &Link) -> Option<String> {
    match link.state() {
        Connection::Up | Connection::Unneeded => None,
        Connection::Connecting => Some("it does not answer".into()),
        Connection::Down(reason) | Connection::Refused(reason) => Some(reason),
    }
}

pub async fn take_sample(source: &Arc<dyn Source>, limits: Limits) -> Sample {
    let ((sender, mut inputs), stop, link) =
        (mpsc::channel(1), watch::Sender::new(false), Link::new("source"));
    let feed = Feed::from_start(sender, stop.subscribe(), link.clone());
    let (mut running, mut connection) = (tokio::spawn(source.run(feed)), link.watch());
    let (mut sample, mut unacknowledged) = (Sample::default(), Vec::new());
    while sample.rows < limits.rows
        && sample.rejected < limits.rejects
        && sample.bytes < MAX_BYTES
        && Instant::now() < limits.deadline
    {
        let input = tokio::select! {
            input = timeout_at(limits.deadline, inputs.recv()) => input.ok(),
            _ = connection.wait_for(|state| matches!(state, Connection::Down(_))) => None,
        };
        match input {
            Some(Some(Input::Chunk(chunk))) => sample = sample.add_all(vec![chunk]).await,
            Some(Some(Input::Messages(messages, _, ack))) => {
                unacknowledged.push(ack);
                sample = sample.add_all(source.decode(&messages)).await;
            }
            ended => {
                sample.is_complete = ended.is_some();
                break;
            }
        }
    }
    sample.failure = sample.failure.or(failure_of(&link));
    stop.send_replace(true);
    drop((inputs, unacknowledged));
    if let Ok(Ok(Err(error))) = timeout(SHUTDOWN_TIMEOUT, &mut running).await {
        sample.failure = Some(error.to_string());
    }
    running.abort();
    sample
}
