//! Gives decoded rows their time, key and stamp, and makes a stream of the rejects.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use contextor_model::connector::{Decoded, Reject, Trace};
use contextor_model::plan::SourcePlan;
use contextor_model::wording::excerpt;

use super::clock::{Arrival, Clock, too_far_ahead};
use crate::batch::{self, Batch, Hidden};
use crate::error::Flow;
use crate::meter::{Aside, Meter};
use crate::order::Stamp;
use crate::{example, key};

pub struct Stamper {
    pub plan: Arc<SourcePlan>,
    pub meter: Arc<Meter>,
    pub clock: Clock,
    first_sequence: u64,
    /// Of the next row or reject.
    sequence: u64,
}

impl Stamper {
    /// `place` is the source's among the plan's parts, and `count` says how many rows and rejects came before.
    pub fn new(plan: Arc<SourcePlan>, meter: Arc<Meter>, clock: Clock, place: usize, count: u64) -> Self {
        let first_sequence = Stamp::first_sequence(place);
        Stamper { plan, meter, clock, first_sequence, sequence: first_sequence + count }
    }

    pub fn count(&self) -> u64 {
        self.sequence - self.first_sequence
    }

    /// Takes off the rows and rejects that are among the source's first `count`.
    pub fn split_before(&self, rows: &mut [Option<Batch>; 2], count: u64) -> [Option<Batch>; 2] {
        rows.each_mut().map(|rest| {
            let all = rest.take()?;
            let leading = all.sequences().partition_point(|sequence| sequence - self.first_sequence < count);
            *rest = all.after(leading);
            (leading > 0).then(|| all.first(leading))
        })
    }

    pub fn through(&self) -> Stamp {
        Stamp { now: self.clock.now(), sequence: self.sequence }
    }

    /// The rows and the rejects.
    pub fn stamp(
        &mut self,
        decoded: Decoded,
        arrival: Arrival,
        trace: Option<Trace>,
    ) -> Flow<[Option<Batch>; 2]> {
        let (rows, rejects) = self.without_bad_times(decoded, arrival)?;
        let count = rows.num_rows();
        let arrived = self.clock.reach(arrival);
        let before = self.clock.now();
        let event_times =
            self.plan.time.map(|at| rows.column(at).as_primitive::<TimestampNanosecondType>().values());
        let nows = self.clock.read(count, event_times.map(|times| &times[..]));

        let first = self.sequence;
        self.sequence += (count + rejects.len()) as u64;
        let mut sequences = Vec::with_capacity(count);
        for (earlier, rows_before) in
            rejects.iter().map(|reject| reject.rows_before).chain([count]).enumerate()
        {
            sequences
                .extend((sequences.len()..rows_before.min(count)).map(|row| first + (row + earlier) as u64));
        }
        let stamp_of = |(earlier, reject): (usize, &Reject)| {
            let now = reject.rows_before.checked_sub(1).and_then(|row| nows.get(row)).unwrap_or(&before);
            (*now, first + (reject.rows_before + earlier) as u64)
        };
        let (reject_nows, reject_sequences) = rejects.iter().enumerate().map(stamp_of).unzip();

        if let Some(trace) = trace {
            let start = Stamp { now: before, sequence: first }.position();
            trace(start..self.through().position(), rejects.first().map(|reject| reject.reason.clone()));
        }
        self.meter.has_reached(arrived, event_times.and_then(|times| times.last().copied()).or(arrived));
        self.meter.took(count + rejects.len());
        self.meter.gave(0, count);
        self.meter.set_aside(Aside::Rejected, rejects.len(), None, || describe(&rejects[0]));
        if self.plan.drives_timers && arrival.is_far_before(self.clock.now()) {
            self.note_future_times(&rows, event_times.map_or(&[], |times| times), arrival);
        }
        let nows = batch::times(nows);
        let arrivals = arrived.map_or_else(|| nows.clone(), |arrived| batch::times(vec![arrived; count]));
        let times = event_times.map_or_else(|| arrivals.clone(), |times| batch::times(times.clone()));
        let keys = key::encode(rows.columns(), &self.plan.key);
        let rows = Batch::new(rows.columns().into(), times, nows, batch::counters(sequences))
            .with(Hidden::Arrival, arrivals)
            .with(Hidden::Key, keys);
        let rejects = (!rejects.is_empty()).then(|| rejects_batch(&rejects, reject_nows, reject_sequences));
        Ok([(count > 0).then_some(rows), rejects])
    }

    fn note_future_times(&self, rows: &RecordBatch, times: &[i64], arrival: Arrival) {
        let future: Vec<usize> = (0..times.len()).filter(|row| arrival.is_far_before(times[*row])).collect();
        let example = || example::row(self.plan.source.fields(), rows.columns(), future[0]);
        self.meter.set_aside(Aside::Future, future.len(), None, example);
    }

    fn without_bad_times(&self, decoded: Decoded, arrival: Arrival) -> Flow<(RecordBatch, Vec<Reject>)> {
        let Decoded { rows, mut rejects, locate } = decoded;
        let Some(position) = self.plan.time else { return Ok((rows, rejects)) };
        let times = rows.column(position).as_primitive::<TimestampNanosecondType>();
        let latest = arrival.latest_allowed(self.plan.max_ahead);
        if times.null_count() == 0
            && (latest == i64::MAX || times.values().iter().all(|time| *time <= latest))
        {
            return Ok((rows, rejects));
        }
        let is_good: BooleanArray =
            times.iter().map(|time| Some(time.is_some_and(|time| time <= latest))).collect();
        let bad: Vec<usize> = (0..rows.num_rows()).filter(|row| !is_good.value(*row)).collect();
        rejects.extend(bad.iter().zip(locate(&bad)).map(|(row, origin)| {
            let reason = match self.plan.max_ahead.filter(|_| times.is_valid(*row)) {
                Some(max_ahead) => too_far_ahead(times.value(*row), max_ahead),
                None => {
                    format!("`{}` is empty, so the row has no time", self.plan.source.fields()[position].name)
                }
            };
            Reject { rows_before: *row, origin, reason }
        }));
        rejects.sort_by_key(|reject| reject.rows_before);
        rejects
            .iter_mut()
            .for_each(|reject| reject.rows_before -= bad.partition_point(|row| *row < reject.rows_before));
        Ok((arrow_select::filter::filter_record_batch(&rows, &is_good)?, rejects))
    }
}

fn describe(Reject { origin, reason, .. }: &Reject) -> String {
    let line = origin.line.map(|line| format!(", line {line}")).unwrap_or_default();
    let place = if origin.place.is_empty() {
        String::new()
    } else {
        format!("{}{line}: ", excerpt(&origin.place, 200))
    };
    format!("{place}{}\n{}", excerpt(reason, 400), excerpt(&origin.text, 160))
}

fn rejects_batch(rejects: &[Reject], nows: Vec<i64>, sequences: Vec<u64>) -> Batch {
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
    let nows = batch::times(nows);
    Batch::new(columns, nows.clone(), nows, batch::counters(sequences))
}
