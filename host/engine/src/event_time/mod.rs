//! The rule of event-time order: no result depends on how a file's rows are ordered, and a plugin that needs its rows
//! in order never gets a row that is older than its key's last.
//!
//! `sort` orders a bounded source's rows as they are read. `reorder` buffers rows in front of a node, for streams that
//! cannot be sorted. `repeated_hour` resolves ambiguous local times for both. `cutover` drops the live rows that a
//! backfill has given already.

pub mod cutover;
mod decoded_rows;
mod reorder;
mod repeated_hour;
pub mod sort;

pub use self::decoded_rows::{DecodedRows, TimeRule};
pub use self::reorder::{ReorderBuffer, ReorderState};
pub use self::repeated_hour::RepeatedHour;
