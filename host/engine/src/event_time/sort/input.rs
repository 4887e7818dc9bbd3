//! Reads a connector's chunks for the sort. Decodes several at once, and checks each for order.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use contextor_model::connector::{Chunk, Decoded, Input, Message, Offset};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::runs::{size_of, times};
use crate::data::Arrival;
use crate::error::Result;
use crate::event_time::{DecodedRows, TimeRule};

/// A pipe counts as slow if it gives fewer than `ROWS_OF_A_FILE` rows while its reader waits for this long.
const PIPE_TIMEOUT: Duration = Duration::from_secs(1);
const ROWS_OF_A_FILE: usize = 10_000;

/// One decoded chunk. Rows without a valid time have been moved to its rejects.
pub struct DecodedChunk {
    pub decoded: Decoded,
    pub work: u64,
    pub offset: Option<Offset>,
    pub messages: Option<Vec<Message>>,
    pub bytes: usize,
    /// The times of the first and last rows. None if there are no rows, or they are out of order.
    span: Option<(i64, i64)>,
}

impl DecodedChunk {
    pub fn of(Chunk { work, decode, offset, messages, .. }: Chunk, rule: &TimeRule) -> Result<Self> {
        let decoded = decode();
        let (schema, (mut rows, locate)) = (decoded.rows.schema(), DecodedRows::of(decoded));
        rows.reject_bad_times(rule, Arrival::of_run(), locate)?;
        let DecodedRows { columns, rejects, mut ambiguous, .. } = rows;
        ambiguous.retain(|time| time.field == rule.column);
        let rows = RecordBatch::try_new(schema, columns)?;
        let span = {
            let mut own = times(&rows, rule.column);
            own.next().and_then(|first| {
                Some((first, own.try_fold(first, |last, time| (last <= time).then_some(time))?))
            })
        };
        let others = rejects
            .iter()
            .map(|it| it.origin.text.len() + 200)
            .chain(messages.iter().flatten().map(Message::weight));
        let bytes = size_of(&rows) + others.sum::<usize>();
        let decoded = Decoded { rejects, ambiguous, ..Decoded::of(rows) };
        Ok(DecodedChunk { decoded, work, offset, messages, bytes, span })
    }

    /// Returns the last row's time, or `last` if there are no rows. None unless the rows follow `last` in order.
    pub fn continuing(&self, last: i64) -> Option<i64> {
        match self.span {
            _ if self.decoded.rows.num_rows() == 0 => Some(last),
            Some((first, own_last)) if last <= first && self.decoded.ambiguous.is_empty() => Some(own_last),
            _ => None,
        }
    }

    pub fn into_chunk(self) -> Chunk {
        let DecodedChunk { decoded, work, offset, messages, .. } = self;
        Chunk { offset, messages, ..Chunk::new(work, move || decoded) }
    }
}

pub enum Next {
    Chunk(Box<DecodedChunk>),
    /// The source is a pipe that gives its rows in real time. This is returned at most once.
    Slow,
    End,
}

pub struct ChunkReader {
    inputs: mpsc::Receiver<Input>,
    decoding: VecDeque<JoinHandle<Result<DecodedChunk>>>,
    rule: TimeRule,
    workers: Handle,
    has_ended: bool,
    /// The connector has announced its end, and waits for its last checkpoint.
    pub was_told_end: bool,
    /// For a pipe that may yet prove slow: the time spent waiting since its first row, and the rows it gave meanwhile.
    pipe_wait: Option<(Duration, usize)>,
    has_had_rows: bool,
}

impl ChunkReader {
    pub fn new(inputs: mpsc::Receiver<Input>, rule: TimeRule, workers: Handle, is_pipe: bool) -> Self {
        let (decoding, pipe_wait) = (VecDeque::new(), is_pipe.then(Default::default));
        let (has_ended, was_told_end, has_had_rows) = (false, false, false);
        ChunkReader { inputs, decoding, rule, workers, has_ended, was_told_end, pipe_wait, has_had_rows }
    }

    pub async fn next(&mut self) -> Result<Next> {
        loop {
            let has_room = !self.has_ended && self.decoding.len() <= self.workers.metrics().num_workers();
            let input = match (self.decoding.front_mut(), &mut self.pipe_wait) {
                (Some(first), pipe_wait) => tokio::select! {
                    biased;
                    input = self.inputs.recv(), if has_room => input,
                    read = first => {
                        let read = read??;
                        self.decoding.pop_front();
                        self.has_had_rows |= read.decoded.rows.num_rows() > 0;
                        pipe_wait.iter_mut().for_each(|(_, rows)| *rows += read.decoded.rows.num_rows());
                        return Ok(Next::Chunk(Box::new(read)));
                    }
                },
                (None, _) if self.has_ended => return Ok(Next::End),
                (None, Some((waited, rows))) if self.has_had_rows => {
                    let since = Instant::now();
                    let input = timeout(PIPE_TIMEOUT.saturating_sub(*waited), self.inputs.recv()).await;
                    *waited += since.elapsed();
                    match input {
                        Ok(input) => input,
                        Err(_) => {
                            self.pipe_wait = (*rows >= ROWS_OF_A_FILE).then(Default::default);
                            if self.pipe_wait.is_none() { return Ok(Next::Slow) } else { continue }
                        }
                    }
                }
                (None, _) => self.inputs.recv().await,
            };
            match input {
                Some(Input::Chunk(chunk)) => {
                    let rule = self.rule.clone();
                    self.decoding
                        .push_back(self.workers.spawn(async move { DecodedChunk::of(chunk, &rule) }));
                }
                other => (self.has_ended, self.was_told_end) = (true, other.is_some()),
            }
        }
    }
}
