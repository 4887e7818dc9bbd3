//! Sources, and the messages and chunks that they deliver.

use std::ops::Range;
use std::path::Path;

use arrow_array::RecordBatch;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Address, BoxFuture, Error, Feed, Offset, Position, Store};
use crate::{Field, Problem};

/// A planned source.
pub trait Source: Send + Sync {
    fn info(&self) -> &SourceInfo;

    /// Delivers all input to `feed`, in order. Runs on the I/O runtime, and so must not block.
    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>>;

    /// Turns messages that the source received, in this run or an earlier one, into chunks. Only for a source that
    /// [reads messages](SourceInfo::reads_messages).
    fn decode(&self, _messages: &[Message]) -> Vec<Chunk> {
        Vec::new()
    }

    /// Says where the source would resume, such as `line 12 of a.csv`, or why it cannot. May block on local files,
    /// but opens no connection.
    fn describe_offset(&self, _offset: &Offset) -> Result<String, Error> {
        Ok("where it was".into())
    }

    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether the source would read this file, which need not exist yet. `-` is standard input.
    fn reads(&self, _file: &Path) -> bool {
        false
    }

    /// A few rows from each of many places in a large input, in the input's order. They reveal disorder long before
    /// a reader would come to it. May block on local files.
    fn samples(&self) -> Vec<Chunk> {
        Vec::new()
    }

    /// Some if the source is a database that can be asked for a range of time.
    fn store(&self) -> Option<&dyn Store> {
        None
    }
}

/// The facts about a source, as they were when it was planned.
#[derive(Clone, Debug)]
pub struct SourceInfo {
    pub fields: Vec<Field>,
    /// For `check`: where the rows come from, then whatever was detected, a line each. It holds no secret.
    pub description: Vec<String>,
    /// Every address that the source may connect to or listen on. A server's limits rest on this list.
    pub addresses: Vec<Address>,
    pub recovery: Recovery,
    /// Rows arrive in real time, and there may be no end. Any other source is read as fast as possible.
    pub is_live: bool,
    /// The source is read as fast as possible, and yet never ends.
    pub is_endless: bool,
    /// The source generates its rows.
    pub is_simulated: bool,
    /// The source reads nothing itself: the run plays a recording or a test's rows in its place.
    pub is_mock: bool,
    /// The source implements [`Source::decode`], so its raw messages can be spooled and recorded.
    pub reads_messages: bool,
    /// The message headers that decoding needs, or None for all. Others are never stored, as they may be credentials.
    pub headers: Option<Vec<String>>,
    /// The sum of every [`Chunk::work`], if that is known.
    pub total_work: Option<u64>,
    pub defaults: SourceDefaults,
    /// What was detected in the input, as the `format` and the `fields` that would say the same. Under
    /// `missing` are the words that seem to stand for no reading.
    pub detected: Option<serde_json::Value>,
}

impl SourceInfo {
    /// Describes a bounded source.
    pub fn new(
        fields: Vec<Field>,
        description: Vec<String>,
        addresses: Vec<Address>,
        recovery: Recovery,
    ) -> Self {
        SourceInfo {
            fields,
            description,
            addresses,
            recovery,
            is_live: false,
            is_endless: false,
            is_simulated: false,
            is_mock: false,
            reads_messages: false,
            headers: None,
            total_work: None,
            defaults: SourceDefaults::default(),
            detected: None,
        }
    }

    /// Whether the source gives the same rows whenever it is run, without any network.
    pub fn is_repeatable(&self) -> bool {
        !self.is_live && self.recovery != Recovery::Never && self.addresses.is_empty()
    }
}

/// A source's own defaults for the settings that a topology leaves out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceDefaults {
    pub key: Option<Vec<String>>,
    pub time: Option<String>,
    pub max_ahead: Option<String>,
    /// The time zone in which its `time` is written.
    pub zone: Option<String>,
}

/// How a source recovers its input after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// The source reads again from an offset, in the same order.
    Rereads,
    /// The source reads again from an offset, though partitions may interleave differently.
    Rewinds,
    /// The source gives its messages to [`Feed::collect`], and the engine keeps them in a spool.
    Spools,
    /// What was read is gone, as from a pipe.
    Never,
}

/// What a source has received. This is also its form in a spool and in a recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The topic, the routing key, or the path of a request.
    pub topic: String,
    /// The headers, and whatever else the transport knows, under names such as `$key`.
    pub headers: Vec<(String, Bytes)>,
    pub payload: Bytes,
    /// The arrival time, for a format with relative times. Spools and recordings store it once for each batch.
    #[serde(skip)]
    pub arrival: Option<i64>,
}

impl Message {
    /// Drops every header that is not in `names`, which are as in [`SourceInfo::headers`].
    pub fn keep_headers(&mut self, names: Option<&[String]>) {
        if let Some(names) = names {
            self.headers.retain(|(name, _)| names.iter().any(|kept| kept.eq_ignore_ascii_case(name)));
        }
    }

    /// Roughly the bytes of memory that the message takes.
    pub fn weight(&self) -> usize {
        self.payload.len() + self.topic.len() + 64
    }
}

/// Input that is read but not yet decoded. The engine decodes several at once, on its worker pool.
pub struct Chunk {
    /// The chunk's share of [`SourceInfo::total_work`], such as its bytes in the file.
    pub work: u64,
    pub decode: Box<dyn FnOnce() -> Decoded + Send>,
    /// The offset after this chunk. A source that has offsets gives every chunk one.
    pub offset: Option<Offset>,
    pub trace: Option<Trace>,
    /// The messages that the chunk is made of, if the source reads messages and [`Feed::is_recorded`].
    pub messages: Option<Vec<Message>>,
}

/// Called before a chunk's rows go downstream, with their positions and the reason of the chunk's first reject.
pub type Trace = Box<dyn FnOnce(Range<Position>, Option<String>) + Send>;

impl Chunk {
    pub fn new(work: u64, decode: impl FnOnce() -> Decoded + Send + 'static) -> Self {
        Chunk { work, decode: Box::new(decode), offset: None, trace: None, messages: None }
    }

    pub fn up_to(self, offset: Offset) -> Self {
        Chunk { offset: Some(offset), ..self }
    }
}

pub struct Decoded {
    pub rows: RecordBatch,
    /// In the order of the input.
    pub rejects: Vec<Reject>,
    /// Says where the given rows, in ascending order, came from. Called only if the engine rejects some.
    pub locate: Locate,
    /// Sorted by field, and then by row.
    pub ambiguous: Vec<AmbiguousTime>,
}

impl Decoded {
    /// Rows with no rejects and no known origin.
    pub fn of(rows: RecordBatch) -> Self {
        let locate = Box::new(|rows: &[usize]| vec![Origin::default(); rows.len()]);
        Decoded { rows, rejects: Vec::new(), locate, ambiguous: Vec::new() }
    }
}

/// A local time that occurs twice, as clocks go back. The row has the earlier instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmbiguousTime {
    pub field: usize,
    pub row: usize,
    /// How much later the other instant is.
    pub shift: i64,
}

impl AmbiguousTime {
    /// Adjusts the row numbers after the rows in `removed`, which ascends, were taken out.
    pub fn renumber(times: &mut Vec<Self>, removed: &[usize]) {
        times.retain_mut(|time| {
            removed.binary_search(&time.row).map_err(|before| time.row -= before).is_err()
        });
    }
}

pub type Locate = Box<dyn FnOnce(&[usize]) -> Vec<Origin> + Send>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reject {
    /// How many of the chunk's good rows came before it.
    pub rows_before: usize,
    pub origin: Origin,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The file or topic.
    pub place: String,
    /// From 1.
    pub line: Option<u64>,
    pub text: String,
}
