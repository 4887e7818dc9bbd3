//! What an answer is gathered in, from one item to the next.

use std::mem::{replace, take};

use super::builder::permute;
use super::{Builder, Out};
use crate::contract::{NO_TIME, timers, wire};
use crate::{Error, Random, Setup};

#[derive(Default)]
pub struct Emissions {
    /// The item that caused each window. The causes of rows are with their table.
    window_causes: Vec<u32>,
    fired: Vec<i64>,
    tables: Vec<usize>,
    windowed: bool,
}

#[derive(Default)]
pub struct TableOut {
    pub rows: usize,
    /// The item that caused each row, and room for more. Each of the table's columns has room for one row beyond that.
    causes: Vec<u32>,
    pub times: Vec<i64>,
    ends: Vec<u32>,
    columns: Vec<usize>,
}

/// What only some plugins or some items touch.
pub struct Fittings {
    pub clock: i64,
    /// When the timer that is firing was due.
    pub firing: i64,
    /// These two for each slot.
    pub timers: Vec<i64>,
    pub generators: Vec<Random>,
    /// Past so many rows on the main output, the call ends after its item.
    pub most_rows: usize,
    /// That item is to come again.
    pub is_unfinished: bool,
    failures: Vec<wire::Failure>,
}

#[derive(Clone, Copy)]
pub struct Manner {
    pub carries: bool,
    /// It has no timers and emits only rows.
    pub is_simple: bool,
    /// The only table that has columns, or else no table's number. Its row leaves nothing half set behind.
    pub only_set_table: usize,
    /// Its main output is of rows, and no other output has columns.
    pub sets_only_main_rows: bool,
}

pub struct Collector {
    pub outputs: Vec<Emissions>,
    pub tables: Vec<TableOut>,
    pub columns: Vec<Builder>,
    pub fittings: Fittings,
    pub manner: Manner,
}

impl Fittings {
    #[cold]
    pub fn fail(&mut self, item: u32, error: Error) {
        self.failures.push(wire::Failure { item, message: error.0.message });
    }
}

impl TableOut {
    /// Completes a row, unless there is no room for it.
    #[inline(always)]
    pub fn try_complete_row(&mut self, item: u32) -> bool {
        let Some(cause) = self.causes.get_mut(self.rows) else { return false };
        (*cause, self.rows) = (item, self.rows + 1);
        true
    }

    #[inline(always)]
    pub fn complete_row(&mut self, item: u32, columns: &mut [Builder]) {
        while !self.try_complete_row(item) {
            self.make_room(2 * self.rows + 16, columns);
        }
    }

    /// Completes all of a call's rows at once.
    pub fn set_causes(&mut self, causes: Vec<u32>) {
        (self.rows, self.causes) = (causes.len(), causes);
    }

    /// Completes a row for each of `times`, with the values that the unfinished row has so far.
    pub fn complete_rows(&mut self, item: u32, times: &[i64], columns: &mut [Builder]) {
        let rows = self.rows..self.rows + times.len();
        if self.causes.len() < rows.end {
            self.make_room(rows.end.max(2 * self.rows), columns);
        }
        self.columns.iter().for_each(|column| columns[*column].repeat(rows.clone()));
        self.causes[rows.clone()].fill(item);
        self.times.resize(rows.start, NO_TIME);
        self.times.extend_from_slice(times);
        self.rows = rows.end;
    }

    /// Sorts the rows that are in no emitted window yet. Rows of equal time keep their order.
    pub fn sort_by_time(&mut self, columns: &mut [Builder]) {
        let first = self.ends.last().map_or(0, |end| *end as usize);
        let times = self.times.get_mut(first..self.rows).unwrap_or_default();
        if times.is_sorted() {
            return;
        }
        let mut order: Vec<u32> = (0..times.len() as u32).collect();
        order.sort_by_key(|row| times[*row as usize]);
        permute(times, &order);
        self.columns.iter().for_each(|column| columns[*column].permute(first, &order));
    }

    #[cold]
    fn make_room(&mut self, rows: usize, columns: &mut [Builder]) {
        self.causes.resize(rows, 0);
        self.columns.iter().for_each(|column| columns[*column].make_room(rows + 1));
    }

    /// Forgets all that was set after so many rows.
    pub fn truncate(&mut self, rows: usize, columns: &mut [Builder]) {
        self.columns.iter().for_each(|column| columns[*column].discard(rows..=self.rows));
        self.times.truncate(rows);
        self.rows = rows;
    }
}

impl Emissions {
    /// The item that caused each row or window.
    #[inline]
    pub fn causes<'a>(&'a self, tables: &'a [TableOut]) -> &'a [u32] {
        if self.windowed {
            return &self.window_causes;
        }
        let table = &tables[self.tables[0]];
        &table.causes[..table.rows]
    }

    pub fn has_window_of(&self, table: usize) -> bool {
        self.windowed && self.tables.contains(&table)
    }

    /// True if the output is one of rows, and has no window to close.
    #[inline(never)]
    pub fn note_timer_and_close_window(&mut self, tables: &mut [TableOut], firing: i64, item: u32) -> bool {
        if firing != NO_TIME {
            self.fired.resize(self.causes(tables).len(), NO_TIME);
            self.fired.push(firing);
        }
        if self.windowed {
            self.window_causes.push(item);
            for table in &self.tables {
                let table = &mut tables[*table];
                table.ends.push(table.rows as u32);
            }
        }
        !self.windowed
    }
}

/// What an item that has failed had emitted.
#[cold]
pub fn take_back(outputs: &mut [Emissions], tables: &mut [TableOut], columns: &mut [Builder], item: u32) {
    for output in outputs {
        let by_timer = |row: usize| output.fired.get(row).is_some_and(|due| *due != NO_TIME);
        let mut causes = output.causes(tables).iter().enumerate();
        let kept =
            causes.rposition(|(row, cause)| *cause != item || by_timer(row)).map_or(0, |last| last + 1);
        output.window_causes.truncate(kept);
        for table in &output.tables {
            match output.windowed {
                true => tables[*table].ends.truncate(kept),
                false => tables[*table].truncate(kept, columns),
            }
        }
    }
}

#[cold]
#[inline(never)]
pub fn discard_unemitted(outputs: &[Emissions], tables: &mut [TableOut], columns: &mut [Builder]) {
    for output in outputs {
        for table in &output.tables {
            let table = &mut tables[*table];
            let in_windows = table.ends.last().map_or(0, |end| *end as usize);
            table.truncate(if output.windowed { in_windows } else { table.rows }, columns);
        }
    }
}

impl Collector {
    pub fn new(setup: &Setup, column_orders: Vec<Vec<usize>>) -> Self {
        let mut outputs: Vec<_> = setup.outputs.iter().map(|_| Emissions::default()).collect();
        outputs[0].windowed = setup.windowed_output;
        for (index, table) in setup.tables.iter().enumerate() {
            outputs[table.output].tables.push(index);
        }
        let mut set_tables = (0..column_orders.len()).filter(|table| !column_orders[*table].is_empty());
        let only_set_table = set_tables.next().filter(|_| set_tables.next().is_none()).unwrap_or(usize::MAX);
        let sets_only_main_rows = !setup.windowed_output && column_orders.iter().skip(1).all(Vec::is_empty);
        let (timers, generators, failures) = Default::default();
        Collector {
            outputs,
            tables: column_orders
                .into_iter()
                .map(|columns| TableOut { columns, ..TableOut::default() })
                .collect(),
            columns: setup.columns.iter().map(|column| Builder::new(column.kind)).collect(),
            fittings: Fittings {
                clock: NO_TIME,
                firing: NO_TIME,
                timers,
                generators,
                most_rows: usize::MAX,
                is_unfinished: false,
                failures,
            },
            manner: Manner {
                carries: !setup.stands_alone,
                is_simple: !setup.timers && !setup.windowed_output,
                only_set_table,
                sets_only_main_rows,
            },
        }
    }

    #[inline]
    pub fn for_item(&mut self, item: usize, slot: u32) -> Out<'_> {
        let lists = (&mut self.outputs[..], &mut self.tables[..], &mut self.columns[..]);
        Out::new(lists, &mut self.fittings, self.manner, (item, slot))
    }

    /// How many rows or windows the main output has.
    pub fn emitted(&self) -> usize {
        self.outputs[0].causes(&self.tables).len()
    }

    pub fn begin_call(&mut self, items: usize) {
        self.tables.iter_mut().for_each(|table| table.make_room(items, &mut self.columns));
    }

    pub fn finish_call(&mut self, items: usize) -> timers::TimedAnswer {
        let (mut outputs, mut fired) = (Vec::new(), Vec::new());
        for output in &mut self.outputs {
            let mut causes = take(&mut output.window_causes);
            let (mut tables, mut ends) = (Vec::new(), Vec::new());
            for table in &output.tables {
                let table = &mut self.tables[*table];
                let rows = take(&mut table.rows);
                table.causes.truncate(rows);
                if !output.windowed {
                    causes = take(&mut table.causes);
                }
                let columns = table.columns.iter().map(|column| {
                    let column = &mut self.columns[*column];
                    replace(column, Builder::new(column.kind())).finish(rows)
                });
                tables
                    .push(wire::Table { times: padded(&mut table.times, rows), columns: columns.collect() });
                ends.extend(output.windowed.then(|| take(&mut table.ends)));
            }
            fired.push(padded(&mut output.fired, causes.len()));
            // With no early way out, it compares several at once.
            let strays = || causes.iter().zip(0..).fold(0, |strays, (cause, item)| strays | (cause ^ item));
            let one_each = causes.len() == items && strays() == 0;
            outputs.push(wire::Emitted { causes: (!one_each).then_some(causes), tables, ends });
        }
        let answer = wire::Answer { outputs, failures: take(&mut self.fittings.failures), postponed: 0 };
        timers::TimedAnswer { answer, fired, pending: Vec::new() }
    }
}

fn padded(times: &mut Vec<i64>, rows: usize) -> Vec<i64> {
    if !times.is_empty() {
        times.resize(rows, NO_TIME);
    }
    take(times)
}
