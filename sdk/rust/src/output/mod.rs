//! Collects what a plugin emits into the columns of one answer.

mod builder;

use std::mem::{replace, take};

pub use builder::Builder;

use crate::contract::{NO_TIME, NO_TIMER, timers, wire};
use crate::{Added, Any, Field, FieldType, Random, Result, Row, Setup, Stream, Table, Time, Value};

#[derive(Default)]
struct StreamOut {
    causes: Vec<u32>,
    fired: Vec<i64>,
    tables: Vec<usize>,
    windowed: bool,
}

#[derive(Default)]
struct TableOut {
    rows: usize,
    times: Vec<i64>,
    ends: Vec<u32>,
    columns: Vec<usize>,
}

/// Where a plugin's results go. Set fields, then emit; a field that is not set is null.
///
/// A function that neither emits nor skips emits once, provided that it set something or the output carries
/// the input's row.
pub struct Out {
    streams: Vec<StreamOut>,
    tables: Vec<TableOut>,
    columns: Vec<Builder>,
    failures: Vec<wire::Failure>,
    carries: bool,
    /// It has no timers and emits only rows.
    is_simple: bool,
    /// The only table that has columns, if there is one: its row leaves nothing half set behind.
    only_set_table: Option<usize>,
    item: u32,
    decided: bool,
    has_values: bool,
    pub(crate) slot: usize,
    pub(crate) clock: i64,
    /// When the timer that is firing was due.
    pub(crate) firing: i64,
    pub(crate) timers: Vec<i64>,
    pub(crate) generators: Vec<Random>,
}

impl Out {
    /// Takes a value or an `Option` of one.
    #[inline(always)]
    #[track_caller]
    pub fn set<'v, T: FieldType>(&mut self, field: &Added<T>, value: impl Into<Option<T::Ref<'v>>>) {
        let row = self.tables.get(field.table).expect("a field to set needs `setup.add(name)`").rows;
        let column = &mut self.columns[field.column];
        match value.into() {
            Some(value) => T::write(column, row, value),
            None => column.truncate(row),
        }
        self.has_values = true;
    }

    /// Sets each of `to` to the row's value in the same place of `from`.
    pub fn copy(&mut self, row: Row, from: &[Field<Any>], to: &[Added<Any>]) {
        for (field, added) in from.iter().zip(to) {
            self.set(added, row.get(field));
        }
    }

    /// Sets each of `to` to a value that [`Row::hold`] took.
    pub fn restore(&mut self, held: &[Option<Value>], to: &[Added<Any>]) {
        for (value, added) in held.iter().zip(to) {
            self.set(added, value.as_ref().map(Value::borrowed));
        }
    }

    /// Completes one row of the main output, or one window if its family is not `row`.
    #[inline(always)]
    pub fn emit(&mut self) {
        self.emit_to(Stream::default());
    }

    /// Emits a row with a time of its own, in place of its cause's. A window's results keep the window's.
    pub fn emit_at(&mut self, time: Time) {
        self.set_time(0, time);
        self.emit();
    }

    #[inline(always)]
    pub fn emit_to(&mut self, stream: Stream) {
        if self.is_simple || self.note_timer_and_close_window(stream) {
            self.tables[stream.table.0].rows += 1;
            self.has_values &= self.only_set_table != Some(stream.table.0);
        }
        self.streams[stream.output].causes.push(self.item);
        self.decided = true;
    }

    /// True if the stream is one of rows, and has no window to close.
    #[inline(never)]
    fn note_timer_and_close_window(&mut self, stream: Stream) -> bool {
        let out = &mut self.streams[stream.output];
        if self.firing != NO_TIME {
            out.fired.resize(out.causes.len(), NO_TIME);
            out.fired.push(self.firing);
        }
        for table in out.tables.iter().filter(|_| out.windowed) {
            let table = &mut self.tables[*table];
            table.ends.push(table.rows as u32);
        }
        !out.windowed
    }

    /// Completes one row of a table, in the window that is emitted next.
    pub fn push(&mut self, Table(table): Table, time: Time) {
        self.set_time(table, time);
        self.tables[table].rows += 1;
        self.has_values = true;
    }

    /// Emits nothing for this row or window.
    #[inline]
    pub fn skip(&mut self) {
        self.decided = true;
    }

    /// The stream's clock, on which timers run: the time of arrival if it is live, else the latest event
    /// time so far. See [`Setup::use_timers`].
    pub fn now(&self) -> Time {
        Time(self.clock)
    }

    /// Replaces the key's timer. It fires once the stream's clock has passed `due`.
    #[track_caller]
    pub fn set_timer(&mut self, due: Time) {
        // From within a timer, a later one: else it would fire for ever.
        let earliest = self.clock.saturating_add(i64::from(self.firing != NO_TIME));
        *self.timer() = due.0.max(earliest).max(NO_TIME + 1);
    }

    #[track_caller]
    pub fn clear_timer(&mut self) {
        *self.timer() = NO_TIMER;
    }

    #[track_caller]
    fn timer(&mut self) -> &mut i64 {
        self.timers.get_mut(self.slot).expect("timers need `setup.use_timers()`")
    }

    /// The key's random numbers. See [`Setup::use_random`].
    #[inline]
    #[track_caller]
    pub fn random(&mut self) -> &mut Random {
        self.generators.get_mut(self.slot).expect("random numbers need `setup.use_random(seed)`")
    }

    fn set_time(&mut self, table: usize, time: Time) {
        let table = &mut self.tables[table];
        table.times.resize(table.rows, NO_TIME);
        table.times.push(time.0);
    }
}

impl Out {
    pub(crate) fn new(setup: &Setup, column_orders: Vec<Vec<usize>>) -> Self {
        let mut streams: Vec<_> = setup.streams.iter().map(|_| StreamOut::default()).collect();
        streams[0].windowed = setup.windowed_output;
        for (index, table) in setup.tables.iter().enumerate() {
            streams[table.output].tables.push(index);
        }
        let mut set_tables = (0..column_orders.len()).filter(|table| !column_orders[*table].is_empty());
        let only_set_table = set_tables.next().filter(|_| set_tables.next().is_none());
        Out {
            streams,
            is_simple: !setup.timers && !setup.windowed_output,
            only_set_table,
            tables: column_orders
                .into_iter()
                .map(|columns| TableOut { columns, ..TableOut::default() })
                .collect(),
            columns: setup.columns.iter().map(|column| Builder::new(column.kind, 0)).collect(),
            failures: Vec::new(),
            carries: !setup.stands_alone,
            item: 0,
            decided: false,
            has_values: false,
            slot: 0,
            clock: NO_TIME,
            firing: NO_TIME,
            timers: Vec::new(),
            generators: Vec::new(),
        }
    }

    /// To the main output, in this call.
    #[inline(always)]
    pub(crate) fn rows_emitted(&self) -> usize {
        self.streams[0].causes.len()
    }

    pub(crate) fn begin_call(&mut self, items: usize) {
        self.streams.iter_mut().for_each(|stream| stream.causes.reserve(items));
        for column in &mut self.columns {
            *column = Builder::new(column.kind(), items);
        }
    }

    /// Runs the plugin's function for one item.
    #[inline(always)]
    pub(crate) fn handle(&mut self, item: usize, slot: u32, function: impl FnOnce(&mut Out) -> Result<()>) {
        (self.item, self.slot, self.decided) = (item as u32, slot as usize, false);
        match function(self) {
            Ok(()) if !self.decided && (self.carries || self.has_values) => self.emit(),
            Ok(()) => {}
            Err(error) => self.fail(error.0.message),
        }
        if self.has_values {
            self.discard_unemitted();
        }
    }

    /// Takes back what the item has emitted.
    #[cold]
    fn fail(&mut self, message: String) {
        for stream in &mut self.streams {
            let by_timer = |row: usize| stream.fired.get(row).is_some_and(|due| *due != NO_TIME);
            let mut kept = stream.causes.len();
            while kept > 0 && stream.causes[kept - 1] == self.item && !by_timer(kept - 1) {
                kept -= 1;
            }
            stream.causes.truncate(kept);
            for table in &stream.tables {
                self.tables[*table].ends.truncate(kept);
            }
        }
        self.discard_unemitted();
        self.failures.push(wire::Failure { item: self.item, message });
    }

    #[inline(never)]
    fn discard_unemitted(&mut self) {
        for stream in &self.streams {
            for table in &stream.tables {
                let table = &mut self.tables[*table];
                let in_windows = table.ends.last().map_or(0, |end| *end as usize);
                table.rows = if stream.windowed { in_windows } else { stream.causes.len() };
                table.times.truncate(table.rows);
                for column in &table.columns {
                    self.columns[*column].truncate(table.rows);
                }
            }
        }
        self.has_values = false;
    }

    pub(crate) fn finish_call(&mut self, items: usize) -> timers::TimedAnswer {
        let (mut outputs, mut fired) = (Vec::new(), Vec::new());
        for stream in &mut self.streams {
            let causes = take(&mut stream.causes);
            let (mut tables, mut ends) = (Vec::new(), Vec::new());
            for table in &stream.tables {
                let table = &mut self.tables[*table];
                let rows = take(&mut table.rows);
                let columns = table.columns.iter().map(|column| {
                    let column = &mut self.columns[*column];
                    replace(column, Builder::new(column.kind(), 0)).finish(rows)
                });
                tables
                    .push(wire::Table { times: padded(&mut table.times, rows), columns: columns.collect() });
                ends.extend(stream.windowed.then(|| take(&mut table.ends)));
            }
            fired.push(padded(&mut stream.fired, causes.len()));
            let one_each =
                causes.len() == items && causes.iter().zip(0..).all(|(cause, item)| *cause == item);
            outputs.push(wire::Emitted { causes: (!one_each).then_some(causes), tables, ends });
        }
        let answer = wire::Answer { outputs, failures: take(&mut self.failures), postponed: 0 };
        timers::TimedAnswer { answer, fired, pending: Vec::new() }
    }
}

fn padded(times: &mut Vec<i64>, rows: usize) -> Vec<i64> {
    if !times.is_empty() {
        times.resize(rows, NO_TIME);
    }
    take(times)
}
