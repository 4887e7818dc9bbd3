//! A task's line to the coordinator.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{mpsc, watch};

use super::snapshot::Piece;
use crate::channel::Signal;
use crate::error::{Flow, Halt};
use crate::runtime::stop::{Orders, SwapSignal};

pub type Pieces = Vec<(String, Piece)>;

pub enum Word {
    /// For the barrier under way, or if it is the keeper's last, for all to come.
    Pieces { keeper: usize, pieces: Pieces, is_last: bool },
    /// The next barrier should come at once.
    Hurry,
    /// A source has something, after a rest.
    Stir,
    /// A task has failed, so no checkpoint can be completed any more.
    Lost,
}

/// The numbers of the latest barrier, and of the latest checkpoint that is complete.
#[derive(Clone, Copy)]
pub struct Numbers {
    pub asked: u64,
    pub complete: u64,
}

pub struct Keeper {
    pub(super) id: usize,
    pub(super) words: mpsc::UnboundedSender<Word>,
    pub(super) numbers: watch::Receiver<Numbers>,
    /// The number of the last barrier that it has passed.
    pub(super) passed: u64,
    pub(super) is_at_rest: Arc<AtomicBool>,
    pub(super) saves: bool,
    pub(super) is_done: bool,
    /// None unless the plan may be swapped.
    pub(super) swap: Option<SwapSignal>,
}

impl Keeper {
    /// Without state, barriers only tell sources what has been delivered, and tasks need give nothing.
    pub fn saves(&self) -> bool {
        self.saves
    }

    pub fn may_swap(&self) -> bool {
        self.swap.is_some()
    }

    /// If the plan may not be swapped, returns a signal that never changes.
    pub fn swap_signal(&self) -> SwapSignal {
        self.swap.clone().unwrap_or_default()
    }

    /// Whether a swap has been requested, and `test` holds for the request.
    pub fn has_order(&self, test: impl Fn(&Orders) -> bool) -> bool {
        self.swap.as_ref().is_some_and(|swap| swap.borrow().as_ref().is_some_and(test))
    }

    pub fn is_asked(&self) -> bool {
        self.numbers.borrow().asked > self.passed
    }

    /// Of the barrier under way.
    pub fn number(&self) -> u64 {
        self.numbers.borrow().asked
    }

    /// Resolves while there is a barrier that it has not passed.
    pub async fn asked(&mut self) -> Flow {
        let passed = self.passed;
        self.numbers.wait_for(|numbers| numbers.asked > passed).await.map(drop).map_err(|_| Halt::Unplugged)
    }

    /// Resolves once the checkpoint of the barrier that it passed last is on disk.
    pub async fn completed(&mut self) -> Flow {
        let passed = self.passed;
        let complete = self.numbers.wait_for(|numbers| numbers.complete >= passed);
        complete.await.map(drop).map_err(|_| Halt::Unplugged)
    }

    /// To be called by a source for whatever it passes on, so that the next checkpoint is not late.
    pub fn stir(&self) {
        if self.is_at_rest.swap(false, Relaxed) {
            self.words.send(Word::Stir).ok();
        }
    }

    pub fn hurry(&self) {
        self.words.send(Word::Hurry).ok();
    }

    /// To be called for each signal that [`Signal::is_cut`], with all that is held after the rows before it.
    pub fn give(&mut self, signal: Signal, pieces: Pieces) {
        (self.passed, self.is_done) = (self.number(), signal.is_last());
        self.words.send(Word::Pieces { keeper: self.id, pieces, is_last: self.is_done }).ok();
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if !self.is_done {
            self.words.send(Word::Lost).ok();
        }
    }
}

/// Asks for checkpoints, and has no part in them.
#[derive(Clone)]
pub struct Trigger {
    pub(super) words: mpsc::UnboundedSender<Word>,
    pub(super) numbers: watch::Receiver<Numbers>,
}

impl Trigger {
    /// Resolves once a checkpoint that began after this call is on disk.
    pub async fn checkpoint(mut self) {
        let asked = self.numbers.borrow().asked;
        self.words.send(Word::Hurry).ok();
        if self.numbers.wait_for(|numbers| numbers.complete > asked).await.is_err() {
            std::future::pending().await
        }
    }
}
