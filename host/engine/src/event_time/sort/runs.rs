//! A stable merge sort of more rows than fit in memory. Everything here may block.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::io;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
use arrow_select::interleave::interleave_record_batch;

use crate::storage::{Extent, Spill};

/// A merge holds one block of each run.
const BLOCK_BYTES: usize = 128 << 10;
/// When there are this many runs, they are merged into one. That bounds the memory of the last merge.
const MAX_RUNS: usize = 256;
const BLOCKS_PER_BATCH: usize = 4;

type Outcome<T = ()> = Result<T, ArrowError>;

/// Returns each row's time. A row without a time sorts last, since it will get its arrival.
pub fn times(rows: &RecordBatch, field: usize) -> impl ExactSizeIterator<Item = i64> {
    rows.column(field).as_primitive::<TimestampNanosecondType>().iter().map(|time| time.unwrap_or(i64::MAX))
}

pub fn size_of(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|column| column.get_buffer_memory_size() + 200).sum()
}

enum Block {
    Memory(RecordBatch),
    Disk(Extent),
}

/// Rows in order of time.
type SortedRun = VecDeque<Block>;

pub struct ExternalSort {
    field: usize,
    max_bytes: usize,
    runs: Vec<SortedRun>,
    /// The rows of the next run, in the order in which they came.
    unsorted: Vec<RecordBatch>,
    bytes: usize,
    spill: Spill,
}

impl ExternalSort {
    pub fn new(field: usize, max_bytes: usize) -> Self {
        Self { field, max_bytes, runs: Vec::new(), unsorted: Vec::new(), bytes: 0, spill: Spill::default() }
    }

    /// Does not block. Returns whether it is time to [`Self::spill`].
    pub fn add(&mut self, rows: RecordBatch) -> bool {
        if rows.num_rows() > 0 {
            self.bytes += size_of(&rows);
            self.unsorted.push(rows);
        }
        self.bytes > self.max_bytes
    }

    pub fn spill(&mut self) -> Outcome {
        let run =
            self.sorted_blocks().map(|block| write(&mut self.spill, &block?)).collect::<Outcome<_>>()?;
        self.runs.push(run);
        if self.runs.len() == MAX_RUNS {
            let (mut merge, mut run) =
                (RunMerge::of(self.field, std::mem::take(&mut self.runs))?, SortedRun::new());
            while let Some(rows) = merge.next()? {
                run.push_back(write(&mut self.spill, &rows)?);
            }
            self.runs.push(run);
        }
        Ok(())
    }

    pub fn merge(mut self) -> Outcome<RunMerge> {
        let last = self.sorted_blocks().map(|block| block.map(Block::Memory)).collect::<Outcome<_>>()?;
        self.runs.push(last);
        RunMerge::of(self.field, self.runs)
    }

    fn sorted_blocks(&mut self) -> impl Iterator<Item = Outcome<RecordBatch>> + use<> {
        let (batches, bytes) = (std::mem::take(&mut self.unsorted), std::mem::take(&mut self.bytes));
        let mut order: Vec<(i64, u32, u32)> =
            Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
        for (batch, rows) in (0..).zip(&batches) {
            order.extend(times(rows, self.field).zip(0..).map(|(time, row)| (time, batch, row)));
        }
        order.sort_unstable();
        let block_rows = (order.len() * BLOCK_BYTES / bytes.max(1)).max(1);
        (0..order.len()).step_by(block_rows).map(move |first| {
            let picked = order[first..]
                .iter()
                .take(block_rows)
                .map(|(_, batch, row)| (*batch as usize, *row as usize));
            interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &picked.collect::<Vec<_>>())
        })
    }
}

fn write(spill: &mut Spill, rows: &RecordBatch) -> Outcome<Block> {
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema())?;
    writer.write(rows)?;
    Ok(Block::Disk(spill.write_one(&writer.into_inner()?)?))
}

fn read(block: Block) -> Outcome<RecordBatch> {
    let extent = match block {
        Block::Memory(rows) => return Ok(rows),
        Block::Disk(extent) => extent,
    };
    let mut bytes = Vec::new();
    extent.read_onto(&mut bytes)?;
    StreamReader::try_new(&bytes[..], None)?
        .next()
        .ok_or_else(|| io::Error::from(io::ErrorKind::UnexpectedEof))?
}

struct Cursor {
    block: RecordBatch,
    times: Vec<i64>,
    row: usize,
    rest: SortedRun,
}

impl Cursor {
    fn at_start_of(mut run: SortedRun, field: usize) -> Outcome<Option<Cursor>> {
        let block = run.pop_front().map(read).transpose()?;
        Ok(block.map(|block| Cursor { times: times(&block, field).collect(), block, row: 0, rest: run }))
    }
}

pub struct RunMerge {
    field: usize,
    cursors: Vec<Cursor>,
    /// Each unfinished cursor's next time, and its index. Of equal times, the earlier run's comes first.
    next: BinaryHeap<Reverse<(i64, usize)>>,
}

impl RunMerge {
    fn of(field: usize, runs: Vec<SortedRun>) -> Outcome<Self> {
        let cursors = runs.into_iter().filter_map(|run| Cursor::at_start_of(run, field).transpose());
        let cursors: Vec<Cursor> = cursors.collect::<Outcome<_>>()?;
        let next =
            cursors.iter().enumerate().map(|(number, cursor)| Reverse((cursor.times[0], number))).collect();
        Ok(RunMerge { field, cursors, next })
    }

    /// Returns the next batch. It ends between two different times, unless very many rows share a time. That matters
    /// because a restart resumes after a whole batch, and Kafka may then give rows of equal time in another order.
    pub fn next(&mut self) -> Outcome<Option<RecordBatch>> {
        let mut blocks: Vec<RecordBatch> = Vec::new();
        let mut block_indices: Vec<Option<usize>> = vec![None; self.cursors.len()];
        let (mut picked, mut spent, mut last_time) = (Vec::new(), 0, i64::MIN);
        while let Some(&Reverse((time, number))) = self.next.peek() {
            let is_full = spent >= BLOCKS_PER_BATCH || picked.len() >= 1 << 14;
            if is_full && time > last_time || spent >= 16 * BLOCKS_PER_BATCH {
                break;
            }
            self.next.pop();
            let rival = self.next.peek().map_or((i64::MAX, usize::MAX), |Reverse(rival)| *rival);
            let limit = if is_full { rival.min((time, usize::MAX)) } else { rival };
            let cursor = &mut self.cursors[number];
            let block = *block_indices[number].get_or_insert_with(|| {
                blocks.push(cursor.block.clone());
                blocks.len() - 1
            });
            let leading =
                cursor.times[cursor.row..].iter().take_while(|time| (**time, number) < limit).count();
            picked.extend((cursor.row..cursor.row + leading).map(|row| (block, row)));
            cursor.row += leading;
            last_time = cursor.times[cursor.row - 1];
            if cursor.row == cursor.times.len() {
                (spent, block_indices[number]) = (spent + 1, None);
                let following = Cursor::at_start_of(std::mem::take(&mut cursor.rest), self.field)?;
                following.into_iter().for_each(|following| *cursor = following);
            }
            self.next.extend(cursor.times.get(cursor.row).map(|time| Reverse((*time, number))));
        }
        (!picked.is_empty())
            .then(|| interleave_record_batch(&blocks.iter().collect::<Vec<_>>(), &picked))
            .transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Int64Type;
    use arrow_array::{ArrayRef, Int64Array, TimestampNanosecondArray};

    use super::*;

    #[test]
    fn more_runs_than_one_merge_takes_come_out_sorted_and_stable() {
        let given: Vec<(i64, i64)> = (0..60_000).map(|row| (row * 7919 % 1013, row)).collect();
        let mut runs = ExternalSort::new(0, 0);
        for rows in given.chunks(given.len() / (MAX_RUNS + 40)) {
            let times = TimestampNanosecondArray::from_iter_values(rows.iter().map(|row| row.0));
            let numbers = Int64Array::from_iter_values(rows.iter().map(|row| row.1));
            let columns = [("time", Arc::new(times) as ArrayRef), ("number", Arc::new(numbers))];
            assert!(runs.add(RecordBatch::try_from_iter(columns).unwrap()));
            runs.spill().unwrap();
        }
        assert!(runs.runs.len() < MAX_RUNS);
        let (mut merge, mut sorted) = (runs.merge().unwrap(), Vec::<(i64, i64)>::new());
        while let Some(rows) = merge.next().unwrap() {
            assert!(
                sorted.last().map(|row| row.0) < times(&rows, 0).next(),
                "a batch ends between two times"
            );
            sorted.extend(
                times(&rows, 0).zip(rows.column(1).as_primitive::<Int64Type>().values().iter().copied()),
            );
        }
        let mut expected = given;
        expected.sort();
        assert_eq!(sorted, expected);
    }
}
