//! What a query needs from the program that runs it, and how preparing one can fail.

use std::collections::BTreeMap;

use crate::language::{Endpoint, Origin, QueryError};
use contextor_model::connector::BoxFuture;
use contextor_model::plan::Plan;
use contextor_model::{Problem, connector};

/// What differs between a server and the command line.
pub trait QueryContext: Sync {
    fn resolve(&self, origin: &Origin, addresses: &BTreeMap<String, String>) -> Result<Endpoint, Problem>;

    /// Makes a live source start at the time `since`, if it can. Returns the time from which the source has rows, if it
    /// is known to have no earlier rows.
    fn rewind<'a>(
        &'a self,
        _endpoint: &'a Endpoint,
        _since: i64,
    ) -> BoxFuture<'a, Result<Option<i64>, Problem>> {
        Box::pin(async { Ok(None) })
    }

    /// Plans a topology, or returns the planner's first error.
    fn plan<'a>(
        &'a self,
        yaml: &'a str,
        variables: &'a BTreeMap<String, String>,
    ) -> BoxFuture<'a, Result<Plan, Problem>>;
}

pub enum PrepareError {
    Invalid(Box<QueryError>),
    /// A source has refused to be read.
    Refused(connector::Error),
}

impl From<Box<QueryError>> for PrepareError {
    fn from(error: Box<QueryError>) -> Self {
        PrepareError::Invalid(error)
    }
}
