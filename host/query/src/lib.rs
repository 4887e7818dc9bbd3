//! Runs a query, for the server and for the command line.
//!
//! [`prepare`] inspects the query's sources and plans the topology that the query stands for. [`QueryRun`] runs that
//! plan and sends its answers. The caller supplies the connectors and the plugins, through a [`QueryContext`].

mod context;
mod monitor;
mod prepare;
mod probe;
mod run;

pub use self::context::{PrepareError, QueryContext};
pub use self::prepare::{PreparedQuery, prepare};
pub use self::run::QueryRun;
