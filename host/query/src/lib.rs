//! Runs a query, for the server and for the command line.
//!
//! [`language`] parses a query and compiles it to YAML. [`prepare`] inspects the query's sources and plans that
//! topology. [`QueryRun`] runs the plan and sends its answers. The caller supplies the connectors and the plugins,
//! through a [`QueryContext`].

mod context;
pub mod language;
mod monitor;
mod prepare;
mod probe;
mod run;

pub use self::context::{PrepareError, QueryContext};
pub use self::prepare::{PreparedQuery, prepare};
pub use self::run::QueryRun;
