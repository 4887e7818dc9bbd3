//! Collects what a plugin emits into the columns of one answer.

mod builder;
mod collector;

pub use builder::Builder;
pub use collector::{Collector, Emissions, Fittings, Manner, TableOut};

use crate::contract::{NO_TIME, NO_TIMER};
use crate::{Added, Any, Field, FieldType, Output, Random, Result, Row, Rows, Table, Time, Value};

/// Where a plugin's results go. Set fields, then emit; a field that is not set is null.
///
/// A function that neither emits nor skips emits once, provided that it set something or the output carries
/// the input's row.
pub struct Out<'a> {
    // It is made anew for each item, of parts that cannot overlap, and no call that is not inlined takes it whole.
    // The compiler can then keep it in registers, which halves the cost of a simple plugin.
    outputs: &'a mut [Emissions],
    tables: &'a mut [TableOut],
    columns: &'a mut [Builder],
    pub(crate) fittings: &'a mut Fittings,
    manner: Manner,
    item: u32,
    pub(crate) slot: usize,
    pub(crate) decided: bool,
    pub(crate) has_values: bool,
}

impl Out<'_> {
    /// Takes a value or an `Option` of one.
    #[inline(always)]
    #[track_caller]
    pub fn set<'v, T: FieldType>(&mut self, field: &Added<T>, value: impl Into<Option<T::Ref<'v>>>) {
        let row = self.tables.get(field.table).expect("a field to set needs `setup.add(name)`").rows;
        let column = &mut self.columns[field.column];
        match value.into() {
            Some(value) => T::write(column, row, value),
            None => column.set_null(row),
        }
        self.has_values = true;
    }

    /// Sets each of `to` to the row's value in the same place of `from`.
    #[inline]
    pub fn copy(&mut self, row: Row, from: &[Field<Any>], to: &[Added<Any>]) {
        for (field, added) in from.iter().zip(to) {
            self.set(added, row.get(field));
        }
    }

    /// Completes a row of `table` for each of `rows`, with that row's time. It is like [`Self::copy`] and then
    /// [`Self::push`] or [`Self::emit_at`] for each row, but it copies whole columns. Other fields that are set get
    /// their value in all these rows.
    pub fn copy_rows(&mut self, Table(table): Table, rows: Rows, from: &[Field<Any>], to: &[Added<Any>]) {
        let first = self.tables[table].rows;
        if rows.is_empty() {
            return self.tables[table].truncate(first, self.columns);
        }
        self.tables[table].complete_rows(self.item, rows.times(), self.columns);
        for (field, added) in from.iter().zip(to) {
            assert!(added.table == table, "`{}` is not a field of the table that is copied to", added.name);
            match rows.slice_of(field) {
                Some((column, range)) => self.columns[added.column].copy(first, column, range),
                None => self.columns[added.column].discard(first..=first + rows.len()),
            }
        }
        match self.outputs[0].has_window_of(table) {
            true => self.has_values = true,
            false => self.decided = true,
        }
    }

    /// Sorts a table's rows by time, in the window that is emitted next. Rows of equal time keep their order.
    pub fn sort_by_time(&mut self, Table(table): Table) {
        assert!(self.outputs[0].has_window_of(table), "only the rows of a window can be sorted");
        self.tables[table].sort_by_time(self.columns);
    }

    /// Sets each of `to` to a value that [`Row::hold`] took.
    #[inline]
    pub fn restore(&mut self, held: &[Option<Value>], to: &[Added<Any>]) {
        for (value, added) in held.iter().zip(to) {
            self.set(added, value.as_ref().map(Value::borrowed));
        }
    }

    /// Completes one row of the main output, or one window if its family is not `row`.
    #[inline(always)]
    pub fn emit(&mut self) {
        self.emit_to(Output::default());
    }

    /// Emits a row with a time of its own, in place of its cause's. A window's results keep the window's,
    /// unless the plugin has `#[params(keeps_times)]`.
    #[inline]
    pub fn emit_at(&mut self, time: Time) {
        self.set_time(0, time);
        self.emit();
    }

    #[inline(always)]
    pub fn emit_to(&mut self, output: Output) {
        let Manner { is_simple, only_set_table, .. } = self.manner;
        let out = &mut self.outputs[output.output];
        if is_simple || out.note_timer_and_close_window(self.tables, self.fittings.firing, self.item) {
            self.tables[output.table.0].complete_row(self.item, self.columns);
            self.has_values &= only_set_table != output.table.0;
        }
        self.decided = true;
    }

    /// Completes one row of a table, in the window that is emitted next.
    #[inline]
    pub fn push(&mut self, Table(table): Table, time: Time) {
        self.set_time(table, time);
        self.tables[table].complete_row(self.item, self.columns);
        self.has_values = true;
    }

    /// For a plugin that may make very many rows of one. If this is true, the answer is long enough: note in the state
    /// how far it has come, and return. [`RowPlugin::row`](crate::RowPlugin::row) then gets the same row again.
    #[inline]
    pub fn pause_if_full(&mut self) -> bool {
        let causes = self.outputs[0].causes(self.tables);
        let is_full = causes.len() > self.fittings.most_rows && self.fittings.firing == NO_TIME;
        self.fittings.is_unfinished = is_full && causes.last() == Some(&self.item);
        self.fittings.is_unfinished
    }

    /// Emits nothing for this row or window.
    #[inline]
    pub fn skip(&mut self) {
        self.decided = true;
    }

    /// The stream's clock, on which timers run: the time of arrival if it is live, else the latest event
    /// time so far. See [`Setup::use_timers`](crate::Setup::use_timers).
    #[inline]
    pub fn now(&self) -> Time {
        Time(self.fittings.clock)
    }

    /// False for a plugin with `#[params(live_timers)]` on a stream that is not live, where no timer fires.
    #[inline]
    pub fn has_timers(&self) -> bool {
        self.fittings.clock != NO_TIME
    }

    /// Replaces the key's timer. It fires once the stream's clock has passed `due`.
    #[inline]
    #[track_caller]
    pub fn set_timer(&mut self, due: Time) {
        // From within a timer, a later one: else it would fire for ever.
        let earliest = self.fittings.clock.saturating_add(i64::from(self.fittings.firing != NO_TIME));
        *self.timer() = due.0.max(earliest).max(NO_TIME + 1);
    }

    #[inline]
    #[track_caller]
    pub fn clear_timer(&mut self) {
        *self.timer() = NO_TIMER;
    }

    #[inline]
    #[track_caller]
    fn timer(&mut self) -> &mut i64 {
        self.fittings.timers.get_mut(self.slot).expect("timers need `setup.use_timers()`")
    }

    /// The key's random numbers. See [`Setup::use_random`](crate::Setup::use_random).
    #[inline]
    #[track_caller]
    pub fn random(&mut self) -> &mut Random {
        self.fittings.generators.get_mut(self.slot).expect("random numbers need `setup.use_random(seed)`")
    }

    #[inline]
    fn set_time(&mut self, table: usize, time: Time) {
        let table = &mut self.tables[table];
        if table.times.len() != table.rows {
            table.times.resize(table.rows, NO_TIME);
        }
        table.times.push(time.0);
    }
}

impl<'a> Out<'a> {
    #[inline(always)]
    pub(crate) fn new(
        (outputs, tables, columns): (&'a mut [Emissions], &'a mut [TableOut], &'a mut [Builder]),
        fittings: &'a mut Fittings,
        manner: Manner,
        (item, slot): (usize, u32),
    ) -> Self {
        let (item, slot) = (item as u32, slot as usize);
        Out { outputs, tables, columns, fittings, manner, item, slot, decided: false, has_values: false }
    }

    /// Runs the plugin's function for its item.
    #[inline(always)]
    pub(crate) fn handle(mut self, function: impl FnOnce(&mut Out) -> Result<()>) {
        let result = function(&mut self);
        self.end_item(result);
    }

    /// Ends an item that has neither emitted nor skipped, if that takes no call. No timer may be firing.
    #[inline(always)]
    pub(crate) fn try_end_undecided(&mut self) -> bool {
        let emits = self.has_values || self.manner.carries;
        !emits || self.manner.sets_only_main_rows && self.tables[0].try_complete_row(self.item)
    }

    #[inline(always)]
    pub(crate) fn end_item(mut self, result: Result<()>) {
        match result {
            Ok(()) if !self.decided && (self.manner.carries || self.has_values) => self.emit(),
            Ok(()) => {}
            Err(error) => {
                collector::take_back(self.outputs, self.tables, self.columns, self.item);
                self.fittings.fail(self.item, error);
                self.has_values = true;
            }
        }
        if self.has_values {
            collector::discard_unemitted(self.outputs, self.tables, self.columns);
        }
    }
}
