//! Takes the rest of an input that is out of order, and gives its rows in order of time.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::ArrowError;
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use contextor_model::connector::{self, Chunk, Decoded, Offset, Reject};
use contextor_model::time::timestamp;

use super::input::DecodedChunk;
use super::offset::SortOffset;
use super::runs::{ExternalSort, times};
use super::{LOOKAHEAD_BYTES, Sort, SortOutput};
use crate::data::example;
use crate::error::{Error, Result, TaskError};
use crate::event_time::repeated_hour;
use crate::runtime::{SetAside, tasks};

pub struct Sorter {
    sort: Arc<Sort>,
    runs: ExternalSort,
    /// The rows of repeated hours, whose times are resolved once all are known. `shifts` has each row's shift.
    ambiguous: Vec<RecordBatch>,
    shifts: Vec<i64>,
    order_stats: OrderStats,
    /// What an earlier run has sent. `offset` is how far this run has come.
    resumed: SortOffset,
    offset: SortOffset,
    /// The connector's offset after all the chunks that have been taken.
    end: Option<Offset>,
    /// Half of the input's work is reported as it is read. This is the other half, to report as the sorted rows leave.
    unreported: u64,
    rows: u64,
}

/// How far the input is from being in order.
struct OrderStats {
    last: i64,
    /// The count of steps up in time, less the count of steps down.
    rises: i64,
    first_fall: Option<String>,
}

impl OrderStats {
    fn follow(&mut self, rows: &RecordBatch, sort: &Sort) {
        for (row, time) in times(rows, sort.rule.column).enumerate() {
            self.rises += if self.last == i64::MIN { 0 } else { time.cmp(&self.last) as i64 };
            if time < self.last && self.first_fall.is_none() {
                let row = example::row(&sort.fields, rows.columns(), row);
                self.first_fall = Some(format!("{row}, after a row of {}", timestamp(self.last)));
            }
            self.last = time;
        }
    }

    fn new() -> Self {
        OrderStats { last: i64::MIN, rises: 0, first_fall: None }
    }
}

impl Sorter {
    pub fn new(sort: Arc<Sort>, resumed: SortOffset) -> Self {
        Sorter {
            runs: ExternalSort::new(sort.rule.column, LOOKAHEAD_BYTES),
            sort,
            ambiguous: Vec::new(),
            shifts: Vec::new(),
            order_stats: OrderStats::new(),
            offset: SortOffset { input: resumed.input.clone(), ..SortOffset::default() },
            end: resumed.input.clone(),
            resumed,
            unreported: 0,
            rows: 0,
        }
    }

    /// Adds a chunk's rows to the sort. Its rejects are passed on at once.
    pub async fn take(mut self, read: DecodedChunk, output: &mut SortOutput) -> Result<Self> {
        let DecodedChunk { decoded: Decoded { mut rows, rejects, ambiguous, .. }, work, offset, .. } = read;
        (self.end, self.rows) = (offset, self.rows + rows.num_rows() as u64);
        self.unreported += work - work / 2;
        let nothing = rows.slice(0, 0);
        if output.is_resumable {
            // A checkpoint in the middle of the rejects must have a sort offset.
            output.send(self.chunk(Decoded::of(nothing.clone()), 0)).await?;
        }
        let repeated = self.resumed.rejects.saturating_sub(self.offset.rejects) as usize;
        self.offset.rejects += rejects.len() as u64;
        let rejects =
            rejects.into_iter().skip(repeated).map(|reject| Reject { rows_before: 0, ..reject }).collect();
        output.send(self.chunk(Decoded { rejects, ..Decoded::of(nothing) }, work / 2)).await?;

        if !ambiguous.is_empty() {
            let mut is_ambiguous = vec![false; rows.num_rows()];
            ambiguous.iter().for_each(|time| is_ambiguous[time.row] = true);
            let is_plain: BooleanArray = is_ambiguous.iter().map(|it| !it).collect();
            self.ambiguous.push(filter_record_batch(&rows, &is_ambiguous.into())?);
            self.shifts.extend(ambiguous.iter().map(|time| time.shift));
            rows = filter_record_batch(&rows, &is_plain)?;
        }
        self.order_stats.follow(&rows, &self.sort);
        if !self.runs.add(rows) {
            return Ok(self);
        }
        let workers = self.sort.workers.clone();
        tasks::blocking(&workers, move || {
            self.runs.spill().map_err(|error| self.sort.failure(error)).map(|()| self)
        })
        .await
    }

    pub async fn finish(mut self, output: &mut SortOutput) -> Result {
        let (sort, field) = (self.sort.clone(), self.sort.rule.column);
        if let Some(first) = self.ambiguous.first() {
            let rows = concat_batches(&first.schema(), &self.ambiguous)?;
            let is_newest_first = self.order_stats.rises < 0;
            let rows = repeated_hour::resolve_all(&rows, field, &sort.key, &self.shifts, is_newest_first)?;
            self.order_stats.last = i64::MIN;
            self.order_stats.follow(&rows, &sort);
            self.runs.add(rows);
        }
        if let Some(example) = self.order_stats.first_fall.take() {
            let count = self.rows.saturating_sub(self.resumed.rows) as usize;
            sort.meter.set_aside(SetAside::Sorted, count, None, || example);
        }
        let (runs, own) = (std::mem::replace(&mut self.runs, ExternalSort::new(field, 0)), sort.clone());
        let mut merge =
            tasks::blocking(&sort.workers, move || runs.merge().map_err(|error| own.failure(error))).await?;
        loop {
            let (rows, own);
            own = sort.clone();
            (rows, merge) = tasks::blocking(&sort.workers, move || {
                Ok((merge.next().map_err(|error| own.failure(error))?, merge))
            })
            .await?;
            let Some(rows) = rows else { break };
            let work = (u128::from(self.unreported) * rows.num_rows() as u128
                / u128::from(self.rows - self.offset.rows)) as u64;
            self.unreported -= work;
            let rows = self.unsent(rows)?;
            output.note_unsorted(&rows);
            output.send(self.chunk(Decoded::of(rows), work)).await?;
        }
        if self.offset.rows < self.resumed.rows {
            return Err(self.changed());
        }
        let nothing = Decoded::of(RecordBatch::new_empty(contextor_model::arrow_schema(&sort.fields)));
        output.send(Chunk { offset: self.end, ..Chunk::new(self.unreported, move || nothing) }).await
    }

    /// Removes the rows that an earlier run has sent.
    fn unsent(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        let field = self.sort.rule.column;
        let repeated = rows.num_rows().min(self.resumed.rows.saturating_sub(self.offset.rows) as usize);
        self.offset.pass(times(&rows, field).take(repeated));
        if self.offset.rows == self.resumed.rows && self.offset.checksum != self.resumed.checksum {
            return Err(self.changed());
        }
        self.offset.pass(times(&rows, field).skip(repeated));
        Ok(rows.slice(repeated, rows.num_rows() - repeated))
    }

    fn changed(&self) -> TaskError {
        let reason =
            "it was stopped among its sorted rows, and those that had gone on are no longer its earliest";
        self.sort.source_error(connector::Error::Changed(reason.into()))
    }

    fn chunk(&self, decoded: Decoded, work: u64) -> Chunk {
        let furthest = if self.offset.rows < self.resumed.rows { &self.resumed } else { &self.offset };
        let offset =
            SortOffset { rejects: self.offset.rejects.max(self.resumed.rejects), ..furthest.clone() };
        Chunk::new(work, move || decoded).up_to(offset.offset())
    }
}

impl Sort {
    fn source_error(&self, cause: connector::Error) -> TaskError {
        Error::of_source(self.meter.link().name(), cause).into()
    }

    fn failure(&self, error: ArrowError) -> TaskError {
        match error {
            ArrowError::IoError(_, cause) => self.source_error(connector::Error::Io {
                action: "sort its rows in a temporary file in TMPDIR".into(),
                cause,
            }),
            other => other.into(),
        }
    }
}
