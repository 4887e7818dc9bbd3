//! Shares one plan's work among hosts. Kafka does all that is distributed.
//!
//! `layout` cuts the plan into stages. Each partition of a stage is a `task`: an ordinary run of the engine, whose
//! checkpoints go to a changelog in one transaction with its output. A group for each stage says which `member` has
//! which. The `charter` keeps hosts with another topology out. Servers tell each other of their topologies on a
//! `board`, and leave the plugins in a `depot`.

mod board;
mod charter;
mod counts;
mod crew;
mod depot;
mod excerpt;
mod feeder;
mod layout;
mod member;
mod progress;
mod restore;
mod task;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use contextor_connectors::fabric::{Fabric, PREFIX, Recall};
use contextor_model::{Problem, connector};

pub use self::board::{Board, Visit};
pub use self::charter::Partitions;
pub use self::depot::Depot;
pub use self::layout::{Crossing, Layout, Stage, Width};
pub use self::member::{Member, Settings};
pub use self::progress::{Phase, TaskReport};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The topology or the command does not fit the cluster, and nothing has run.
    #[error("{}", .0.message)]
    Unfit(Problem),
    #[error(transparent)]
    Kafka(#[from] connector::Error),
    #[error(transparent)]
    Run(#[from] contextor_engine::Error),
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
