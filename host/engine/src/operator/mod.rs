//! Calls one node's plugin. Windows, reorder buffers and operator chains are built on this layer.

mod containment;
mod nested;
mod partitioner;
mod runner;
mod work_item;

pub use self::containment::{FinishedWindows, Items, Partial, PluginRequest, RecoverableInstance};
pub use self::nested::{START, bound, bounds_column};
pub use self::partitioner::{Partitioner, Target};
pub use self::runner::{Outputs, PluginRunner, own_or_inherited};
pub use self::work_item::{ActiveKey, KeyChanges, LastSeen, RemovedKey, WorkItem};
use crate::data::{Key, Rank};
use crate::error::Result;

/// Takes an operator's results, as Flink's `Output` does.
pub trait Output: Send {
    /// No later result of the operator may rank before these.
    fn collect(&mut self, outputs: Outputs) -> impl Future<Output = Result> + Send;

    /// Sends on what has been collected, in the middle of a work item that gives many rows. No later result may rank
    /// before `rank`.
    fn flush_before(&mut self, rank: Rank<Key>) -> impl Future<Output = Result> + Send;
}
