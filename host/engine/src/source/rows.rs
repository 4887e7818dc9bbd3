//! A chunk's rows on their way to being stamped. Some are still taken out.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{Array, ArrayRef, BooleanArray, TimestampNanosecondArray, new_null_array};
use contextor_model::Field;
use contextor_model::connector::{Locate, Reject};
use contextor_model::plan::SourcePlan;

use super::clock::{Arrival, too_far_ahead};
use crate::error::Flow;

pub struct Rows {
    pub columns: Vec<ArrayRef>,
    pub count: usize,
    pub rejects: Vec<Reject>,
}

impl Rows {
    pub fn times(&self, position: usize) -> &TimestampNanosecondArray {
        self.columns[position].as_primitive::<TimestampNanosecondType>()
    }

    /// With nulls for the fields of buckets, where it has rows instead.
    pub fn widen_to(&mut self, fields: &[Field]) {
        let lacking = fields.iter().skip(self.columns.len());
        self.columns.extend(lacking.map(|field| new_null_array(&field.kind.data_type(), self.count)));
    }

    /// `gone` ascends.
    pub fn remove(&mut self, gone: &[usize]) -> Flow {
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
        self.count -= gone.len();
        Ok(())
    }

    pub fn fill_in_times(&mut self, position: usize, arrival: Arrival) {
        if self.times(position).null_count() > 0 {
            let filled = self.times(position).iter().map(|time| time.unwrap_or(arrival.as_time()));
            self.columns[position] = Arc::new(TimestampNanosecondArray::from_iter_values(filled));
        }
    }

    /// Before any row has been removed.
    pub fn reject_bad_times(&mut self, plan: &SourcePlan, arrival: Arrival, locate: Locate) -> Flow {
        let Some(position) = plan.time else { return Ok(()) };
        let (times, latest) = (self.times(position).clone(), arrival.latest_allowed(plan.max_ahead));
        if times.null_count() == 0
            && (latest == i64::MAX || times.values().iter().all(|time| *time <= latest))
        {
            return Ok(());
        }
        let bad: Vec<usize> =
            (0..self.count).filter(|row| times.is_null(*row) || times.value(*row) > latest).collect();
        self.rejects.extend(bad.iter().zip(locate(&bad)).map(|(row, origin)| {
            let reason = match plan.max_ahead.filter(|_| times.is_valid(*row)) {
                Some(max_ahead) => too_far_ahead(times.value(*row), max_ahead),
                None => format!("`{}` is empty, so the row has no time", plan.source.fields()[position].name),
            };
            Reject { rows_before: *row, origin, reason }
        }));
        self.rejects.sort_by_key(|reject| reject.rows_before);
        self.remove(&bad)
    }
}
