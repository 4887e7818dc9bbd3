//! A call to a plugin that owns its data, so that it can be repeated or sent in slices.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
use contextor_model::plugin::{Answer, Call, CallTable, Fault, Finished, Instance, Layout, Operation, Steps};

pub enum PluginRequest {
    Execute(Items),
    /// The items, with the stream clock and the arrival of each.
    Timed(Items, Vec<i64>, Vec<i64>),
    /// The slots, with the stream clock of each.
    Wake(Vec<u32>, Vec<i64>),
    Fold(Items, Steps, FinishedWindows),
}

#[derive(Clone)]
pub struct Items {
    pub slots: ScalarBuffer<u32>,
    tables: Vec<OwnedTable>,
    layout: OwnedLayout,
}

#[derive(Clone)]
struct OwnedTable {
    times: ScalarBuffer<i64>,
    columns: Vec<ArrayRef>,
}

/// An owned [`Layout`].
#[derive(Clone)]
enum OwnedLayout {
    Rows,
    Mixed(ScalarBuffer<u32>),
    Windows { starts: Vec<i64>, ends: Vec<i64>, ranges: Vec<(Vec<u32>, Vec<u32>)> },
}

/// An owned [`Finished`].
#[derive(Default)]
pub struct FinishedWindows {
    pub slots: Vec<u32>,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
}

impl FinishedWindows {
    pub fn push_from(&mut self, other: &FinishedWindows, index: u32) -> u32 {
        self.slots.push(other.slots[index as usize]);
        self.starts.push(other.starts[index as usize]);
        self.ends.push(other.ends[index as usize]);
        self.slots.len() as u32 - 1
    }
}

impl OwnedTable {
    fn slice(&self, rows: Range<usize>) -> OwnedTable {
        let columns = self.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect();
        OwnedTable { times: self.times.slice(rows.start, rows.len()), columns }
    }
}

impl Items {
    /// Shares the buffers of a batch of rows. `tables` has the columns of each table, and `inputs` each row's table.
    pub fn of_rows(
        slots: ScalarBuffer<u32>,
        times: ScalarBuffer<i64>,
        tables: impl Iterator<Item = Vec<ArrayRef>>,
        inputs: Option<ScalarBuffer<u32>>,
    ) -> Self {
        let tables = tables.map(|columns| OwnedTable { times: times.clone(), columns }).collect();
        Items { slots, tables, layout: inputs.map_or(OwnedLayout::Rows, OwnedLayout::Mixed) }
    }

    /// `tables` has the times and the columns of each table.
    pub fn of_windows(
        slots: ScalarBuffer<u32>,
        tables: impl Iterator<Item = (ScalarBuffer<i64>, Vec<ArrayRef>)>,
        [starts, ends]: [&[i64]; 2],
        ranges: Vec<(Vec<u32>, Vec<u32>)>,
    ) -> Self {
        let tables = tables.map(|(times, columns)| OwnedTable { times, columns }).collect();
        Items {
            slots,
            tables,
            layout: OwnedLayout::Windows { starts: starts.into(), ends: ends.into(), ranges },
        }
    }

    fn call(&self) -> Call<'_> {
        let tables =
            self.tables.iter().map(|it| CallTable { times: &it.times, columns: it.columns.iter().collect() });
        let layout = match &self.layout {
            OwnedLayout::Rows => Layout::Rows,
            OwnedLayout::Mixed(inputs) => Layout::Mixed(inputs),
            OwnedLayout::Windows { starts, ends, ranges } => Layout::Windows {
                starts,
                ends,
                ranges: ranges.iter().map(|(firsts, ends)| (&firsts[..], &ends[..])).collect(),
            },
        };
        Call { slots: &self.slots, tables: tables.collect(), layout }
    }

    fn slice(&self, items: Range<usize>) -> Items {
        let rows = || self.tables.iter().map(|table| table.slice(items.clone())).collect();
        let (tables, layout) = match &self.layout {
            OwnedLayout::Rows => (rows(), OwnedLayout::Rows),
            OwnedLayout::Mixed(inputs) => {
                (rows(), OwnedLayout::Mixed(inputs.slice(items.start, items.len())))
            }
            OwnedLayout::Windows { starts, ends, ranges } => {
                let covered = |(table, (firsts, ends)): (&OwnedTable, &(Vec<u32>, Vec<u32>))| {
                    let (firsts, ends) = (&firsts[items.clone()], &ends[items.clone()]);
                    let (first, end) =
                        (firsts.iter().min().map_or(0, |it| *it), ends.iter().max().map_or(0, |it| *it));
                    let moved = |rows: &[u32]| rows.iter().map(|row| row - first).collect();
                    (table.slice(first as usize..end as usize), (moved(firsts), moved(ends)))
                };
                let (tables, ranges) = self.tables.iter().zip(ranges).map(covered).unzip();
                let (starts, ends) = (starts[items.clone()].into(), ends[items.clone()].into());
                (tables, OwnedLayout::Windows { starts, ends, ranges })
            }
        };
        Items { slots: self.slots.slice(items.start, items.len()), tables, layout }
    }

    /// Returns about how much memory the items take.
    fn bytes(&self) -> usize {
        let columns = self.tables.iter().flat_map(|table| &table.columns);
        let times = self.tables.iter().map(|table| table.times.inner().capacity());
        self.slots.inner().capacity()
            + times.chain(columns.map(|column| column.get_array_memory_size())).sum::<usize>()
    }
}

impl PluginRequest {
    /// Returns the count of units that the request can be sliced into: its items, or the steps of a fold.
    pub fn len(&self) -> usize {
        if let PluginRequest::Fold(_, steps, _) = self { steps.handles.len() } else { self.items() }
    }

    /// Returns the count of items that the answer refers to. For a fold, those are the finished windows.
    pub fn items(&self) -> usize {
        match self {
            PluginRequest::Execute(items) | PluginRequest::Timed(items, ..) => items.slots.len(),
            PluginRequest::Wake(slots, _) => slots.len(),
            PluginRequest::Fold(.., windows) => windows.slots.len(),
        }
    }

    /// Returns the lists of the slots whose state the request may change.
    pub fn slots(&self) -> [&[u32]; 2] {
        match self {
            PluginRequest::Execute(items) | PluginRequest::Timed(items, ..) => [&items.slots, &[]],
            PluginRequest::Wake(slots, _) => [slots, &[]],
            PluginRequest::Fold(rows, _, windows) => [&rows.slots, &windows.slots],
        }
    }

    pub fn can_be_postponed(&self) -> bool {
        let is_of_rows = |items: &Items| !matches!(items.layout, OwnedLayout::Windows { .. });
        matches!(self, PluginRequest::Execute(items) | PluginRequest::Timed(items, ..) if is_of_rows(items))
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                PluginRequest::Execute(items) => items.bytes(),
                PluginRequest::Timed(items, clocks, _) => items.bytes() + 16 * clocks.len(),
                PluginRequest::Wake(slots, _) => 12 * slots.len(),
                PluginRequest::Fold(rows, steps, windows) => {
                    rows.bytes() + 9 * steps.handles.len() + 20 * windows.slots.len()
                }
            }
    }

    pub fn slice(&self, slice: Range<usize>) -> PluginRequest {
        match self {
            PluginRequest::Execute(items) => PluginRequest::Execute(items.slice(slice)),
            PluginRequest::Timed(items, clocks, arrivals) => PluginRequest::Timed(
                items.slice(slice.clone()),
                clocks[slice.clone()].into(),
                arrivals[slice].into(),
            ),
            PluginRequest::Wake(slots, clocks) => {
                PluginRequest::Wake(slots[slice.clone()].into(), clocks[slice].into())
            }
            PluginRequest::Fold(rows, steps, windows) => {
                let steps = || steps.iter().skip(slice.start).take(slice.len());
                let added = || {
                    steps()
                        .filter(|step| matches!(step.0, Operation::Add | Operation::Append))
                        .map(|(.., row)| row)
                };
                let (first, end) = (added().min().unwrap_or(0), added().max().map_or(0, |last| last + 1));
                let (mut own_steps, mut own_windows) = (Steps::default(), FinishedWindows::default());
                for (operation, handle, operand) in steps() {
                    let operand = match operation {
                        Operation::Add | Operation::Append => operand - first,
                        Operation::Finish | Operation::Report => own_windows.push_from(windows, operand),
                        _ => operand,
                    };
                    own_steps.push(operation, handle, operand);
                }
                PluginRequest::Fold(rows.slice(first as usize..end as usize), own_steps, own_windows)
            }
        }
    }

    pub fn send(&self, instance: &mut dyn Instance) -> Result<Answer, Fault> {
        match self {
            PluginRequest::Execute(items) => instance.execute(&items.call()),
            PluginRequest::Timed(items, clocks, arrivals) => {
                instance.execute_timed(&items.call(), clocks, arrivals)
            }
            PluginRequest::Wake(slots, clocks) => instance.wake(slots, clocks),
            PluginRequest::Fold(rows, steps, FinishedWindows { slots, starts, ends }) => {
                instance.fold(&rows.call(), steps, &Finished { slots, starts, ends })
            }
        }
    }
}
