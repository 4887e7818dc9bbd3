//! The rule of event-time order: no result depends on how a file's rows are ordered, and a plugin that needs its rows
//! in order never gets one that is older than its key's last.
//!
//! `sort` puts a bounded source's rows in order as they are read. `reorder` stands in front of a node, for the streams
//! that cannot be sorted. `repeated_hour` tells the two meanings of a local time apart, for both.

pub mod cutover;
mod decoded_rows;
mod reorder;
mod repeated_hour;
pub mod sort;

pub use self::decoded_rows::{DecodedRows, TimeRule};
pub use self::reorder::{ReorderBuffer, ReorderState};
pub use self::repeated_hour::RepeatedHour;
