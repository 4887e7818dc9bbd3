//! A store's errors, classified by whether to retry.

use contextor_model::connector::Error;

pub enum StoreError {
    /// The store is unreachable or busy. This is retried without limit.
    Outage(String),
    /// A response broke off. This is retried too, unless it keeps happening at the same row.
    Interrupted(String),
    Fatal(Error),
}

impl StoreError {
    pub fn fatal(reason: impl Into<String>) -> Self {
        StoreError::Fatal(Error::Refused(reason.into()))
    }

    /// Returns the error that fails the run. `peer` names the server or the file.
    pub fn into_error(self, peer: &str) -> Error {
        match self {
            StoreError::Outage(reason)
            | StoreError::Interrupted(reason)
            | StoreError::Fatal(Error::Refused(reason)) => Error::Refused(format!("{peer}: {reason}")),
            StoreError::Fatal(error) => error,
        }
    }
}

pub type StoreResult<T = ()> = Result<T, StoreError>;
