//! Everything that a run keeps in files, apart from checkpoints.

pub mod dead_letters;
pub mod disk;
pub mod recording;
pub mod records;
pub mod spill;
pub mod spool;
