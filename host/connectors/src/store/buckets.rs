//! Checks the buckets that a store has aggregated, and holds back the newest, which are read as rows instead.

use std::collections::VecDeque;
use std::sync::Arc;

use contextor_formats::field::Rule;
use contextor_formats::field::time::TimeReader;
use contextor_model::Kind;
use contextor_model::connector::{Buckets, Chunk, bucket_fields};

use super::binding::ColumnBinding;
use super::{BucketQuery, Cell, Row};

pub struct BucketBuffer<'a> {
    buckets: &'a Buckets,
    /// Decodes rows that hold a null, the key, the aggregates and the time, in that order.
    binding: Arc<ColumnBinding>,
    kinds: Vec<Kind>,
    held: VecDeque<(i64, Row)>,
}

impl<'a> BucketBuffer<'a> {
    /// Also returns the query to send to the store. `time` is the index of the event time's rule.
    pub fn new(buckets: &'a Buckets, rows: &ColumnBinding, time: usize) -> (Self, BucketQuery) {
        let Buckets { width, phase, key, values, .. } = buckets;
        let mut binding = rows.clone();
        let time_cell = 1 + key.len() + 4 * values.len();
        for (index, (rule, cells)) in binding.rules.iter_mut().enumerate() {
            *cells = vec![key.iter().position(|it| *it == index).map_or(0, |at| 1 + at)];
            if index == time {
                (rule.time, *cells) = (TimeReader::default(), vec![time_cell]);
            }
        }
        let summaries = values.iter().flat_map(|value| bucket_fields(&rows.rules[*value].0.field()));
        binding
            .rules
            .extend(summaries.zip(1 + key.len()..).map(|(field, cell)| (Rule::plain(field), vec![cell])));

        let columns = |fields: &[usize]| fields.iter().map(|it| rows.columns[rows.rules[*it].1[0]]).collect();
        let summary =
            BucketQuery { width: *width, phase: *phase, key: columns(key), values: columns(values) };
        let kinds = values.iter().map(|value| rows.rules[*value].0.kind).collect();
        (BucketBuffer { buckets, binding: Arc::new(binding), kinds, held: VecDeque::new() }, summary)
    }

    /// Returns false if the bucket may misrepresent its rows, as when they hold a text or a NaN, or their sum overflows.
    pub fn add(&mut self, time: Option<i64>, mut bucket: Row) -> bool {
        let summaries = bucket.get(1 + self.buckets.key.len()..).unwrap_or_default();
        let is_exact =
            summaries.len() == 4 * self.kinds.len() && summaries.chunks(4).zip(&self.kinds).all(is_exact);
        let Some(time) = time.filter(|_| is_exact) else { return false };
        bucket[0] = Cell::Null;
        bucket.push(Cell::Time(time));
        self.held.push_back((time, bucket));
        true
    }

    /// Returns the buckets that are old enough, and the time at which they end.
    pub fn release(&mut self) -> Option<(Chunk, i64)> {
        let boundary = self.buckets.start_of(self.held.back()?.0.saturating_sub(self.buckets.tail));
        let count = self.held.partition_point(|(time, _)| *time < boundary);
        (count > 0)
            .then(|| (self.binding.chunk(self.held.drain(..count).map(|(_, row)| row).collect()), boundary))
    }
}

fn is_exact((summary, kind): (&[Cell], &Kind)) -> bool {
    let is_number = |cell: &Cell| match cell {
        Cell::Float(number) => number.is_finite() && *kind == Kind::Float,
        other => matches!(other, Cell::Int(_)),
    };
    match summary {
        [Cell::Null | Cell::Int(0), ..] => true,
        [Cell::Int(count), Cell::Int(_), Cell::Int(min), Cell::Int(max)] => {
            count.checked_mul(*min).and(count.checked_mul(*max)).is_some()
        }
        [Cell::Int(_), rest @ ..] => rest.iter().all(is_number),
        _ => false,
    }
}
