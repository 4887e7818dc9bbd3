//! The library's one error type.

use std::io;
use std::path::PathBuf;

use contextor_model::plugin::Fault;
use contextor_topology::Diagnostic;

/// Why a call to the library failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The topology is wrong. These are all its errors and warnings, in the order of its file.
    #[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
    Topology(Vec<Diagnostic>),
    #[error("cannot read the plugin folder {}: {cause}", path.display())]
    PluginFolder { path: PathBuf, cause: io::Error },
    /// The bytes are no plugin.
    #[error("the plugin cannot be loaded: {0}")]
    Plugin(Fault),
    #[error("the sandbox cannot start: {0}")]
    Sandbox(Fault),
    #[error("cannot start {count} threads: {cause}")]
    Threads { count: usize, cause: io::Error },
    /// A schema or a record batch does not suit a source in memory.
    #[error("column `{column}`: {reason}")]
    Column { column: String, reason: String },
    /// The job could not start, or failed.
    #[error(transparent)]
    Run(#[from] contextor_engine::Error),
    /// The new topology cannot take over, and the old one runs on.
    #[error("the swap was refused: {0}")]
    SwapRefused(contextor_engine::Error),
    /// The job is stopping or has ended. [`Job::finish`](crate::Job::finish) says why.
    #[error("the job has ended")]
    Ended,
}

impl From<Box<Diagnostic>> for Error {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Error::Topology(vec![*diagnostic])
    }
}
