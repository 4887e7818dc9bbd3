//! Runs of a plan that touch nothing outside: a topology's own tests, replays, and sweeps of its variables.
//!
//! While the topology is planned, `mock` sources replace the real ones, and the engine plays a script or a recording
//! in their place. `dry_run` then silences the sinks, and an `observer` receives the rows of any stream.

mod cell;
mod dry_run;
mod mock;
mod observer;
mod replay;
pub mod sweep;
pub mod test;

pub use self::dry_run::{discarding_sink, mute_sinks, show_stream, unbuffer};
pub use self::mock::MockSource;
pub use self::replay::Replay;
