//! The queues between tasks. Rows, frontiers and signals share one queue, so they keep their order.

pub mod buffer;

use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::mpsc;

use crate::data::{Batch, Position, position_at, rows_up_to};
use crate::error::{Result, TaskError};
use crate::runtime::{Meter, Tap};

/// The messages that a queue holds. A full queue makes its sender wait.
pub const QUEUE_LENGTH: usize = 4;

#[derive(Clone)]
pub struct Message {
    pub rows: Option<Batch>,
    /// No later row has a lower position. The frontier lets time pass while no rows flow.
    pub frontier: Position,
    /// Takes effect after the rows.
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A checkpoint barrier. A task sees it once it has arrived on all the task's inputs.
    Barrier,
    /// A barrier after which this run sends nothing. Unlike `End`, it closes no window.
    Stop,
    /// The input with this index has ended, and others have not. Only an input gate sends this, to its own chain.
    InputEnded(usize),
    End,
}

impl Signal {
    pub fn is_last(self) -> bool {
        matches!(self, Signal::Stop | Signal::End)
    }

    /// Whether tasks snapshot their state at this signal.
    pub fn triggers_snapshot(self) -> bool {
        !matches!(self, Signal::InputEnded(_))
    }
}

enum Sender {
    Plain(mpsc::Sender<Message>),
    Buffered(buffer::Sender),
}

pub enum Receiver {
    Plain(mpsc::Receiver<Message>),
    Buffered(buffer::Receiver),
}

impl Receiver {
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Message>> {
        match self {
            Receiver::Plain(queue) => {
                queue.poll_recv(context).map(|message| message.ok_or(TaskError::Disconnected))
            }
            Receiver::Buffered(buffer) => buffer.poll_recv(context),
        }
    }

    /// Returns a message that is already waiting. A buffer returns None, as it limits the rows in each message.
    pub fn take_more(&mut self) -> Option<Message> {
        if let Receiver::Plain(queue) = self { queue.try_recv().ok() } else { None }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Receiver::Plain(queue) => queue.is_empty(),
            Receiver::Buffered(buffer) => buffer.is_empty(),
        }
    }
}

/// Sends one stream to all its readers.
#[derive(Default)]
pub struct OutputGate {
    /// Each reader's queue, with the meter of the part that reads.
    readers: Vec<(Sender, Arc<Meter>)>,
    pub tap: Option<Tap>,
}

impl OutputGate {
    pub fn connect(&mut self, meter: Arc<Meter>) -> Receiver {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        self.readers.push((Sender::Plain(sender), meter));
        Receiver::Plain(receiver)
    }

    pub fn connect_buffered(
        &mut self,
        (sender, receiver): (buffer::Sender, buffer::Receiver),
        meter: Arc<Meter>,
    ) -> Receiver {
        self.readers.push((Sender::Buffered(sender), meter));
        Receiver::Buffered(receiver)
    }

    pub fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    async fn send(&self, message: Message) -> Result {
        self.tap.iter().zip(&message.rows).for_each(|(tap, rows)| tap.offer(rows));
        for (reader, meter) in &self.readers {
            message.rows.iter().for_each(|rows| meter.enqueue(rows.len()));
            match reader {
                Sender::Plain(queue) => {
                    queue.send(message.clone()).await.map_err(|_| TaskError::Disconnected)?
                }
                Sender::Buffered(buffer) => buffer.send(message.clone()).await?,
            }
        }
        Ok(())
    }
}

/// The gates of all the streams that leave one task.
pub struct OutputGates {
    pub gates: Vec<OutputGate>,
    pub batch_rows: usize,
}

impl OutputGates {
    /// Sends an entry of `rows` to each gate.
    ///
    /// The streams advance together, one batch of each at a time, and each batch has a frontier. Otherwise a reader
    /// that merges two of the streams could wait on one while the other's queue is full.
    pub async fn send(
        &self,
        mut rows: Vec<Option<Batch>>,
        frontier: Position,
        signal: Option<Signal>,
    ) -> Result {
        loop {
            let long = rows.iter().flatten().filter(|batch| batch.len() > self.batch_rows);
            let Some(split_at) = long.map(|batch| position_at(batch, self.batch_rows)).min() else { break };
            for (gate, rest) in self.gates.iter().zip(&mut rows) {
                let leading_rows = rest.take().and_then(|batch| {
                    let leading = rows_up_to(&batch, 0, (split_at, 0)).min(self.batch_rows);
                    *rest = batch.after(leading);
                    (leading > 0).then(|| batch.first(leading))
                });
                gate.send(Message { rows: leading_rows, frontier: frontier.min(split_at), signal: None })
                    .await?;
            }
        }
        for (gate, rows) in self.gates.iter().zip(rows) {
            gate.send(Message { rows, frontier, signal }).await?;
        }
        Ok(())
    }
}
