//! Reads ahead on a sink's input, when its writer asks to see later rows or takes more than a batch at once.

use std::collections::VecDeque;
use std::pin::pin;

use arrow_array::RecordBatch;
use contextor_model::connector::LookaheadRequest;
use tokio::sync::mpsc;

use super::warm_up::WarmUp;
use crate::channel::{Message, Signal};
use crate::data::Batch;
use crate::error::Result;
use crate::input_gate::InputGate;

const MAX_BYTES: usize = 16 << 20;

pub type LookaheadRequests = mpsc::UnboundedReceiver<LookaheadRequest>;

pub struct ReadAhead {
    input_gate: InputGate,
    warm_up: WarmUp,
    /// The messages that were read ahead, each with its size in bytes.
    messages: VecDeque<(Message, usize)>,
    bytes: usize,
    rows: usize,
    /// Up to this many rows are gathered during a write, to make one batch for the next write.
    gathers: usize,
    last_signal: Option<Signal>,
    request: Option<LookaheadRequest>,
}

/// A writer's requests to see later rows, and the function that converts rows for it.
pub struct LookaheadContext<'a> {
    pub requests: &'a mut LookaheadRequests,
    pub to_record_batch: &'a (dyn Fn(&Batch) -> Result<RecordBatch> + Sync),
}

impl ReadAhead {
    pub fn new(input_gate: InputGate, warm_up: WarmUp, gathers: usize) -> Self {
        ReadAhead {
            input_gate,
            warm_up,
            messages: VecDeque::new(),
            bytes: 0,
            rows: 0,
            gathers,
            last_signal: None,
            request: None,
        }
    }

    pub fn is_drained(&self) -> bool {
        self.messages.is_empty() && self.input_gate.is_drained()
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Message> {
        let Some(mut message) = self.pop() else { return self.read().await };
        let mut count = rows_in(&message);
        let mut batches = Vec::from_iter(message.rows.take());
        while message.signal.is_none()
            && count < self.gathers
            && let Some(next) = self.pop()
        {
            count += rows_in(&next);
            message = next;
            batches.extend(message.rows.take());
        }
        Ok(Message { rows: Batch::concat(batches)?, ..message })
    }

    fn pop(&mut self) -> Option<Message> {
        let (message, bytes) = self.messages.pop_front()?;
        self.bytes -= bytes;
        self.rows -= rows_in(&message);
        Some(message)
    }

    async fn read(&mut self) -> Result<Message> {
        let Message { rows, frontier, signal } = self.input_gate.next().await?;
        self.last_signal = signal.filter(|signal| signal.is_last());
        let rows = rows.map(|rows| self.warm_up.filter(rows)).transpose()?.flatten();
        Ok(Message { rows, frontier, signal: signal.filter(|signal| signal.triggers_snapshot()) })
    }

    /// Answers the writer until `waiting` resolves. `taken` are the backlog's rows, which come first. Safe to cancel.
    pub async fn answer_during<T>(
        &mut self,
        waiting: impl Future<Output = T>,
        taken: &VecDeque<(Batch, usize)>,
        lookahead: &mut LookaheadContext<'_>,
    ) -> Result<T> {
        let mut waiting = pin!(waiting);
        loop {
            self.answer(taken, lookahead)?;
            let wants_more = self.request.is_some() || self.rows < self.gathers;
            let reads_on = wants_more && self.last_signal.is_none() && self.bytes < MAX_BYTES;
            tokio::select! {
                biased;
                outcome = &mut waiting => return Ok(outcome),
                Some(request) = lookahead.requests.recv() => self.request = Some(request),
                message = self.read(), if reads_on => {
                    let message = message?;
                    let bytes = size_of::<Message>() + message.rows.as_ref().map_or(0, Batch::bytes);
                    self.bytes += bytes;
                    self.rows += rows_in(&message);
                    self.messages.push_back((message, bytes));
                }
            }
        }
    }

    fn answer(&mut self, taken: &VecDeque<(Batch, usize)>, lookahead: &LookaheadContext) -> Result {
        let Some(request) = self.request.take().filter(|it| !it.answer.is_closed()) else { return Ok(()) };
        let read_ahead = self.messages.iter().filter_map(|(message, _)| message.rows.as_ref());
        let mut row = request.row;
        for rows in taken.iter().map(|(rows, _)| rows).chain(read_ahead) {
            if row < rows.len() {
                request.answer.send(Some((lookahead.to_record_batch)(&rows.slice(row, 1))?)).ok();
                return Ok(());
            }
            row -= rows.len();
        }
        match self.last_signal {
            Some(Signal::End) => _ = request.answer.send(None),
            _ => self.request = Some(request),
        }
        Ok(())
    }
}

fn rows_in(message: &Message) -> usize {
    message.rows.as_ref().map_or(0, Batch::len)
}
