//! Recordings: what sources have received, with the arrivals, to be played back to any plan.
//!
//! A recording is a folder with a file of [`Entry`] records for each source. The first record is a header. Messages are
//! recorded raw; any other input is recorded as decoded rows.

mod playback;
mod reader;
mod recorder;
mod table;

use std::borrow::Cow;

use contextor_model::Field;
use contextor_model::connector::Message;
use serde::{Deserialize, Serialize};

pub use self::playback::{Playback, Player, Script};
pub use self::reader::Recording;
pub use self::recorder::{Recorder, RecordingWriter};
use self::table::RecordedRows;
use crate::data::Arrival;

const MAGIC: &[u8; 8] = b"CXTAPE01";
const EXTENSION: &str = "tape";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordingHeader {
    pub source: String,
    /// The connector's YAML key.
    pub connector: String,
    pub is_live: bool,
    pub has_messages: bool,
    pub fields: Vec<Field>,
    pub history_fields: Option<Vec<Field>>,
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    /// Has the time at which the plan started. Another header follows each swap.
    Header(Arrival, RecordingHeader),
    Messages(Arrival, Cow<'a, [Message]>),
    Rows(Arrival, RecordedRows),
    Backfill(Arrival, RecordedRows),
    Tick(Arrival),
}
