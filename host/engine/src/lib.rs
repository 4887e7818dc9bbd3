//! Runs a plan. It names no connector and no plugin.
//!
//! The hard rules each have one home: `order` says in which order rows meet, `event_time` how they are put in order of
//! time, `source::clock` what time it is on a stream, `window::clock` what time it is for a key, `checkpoint` what
//! outlasts a crash, and `guard` what a broken plugin costs.

mod agenda;
mod batch;
mod buffer;
mod cells;
mod checkpoint;
mod dead_letters;
mod draft;
mod edge;
mod error;
mod event_time;
mod example;
mod exchange;
mod guard;
mod inlet;
mod key;
mod meter;
mod order;
mod recording;
mod records;
mod room;
mod run;
mod sink;
mod source;
mod spill;
mod spool;
mod stage;
mod swap;
mod tap;
mod tasks;
mod window;
mod wiring;

pub use checkpoint::{
    Change, Changelog, Entries, Signature, State, StateOptions, layout_of, renamed_nodes, signatures,
    sync_folder,
};
pub use dead_letters::{DeadLetter, DeadLetters};
pub use error::{Error, StateFault};
pub use guard::step_aside;
pub use meter::{Meter, SetAside, SetAsideCount};
pub use recording::{Heading, Playback, Recorder, Recording, Script};
pub use run::{DefaultContext, Ending, Run, RunContext, RunOptions, StopHandle, ThreadPools};
pub use source::{SharedSource, Subscription, Unread};
pub use swap::{Changes, SwapError};
pub use tap::{Piece, Sighting, Taps, Watcher};
