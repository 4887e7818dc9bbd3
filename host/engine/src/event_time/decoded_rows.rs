//! A chunk's decoded rows before they get positions. Rows with bad event times are rejected here.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{Array, ArrayRef, BooleanArray, TimestampNanosecondArray, new_null_array};
use contextor_model::Field;
use contextor_model::connector::{AmbiguousTime, Decoded, Locate, Reject};
use contextor_model::plan::SourcePlan;
use contextor_model::time::{format_duration, timestamp};

use crate::data::Arrival;
use crate::error::Result;

pub struct DecodedRows {
    pub columns: Vec<ArrayRef>,
    pub count: usize,
    pub rejects: Vec<Reject>,
    pub ambiguous: Vec<AmbiguousTime>,
}

/// Which event times a source accepts.
#[derive(Clone)]
pub struct TimeRule {
    pub column: usize,
    pub name: String,
    pub max_ahead: Option<i64>,
    pub may_be_empty: bool,
}

impl TimeRule {
    pub fn of(plan: &SourcePlan) -> Option<Self> {
        let column = plan.time?;
        let name = plan.source.info().fields.get(column)?.name.clone();
        Some(TimeRule { column, name, max_ahead: plan.max_ahead, may_be_empty: false })
    }
}

impl DecodedRows {
    pub fn of(Decoded { rows, rejects, locate, ambiguous }: Decoded) -> (Self, Locate) {
        (DecodedRows { columns: rows.columns().into(), count: rows.num_rows(), rejects, ambiguous }, locate)
    }

    pub fn times(&self, column: usize) -> &TimestampNanosecondArray {
        self.columns[column].as_primitive::<TimestampNanosecondType>()
    }

    /// Adds null columns for the fields of buckets, if the chunk has plain rows instead.
    pub fn widen_to(&mut self, fields: &[Field]) {
        let lacking = fields.iter().skip(self.columns.len());
        self.columns.extend(lacking.map(|field| new_null_array(&field.kind.data_type(), self.count)));
    }

    /// Removes the rows at the indices `gone`, which must ascend.
    pub fn remove(&mut self, gone: &[usize]) -> Result {
        if gone.is_empty() {
            return Ok(());
        }
        let mut stays = vec![true; self.count];
        gone.iter().for_each(|row| stays[*row] = false);
        let stays = BooleanArray::from(stays);
        for column in &mut self.columns {
            *column = arrow_select::filter::filter(column, &stays)?;
        }
        for reject in &mut self.rejects {
            reject.rows_before -= gone.partition_point(|row| *row < reject.rows_before);
        }
        AmbiguousTime::renumber(&mut self.ambiguous, gone);
        self.count -= gone.len();
        Ok(())
    }

    pub fn fill_in_times(&mut self, column: usize, arrival: Arrival) {
        if self.times(column).null_count() > 0 {
            let filled = self.times(column).iter().map(|time| time.unwrap_or(arrival.as_time()));
            self.columns[column] = Arc::new(TimestampNanosecondArray::from_iter_values(filled));
        }
    }

    /// Must be called before any row is removed, since `locate` takes the original indices.
    pub fn reject_bad_times(&mut self, rule: &TimeRule, arrival: Arrival, locate: Locate) -> Result {
        let (times, latest) = (self.times(rule.column).clone(), arrival.latest_allowed(rule.max_ahead));
        if times.null_count() == 0
            && (latest == i64::MAX || times.values().iter().all(|time| *time <= latest))
        {
            return Ok(());
        }
        let is_bad =
            |row: &usize| if times.is_null(*row) { !rule.may_be_empty } else { times.value(*row) > latest };
        let bad: Vec<usize> = (0..self.count).filter(is_bad).collect();
        let rejects = bad.iter().zip(locate(&bad)).map(|(row, origin)| {
            let reason = match rule.max_ahead.filter(|_| times.is_valid(*row)) {
                Some(max_ahead) => too_far_ahead(times.value(*row), max_ahead),
                None => format!("`{}` is empty, so the row has no time", rule.name),
            };
            Reject { rows_before: *row, origin, reason }
        });
        self.reject(&bad, rejects.collect())
    }

    /// Replaces the rows at the indices `bad`, which must ascend, with `rejects`.
    pub fn reject(&mut self, bad: &[usize], rejects: Vec<Reject>) -> Result {
        self.rejects.extend(rejects);
        self.rejects.sort_by_key(|reject| reject.rows_before);
        self.remove(bad)
    }
}

fn too_far_ahead(time: i64, max_ahead: i64) -> String {
    format!(
        "bad time: {} is more than `max_ahead`, {}, past its arrival",
        timestamp(time),
        format_duration(max_ahead)
    )
}
