//! Calls one node's plugin. Windows, reorder buffers and operator chains are built on this.

pub mod containment;
mod nested;
mod partitioner;
mod runner;
mod work_item;

pub use self::nested::{START, bound, bounds_column};
pub use self::partitioner::{Dealer, Target};
pub use self::runner::{Operator, Outputs, own_or_inherited};
pub use self::work_item::{Resident, Retired, Touch, Work};
use crate::data::key::Key;
use crate::data::order::Rank;
use crate::error::Flow;

/// Takes an operator's results, as Flink's `Output` does.
pub trait Collect: Send {
    /// No later result of the operator may rank before these.
    fn feed(&mut self, outputs: Outputs) -> impl Future<Output = Flow> + Send;

    /// Sends on what has been collected, in the middle of a work item that gives many rows. No later result may rank
    /// before `rank`.
    fn hand_over(&mut self, rank: Rank<Key>) -> impl Future<Output = Flow> + Send;
}
