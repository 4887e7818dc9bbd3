//! Loops over all the rows of a call, for the two commonest jobs: add one field, and choose rows.

use crate::driver::loops::{fetch, state_of};
use crate::input::InputTable;
use crate::output::{Builder, Collector};
use crate::{Added, Field, FieldType, Output, Row};

/// The rows of one call, with their keys' states. See [`RowPlugin::batch`](crate::RowPlugin::batch).
pub struct Batch<'a, S> {
    pub(crate) table: &'a InputTable,
    pub(crate) slots: &'a [u32],
    pub(crate) states: &'a mut [S],
    pub(crate) collector: &'a mut Collector,
    pub(crate) is_handled: &'a mut bool,
}

impl<S> Batch<'_, S> {
    /// Passes every row on, with `added` set to what `function` makes of the key's state and the row's `field`.
    /// Where `field` is null, `added` is null and `function` is not called.
    #[inline(always)]
    #[track_caller]
    pub fn map<'v, T: FieldType>(
        self,
        field: &Field<f64>,
        added: &Added<T>,
        function: impl Fn(&mut S, f64) -> T::Ref<'v>,
    ) {
        let Batch { table, slots, states, collector, is_handled } = self;
        let builder =
            collector.columns.get_mut(added.column).expect("a field to set needs `setup.add(name)`");
        builder.make_room(slots.len());
        let (values, mut first) = (table.numbers(field), 0);
        while first < slots.len() {
            let end = first + fetch(states, &slots[first..]);
            map_rows::<S, T>(states, builder, first, &slots[..end], &values[..end], &function);
            first = end;
        }
        collector.tables[0].set_causes((0..slots.len() as u32).collect());
        *is_handled = true;
    }

    /// Passes on the rows for which `passes` is true, and emits the others to `rest`.
    #[inline(always)]
    pub fn filter(self, rest: Output, passes: impl Fn(Row) -> bool) {
        let (table, rows) = (self.table.view(), self.slots.len());
        let (mut passed, mut others, mut count) = (vec![0; rows], vec![0; rows], 0);
        // Each row is written to both lists, so that there is no branch for the processor to guess.
        for row in 0..rows {
            (passed[count], others[row - count]) = (row as u32, row as u32);
            count += usize::from(passes(table.row(row)));
        }
        passed.truncate(count);
        others.truncate(rows - count);
        self.collector.tables[0].set_causes(passed);
        self.collector.tables[rest.table.0].set_causes(others);
        *self.is_handled = true;
    }
}

/// A function of its own for the reasons that `driver::loops` gives.
#[inline(never)]
fn map_rows<'v, S, T: FieldType>(
    states: &mut [S],
    builder: &mut Builder,
    first: usize,
    slots: &[u32],
    values: &[f64],
    function: &impl Fn(&mut S, f64) -> T::Ref<'v>,
) {
    for row in first..slots.len().min(values.len()) {
        if values[row].is_finite() {
            T::write(builder, row, function(state_of(states, slots[row]), values[row]));
        }
    }
}
