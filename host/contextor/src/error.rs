//! The library's one error type.

use std::path::PathBuf;
use std::{fmt, io};

use contextor_model::plugin::Fault;
use contextor_topology::{Diagnostic, Secrets};

/// Why a call to the library failed. Its text, for `Debug` too, has the topology's secrets masked.
#[derive(thiserror::Error)]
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
    /// One of the environment's options is zero, and must not be.
    #[error("the option `{0}` must be above zero")]
    ZeroOption(&'static str),
    /// A stream or a sink in memory serves one source or sink of one job. Nothing has been started or swapped.
    #[error("`{0}` in memory is taken, or has ended; add it again, and then load the topology again")]
    Taken(String),
    /// The job could not start, or failed.
    #[error("{0}")]
    Run(RunFailure),
    /// The new topology cannot take over, and the old one runs on.
    #[error("the swap was refused: {0}")]
    SwapRefused(RunFailure),
    /// The job is stopping or has ended. [`Job::finish`](crate::Job::finish) says why.
    #[error("the job has ended")]
    Ended,
}

impl From<Box<Diagnostic>> for Error {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Error::Topology(vec![*diagnostic])
    }
}

/// As `Display`, since `main` prints an error in this form.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An error of the engine.
#[derive(thiserror::Error)]
#[error("{masked_text}")]
pub struct RunFailure {
    /// Its own text may show secrets.
    pub cause: Box<contextor_engine::Error>,
    masked_text: String,
}

impl RunFailure {
    pub(crate) fn new(cause: contextor_engine::Error, secrets: &Secrets) -> Self {
        RunFailure { masked_text: secrets.hide(&cause.to_string()), cause: Box::new(cause) }
    }
}

impl fmt::Debug for RunFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
