//! An edge's `buffer`: a queue that is measured in rows, with a strategy for when it is full.

mod queue;

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use contextor_model::edge::{Buffer, Overflow};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use self::queue::Queue;
use super::Message;
use crate::data::batch::Batch;
use crate::data::order::stamp_of;
use crate::error::{Error, Flow, Halt};
use crate::runtime::locked;
use crate::storage::disk::{self, NoRoom};

/// Rows come in batches, which may be larger than the buffer. A reader that had caught up gets this long to take
/// one, before it counts as slow.
const GRACE: Duration = Duration::from_millis(5);

/// Is told of rows that were dropped.
pub type OnDrop = Box<dyn Fn(Vec<Batch>) + Send + Sync>;

struct Shared {
    state: Mutex<State>,
    has_room: Notify,
}

struct State {
    queue: Queue,
    reader: Option<Waker>,
    is_lagging: bool,
    /// One of its ends is gone.
    is_closed: bool,
}

pub struct Sender {
    shared: Arc<Shared>,
    buffer: Buffer,
    on_drop: OnDrop,
}

pub struct Receiver {
    shared: Arc<Shared>,
    most_rows: usize,
}

/// What the reader has taken can no longer be dropped, so it takes at most `most_rows` at a time.
pub fn channel(buffer: Buffer, most_rows: usize, on_drop: OnDrop) -> (Sender, Receiver) {
    let state =
        State { queue: Queue::new(buffer.spill_bytes), reader: None, is_lagging: false, is_closed: false };
    let shared = Arc::new(Shared { state: Mutex::new(state), has_room: Notify::new() });
    let most_rows = if buffer.overflow.drops() { most_rows.min(buffer.rows) } else { most_rows };
    (Sender { shared: shared.clone(), buffer, on_drop }, Receiver { shared, most_rows })
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> Flow<T> {
        let mut state = self.state();
        let outcome = if state.is_closed { Err(Halt::Unplugged) } else { Ok(change(&mut state)) };
        state.reader.take().into_iter().for_each(Waker::wake);
        outcome
    }

    fn close(&self) {
        self.change(|state| state.is_closed = true).ok();
        self.has_room.notify_one();
    }
}

impl Sender {
    pub async fn send(&self, Message { rows, through, signal }: Message) -> Flow {
        match (rows, self.buffer.overflow) {
            (None, _) => {}
            (Some(rows), Overflow::Block | Overflow::Spill) => self.keep(rows).await?,
            (Some(rows), _) => self.offer(rows).await?,
        }
        self.shared.change(|state| state.queue.mark(through, signal))
    }

    /// A batch is taken whole if there is any room. Half of one could block a merge that waits for its sender's
    /// other streams.
    async fn keep(&self, rows: Batch) -> Flow {
        let (Buffer { rows: size, overflow, .. }, mut no_room) = (self.buffer, NoRoom::default());
        loop {
            let kept = self.shared.change(|State { queue, .. }| {
                let is_kept = match overflow {
                    _ if queue.in_memory < size && queue.bytes_on_disk == 0 => {
                        Ok(true).inspect(|_| queue.push(rows.clone()))
                    }
                    Overflow::Spill if queue.has_room_on_disk() => queue.push_to_disk(&rows).map(|()| true),
                    _ => Ok(false),
                };
                is_kept.inspect(|is_kept| {
                    queue.through = if *is_kept { stamp_of(&rows, rows.len() - 1) } else { queue.through }
                })
            })?;
            match kept {
                Ok(true) => return Ok(()),
                Ok(false) => self.shared.has_room.notified().await,
                Err(error) if no_room.explains(&error, "a buffer's rows on disk") => {
                    tokio::time::sleep(disk::RETRY).await
                }
                Err(error) => return Err(Error::Buffer(error).into()),
            }
        }
    }

    async fn offer(&self, rows: Batch) -> Flow {
        let (Buffer { rows: size, overflow, .. }, deadline) = (self.buffer, Instant::now() + GRACE);
        let mut rest = Some(rows);
        while let Some(rows) = rest.take() {
            let dropped = self.shared.change(|State { queue, is_lagging, .. }| {
                *is_lagging |= Instant::now() >= deadline;
                let taken = if *is_lagging { rows.len() } else { rows.len().min(size - queue.in_memory) };
                if taken > 0 {
                    queue.push(rows.first(taken));
                    queue.through = stamp_of(&rows, taken - 1);
                }
                rest = rows.after(taken);
                queue.shed(size, overflow)
            })?;
            (self.on_drop)(dropped);
            if rest.is_some() {
                timeout_at(deadline, self.shared.has_room.notified()).await.ok();
            }
        }
        Ok(())
    }
}

impl Receiver {
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Flow<Message>> {
        let mut state = self.shared.state();
        state.is_lagging &= !state.queue.is_empty();
        match state.queue.take(self.most_rows).transpose() {
            Some(taken) => {
                self.shared.has_room.notify_one();
                Poll::Ready(taken)
            }
            None if state.is_closed => Poll::Ready(Err(Halt::Unplugged)),
            None => {
                state.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shared.state().queue.is_empty()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.shared.close();
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.shared.close();
    }
}
