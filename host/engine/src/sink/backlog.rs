//! The rows that a sink has taken and not yet written.
//!
//! A slow or absent destination must not hold up checkpoints, nor a stop. So a barrier that has waited for a
//! while overtakes: all before it is taken in, and goes into the checkpoint unwritten. While that is much, the
//! sink's sources send nothing but barriers, so it does not grow with each one.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::batch::Batch;
use crate::checkpoint::Keeper;
use crate::edge::{Message, Signal};
use crate::error::Flow;
use crate::inlet::Inlet;
use crate::order::Stamp;
use crate::source::{Pacing, WarmUp};

const PATIENCE: Duration = Duration::from_secs(1);
const MUCH_BYTES: usize = 1 << 20;

/// Past this a barrier waits after all. Only a buffer that never holds its sender back lets it come to that.
const MOST_BYTES: usize = 64 << 20;

pub struct Backlog {
    inlet: Inlet,
    warm_up: WarmUp,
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
    pub fn new(inlet: Inlet, warm_up: WarmUp, pacing: Option<Pacing>, stop: watch::Receiver<bool>) -> Self {
        let (rows, through) = (VecDeque::new(), Stamp::START);
        Backlog {
            inlet,
            warm_up,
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
        let Message { rows, through, signal } = self.inlet.next().await?;
        self.add(rows.map(|rows| self.warm_up.passing(rows)).transpose()?.flatten());
        (self.through, self.signal) = (through, signal.filter(|signal| signal.is_cut()));
        Ok(())
    }

    pub fn is_drained(&self) -> bool {
        self.inlet.is_drained()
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

    /// Resolves when a signal is to pass the rows. Safe to cancel.
    pub async fn overtaken(&mut self, keeper: &mut Keeper) -> Flow<Signal> {
        if self.pacing.is_none() {
            return std::future::pending().await;
        }
        tokio::select! {
            asked = keeper.asked() => asked?,
            _ = self.stop.wait_for(|stop| *stop) => {}
        }
        let patience = if self.is_overtaken { Duration::ZERO } else { PATIENCE };
        sleep_until(*self.overtaking_at.get_or_insert_with(|| Instant::now() + patience)).await;
        self.is_overtaken = true;

        while self.signal.is_none() {
            if self.bytes > MOST_BYTES {
                return std::future::pending().await;
            }

            self.take_in().await?;
        }
        self.pacing.iter().for_each(|pacing| pacing.hold_sources(self.bytes > MUCH_BYTES));
        // After its input's last signal, the sink sends barriers of its own.
        let stops = *self.stop.borrow() && self.signal != Some(Signal::Barrier);
        Ok(if stops { Signal::Stop } else { Signal::Barrier })
    }
}
