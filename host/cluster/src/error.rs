//! Why a host cannot join a cluster, or has to leave it.

use contextor_model::{Problem, connector};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The topology or the options do not match what the cluster has. Nothing has run.
    #[error("{}", .0.message)]
    Incompatible(Problem),
    #[error(transparent)]
    Kafka(#[from] connector::Error),
    #[error(transparent)]
    Run(#[from] contextor_engine::Error),
}
