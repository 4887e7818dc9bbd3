//! Gives decoded rows their time, key and position, and makes a stream of the rejects.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, StringArray};
use contextor_model::Field;
use contextor_model::connector::{self, Decoded, Offset, Origin, Reject, Trace};
use contextor_model::plan::SourcePlan;
use contextor_model::time::HOUR;
use contextor_model::wording::excerpt;

use super::backfill;
use super::clock::StreamClock;
use crate::checkpoint::BackfillState;
use crate::data::{Arrival, Batch, Column, Hidden, Keys, Position, batch, example, key};
use crate::error::{Error, Result};
use crate::event_time::cutover::{Overlap, Repeat, Values};
use crate::event_time::{DecodedRows, TimeRule};
use crate::exchange;
use crate::runtime::{Meter, SetAside};

/// Live rows are compared with the history for this long on the stream clock.
const CUTOVER_DURATION: i64 = HOUR;

/// The stream clock before a chunk and at each of its rows, and their arrival if the source is live.
struct StreamTimes {
    before: i64,
    stream_times: Column,
    arrived: Option<i64>,
}

pub struct PositionAssigner {
    pub plan: Arc<SourcePlan>,
    pub meter: Arc<Meter>,
    pub clock: StreamClock,
    pub backfill: Option<BackfillState>,
    /// Set if the source reads an exchange.
    pub layout_hash: Option<u64>,
    /// A later run resumes from this run's state.
    pub is_resumable: bool,
    time_rule: Option<TimeRule>,
    has_backfill_rows: bool,
    /// If the source has a history: the indices of the fields for which no live row has had a value.
    unseen: Vec<usize>,
    /// The fields of the source's stream.
    fields: Vec<Field>,
    first_sequence: u64,
    /// The sequence number of the next row or reject.
    sequence: u64,
}

impl PositionAssigner {
    /// `index` is the source's index among the plan's parts. `count` is the number of earlier rows and rejects.
    pub fn new(
        plan: Arc<SourcePlan>,
        meter: Arc<Meter>,
        clock: StreamClock,
        index: usize,
        count: u64,
        backfill: Option<BackfillState>,
    ) -> Self {
        let first_sequence = Position::first_sequence(index);
        PositionAssigner {
            fields: plan.fields(),
            time_rule: TimeRule::of(&plan),
            unseen: (0..plan.history.as_ref().map_or(0, |_| plan.source.info().fields.len())).collect(),
            plan,
            meter,
            clock,
            backfill,
            layout_hash: None,
            is_resumable: false,
            has_backfill_rows: false,
            first_sequence,
            sequence: first_sequence + count,
        }
    }

    pub fn count(&self) -> u64 {
        self.sequence - self.first_sequence
    }

    /// Splits off and returns the rows and rejects that are among the source's first `count`.
    pub fn split_before(&self, rows: &mut [Option<Batch>; 2], count: u64) -> [Option<Batch>; 2] {
        rows.each_mut().map(|rest| {
            let all = rest.take()?;
            let leading = all.sequences().partition_point(|sequence| sequence - self.first_sequence < count);
            *rest = all.after(leading);
            (leading > 0).then(|| all.first(leading))
        })
    }

    pub fn frontier(&self) -> Position {
        Position { now: self.clock.now(), sequence: self.sequence }
    }

    /// Returns a chunk's rows and its rejects.
    pub fn assign(
        &mut self,
        decoded: Decoded,
        arrival: Arrival,
        trace: Option<Trace>,
    ) -> Result<[Option<Batch>; 2]> {
        if let Some(layout_hash) = self.layout_hash {
            let batches =
                exchange::deserialize(&decoded.rows, layout_hash).filter(|_| decoded.rejects.is_empty());
            return self.assign_exchanged(batches, arrival);
        }
        let (mut rows, locate) = DecodedRows::of(decoded);
        if let Some(column) = self.plan.time.filter(|_| self.plan.fills_in_time) {
            self.note_untimed(&rows, column);
            rows.fill_in_times(column, arrival);
        }
        self.time_rule.as_ref().map_or(Ok(()), |rule| rows.reject_bad_times(rule, arrival, locate))?;
        self.note_lacking(&rows);
        self.remove_repeats(&mut rows)?;
        let arrived = self.clock.reach(arrival);
        let before = self.clock.now();
        let event_times = self.plan.time.map(|column| rows.times(column).values());
        let (mut stream_times, passed_over) = self.clock.read(rows.count, event_times, arrival);
        let text_of = |row: usize| example::row(&self.plan.source.info().fields, &rows.columns, row);
        if self.is_resumable && !passed_over.is_empty() {
            // In saved state, such a time would make every row of its key late in a later run.
            let rejects = passed_over
                .iter()
                .map(|row| Reject {
                    rows_before: *row,
                    origin: Origin { place: self.plan.name.clone(), line: None, text: text_of(*row) },
                    reason: "its time is in the future, and far past those of the other rows".into(),
                })
                .collect();
            rows.reject(&passed_over, rejects)?;
            let kept = (0..stream_times.len()).filter(|row| passed_over.binary_search(row).is_err());
            stream_times = batch::times(kept.map(|row| stream_times.time(row)).collect::<Vec<_>>()).into();
        } else {
            self.meter.set_aside(SetAside::Future, passed_over.len(), None, || text_of(passed_over[0]));
        }
        Ok(self.numbered(rows, StreamTimes { before, stream_times, arrived }, trace))
    }

    /// Rows from an exchange keep their keys. They keep their times too, unless those were arrivals.
    fn assign_exchanged(
        &mut self,
        batches: Option<Vec<Batch>>,
        arrival: Arrival,
    ) -> Result<[Option<Batch>; 2]> {
        let Some(batches) = batches else {
            let cause =
                connector::Error::Input("its topic has a message that this topology did not write".into());
            return Err(Error::of_source(&self.plan.name, cause).into());
        };
        let arrived = self.clock.reach(arrival).unwrap_or_default();
        let Some(mut rows) = Batch::concat(batches)? else { return Ok([None, None]) };
        let (count, first) = (rows.len(), self.sequence);
        self.sequence += count as u64;
        let arrivals = batch::times(vec![arrived; count]);
        if self.plan.time.is_none() {
            rows = rows.with(Hidden::Time, arrivals.clone()).with(Hidden::UpstreamWatermark, None);
        }
        self.meter.set_progress(Some(arrived), rows.times().last().copied());
        self.meter.add_rows_in(count);
        self.meter.add_rows_out(0, count);
        let rows = rows
            .with(Hidden::StreamTime, batch::times(vec![self.clock.now(); count]))
            .with(Hidden::Arrival, arrivals);
        Ok([Some(rows.with(Hidden::Sequence, batch::counters((first..self.sequence).collect()))), None])
    }

    /// Like [`Self::assign`], for a chunk of the history. The backfill resumes from `offset` after that chunk.
    pub fn assign_backfill(
        &mut self,
        Decoded { rows, rejects, locate, .. }: Decoded,
        offset: Option<Offset>,
        arrival: Arrival,
    ) -> Result<[Option<Batch>; 2]> {
        let plan = self.plan.clone();
        let (Some(history), Some(time), Some(backfill)) = (&plan.history, plan.time, &mut self.backfill)
        else {
            return Ok([None, None]);
        };
        let columns = backfill::as_live(&plan, history, &rows);
        let mut rows = DecodedRows { columns, count: rows.num_rows(), rejects, ambiguous: Vec::new() };
        self.time_rule
            .as_ref()
            .map_or(Ok(()), |rule| rows.reject_bad_times(rule, Arrival::of_run(), locate))?;
        let (since, times) = (history.since(backfill.began), rows.times(time));
        let too_old: Vec<usize> = (0..rows.count).filter(|row| Some(times.value(*row)) < since).collect();
        self.has_backfill_rows |= rows.count > 0;
        rows.remove(&too_old)?;

        let (times, keys) = (rows.times(time).values(), key::encode(&rows.columns, &plan.key));
        let (are_buckets, compared) =
            (rows.columns.len() > history.columns.len(), backfill::compared(&plan, &rows));
        let overlap = Overlap { length: history.overlap, latest: backfill.began };
        for (row, time) in times.iter().enumerate() {
            let values = (!are_buckets).then(|| Values::of(&compared, row));
            backfill.cutover.record(Keys::of(keys.as_ref()).get(row), *time, values, overlap);
        }
        backfill.offset = offset;
        let before = self.clock.now();
        let (stream_times, arrived) = self.clock.replay(times, backfill.began, arrival);
        let stream_times = batch::times(stream_times).into();
        Ok(self.numbered(rows, StreamTimes { before, stream_times, arrived: Some(arrived) }, None))
    }

    /// Fails if the history gave only rejects, which is not the same as an empty history.
    pub fn end_backfill(&mut self) -> Result {
        let Some(backfill) = &mut self.backfill else { return Ok(()) };
        let rejected = self.meter.set_aside_counts().remove(&SetAside::Rejected);
        if let Some(tally) = rejected.filter(|_| backfill.cutover.is_empty() && !self.has_backfill_rows) {
            let reason = format!("every row of its history was rejected. The first: {}", tally.example);
            return Err(Error::of_source(&self.plan.name, connector::Error::Input(reason)).into());
        }
        (backfill.is_read, backfill.offset) = (true, None);
        self.clock.end_backfill(backfill.began);
        self.meter.set_backfill_link(None);
        self.meter.add_work(0);
        tracing::info!("`{}` has read its history, and goes on live", self.plan.name);
        Ok(())
    }

    fn remove_repeats(&mut self, rows: &mut DecodedRows) -> Result {
        let (Some(history), Some(time), Some(backfill)) =
            (&self.plan.history, self.plan.time, &mut self.backfill)
        else {
            return Ok(());
        };
        if backfill.cutover.is_empty() || self.clock.now() > backfill.began.saturating_add(CUTOVER_DURATION) {
            backfill.cutover = Default::default();
            return Ok(());
        }
        let (times, keys) = (rows.times(time).values(), key::encode(&rows.columns, &self.plan.key));
        let (since, compared) = (history.since(backfill.began), backfill::compared(&self.plan, rows));
        let judged = (0..rows.count).filter(|row| Some(times[*row]) >= since).filter_map(|row| {
            let key = Keys::of(keys.as_ref()).get(row);
            Some((row, backfill.cutover.repeat(key, times[row], || Values::of(&compared, row))?))
        });
        let (repeats, kinds): (Vec<usize>, Vec<Repeat>) = judged.unzip();
        self.meter.add_rows_in(repeats.len());
        for (kind, aside) in
            [(Repeat::ReadOutcome, SetAside::Repeated), (Repeat::Presumed, SetAside::Presumed)]
        {
            let own: Vec<_> = repeats.iter().zip(&kinds).filter(|(_, other)| **other == kind).collect();
            let example = || example::row(&self.plan.source.info().fields, &rows.columns, *own[0].0);
            self.meter.set_aside(aside, own.len(), None, example);
        }
        rows.remove(&repeats)
    }

    fn note_untimed(&self, rows: &DecodedRows, time: usize) {
        let times = rows.times(time);
        let first = || times.iter().position(|time| time.is_none()).unwrap_or_default();
        let example = || example::row(&self.plan.source.info().fields, &rows.columns, first());
        let count = self.plan.history.as_ref().map_or(0, |_| times.null_count());
        self.meter.set_aside(SetAside::Untimed, count, None, example);
    }

    /// Counts live rows that lack a field. The history's values would otherwise hide that the messages name it
    /// differently.
    fn note_lacking(&mut self, rows: &DecodedRows) {
        self.unseen.retain(|field| rows.columns[*field].null_count() == rows.count);
        if let Some(field) = self.unseen.first() {
            let fields = &self.plan.source.info().fields;
            let example =
                || format!("no `{}` in {}", fields[*field].name, example::row(fields, &rows.columns, 0));
            self.meter.set_aside(SetAside::Lacking, rows.count, None, example);
        }
    }

    fn numbered(
        &mut self,
        mut rows: DecodedRows,
        times: StreamTimes,
        trace: Option<Trace>,
    ) -> [Option<Batch>; 2] {
        rows.widen_to(&self.fields);
        let event_times = self.plan.time.map(|column| rows.times(column).values().clone());
        let (DecodedRows { columns, count, rejects, .. }, StreamTimes { before, stream_times, arrived }) =
            (rows, times);
        let first = self.sequence;
        self.sequence += (count + rejects.len()) as u64;
        let sequences = sequences_of(first, count, &rejects);
        let position_of_reject = |(earlier, reject): (usize, &Reject)| {
            let now = reject
                .rows_before
                .checked_sub(1)
                .filter(|row| *row < count)
                .map_or(before, |row| stream_times.time(row));
            (now, first + (reject.rows_before + earlier) as u64)
        };
        let (reject_times, reject_sequences) = rejects.iter().enumerate().map(position_of_reject).unzip();

        if let Some(trace) = trace {
            let start = Position { now: before, sequence: first }.unpack();
            trace(start..self.frontier().unpack(), rejects.first().map(|reject| reject.reason.clone()));
        }
        self.meter
            .set_progress(arrived, event_times.as_ref().and_then(|times| times.last().copied()).or(arrived));
        self.meter.add_rows_in(count + rejects.len());
        self.meter.add_rows_out(0, count);
        self.meter.set_aside(SetAside::Rejected, rejects.len(), None, || describe(&rejects[0]));
        let arrivals =
            arrived.map_or_else(|| stream_times.clone(), |arrived| Column::constant_time(arrived, count));
        let times = event_times.map_or_else(|| arrivals.clone(), |times| batch::times(times).into());
        let keys = key::encode(&columns, &self.plan.key);
        let rows = Batch::new(columns, times, stream_times, sequences)
            .with_column(Hidden::Arrival, arrivals)
            .with(Hidden::Key, keys);
        let rejects = (!rejects.is_empty()).then(|| rejects_batch(&rejects, reject_times, reject_sequences));
        [(count > 0).then_some(rows), rejects]
    }
}

/// Numbers `count` rows from `first`, leaving a number for each reject between them.
fn sequences_of(first: u64, count: usize, rejects: &[Reject]) -> Column {
    if rejects.is_empty() {
        return Column::counter(first, 1, count);
    }
    let mut sequences = Vec::with_capacity(count);
    for (earlier, rows_before) in rejects.iter().map(|reject| reject.rows_before).chain([count]).enumerate() {
        sequences.extend((sequences.len()..rows_before.min(count)).map(|row| first + (row + earlier) as u64));
    }
    batch::counters(sequences).into()
}

fn describe(Reject { origin, reason, .. }: &Reject) -> String {
    let line = origin.line.map(|line| format!(", line {line}")).unwrap_or_default();
    let prefix = if origin.place.is_empty() {
        String::new()
    } else {
        format!("{}{line}: ", excerpt(&origin.place, 200))
    };
    format!("{prefix}{}\n{}", excerpt(reason, 400), excerpt(&origin.text, 160))
}

fn rejects_batch(rejects: &[Reject], stream_times: Vec<i64>, sequences: Vec<u64>) -> Batch {
    let texts = |text: fn(&Reject) -> &String| {
        Arc::new(StringArray::from_iter_values(rejects.iter().map(text))) as ArrayRef
    };
    let lines: Int64Array = rejects.iter().map(|reject| reject.origin.line.map(u64::cast_signed)).collect();
    let columns = vec![
        texts(|it| &it.origin.place),
        Arc::new(lines),
        texts(|it| &it.origin.text),
        texts(|it| &it.reason),
    ];
    let stream_times = batch::times(stream_times);
    Batch::new(columns, stream_times.clone(), stream_times, batch::counters(sequences))
}
