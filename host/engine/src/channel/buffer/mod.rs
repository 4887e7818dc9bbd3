//! An edge's `buffer`: a queue that is measured in rows, with a strategy for when it is full.

mod queue;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use contextor_model::edge::{Buffer, Overflow};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use self::queue::Queue;
use super::Message;
use crate::data::{Batch, position_at};
use crate::error::{Error, Result, TaskError};
use crate::storage::{DiskFull, disk};

/// A batch may be larger than the buffer. A reader that had caught up gets this long to take such a batch, before it
/// counts as slow and rows are dropped.
const GRACE: Duration = Duration::from_millis(5);

/// Is called with the rows that a buffer has dropped.
pub type OnDrop = Box<dyn Fn(Vec<Batch>) + Send + Sync>;

struct SharedBuffer {
    state: Mutex<BufferState>,
    has_room: Notify,
}

struct BufferState {
    queue: Queue,
    reader: Option<Waker>,
    is_lagging: bool,
    /// The sender or the receiver is gone.
    is_closed: bool,
}

pub struct Sender {
    shared: Arc<SharedBuffer>,
    buffer: Buffer,
    on_drop: OnDrop,
}

pub struct Receiver {
    shared: Arc<SharedBuffer>,
    max_rows: usize,
}

/// Rows that the reader has taken can no longer be dropped, so it takes at most `max_rows` at a time.
pub fn channel(buffer: Buffer, max_rows: usize, on_drop: OnDrop) -> (Sender, Receiver) {
    let state = BufferState {
        queue: Queue::new(buffer.spill_bytes),
        reader: None,
        is_lagging: false,
        is_closed: false,
    };
    let shared = Arc::new(SharedBuffer { state: Mutex::new(state), has_room: Notify::new() });
    let max_rows = if buffer.overflow.drops() { max_rows.min(buffer.rows) } else { max_rows };
    (Sender { shared: shared.clone(), buffer, on_drop }, Receiver { shared, max_rows })
}

impl SharedBuffer {
    fn state(&self) -> MutexGuard<'_, BufferState> {
        self.state.lock()
    }

    fn change<T>(&self, change: impl FnOnce(&mut BufferState) -> T) -> Result<T> {
        let mut state = self.state();
        let outcome = if state.is_closed { Err(TaskError::Disconnected) } else { Ok(change(&mut state)) };
        state.reader.take().into_iter().for_each(Waker::wake);
        outcome
    }

    fn close(&self) {
        self.change(|state| state.is_closed = true).ok();
        self.has_room.notify_one();
    }
}

impl Sender {
    pub async fn send(&self, Message { rows, frontier, signal }: Message) -> Result {
        match (rows, self.buffer.overflow) {
            (None, _) => {}
            (Some(rows), Overflow::Block | Overflow::Spill) => self.keep(rows).await?,
            (Some(rows), _) => self.offer(rows).await?,
        }
        self.shared.change(|state| state.queue.advance(frontier, signal))
    }

    /// Queues the whole batch as soon as there is any room. Queuing half of it could deadlock a merge that waits for
    /// the sender's other streams.
    async fn keep(&self, rows: Batch) -> Result {
        let (Buffer { rows: size, overflow, .. }, mut disk_full) = (self.buffer, DiskFull::default());
        loop {
            let kept = self.shared.change(|BufferState { queue, .. }| {
                let is_kept = match overflow {
                    _ if queue.in_memory < size && queue.bytes_on_disk == 0 => {
                        Ok(true).inspect(|_| queue.push(rows.clone()))
                    }
                    Overflow::Spill if queue.has_room_on_disk() => queue.push_to_disk(&rows).map(|()| true),
                    _ => Ok(false),
                };
                is_kept.inspect(|is_kept| {
                    queue.frontier =
                        if *is_kept { position_at(&rows, rows.len() - 1) } else { queue.frontier }
                })
            })?;
            match kept {
                Ok(true) => return Ok(()),
                Ok(false) => self.shared.has_room.notified().await,
                Err(error) if disk_full.is_retryable(&error, "a buffer's rows on disk") => {
                    tokio::time::sleep(disk::RETRY_INTERVAL).await
                }
                Err(error) => return Err(Error::Buffer(error).into()),
            }
        }
    }

    async fn offer(&self, rows: Batch) -> Result {
        let (Buffer { rows: size, overflow, .. }, deadline) = (self.buffer, Instant::now() + GRACE);
        let mut rest = Some(rows);
        while let Some(rows) = rest.take() {
            let dropped = self.shared.change(|BufferState { queue, is_lagging, .. }| {
                *is_lagging |= Instant::now() >= deadline;
                let taken = if *is_lagging { rows.len() } else { rows.len().min(size - queue.in_memory) };
                if taken > 0 {
                    queue.push(rows.first(taken));
                    queue.frontier = position_at(&rows, taken - 1);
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
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Result<Message>> {
        let mut state = self.shared.state();
        state.is_lagging &= !state.queue.is_empty();
        match state.queue.take(self.max_rows).transpose() {
            Some(taken) => {
                self.shared.has_room.notify_one();
                Poll::Ready(taken)
            }
            None if state.is_closed => Poll::Ready(Err(TaskError::Disconnected)),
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
