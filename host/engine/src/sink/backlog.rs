//! The rows that a sink has taken and not yet written.
//!
//! A slow or absent destination must not hold up checkpoints, nor a stop. So a barrier that has waited for a
//! while overtakes: all before it is taken in, and goes into the checkpoint unwritten. While that is much, the
//! sink's sources send nothing but barriers, so it does not grow with each one.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::read_ahead::{Answering, Upcoming};
use crate::channel::{Message, Signal};
use crate::checkpoint::Keeper;
use crate::data::batch::Batch;
use crate::data::order::Stamp;
use crate::error::Flow;
use crate::runtime::alignment::Pacing;

const PATIENCE: Duration = Duration::from_secs(1);
const MUCH_BYTES: usize = 1 << 20;

/// Past this a barrier waits after all. Only a buffer that never holds its sender back lets it come to that.
const MOST_BYTES: usize = 64 << 20;

pub struct Backlog {
    upcoming: Upcoming,
    /// Each with the bytes that it had when whole.
    rows: VecDeque<(Batch, usize)>,
    bytes: usize,
    /// What follows the rows.
    pub through: Stamp,
    pub signal: Option<Signal>,
    /// None if barriers may not overtake.
    pacing: Option<Pacing>,
    stop: watch::Receiver<bool>,
    overtaking_at: Option<Instant>,
    is_overtaken: bool,
}

impl Backlog {
    pub fn new(upcoming: Upcoming, pacing: Option<Pacing>, stop: watch::Receiver<bool>) -> Self {
        let (rows, through) = (VecDeque::new(), Stamp::START);
        Backlog {
            upcoming,
            rows,
            bytes: 0,
            through,
            signal: None,
            pacing,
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
            let bytes = if self.pacing.is_some() { rows.bytes() } else { 0 };
            self.bytes += bytes;
            self.rows.push_back((rows, bytes));
        }
    }

    /// Safe to cancel.
    pub async fn take_in(&mut self) -> Flow {
        let Message { rows, through, signal } = self.upcoming.next().await?;
        self.add(rows);
        (self.through, self.signal) = (through, signal);
        Ok(())
    }

    pub fn may_be_overtaken(&self) -> bool {
        self.pacing.is_some()
    }

    pub fn is_drained(&self) -> bool {
        self.upcoming.is_drained()
    }

    pub fn first(&self, most_rows: usize) -> Option<Batch> {
        self.rows.front().map(|(rows, _)| rows.first(most_rows))
    }

    pub fn all(&self) -> Flow<Option<Batch>> {
        Batch::concat(self.rows.iter().map(|(rows, _)| rows.clone()).collect())
    }

    /// For as many as [`Self::first`] gave.
    pub fn remove(&mut self, count: usize) {
        if let Some((rows, bytes)) = self.rows.pop_front() {
            match rows.after(count) {
                Some(rest) => self.rows.push_front((rest, bytes)),
                None => self.bytes -= bytes,
            }
        }
        if self.rows.is_empty() && std::mem::take(&mut self.is_overtaken) {
            self.pacing.iter().for_each(|pacing| pacing.hold_sources(false));
        }
    }

    pub fn has_passed_barrier(&mut self) {
        self.signal.take_if(|signal| *signal == Signal::Barrier);
        self.overtaking_at.take_if(|_| !*self.stop.borrow());
    }

    async fn during<T>(
        &mut self,
        waiting: impl Future<Output = T>,
        answering: &mut Answering<'_>,
    ) -> Flow<T> {
        self.upcoming.answer_during(waiting, &self.rows, answering).await
    }

    /// Resolves when a signal is to pass the rows, and until then shows the writer what it asks for. Safe to cancel.
    pub async fn overtaken(&mut self, keeper: &mut Keeper, answering: &mut Answering<'_>) -> Flow<Signal> {
        if self.pacing.is_none() {
            return self.during(pending(), answering).await;
        }
        let mut stop = self.stop.clone();
        let signalled = async {
            tokio::select! {
                asked = keeper.asked() => asked,
                _ = stop.wait_for(|stop| *stop) => Ok(()),
            }
        };
        self.during(signalled, answering).await??;
        let patience = if self.is_overtaken { Duration::ZERO } else { PATIENCE };
        let due = *self.overtaking_at.get_or_insert_with(|| Instant::now() + patience);
        self.during(sleep_until(due), answering).await?;
        self.is_overtaken = true;

        while self.signal.is_none() {
            if self.bytes > MOST_BYTES {
                return self.during(pending(), answering).await;
            }
            self.take_in().await?;
        }
        self.pacing.iter().for_each(|pacing| pacing.hold_sources(self.bytes > MUCH_BYTES));
        // After its input's last signal, the sink sends barriers of its own.
        let stops = *self.stop.borrow() && self.signal != Some(Signal::Barrier);
        Ok(if stops { Signal::Stop } else { Signal::Barrier })
    }
}
