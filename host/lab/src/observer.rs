//! A sink that hands a stream's rows, in order, to code in this process.

use std::fmt::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampNanosecondType};
use contextor::MemorySink;
use contextor_model::Field;
use contextor_model::connector::Position;
use contextor_model::plan::{Plan, StreamId};
use parking_lot::{Mutex, MutexGuard};

use crate::cell::Cell;

/// Stands between the values of a key of several fields.
pub const KEY_SEPARATOR: &str = ", ";

pub trait Observer: Send + 'static {
    fn observe_rows(&mut self, rows: &ObservedRows);
}

pub struct ObservedRows<'a> {
    table: &'a RecordBatch,
    fields: &'a [Field],
    key: &'a [Field],
    positions: &'a [Position],
}

impl ObservedRows<'_> {
    pub fn len(&self) -> usize {
        self.table.num_rows()
    }

    pub fn cell(&self, field: usize, row: usize) -> Cell<'_> {
        Cell::of(self.table.column(field), self.fields[field].kind, row)
    }

    pub fn times(&self) -> &[i64] {
        self.table.column(self.fields.len()).as_primitive::<TimestampNanosecondType>().values()
    }

    /// For each row, the index of the observed stream that it is from.
    pub fn inputs(&self) -> &[i64] {
        self.table.column(self.fields.len() + 1).as_primitive::<Int64Type>().values()
    }

    /// The number, from 0, of the source row that caused this row.
    pub fn row_number(&self, row: usize) -> i64 {
        self.positions[row].row.cast_signed()
    }

    /// Replaces `text` with the row's key.
    pub fn spell_key(&self, row: usize, text: &mut String) {
        text.clear();
        for (number, (field, column)) in
            self.key.iter().zip(&self.table.columns()[self.fields.len() + 2..]).enumerate()
        {
            let separator = if number == 0 { "" } else { KEY_SEPARATOR };
            write!(text, "{separator}{}", Cell::of(column, field.kind, row)).ok();
        }
    }
}

/// A handle on the observer, to read its results when the run is over.
pub struct Observed<T>(Arc<Mutex<T>>);

impl<T> Observed<T> {
    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

/// Adds a sink that gives the rows of these streams to `observer`. The streams must have the same fields.
pub fn observe<T: Observer>(plan: &mut Plan, streams: Vec<StreamId>, observer: T) -> Observed<T> {
    let (first, observer) = (&plan.streams[streams[0]], Arc::new(Mutex::new(observer)));
    let has_one_key = streams.iter().all(|stream| plan.streams[*stream].key == first.key);
    let (fields, key) = (first.fields().to_vec(), if has_one_key { first.key.clone() } else { Vec::new() });
    let observed = Observed(observer.clone());
    let mut sink = MemorySink::for_each("an observer", move |table, positions| {
        let positions: Vec<Position> = positions.collect();
        let seen = ObservedRows { table: &table, fields: &fields, key: &key, positions: &positions };
        observer.lock().observe_rows(&seen);
    });
    sink.info.takes_hidden_columns = true;
    plan.add_sink(format!("observer.{}", plan.parts.len()), streams, Arc::new(sink));
    observed
}
