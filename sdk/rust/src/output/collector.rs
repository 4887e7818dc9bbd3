//! What an answer is gathered in, from one item to the next.

use std::mem::{replace, take};

use super::{Builder, Out};
use crate::contract::{NO_TIME, timers, wire};
use crate::{Error, Random, Setup};

#[derive(Default)]
pub struct Emissions {
    pub causes: Vec<u32>,
    fired: Vec<i64>,
    tables: Vec<usize>,
    windowed: bool,
}

#[derive(Default)]
pub struct TableOut {
    pub rows: usize,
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

impl Emissions {
    /// True if the output is one of rows, and has no window to close.
    #[inline(never)]
    pub fn note_timer_and_close_window(&mut self, tables: &mut [TableOut], firing: i64) -> bool {
        if firing != NO_TIME {
            self.fired.resize(self.causes.len(), NO_TIME);
            self.fired.push(firing);
        }
        for table in self.tables.iter().filter(|_| self.windowed) {
            let table = &mut tables[*table];
            table.ends.push(table.rows as u32);
        }
        !self.windowed
    }
}

/// What an item that has failed had emitted.
#[cold]
pub fn take_back(outputs: &mut [Emissions], tables: &mut [TableOut], item: u32) {
    for output in outputs {
        let by_timer = |row: usize| output.fired.get(row).is_some_and(|due| *due != NO_TIME);
        let mut kept = output.causes.len();
        while kept > 0 && output.causes[kept - 1] == item && !by_timer(kept - 1) {
            kept -= 1;
        }
        output.causes.truncate(kept);
        for table in &output.tables {
            tables[*table].ends.truncate(kept);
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
            table.rows = if output.windowed { in_windows } else { output.causes.len() };
            table.times.truncate(table.rows);
            for column in &table.columns {
                columns[*column].truncate(table.rows);
            }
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
        let (timers, generators, failures) = Default::default();
        Collector {
            outputs,
            tables: column_orders
                .into_iter()
                .map(|columns| TableOut { columns, ..TableOut::default() })
                .collect(),
            columns: setup.columns.iter().map(|column| Builder::new(column.kind, 0)).collect(),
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
            },
        }
    }

    #[inline]
    pub fn for_item(&mut self, item: usize, slot: u32) -> Out<'_> {
        let lists = (&mut self.outputs[..], &mut self.tables[..], &mut self.columns[..]);
        Out::new(lists, &mut self.fittings, self.manner, (item, slot))
    }

    pub fn begin_call(&mut self, items: usize) {
        self.outputs.iter_mut().for_each(|output| output.causes.reserve(items));
        for column in &mut self.columns {
            *column = Builder::new(column.kind(), items);
        }
    }

    pub fn finish_call(&mut self, items: usize) -> timers::TimedAnswer {
        let (mut outputs, mut fired) = (Vec::new(), Vec::new());
        for output in &mut self.outputs {
            let causes = take(&mut output.causes);
            let (mut tables, mut ends) = (Vec::new(), Vec::new());
            for table in &output.tables {
                let table = &mut self.tables[*table];
                let rows = take(&mut table.rows);
                let columns = table.columns.iter().map(|column| {
                    let column = &mut self.columns[*column];
                    replace(column, Builder::new(column.kind(), 0)).finish(rows)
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
