//! The rows that a sink has received and not yet written.
//!
//! A slow or absent destination must not hold up checkpoints or a stop. So a barrier that has waited for a while
//! overtakes the rows, as in Flink's unaligned checkpoints: all rows before it go into the snapshot unwritten. While
//! those are many, the sink's sources send only barriers, so that the backlog does not grow with each barrier.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::read_ahead::{LookaheadContext, ReadAhead};
use crate::channel::{Message, Signal};
use crate::checkpoint::CheckpointHandle;
use crate::data::{Batch, Position};
use crate::error::Result;
use crate::runtime::{SourceAlignment, StopSignal};

const OVERTAKE_AFTER: Duration = Duration::from_secs(1);
const BACKPRESSURE_BYTES: usize = 1 << 20;

/// Past this size a barrier waits after all. Only a buffer that never blocks its sender lets the backlog grow so far.
const MAX_BYTES: usize = 64 << 20;

pub struct Backlog {
    read_ahead: ReadAhead,
    /// Each batch, with its size before any of it was written.
    rows: VecDeque<(Batch, usize)>,
    bytes: usize,
    /// The frontier, and `signal`, follow the rows.
    pub frontier: Position,
    pub signal: Option<Signal>,
    /// None if barriers may not overtake.
    alignment: Option<SourceAlignment>,
    stop: StopSignal,
    overtaking_at: Option<Instant>,
    is_overtaken: bool,
}

impl Backlog {
    pub fn new(read_ahead: ReadAhead, alignment: Option<SourceAlignment>, stop: StopSignal) -> Self {
        let (rows, frontier) = (VecDeque::new(), Position::START);
        Backlog {
            read_ahead,
            rows,
            bytes: 0,
            frontier,
            signal: None,
            alignment,
            stop,
            overtaking_at: None,
            is_overtaken: false,
        }
    }

    pub fn restore(&mut self, rows: Option<Batch>) {
        self.add(rows);
        self.is_overtaken = !self.rows.is_empty();
    }

    fn add(&mut self, rows: Option<Batch>) {
        if let Some(rows) = rows {
            let bytes = if self.alignment.is_some() { rows.bytes() } else { 0 };
            self.bytes += bytes;
            self.rows.push_back((rows, bytes));
        }
    }

    /// Receives the next message from the input. Safe to cancel.
    pub async fn receive(&mut self) -> Result {
        let Message { rows, frontier, signal } = self.read_ahead.next().await?;
        self.add(rows);
        (self.frontier, self.signal) = (frontier, signal);
        Ok(())
    }

    pub fn may_be_overtaken(&self) -> bool {
        self.alignment.is_some()
    }

    pub fn is_drained(&self) -> bool {
        self.read_ahead.is_drained()
    }

    pub fn first(&self, max_rows: usize) -> Option<Batch> {
        self.rows.front().map(|(rows, _)| rows.first(max_rows))
    }

    pub fn all(&self) -> Result<Option<Batch>> {
        Batch::concat(self.rows.iter().map(|(rows, _)| rows.clone()).collect())
    }

    /// Removes the `count` rows that [`Self::first`] returned.
    pub fn remove(&mut self, count: usize) {
        if let Some((rows, bytes)) = self.rows.pop_front() {
            match rows.after(count) {
                Some(rest) => self.rows.push_front((rest, bytes)),
                None => self.bytes -= bytes,
            }
        }
        if self.rows.is_empty() && std::mem::take(&mut self.is_overtaken) {
            self.alignment.iter().for_each(|alignment| alignment.hold_sources(false));
        }
    }

    pub fn has_passed_barrier(&mut self) {
        self.signal.take_if(|signal| *signal == Signal::Barrier);
        self.overtaking_at.take_if(|_| !*self.stop.borrow());
    }

    async fn during<T>(
        &mut self,
        waiting: impl Future<Output = T>,
        lookahead: &mut LookaheadContext<'_>,
    ) -> Result<T> {
        self.read_ahead.answer_during(waiting, &self.rows, lookahead).await
    }

    /// Resolves when a signal is to overtake the rows. Until then it answers the writer's lookahead. Safe to cancel.
    pub async fn overtaken(
        &mut self,
        checkpoints: &mut CheckpointHandle,
        lookahead: &mut LookaheadContext<'_>,
    ) -> Result<Signal> {
        if self.alignment.is_none() {
            return self.during(pending(), lookahead).await;
        }
        let mut stop = self.stop.clone();
        let signalled = async {
            tokio::select! {
                asked = checkpoints.barrier_pending() => asked,
                _ = stop.wait_for(|stop| *stop) => Ok(()),
            }
        };
        self.during(signalled, lookahead).await??;
        let delay = if self.is_overtaken { Duration::ZERO } else { OVERTAKE_AFTER };
        let due = *self.overtaking_at.get_or_insert_with(|| Instant::now() + delay);
        self.during(sleep_until(due), lookahead).await?;
        self.is_overtaken = true;

        while self.signal.is_none() {
            if self.bytes > MAX_BYTES {
                return self.during(pending(), lookahead).await;
            }
            self.receive().await?;
        }
        self.alignment.iter().for_each(|alignment| alignment.hold_sources(self.bytes > BACKPRESSURE_BYTES));
        // After its input's last signal, the sink sends barriers of its own.
        let stops = *self.stop.borrow() && self.signal != Some(Signal::Barrier);
        Ok(if stops { Signal::Stop } else { Signal::Barrier })
    }
}
