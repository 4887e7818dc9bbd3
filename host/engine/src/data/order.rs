//! The rule of order: equal input gives equal output, at any batch size and parallelism.
//!
//! A source gives each row a [`Position`], and whatever the row causes inherits it. Every stream is sorted by position.
//! Streams are merged by position, and then by their order in `from`. The results of a chain's tasks are merged by
//! [`Rank`], which is the order in which a single task would have made them. Only `event_time` may reorder rows, and it
//! gives them new positions.

use contextor_model::connector;

use super::batch::{self, Batch, Hidden};
use super::key;
use crate::error::Result;

const ROW_BITS: u32 = 48;

/// A row's place in the total order of a run. This is the packed form of the model's `connector::Position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The stream clock: the arrival on a live source, and otherwise the latest event time so far. Sorting by it
    /// interleaves files by the time of their next rows.
    pub now: i64,
    /// The index of the source in the high bits, and the count of its rows in the low bits.
    pub sequence: u64,
}

impl Position {
    pub const START: Position = Position { now: i64::MIN, sequence: 0 };

    pub fn first_sequence(source: usize) -> u64 {
        (source as u64) << ROW_BITS
    }

    /// Returns the position in the form that connectors see.
    pub fn unpack(self) -> connector::Position {
        let (source, row) = ((self.sequence >> ROW_BITS) as usize, self.sequence % (1 << ROW_BITS));
        connector::Position { clock: self.now, source, row }
    }

    /// Returns the position after every source row at `now`. Results that no row causes, such as a timer's, go there,
    /// so they do not depend on which message happened to move the clock.
    pub fn after(now: i64) -> Position {
        Position { now, sequence: u64::MAX }
    }
}

/// Orders rows with equal positions within a chain. The results of a row get that row's number in the chain.
pub type Tie = u64;

/// The tie of a held row that the clock or the end of the input releases: after the results of rows, by event time.
pub fn tie_of_release(time: i64) -> Tie {
    1 << 61 | (time.cast_unsigned() ^ 1 << 63) >> 3
}

/// The tie of results that the stream clock causes.
pub const TIE_OF_CLOCK: Tie = 1 << 62;

/// The tie of results that the end of an input causes. They come last and by event time, so that a node with another
/// key finds none of them late.
pub fn tie_at_end(time: i64) -> Tie {
    1 << 63 | (time.cast_unsigned() ^ 1 << 63) >> 1
}

/// The row or the time that makes an operator emit something, such as a window. It gives the result its rank.
#[derive(Clone, Copy)]
pub struct Cause {
    pub position: Position,
    pub tie: Tie,
    pub arrival: i64,
}

impl Cause {
    pub fn without_row(position: Position, tie: Tie) -> Self {
        Cause { position, tie, arrival: position.now }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank<Key> {
    pub position: Position,
    pub tie: Tie,
    pub key: Key,
}

impl<Key: AsRef<[u8]>> Rank<Key> {
    pub fn owned(&self) -> Rank<key::Key> {
        Rank { position: self.position, tie: self.tie, key: self.key.as_ref().into() }
    }

    pub fn borrowed(&self) -> Rank<&[u8]> {
        Rank { position: self.position, tie: self.tie, key: self.key.as_ref() }
    }
}

fn positions<'a>(batch: &'a Batch) -> impl Fn(usize) -> Position + 'a {
    let (stream_times, sequences) = (batch.stream_times(), batch.sequences());
    |row| Position { now: stream_times[row], sequence: sequences[row] }
}

fn ranks<'a>(batch: &'a Batch) -> impl Fn(usize) -> Rank<&'a [u8]> {
    let (position, ties, keys) = (positions(batch), batch.ties(), batch.keys());
    move |row| Rank { position: position(row), tie: ties[row], key: keys.get(row) }
}

/// Merges the batches of several streams by position. They must be given in the order of `from`.
pub fn merge_streams(batches: Vec<Batch>) -> Result<Option<Batch>> {
    Batch::concat(batches)?.map(|all| sorted(&all, positions(&all))).transpose()
}

/// Merges the results of a chain's tasks, or of one task's calls, by rank.
pub fn merge_ranked(batches: Vec<Batch>) -> Result<Option<Batch>> {
    Batch::concat(batches)?.map(|all| sorted(&all, ranks(&all))).transpose()
}

/// The sort is stable, and takes linear time on a few sorted runs.
fn sorted<K: Ord>(batch: &Batch, key: impl Fn(usize) -> K) -> Result<Batch> {
    if (0..batch.len()).map(&key).is_sorted() {
        return Ok(batch.clone());
    }
    let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
    rows.sort_by_key(|row| key(*row as usize));
    batch.take(rows)
}

/// Counts the leading rows of input `input` that come no later than `limit`, a position and the index of its input.
pub fn rows_up_to(batch: &Batch, input: usize, limit: (Position, usize)) -> usize {
    leading(batch.len(), |row| (position_at(batch, row), input) <= limit)
}

pub fn rows_up_to_rank(batch: &Batch, limit: Rank<&[u8]>) -> usize {
    let rank = ranks(batch);
    leading(batch.len(), |row| rank(row) <= limit)
}

/// Rows have ties only where tasks' results are merged. Elsewhere the tie is 0, and only the position matters.
pub fn first_rank(batch: &Batch) -> Rank<&[u8]> {
    Rank {
        position: position_at(batch, 0),
        tie: batch.ties().first().copied().unwrap_or_default(),
        key: batch.keys().get(0),
    }
}

pub fn last_rank(batch: &Batch) -> Rank<&[u8]> {
    ranks(batch)(batch.len() - 1)
}

pub fn position_at(batch: &Batch, row: usize) -> Position {
    let (now, sequence) = batch.position(row);
    Position { now, sequence }
}

/// Moves rows to `position`, for when the frontier has already passed their own positions.
pub fn repositioned(rows: Batch, position: Position) -> Batch {
    let (stream_times, sequences) = (vec![position.now; rows.len()], vec![position.sequence; rows.len()]);
    rows.with(Hidden::StreamTime, batch::times(stream_times))
        .with(Hidden::Sequence, batch::counters(sequences))
}

fn leading(rows: usize, test: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, rows);
    while low < high {
        let middle = low.midpoint(high);
        if test(middle) { low = middle + 1 } else { high = middle }
    }
    low
}
