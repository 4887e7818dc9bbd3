//! The rule of durability: after a crash, the run goes on as if it had stopped at its last checkpoint.
//!
//! A barrier passes through every stream. At the barrier each task snapshots its state: a source's offset, the rows in
//! a merge, an operator's keys, or a sink's output. The task sends the snapshot to the [`Coordinator`] through a
//! [`CheckpointHandle`]. No offset is committed, and no sink commits its transaction, until all snapshots are durable.
//!
//! Checkpoints are incremental: a snapshot lists only the keys that have changed, as its [`Coverage`] says. So every
//! snapshot that a task sends must be stored, once and in order.

mod changelog;
mod committer;
pub mod compatibility;
mod coordinator;
mod directory;
mod handle;
mod renames;
mod signature;
mod snapshot;
mod state;
mod store;
mod version_1;

pub use self::changelog::{Changelog, ChangelogEntries, ChangelogUpdate};
pub use self::committer::{CheckpointCommitter, OffsetCommitter};
pub use self::coordinator::Coordinator;
pub use self::handle::{CheckpointHandle, CheckpointTrigger};
pub use self::renames::{follow_renamed_nodes, renamed_nodes};
pub use self::signature::{Signature, layout_of, signatures};
pub use self::snapshot::{
    BackfillState, Checkpoint, Coverage, InputGateSnapshot, KeySnapshot, OperatorSnapshot, SinkSnapshot,
    Snapshot, Snapshots, SourceSnapshot,
};
pub use self::state::{PendingChanges, RestoredState, StateOptions};
pub use self::store::CheckpointStore;
