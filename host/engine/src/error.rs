use contextor_model::connector;
use contextor_model::plan::NodePlan;
use contextor_model::plugin::Fault;

/// Why a run failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("source `{name}`: {cause}")]
    Source { name: String, cause: connector::Error },
    #[error("sink `{name}`: {cause}")]
    Sink { name: String, cause: connector::Error },
    #[error("node `{node}`: plugin `{plugin}` failed: {fault}")]
    Plugin { node: String, plugin: String, fault: Fault, windowed: bool },
    #[error(
        "node `{node}`: one window holds {megabytes} MB of rows, too much for a plugin with {memory_megabytes} MB"
    )]
    WindowTooLarge { node: String, megabytes: usize, memory_megabytes: usize },
    #[error("node `{node}`: cannot keep its windows' rows on disk: {cause}")]
    Spill { node: String, cause: std::io::Error },
    #[error("a batch grew too large: {0}")]
    Batch(#[from] arrow_schema::ArrowError),
    #[error("a task ended unexpectedly: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl Error {
    pub(crate) fn plugin(node: &NodePlan, fault: Fault) -> Self {
        let plugin = node.plugin.description().name.clone();
        Error::Plugin { node: node.name.clone(), plugin, fault, windowed: node.window.is_some() }
    }

    pub fn cure(&self) -> Option<&'static str> {
        match self {
            Error::WindowTooLarge { .. }
            | Error::Plugin { fault: Fault::OutOfMemory { .. }, windowed: true, .. } => Some(
                "Make the window smaller, give the plugin more with `--plugin-memory MB`, or use one that keeps no \
                 rows: `aggregate` needs them only for exact medians and percentiles, and not with \
                 `approximate: true`.",
            ),
            Error::Plugin { fault: Fault::OutOfMemory { .. }, .. } => Some(
                "Bound the node's state with `state_ttl` or `max_keys`, or raise `--plugin-memory MB`. \
                 If its rows are large, lower `--batch-rows`.",
            ),
            Error::Plugin { fault: Fault::TimedOut { .. }, .. } => {
                Some("If it is only slow, lower `--batch-rows` or raise `--plugin-timeout SECONDS`.")
            }
            Error::Spill { .. } => Some("Point TMPDIR at a disk with room, or raise `--window-memory MB`."),
            Error::Batch(_) => Some("Lower `--batch-rows`."),
            _ => None,
        }
    }
}

/// Why a task returns before the end of its input.
#[derive(Debug)]
pub(crate) enum Halt {
    Failed(Box<Error>),
    /// A neighbour is gone, and has said why.
    Unplugged,
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Halt::Failed(Box::new(error.into()))
    }
}

pub(crate) type Flow<T = ()> = Result<T, Halt>;
