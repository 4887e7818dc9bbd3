//! Sinks, and the writers through which the engine delivers rows.

use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};

use super::{Address, BoxFuture, Error, Link, Lookahead, Offset};
use crate::Field;

/// A planned sink. The methods that are about files may block on local files.
pub trait Sink: Send + Sync {
    fn info(&self) -> &SinkInfo;

    /// Waits no more than a moment for a connection.
    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>>;

    /// Fails where [`Self::open`] would, but changes nothing. No sink is opened until all have passed this.
    fn probe(&self, _context: &WriterContext) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// Whether `file`, which need not exist yet, is one of the sink's files or its pattern.
    fn may_write(&self, _file: &Path) -> bool {
        false
    }

    /// The files that the sink would append to, replace or delete.
    fn existing_files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Fails if a writer has the sink's files open, in this process or another.
    fn check_unused(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// The facts about a sink, as they were when it was planned.
#[derive(Clone)]
pub struct SinkInfo {
    /// For `check`: where the rows go. It holds no secret. Checkpoints store this text, and a sink with another
    /// description counts as another sink.
    pub description: String,
    /// Every address that the sink may connect to. A server's limits rest on this list.
    pub addresses: Vec<Address>,
    /// The file that the sink writes, or the pattern of its files' names. `-` is standard output.
    pub file: Option<PathBuf>,
    /// The age at which the sink deletes its files.
    pub keeps_for: Option<Duration>,
    /// The offset to open the writer with after a reset that may not overwrite. It makes the writer move the earlier
    /// output aside.
    pub offset_after_reset: Option<Offset>,
    /// A checkpoint must wait for a write that is under way. Otherwise it may pass one, as when a server is down.
    pub syncs_between_writes: bool,
    /// The writer has a [`Committer`], and so can deliver exactly once.
    pub can_commit: bool,
    /// The fields that the `.replies` stream adds to those of the row. Empty if there is no such stream.
    pub reply_fields: Vec<Field>,
    /// The most rows in one write. Replies and refusals go on only when a write returns, so a slow destination takes
    /// few rows at a time.
    pub rows_per_write: usize,
    /// After the fields, the writer gets each row's time, the index of its input, and the fields of its key.
    pub takes_hidden_columns: bool,
}

impl SinkInfo {
    pub fn new(description: String, addresses: Vec<Address>) -> Self {
        SinkInfo {
            description,
            addresses,
            file: None,
            keeps_for: None,
            offset_after_reset: None,
            syncs_between_writes: false,
            can_commit: false,
            reply_fields: Vec::new(),
            rows_per_write: usize::MAX,
            takes_hidden_columns: false,
        }
    }

    pub fn is_standard_output(&self) -> bool {
        self.file.as_deref() == Some(Path::new(super::STANDARD))
    }
}

/// What a writer is opened with.
#[derive(Clone)]
pub struct WriterContext {
    pub link: Link,
    /// As [`super::Feed::identity`].
    pub identity: Option<String>,
    /// A later writer may resume from this writer's offset, after a restart or a swap.
    pub is_resumable: bool,
    /// Without an offset, the writer may replace what the destination holds, since the run can make that again.
    /// Otherwise the writer appends.
    pub may_overwrite: bool,
    /// What [`Writer::sync`] returned for the checkpoint from which the run resumes.
    pub offset: Option<Offset>,
    /// Rows come only through [`Committer::commit`].
    pub commits: bool,
    /// The writer is opened only to test the connection, and must create nothing.
    pub is_trial: bool,
    pub lookahead: Lookahead,
}

/// Runs on the I/O runtime, and so must not block. A call keeps trying for as long as the destination is out
/// of reach. If the engine gives up on one, it drops the writer.
///
/// No method has a default, so a writer that wraps another cannot forget to pass a call on.
pub trait Writer: Send {
    /// Returns once a server has confirmed or refused every row.
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>>;

    /// Tells the writer that every row before `frontier` has been written. Not called on a writer that commits.
    fn advance(&mut self, frontier: Position) -> BoxFuture<'_, Result<(), Error>>;

    /// Sends whatever the writer buffers. Called whenever no more rows are waiting.
    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>>;

    /// Makes all that was written or committed outlast a power cut, and returns the offset of the output.
    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>>;

    /// Returns None if the writer cannot deliver exactly once.
    fn committer(&mut self) -> Option<&mut dyn Committer>;

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>>;
}

/// A [`Writer`] that is done with its rows when `write` returns, and so has nothing to flush, sync or commit.
/// Not for a writer that wraps another.
pub trait UnbufferedWriter: Send {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>>;

    fn advance(&mut self, _frontier: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
    }
}

impl<W: UnbufferedWriter> Writer for W {
    fn write(&mut self, rows: RecordBatch, positions: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        UnbufferedWriter::write(self, rows, positions)
    }

    fn advance(&mut self, frontier: Position) -> BoxFuture<'_, Result<(), Error>> {
        UnbufferedWriter::advance(self, frontier)
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        UnbufferedWriter::close(self)
    }
}

/// The part of a [`Writer`] that delivers exactly once.
pub trait Committer: Send {
    /// Returns, in ascending order, the rows that [`Self::commit`] would refuse, as far as that is known beforehand.
    fn validate(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>>;

    /// Delivers a checkpoint's rows, unless the destination has them already; or fails with [`Error::Ahead`].
    /// Checkpoint numbers rise, with gaps. After a restart the first call repeats the checkpoint from which the run
    /// resumes, even if that has no rows. That call must first fence off the previous process.
    ///
    /// A refusal's row counts through all the batches.
    fn commit(
        &mut self,
        checkpoint: u64,
        rows: Vec<RecordBatch>,
    ) -> BoxFuture<'_, Result<Vec<Refusal>, Error>>;
}

/// Fails for a writer that cannot deliver exactly once.
pub fn committer_of(writer: &mut dyn Writer) -> Result<&mut dyn Committer, Error> {
    writer.committer().ok_or_else(|| Error::Refused("it cannot deliver exactly once".into()))
}

/// The answer to a call for which a writer has no work.
pub fn nothing_to_do<T: Default + Send + 'static>() -> BoxFuture<'static, Result<T, Error>> {
    Box::pin(async { Ok(T::default()) })
}

/// One for each row of a write. They are worked out only if the writer reads them.
pub type Positions = Box<dyn Iterator<Item = Position> + Send>;

/// Where a source's row stands in the order of a run. Whatever it causes has the same position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub clock: i64,
    /// The source's index among the plan's parts. For output that no row caused, it is past the last part.
    pub source: usize,
    /// How many rows and rejects that source gave before it.
    pub row: u64,
}

#[derive(Default)]
pub struct Written {
    /// The rows that the destination will never accept, in ascending order.
    pub refusals: Vec<Refusal>,
    /// A column for each of [`SinkInfo::reply_fields`], with a value for each row that was not refused.
    pub replies: Vec<ArrayRef>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub row: usize,
    pub reason: String,
}
