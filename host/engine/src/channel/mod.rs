//! What passes between tasks: rows, and in the same queue, everything that must keep its place among them.

pub mod buffer;

use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::mpsc;

use crate::data::{Batch, Position, position_at, rows_up_to};
use crate::error::{Result, TaskError};
use crate::runtime::{Meter, Tap};

/// In messages. A full queue makes its sender yield.
pub const QUEUE_LENGTH: usize = 4;

#[derive(Clone)]
pub struct Message {
    pub rows: Option<Batch>,
    /// No later row has a lower stamp. This is how time passes where no rows do.
    pub frontier: Position,
    /// Takes effect after the rows.
    pub signal: Option<Signal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A cut through the whole topology: it reaches a task once it has come on all its inputs.
    Barrier,
    /// A barrier after which nothing comes in this run. Unlike the end, it closes no window.
    Stop,
    /// One of several inputs has ended. Only an inlet makes it, for its own stage.
    InputEnded(usize),
    End,
}

impl Signal {
    pub fn is_last(self) -> bool {
        matches!(self, Signal::Stop | Signal::End)
    }

    /// What a task holds at it goes into a checkpoint.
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

    /// A buffer has given all that it should at once.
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
    /// Each with the meter of the part that reads.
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

/// All the streams that leave one task.
pub struct OutputGates {
    pub gates: Vec<OutputGate>,
    pub batch_rows: usize,
}

impl OutputGates {
    /// `rows` has an entry for each outlet.
    ///
    /// The streams advance together, a batch of each at a time and each with word of how far it has come. A
    /// reader that merges two of them would otherwise wait on one while the other's queue is full.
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
