//! A task's handle on the checkpoint coordinator.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{mpsc, watch};

use super::snapshot::Snapshots;
use crate::channel::Signal;
use crate::error::{Result, TaskError};
use crate::runtime::{SwapRequest, SwapSignal};

pub enum TaskMessage {
    /// The snapshots for the barrier under way or, if `is_last`, for all later barriers too.
    Acknowledge { handle_id: usize, snapshots: Snapshots, is_last: bool },
    /// The next barrier should come at once.
    TriggerNow,
    /// A source has sent something after the run was idle.
    Activity,
    /// A task has failed, so no checkpoint can be completed any more.
    TaskFailed,
}

/// The numbers of the latest barrier, and of the latest checkpoint that is complete.
#[derive(Clone, Copy)]
pub struct CheckpointProgress {
    pub triggered: u64,
    pub complete: u64,
    /// The store has lost keys, so snapshots should list all keys.
    pub needs_all_keys: bool,
}

pub struct CheckpointHandle {
    pub(super) id: usize,
    pub(super) messages: mpsc::UnboundedSender<TaskMessage>,
    pub(super) progress: watch::Receiver<CheckpointProgress>,
    /// The number of the last barrier that the task has passed.
    pub(super) passed: u64,
    pub(super) is_idle: Arc<AtomicBool>,
    pub(super) is_stateful: bool,
    pub(super) is_done: bool,
    /// None unless the plan may be swapped.
    pub(super) swap: Option<SwapSignal>,
}

impl CheckpointHandle {
    /// Whether snapshots are stored. Otherwise barriers only tell sources what has been delivered.
    pub fn is_stateful(&self) -> bool {
        self.is_stateful
    }

    /// Whether the next snapshot should list the keys that have not changed, too.
    pub fn needs_all_keys(&self) -> bool {
        self.progress.borrow().needs_all_keys
    }

    pub fn may_swap(&self) -> bool {
        self.swap.is_some()
    }

    /// If the plan may not be swapped, returns a signal that never changes.
    pub fn swap_signal(&self) -> SwapSignal {
        self.swap.clone().unwrap_or_default()
    }

    /// Whether a swap is under way that stops the connector of this source.
    pub fn is_retiring(&self, source: &str) -> bool {
        self.request_holds(|request| request.retiring.contains(source))
    }

    /// Whether a swap is under way that makes this part's input gate release all its rows.
    pub fn is_flushing(&self, part: &str) -> bool {
        self.request_holds(|request| request.flushing.contains(part))
    }

    pub fn is_swapping(&self) -> bool {
        self.request_holds(|_| true)
    }

    fn request_holds(&self, test: impl Fn(&SwapRequest) -> bool) -> bool {
        self.swap.as_ref().is_some_and(|swap| swap.borrow().as_ref().is_some_and(test))
    }

    pub fn is_barrier_pending(&self) -> bool {
        self.progress.borrow().triggered > self.passed
    }

    /// Returns the number of the barrier under way.
    pub fn number(&self) -> u64 {
        self.progress.borrow().triggered
    }

    /// Resolves while there is a barrier that the task has not passed.
    pub async fn barrier_pending(&mut self) -> Result {
        let passed = self.passed;
        let triggered = self.progress.wait_for(|progress| progress.triggered > passed);
        triggered.await.map(drop).map_err(|_| TaskError::Disconnected)
    }

    /// Resolves once the checkpoint of the barrier that the task passed last is durable.
    pub async fn completed(&mut self) -> Result {
        let passed = self.passed;
        let complete = self.progress.wait_for(|progress| progress.complete >= passed);
        complete.await.map(drop).map_err(|_| TaskError::Disconnected)
    }

    /// A source calls this whenever it sends something, so that an idle coordinator wakes in time.
    pub fn notify_activity(&self) {
        if self.is_idle.swap(false, Relaxed) {
            self.messages.send(TaskMessage::Activity).ok();
        }
    }

    pub fn request_barrier(&self) {
        self.messages.send(TaskMessage::TriggerNow).ok();
    }

    /// A task calls this at each signal that [`Signal::triggers_snapshot`], with its state after the rows before it.
    pub fn acknowledge(&mut self, signal: Signal, snapshots: Snapshots) {
        let is_last = signal.is_last();
        (self.passed, self.is_done) = (self.number(), is_last);
        self.messages.send(TaskMessage::Acknowledge { handle_id: self.id, snapshots, is_last }).ok();
    }
}

impl Drop for CheckpointHandle {
    fn drop(&mut self) {
        if !self.is_done {
            self.messages.send(TaskMessage::TaskFailed).ok();
        }
    }
}

/// Requests and watches checkpoints, and contributes no snapshot to them.
#[derive(Clone)]
pub struct CheckpointTrigger {
    pub(super) messages: mpsc::UnboundedSender<TaskMessage>,
    pub(super) progress: watch::Receiver<CheckpointProgress>,
}

impl CheckpointTrigger {
    /// See [`CheckpointHandle::needs_all_keys`].
    pub fn needs_all_keys(&self) -> bool {
        self.progress.borrow().needs_all_keys
    }

    /// Resolves once a checkpoint that began after this call is on disk.
    pub async fn checkpoint(mut self) {
        let triggered = self.progress.borrow().triggered;
        self.messages.send(TaskMessage::TriggerNow).ok();
        if self.progress.wait_for(|progress| progress.complete > triggered).await.is_err() {
            std::future::pending().await
        }
    }
}
