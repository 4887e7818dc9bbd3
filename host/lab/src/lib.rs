//! Runs of a plan that touch nothing outside: a topology's own tests, replays, and sweeps of its variables.
//!
//! Sources get a `stand_in` while the topology is planned, and the engine plays a script or a tape to them. The
//! plan is then changed for a `rehearsal`, in which an `observer` takes the rows of any stream.

mod cell;
mod observer;
mod rehearsal;
mod replay;
mod stand_in;
pub mod sweep;
pub mod test;

pub use self::rehearsal::{discarding_sink, mute_sinks, show_stream, unbuffer};
pub use self::replay::Replay;
pub use self::stand_in::StandIn;
