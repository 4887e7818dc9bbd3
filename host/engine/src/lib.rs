//! Runs a plan. It names no connector and no plugin.
//!
//! The hard rules each have one home: `order` says in which order rows meet, `source::clock` what time it is
//! on a stream, and `window::clock` what time it is for a key.

mod agenda;
mod batch;
mod cells;
mod edge;
mod error;
mod example;
mod inlet;
mod key;
mod meter;
mod order;
mod run;
mod sink;
mod source;
mod stage;
mod window;

pub use error::Error;
pub use meter::{Aside, Meter, Tally};
pub use run::{Ending, Options, Pools, Run, Stopper};
