//! Contextor as a library: load a topology, feed it Arrow record batches, and get record batches back.
//!
//! An [`Environment`] holds the plugins and the connectors. It checks a topology's YAML into a [`Topology`], and
//! starts that as a [`Job`], which can be swapped, stopped and awaited. The library prints nothing: failures are
//! [`Error`]s, and the log goes to [`tracing`](https://docs.rs/tracing).
//!
//! ```no_run
#![doc = include_str!("../examples/cusum.rs")]
//! ```
//!
//! # Features
//!
//! Files, simulated sensors and record batches in memory are always there. Each other connector is a feature with
//! the name of its YAML key: `amqp`, `cassandra`, `http`, `influxdb`, `kafka`, `mqtt` and `sql`. `all-connectors`
//! turns them all on.
//!
//! The build compiles the built-in plugins, and so needs `rustup target add wasm32-wasip2`.

pub mod defaults;
mod environment;
mod error;
pub mod folders;
mod job;
mod memory;
mod topology;
mod workers;

pub use arrow_array;
pub use arrow_schema;
pub use contextor_engine::{
    Ending, Error as RunError, Meter, RunOptions, SetAside, SetAsideCount, StateFault, ThreadPools,
};
/// The formats, and `register` for one of your own.
pub use contextor_formats as formats;
/// The plan, and the traits that a connector of your own implements.
pub use contextor_model as model;
pub use contextor_sandbox::{BuiltIn, Limits, PluginLoader};
pub use contextor_topology::{
    CheckedTopology, Diagnostic, Document, ParsedTopology, PlannerContext, Variables,
};

pub use self::environment::Environment;
pub use self::error::{Error, RunFailure};
pub use self::job::{Job, Summary};
pub use self::memory::{BatchReceiver, BatchSender, MemorySink};
pub use self::topology::{Topology, read_topology};
pub use self::workers::Workers;
