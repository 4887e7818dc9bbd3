//! Runs a plan. It names no connector and no plugin.
//!
//! The modules are layers. Each imports only those that are listed before it:
//!
//! - `error`: why a run or a task fails.
//! - `data`: batches, keys, and the order of rows.
//! - `runtime`: options, stop signals, metrics, taps, the memory limit and timer queues, which all tasks share.
//! - `storage`: the files of spools, recordings, dead letters and spilled rows.
//! - `channel`: the queues between tasks, which carry rows, frontiers and barriers.
//! - `operator`: calls one node's plugin, and contains its faults.
//! - `window`: assigns rows to windows, and closes them by per-key watermarks.
//! - `event_time`: sorts and reorders rows by event time, and cuts over from a backfill to live rows.
//! - `checkpoint`: coordinates barriers, and stores the snapshots of all the layers.
//! - `input_gate`: merges a part's inputs, and aligns their barriers.
//! - `exchange`: serializes batches for other runs of a cluster.
//! - `chain`, `source` and `sink`: the three kinds of task. They do not know each other.
//! - `run`: deploys a plan's tasks, and stops or swaps them.
//!
//! Each hard rule has one home:
//!
//! | Rule | Home |
//! |---|---|
//! | Equal input gives equal output | `data::order` |
//! | Rows are in order of event time, or late | `event_time` |
//! | What time it is on a stream | `source::clock` |
//! | When a key's windows close | `window::watermark` |
//! | Which live rows a backfill has given already | `event_time::cutover` |
//! | What outlasts a crash | `checkpoint` |
//! | What a broken plugin costs | `operator::containment` |
//! | No row leaves the flow uncounted | `runtime::meter` |

mod chain;
mod channel;
mod checkpoint;
mod data;
mod error;
mod event_time;
mod exchange;
mod input_gate;
mod operator;
mod run;
mod runtime;
mod sink;
mod source;
mod storage;
mod window;

pub use checkpoint::{
    Changelog, ChangelogEntries, ChangelogUpdate, RestoredState, Signature, StateOptions, layout_of,
    renamed_nodes, signatures,
};
pub use error::{Error, GrowingState, StateFault};
pub use run::{DefaultContext, Ending, PlanDiff, Run, RunContext, SwapError};
pub use runtime::{
    Meter, RunOptions, SetAside, SetAsideCount, StopHandle, TapBatch, TapReader, TapSample, Taps,
    ThreadPools, system_memory, yield_worker_thread,
};
pub use source::{SharedSource, Subscription, WhenFull};
pub use storage::{
    DeadLetter, DeadLetters, Playback, Recorder, Recording, RecordingHeader, Script, sync_folder,
};
