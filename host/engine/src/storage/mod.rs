//! Everything that a run keeps in files, apart from checkpoints.

mod dead_letters;
pub mod disk;
mod recording;
pub mod records;
mod spill;
mod spool;

pub use self::dead_letters::{DeadLetter, DeadLetterWriter, DeadLetters, Resender, ResentRows};
pub use self::disk::{DiskFull, sync_folder, write_atomically};
pub use self::recording::{Playback, Player, Recorder, Recording, RecordingHeader, RecordingWriter, Script};
pub use self::spill::{Extent, Spill};
pub use self::spool::{Spool, SpoolCursor, SpoolReader, SpoolWriter};
