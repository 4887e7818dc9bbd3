use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};

use super::{Address, Bookmark, BoxFuture, Error, Link, Lookahead};
use crate::Field;

pub trait Sink: std::any::Any + Send + Sync {
    /// For `check`: where the rows go. No secret is in it. If it changes, this is another sink to the state.
    fn describe(&self) -> String;

    /// All that it may connect to. It has no default, since a server's limits rest on it.
    fn addresses(&self) -> Vec<Address>;

    /// The file that it writes, or the pattern of its files' names. `-` is standard output.
    fn writes(&self) -> Option<PathBuf> {
        None
    }

    /// Whether this is one of its files, which need not exist yet, or its pattern. It may block on local files, as
    /// may the other methods that look at them.
    fn may_write(&self, file: &Path) -> bool {
        self.writes().is_some_and(|own| own == file)
    }

    /// The files that it would add to, replace or delete.
    fn existing_files(&self) -> Vec<PathBuf> {
        self.writes().into_iter().filter(|file| file.is_file()).collect()
    }

    /// Some if it deletes its files once they are so old.
    fn keeps_for(&self) -> Option<Duration> {
        None
    }

    /// Fails if a writer has its files open, in this process or another.
    fn check_unused(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Some if, after a reset that may not overwrite, its writer must be told to move the earlier output aside.
    fn bookmark_after_reset(&self) -> Option<Bookmark> {
        None
    }

    /// No checkpoint may pass a write that is under way, as one may where a server is out of reach.
    fn is_secured_between_writes(&self) -> bool {
        self.writes().is_some()
    }

    /// Its writer has a [`Committer`], and so it can deliver exactly once.
    fn can_commit(&self) -> bool {
        false
    }

    /// What its `.replies` stream has after the fields of the row. Empty if it has no such stream.
    fn reply_fields(&self) -> &[Field] {
        &[]
    }

    /// Replies and refusals go on only when a write returns, so a slow destination takes few rows at a time.
    fn rows_per_write(&self) -> usize {
        usize::MAX
    }

    /// After the fields, its writer gets each row's time, the number of its input, and the fields of its key.
    fn takes_hidden_columns(&self) -> bool {
        false
    }

    /// Fails where [`Self::open`] would, but changes nothing. No sink is opened until all have passed this.
    fn probe(&self, _opening: &Opening) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// Waits no more than a moment for a connection.
    fn open(&self, opening: Opening) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>>;
}

#[derive(Clone)]
pub struct Opening {
    pub link: Link,
    /// As [`super::Feed::identity`].
    pub identity: Option<String>,
    /// A later writer may go on from this one's bookmark, after a restart or a swap.
    pub is_continued: bool,
    /// Without a bookmark, it may replace what the destination holds: the run can make that again.
    /// Otherwise it adds to it.
    pub may_overwrite: bool,
    /// What [`Writer::secure`] gave for the checkpoint that the run goes on from.
    pub bookmark: Option<Bookmark>,
    /// Rows come only through [`Committer::commit`].
    pub commits: bool,
    /// It is opened only to see whether it connects, and must make nothing.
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

    /// Every row before this position has been written. Not for a writer that commits.
    fn reach(&mut self, through: Position) -> BoxFuture<'_, Result<(), Error>>;

    /// Hands over whatever it buffers. Called whenever no more rows are waiting.
    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>>;

    /// Makes all that was written or committed outlast a power cut, and says where the output stands.
    fn secure(&mut self) -> BoxFuture<'_, Result<Option<Bookmark>, Error>>;

    /// None if it cannot deliver exactly once.
    fn committer(&mut self) -> Option<&mut dyn Committer>;

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>>;
}

/// The part of a [`Writer`] that delivers exactly once.
pub trait Committer: Send {
    /// The rows that [`Self::commit`] would refuse, as far as that is known beforehand. In ascending order.
    fn screen(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<Vec<Refusal>, Error>>;

    /// Delivers a checkpoint's rows, unless the destination has them already; or fails with [`Error::Ahead`].
    /// Numbers rise, with gaps. After a restart the first call repeats the checkpoint that the run goes on
    /// from, even if that has no rows; it must first shut out the process before it.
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
    /// The source's place among the plan's parts. It is past them all for what no row causes.
    pub source: usize,
    /// How many rows and rejects that source gave before it.
    pub row: u64,
}

#[derive(Default)]
pub struct Written {
    /// The rows that the destination will never accept, in ascending order.
    pub refusals: Vec<Refusal>,
    /// A column for each of [`Sink::reply_fields`], with a value for each row that was not refused.
    pub replies: Vec<ArrayRef>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub row: usize,
    pub reason: String,
}
