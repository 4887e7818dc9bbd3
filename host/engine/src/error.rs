//! The errors of a run and of its tasks, and the cures to suggest for them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fmt, io};

use contextor_model::connector;
use contextor_model::plan::NodePlan;
use contextor_model::plugin::Fault;
use contextor_model::wording::{counted, excerpt};

/// Why a run failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("source `{name}`: {cause}")]
    Source { name: String, cause: connector::Error },
    #[error("sink `{name}`: {cause}")]
    Sink { name: String, cause: connector::Error },
    /// `windowed` says that the plugin gets whole windows of rows.
    #[error("node `{node}`: plugin `{plugin}` failed: {fault}")]
    Plugin { node: String, plugin: String, fault: Fault, windowed: bool },
    #[error("node `{node}`: plugin `{plugin}` breaks down on more than one item in ten: {fault}")]
    Crashes { node: String, plugin: String, fault: Fault },
    #[error("node `{node}`: plugin `{plugin}` failed, and the node has `on_error: fail`: {reason}")]
    Item { node: String, plugin: String, reason: String },
    #[error(
        "node `{node}`: one window holds {megabytes} MB of rows, too much for a plugin with {memory_megabytes} MB"
    )]
    WindowTooLarge { node: String, megabytes: usize, memory_megabytes: usize },
    #[error("the memory limit of {limit_megabytes} MB is reached, and {state}")]
    Memory { limit_megabytes: usize, state: GrowingState },
    #[error("node `{node}`: cannot keep its windows' rows on disk: {cause}")]
    Spill { node: String, cause: io::Error },
    #[error("sink `{name}` was out of reach when the run stopped, with rows left to write: {reason}")]
    Unreachable { name: String, reason: String },
    #[error("the state in {}: {fault}", directory.display())]
    State { directory: PathBuf, fault: StateFault },
    #[error("the spool of source `{source_name}`: {cause}")]
    Spool { source_name: String, cause: io::Error },
    #[error("the recording {}: {cause}", path.display())]
    Recording { path: PathBuf, cause: io::Error },
    /// Has the reason for each part.
    #[error("the saved state does not fit this topology:{}", list_of(.0))]
    Incompatible(BTreeMap<String, String>),
    #[error("there is no `{0}` to reset, in the topology or in its state")]
    UnknownReset(String),
    #[error("sink `{0}` is to deliver exactly once, which takes checkpoints")]
    NeedsState(String),
    #[error("a buffer cannot keep its rows on disk: {0}")]
    Buffer(io::Error),
    #[error("a batch grew too large: {0}")]
    Batch(#[from] arrow_schema::ArrowError),
    #[error("a task ended unexpectedly: {0}")]
    Task(#[from] tokio::task::JoinError),
}

#[derive(Debug, thiserror::Error)]
pub enum StateFault {
    #[error("another run is using it")]
    InUse,
    #[error("its format, `{}`, is not one that this version reads", excerpt(.0, 60))]
    OtherFormat(String),
    #[error("the folder has `{0}` in it, but no file `format`, so it is no state directory")]
    Foreign(String),
    #[error("none of its checkpoints is whole")]
    NoCheckpoint,
    #[error("it has entries that this topology did not write")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The state of some nodes that share their keys.
#[derive(Debug)]
pub struct GrowingState {
    pub nodes: Vec<String>,
    pub keys: usize,
    /// Most of it is rows that wait to be put in order.
    pub holds_rows: bool,
}

impl GrowingState {
    pub(crate) fn cure(&self) -> String {
        let own = match self.holds_rows {
            true => "Hold rows for a shorter `lateness`",
            false => "Bound the state with `max_keys` or `state_ttl`",
        };
        format!("{own}, or raise `--memory-limit MB`.")
    }
}

impl fmt::Display for GrowingState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.nodes.iter().map(|node| format!("`{node}`")).collect::<Vec<_>>().join(", ");
        write!(f, "the state of {nodes} still grows")?;
        match (self.holds_rows, self.keys) {
            (true, _) => write!(f, ", with rows that wait to be put in order"),
            (false, 0 | 1) => Ok(()),
            (false, keys) => write!(f, ", with {}", counted(keys as u64, "key")),
        }
    }
}

fn list_of(reasons: &BTreeMap<String, String>) -> String {
    reasons.iter().map(|(name, reason)| format!("\n    `{name}`: {reason}")).collect()
}

impl Error {
    pub(crate) fn plugin(node: &NodePlan, fault: Fault) -> Self {
        let plugin = node.plugin.description().name.clone();
        let windowed = node.window.is_some() && !node.shape.mergeable;
        Error::Plugin { node: node.name.clone(), plugin, fault, windowed }
    }

    pub(crate) fn of_source(name: &str, cause: connector::Error) -> Self {
        Error::Source { name: name.into(), cause }
    }

    pub(crate) fn of_sink(name: &str, cause: connector::Error) -> Self {
        Error::Sink { name: name.into(), cause }
    }

    pub(crate) fn of_spool(source: &str, cause: io::Error) -> Self {
        Error::Spool { source_name: source.into(), cause }
    }

    pub(crate) fn unfit(part: &str, reason: impl Into<String>) -> Self {
        Error::Incompatible([(part.into(), reason.into())].into())
    }

    /// Whether the fault is in the topology or the command, so that nothing has run.
    pub fn is_wrong_use(&self) -> bool {
        matches!(self, Error::Incompatible(_) | Error::UnknownReset(_) | Error::NeedsState(_))
    }

    /// Returns the parts whose saved state causes the error.
    pub fn parts_to_reset(&self) -> Vec<String> {
        use connector::Error::{Ahead, Changed};
        match self {
            Error::Incompatible(reasons) => reasons.keys().cloned().collect(),
            Error::Source { name, cause: Changed(_) } | Error::Sink { name, cause: Changed(_) | Ahead } => {
                vec![name.clone()]
            }
            _ => Vec::new(),
        }
    }

    pub fn cure(&self) -> Option<String> {
        use connector::Error::{Ahead, Changed};
        Some(match self {
            Error::Incompatible(reasons) => {
                let flags: Vec<String> = reasons.keys().map(|name| format!("--reset {name}")).collect();
                format!("Undo the change, or discard that state with `{}`.", flags.join(" "))
            }
            Error::Source { name, cause: Changed(_) } => {
                format!("`--reset {name}` reads it from its start, and the nodes keep their state.")
            }
            Error::Sink { name, cause: Changed(_) | Ahead } => {
                format!(
                    "`--reset {name}` goes on as if the sink were new: it begins a new file, and rows may repeat."
                )
            }
            Error::Spool { source_name, cause } if cause.kind() == io::ErrorKind::InvalidData => {
                format!(
                    "Restore the folder from a backup, or give up its messages with `--reset {source_name}`."
                )
            }
            Error::Memory { state, .. } => state.cure(),
            other => other.fixed_cure()?.into(),
        })
    }

    fn fixed_cure(&self) -> Option<&'static str> {
        match self {
            Error::NeedsState(_) => Some("Add `--state DIR`, in place of any `--no-state`."),
            Error::Unreachable { .. } => Some("A run that keeps state holds them for the next run."),
            Error::State { fault: StateFault::InUse, .. } => {
                Some("Stop that run, or give this one a folder of its own with `--state DIR`.")
            }
            Error::State { fault: StateFault::OtherFormat(_), .. } => {
                Some("Use the version that wrote it, or a later one.")
            }
            Error::State { fault: StateFault::Foreign(_), .. } => {
                Some("Give `--state` a new or an empty folder.")
            }
            Error::State { fault: StateFault::NoCheckpoint, .. } => {
                Some("Restore the folder from a backup, or remove it to start afresh.")
            }
            Error::WindowTooLarge { .. }
            | Error::Plugin { fault: Fault::OutOfMemory { .. }, windowed: true, .. } => Some(
                "Make the window smaller, give the plugin more with `--plugin-memory MB`, or use one that keeps no \
                 rows: `aggregate` needs them only for exact medians and percentiles, and not with \
                 `approximate: true`.",
            ),
            Error::Plugin { fault: Fault::OutOfMemory { .. }, .. }
            | Error::Crashes { fault: Fault::OutOfMemory { .. }, .. } => Some(
                "Bound the node's state with `state_ttl` or `max_keys`, or raise `--plugin-memory MB`. \
                 If its rows are large, lower `--batch-rows`.",
            ),
            Error::Plugin { fault: Fault::TimedOut { .. }, .. }
            | Error::Crashes { fault: Fault::TimedOut { .. }, .. } => {
                Some("If it is only slow, lower `--batch-rows` or raise `--plugin-timeout SECONDS`.")
            }
            Error::Spill { .. } => Some("Point TMPDIR at a disk with room, or raise `--window-memory MB`."),
            Error::Buffer(_) => Some("Point TMPDIR at a disk with room."),
            Error::Batch(_) => Some("Lower `--batch-rows`."),
            _ => None,
        }
    }
}

/// Why a task returns before the end of its input.
#[derive(Debug)]
pub(crate) enum TaskError {
    Failed(Box<Error>),
    /// A channel has closed, because the task at its other end has failed. That task reports the error.
    Disconnected,
}

impl<E: Into<Error>> From<E> for TaskError {
    fn from(error: E) -> Self {
        TaskError::Failed(Box::new(error.into()))
    }
}

pub(crate) type Result<T = (), E = TaskError> = std::result::Result<T, E>;
