//! What sources have received, with its arrivals, to be played again to any plan.
//!
//! A recording is a folder with a tape for each source. A tape is a file of [`Entry`] records, the first of which
//! is a heading. Messages are kept as they came; of any other input, the rows are.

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
    /// Its key.
    pub connector: String,
    pub is_live: bool,
    pub has_messages: bool,
    pub fields: Vec<Field>,
    pub history_fields: Option<Vec<Field>>,
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    /// With the start of the plan. Another one follows each swap.
    Header(Arrival, RecordingHeader),
    Messages(Arrival, Cow<'a, [Message]>),
    Rows(Arrival, RecordedRows),
    Backfill(Arrival, RecordedRows),
    Tick(Arrival),
}
