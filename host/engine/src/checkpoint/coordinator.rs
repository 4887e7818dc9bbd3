//! The checkpoint coordinator. Triggers one barrier at a time, and commits the snapshots that the tasks acknowledge.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::committer::CheckpointCommitter;
use super::handle::{CheckpointHandle, CheckpointProgress, CheckpointTrigger, TaskMessage};
use super::snapshot::{Coverage, Snapshot, Snapshots};
use super::store::CheckpointStore;
use crate::error::{Result, TaskError};
use crate::runtime::{Meter, SwapSignal, tasks};

/// Checkpoints are at least this many times as far apart as one takes to write, so many changes are saved less often.
const TIME_PER_WRITE: u32 = 10;

/// While the run is idle, the coordinator wakes only once in this many intervals.
const IDLE_INTERVALS: u32 = 30;

/// The snapshots that one handle has sent.
#[derive(Default)]
struct Acknowledgements {
    /// For the barrier under way.
    at_barrier: Option<Snapshots>,
    /// The task's final snapshots, which count for every barrier after it has ended.
    last: Option<Snapshots>,
}

impl Acknowledgements {
    fn current(&self) -> Option<&Snapshots> {
        self.at_barrier.as_ref().or(self.last.as_ref())
    }

    /// The current snapshots are committed. If they are the final ones, later checkpoints do not write their keys again.
    fn on_commit(&mut self, is_stored: bool) {
        if self.at_barrier.take().is_some() || !is_stored {
            return;
        }
        for (_, snapshot) in self.last.iter_mut().flatten() {
            snapshot.set_coverage(Coverage::Stored);
            if let Snapshot::Keys(operator) = snapshot {
                (operator.keys, operator.removed) = Default::default();
            }
        }
    }
}

pub struct Coordinator {
    sender: mpsc::UnboundedSender<TaskMessage>,
    messages: mpsc::UnboundedReceiver<TaskMessage>,
    progress: watch::Sender<CheckpointProgress>,
    is_idle: Arc<AtomicBool>,
    is_stateful: bool,
    acks: Vec<Acknowledgements>,
    swap: Option<SwapSignal>,
}

impl Coordinator {
    /// `number` is that of the last stored checkpoint, or None in a run without state.
    pub fn new(number: Option<u64>, swap: Option<SwapSignal>) -> Self {
        let (sender, messages) = mpsc::unbounded_channel();
        let before = number.unwrap_or(0);
        let progress = watch::Sender::new(CheckpointProgress {
            triggered: before,
            complete: before,
            needs_all_keys: false,
        });
        let (is_idle, acks) = Default::default();
        Coordinator { sender, messages, progress, is_idle, is_stateful: number.is_some(), acks, swap }
    }

    pub fn is_stateful(&self) -> bool {
        self.is_stateful
    }

    /// Returns None in a run without state.
    pub fn trigger(&self) -> Option<CheckpointTrigger> {
        self.is_stateful
            .then(|| CheckpointTrigger { messages: self.sender.clone(), progress: self.progress.subscribe() })
    }

    pub fn handle(&mut self) -> CheckpointHandle {
        self.acks.push(Acknowledgements::default());
        CheckpointHandle {
            id: self.acks.len() - 1,
            messages: self.sender.clone(),
            progress: self.progress.subscribe(),
            passed: self.progress.borrow().triggered,
            is_idle: self.is_idle.clone(),
            is_stateful: self.is_stateful,
            is_done: false,
            swap: self.swap.clone(),
        }
    }

    /// Runs until every task has ended. Returns the store and the tasks' final snapshots. Without an `interval`, a
    /// barrier is triggered only when a task requests one.
    pub async fn run(
        mut self,
        mut committer: CheckpointCommitter,
        interval: Option<Duration>,
        meters: Vec<Arc<Meter>>,
    ) -> Result<(Option<CheckpointStore>, Snapshots)> {
        let activity = || meters.iter().map(|meter| meter.activity()).sum::<u64>();
        // A spool is trimmed only to the checkpoint before the newest, so idling starts after two equal checkpoints.
        let mut activity_at_barriers = [u64::MAX; 2];
        let next_due = || Instant::now() + interval.unwrap_or_default();
        // After a swap a checkpoint comes at once, so that a crash finds one of the new plan.
        let (mut due, mut is_requested, mut is_under_way) =
            (next_due(), self.is_stateful && self.swap.is_some(), false);
        loop {
            let is_over = self.acks.iter().all(|acks| acks.last.is_some() && acks.at_barrier.is_none());
            if !is_under_way && (is_over || is_requested || interval.is_some() && due <= Instant::now()) {
                due = next_due();
                if take(&mut is_requested) || is_over || activity_at_barriers[0] != activity() {
                    (activity_at_barriers, is_under_way) = ([activity_at_barriers[1], activity()], true);
                    self.progress.send_modify(|progress| progress.triggered += 1);
                } else if self.is_idle.swap(true, Relaxed) && meters.iter().all(|meter| meter.is_idle()) {
                    due = Instant::now() + interval.unwrap_or_default() * IDLE_INTERVALS;
                }
            }
            if is_under_way && self.acks.iter().all(|acks| acks.current().is_some()) {
                let (began, effort);
                (began, (committer, effort)) = (Instant::now(), self.complete(committer).await?);
                if is_over {
                    let is_swapping = self.swap.is_some_and(|swap| swap.borrow().is_some());
                    committer
                        .store
                        .iter()
                        .filter(|_| !is_swapping)
                        .try_for_each(CheckpointStore::check_last)?;
                    let last = self.acks.into_iter().filter_map(|acks| acks.last).flatten();
                    return Ok((committer.store, last.collect()));
                }
                (due, is_under_way) = (due.max(began + effort * TIME_PER_WRITE), false);
                continue;
            }
            let message = tokio::select! {
                message = self.messages.recv() => message,
                () = sleep_until(due), if interval.is_some() && !is_under_way => continue,
            };
            match message {
                Some(TaskMessage::Acknowledge { handle_id, snapshots, is_last: true }) => {
                    self.acks[handle_id].last = Some(snapshots)
                }
                Some(TaskMessage::Acknowledge { handle_id, snapshots, .. }) => {
                    self.acks[handle_id].at_barrier = Some(snapshots)
                }
                Some(TaskMessage::TriggerNow) => is_requested = true,
                Some(TaskMessage::Activity) => due = due.min(next_due()),
                Some(TaskMessage::TaskFailed) | None => return Err(TaskError::Disconnected),
            }
        }
    }

    async fn complete(
        &mut self,
        mut committer: CheckpointCommitter,
    ) -> Result<(CheckpointCommitter, Duration)> {
        let (number, mut acks) = (self.progress.borrow().triggered, take(&mut self.acks));
        let committing = move || -> Result<_> {
            let effort = committer
                .commit(number, acks.iter().filter_map(Acknowledgements::current).flatten().collect())?;
            acks.iter_mut().for_each(|acks| acks.on_commit(committer.store.is_some()));
            Ok(((committer, effort), acks))
        };
        let committed: (CheckpointCommitter, _);
        (committed, self.acks) = tasks::blocking(&tokio::runtime::Handle::current(), committing).await?;
        let needs_all_keys = committed.0.store.as_ref().is_some_and(CheckpointStore::needs_all_keys);
        self.progress
            .send_modify(|progress| (progress.complete, progress.needs_all_keys) = (number, needs_all_keys));
        Ok(committed)
    }
}
