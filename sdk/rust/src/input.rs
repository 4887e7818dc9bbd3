//! Views of one call's columns.

use std::borrow::Cow;
use std::ops::Range;

use crate::contract::wire;
use crate::{Any, Field, FieldType, Kind, Time, Value};

/// Only the lists of its own kind are filled. One bounds check then stands in for a match on the kind, which
/// would be an indirect jump in WebAssembly.
#[doc(hidden)]
#[derive(Default)]
pub struct Column {
    pub(crate) ints: Vec<i64>,
    /// A null is NaN here, so `validity` need not be read.
    pub(crate) floats: Vec<f64>,
    pub(crate) flags: Vec<u8>,
    pub(crate) times: Vec<i64>,
    pub(crate) text: Option<String>,
    pub(crate) bytes: Option<Vec<u8>>,
    pub(crate) offsets: Vec<u32>,
    pub(crate) validity: Vec<u8>,
}

impl Column {
    #[inline(always)]
    pub(crate) fn get<T: FieldType>(&self, row: usize) -> Option<T::Ref<'_>> {
        let is_float = matches!(T::KIND, Some(Kind::Float)) && row < self.floats.len();
        if !is_float && is_null(&self.validity, row) { None } else { T::read(self, row) }
    }

    #[inline]
    pub(crate) fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }
}

#[inline(always)]
pub(crate) fn is_null(validity: &[u8], row: usize) -> bool {
    validity.get(row / 8).is_some_and(|bits| bits & (1 << (row % 8)) == 0)
}

impl From<wire::Column> for Column {
    fn from(wire::Column { values, validity }: wire::Column) -> Self {
        let empty = Column { validity, ..Column::default() };
        match values {
            wire::Values::Text(wire::Spans { offsets, bytes }) => Column {
                offsets,
                text: Some(String::from_utf8(bytes).expect("the host sends UTF-8")),
                ..empty
            },
            wire::Values::Int(ints) => Column { ints, ..empty },
            wire::Values::Float(mut floats) => {
                for (row, number) in floats.iter_mut().enumerate().take(8 * empty.validity.len()) {
                    *number = if is_null(&empty.validity, row) { f64::NAN } else { *number };
                }
                Column { floats, ..empty }
            }
            wire::Values::Bool(flags) => Column { flags, ..empty },
            wire::Values::Time(times) => Column { times, ..empty },
            wire::Values::Bytes(wire::Spans { offsets, bytes }) => {
                Column { offsets, bytes: Some(bytes), ..empty }
            }
        }
    }
}

pub(crate) struct InputTable {
    input: usize,
    times: Vec<i64>,
    columns: Vec<Column>,
}

/// A copy of where a table's parts are, which a loop can keep at hand.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    input: usize,
    times: &'a [i64],
    pub columns: &'a [Column],
}

impl InputTable {
    pub fn all_of(tables: Vec<wire::Table>) -> Vec<InputTable> {
        let convert = |(input, table): (usize, wire::Table)| InputTable {
            input,
            times: table.times,
            columns: table.columns.into_iter().map(Column::from).collect(),
        };
        tables.into_iter().enumerate().map(convert).collect()
    }

    pub fn view(&self) -> View<'_> {
        View { input: self.input, times: &self.times, columns: &self.columns }
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows { table: self.view(), range: 0..self.times.len() }
    }

    /// A null is a number that is not finite.
    pub fn numbers(&self, field: &Field<f64>) -> Cow<'_, [f64]> {
        match self.rows().float_slice(field) {
            Some(floats) => floats.into(),
            None => self.rows().column(field).map(|number| number.unwrap_or(f64::NAN)).collect(),
        }
    }
}

impl<'a> View<'a> {
    /// With the same columns, as the caller's own argument.
    #[inline(always)]
    pub fn through(self, columns: &'a [Column]) -> Self {
        View { columns, ..self }
    }

    #[inline(always)]
    fn column<T>(self, field: &Field<T>) -> Option<&'a Column> {
        (field.table == self.input).then(|| &self.columns[field.column])
    }

    #[inline(always)]
    pub fn row(self, index: usize) -> Row<'a> {
        Row { table: self, index }
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: View<'a>,
    index: usize,
}

impl<'a> Row<'a> {
    /// None if the value is null, or the field is another input's.
    #[inline(always)]
    pub fn get<T: FieldType>(&self, field: &Field<T>) -> Option<T::Ref<'a>> {
        self.table.column(field)?.get::<T>(self.index)
    }

    /// The values of some fields, to keep in state. See [`Out::restore`](crate::Out::restore).
    pub fn hold(&self, fields: &[Field<Any>]) -> Vec<Option<Value<'static>>> {
        fields.iter().map(|field| self.get(field).map(Value::into_owned)).collect()
    }

    /// Its event time, or else its arrival.
    #[inline]
    pub fn time(&self) -> Time {
        Time(self.table.times[self.index])
    }

    /// Which of [`Setup::inputs`](crate::Setup::inputs) it came from, if the plugin separates them.
    #[inline]
    pub fn input(&self) -> usize {
        self.table.input
    }

    /// Its place among the rows that [`RowPlugin::look_ahead`](crate::RowPlugin::look_ahead) last saw.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }
}

#[derive(Clone)]
pub struct Rows<'a> {
    table: View<'a>,
    range: Range<usize>,
}

impl<'a> Rows<'a> {
    /// A field's value in each row.
    #[inline]
    pub fn column<T: FieldType>(self, field: &Field<T>) -> impl Iterator<Item = Option<T::Ref<'a>>> {
        let column = self.table.column(field);
        self.range.map(move |row| column?.get::<T>(row))
    }

    /// A field's values, without the nulls.
    pub fn values<T: FieldType>(self, field: &Field<T>) -> impl Iterator<Item = T::Ref<'a>> {
        self.column(field).flatten()
    }

    /// A field's values as one slice, for a loop that handles several at once. None if any of them may be null.
    pub fn int_slice(&self, field: &Field<i64>) -> Option<&'a [i64]> {
        self.table.column(field).filter(|column| column.validity.is_empty())?.ints.get(self.range.clone())
    }

    /// Like [`Self::int_slice`], but a null is a number that is not finite. None unless the field is a float.
    pub fn float_slice(&self, field: &Field<f64>) -> Option<&'a [f64]> {
        self.table.column(field)?.floats.get(self.range.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    pub(crate) fn times(&self) -> &'a [i64] {
        &self.table.times[self.range.clone()]
    }

    /// None if the field is another input's.
    pub(crate) fn slice_of<T>(&self, field: &Field<T>) -> Option<(&'a Column, Range<usize>)> {
        Some((self.table.column(field)?, self.range.clone()))
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    #[inline]
    fn next(&mut self) -> Option<Row<'a>> {
        self.range.next().map(|index| self.table.row(index))
    }

    fn nth(&mut self, skipped: usize) -> Option<Row<'a>> {
        self.range.nth(skipped).map(|index| self.table.row(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.range.size_hint()
    }
}

impl DoubleEndedIterator for Rows<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.range.next_back().map(|index| self.table.row(index))
    }
}

impl ExactSizeIterator for Rows<'_> {}

/// One key's rows in one window: in order of time, or of arrival if the window counts rows.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub(crate) tables: &'a [InputTable],
    pub(crate) windows: &'a wire::Windows,
    pub(crate) index: usize,
}

impl<'a> Window<'a> {
    pub fn bounds(&self) -> Range<Time> {
        Time(self.windows.starts[self.index])..Time(self.windows.ends[self.index])
    }

    /// The rows of the first input, or of all if the plugin does not separate them.
    pub fn rows(&self) -> Rows<'a> {
        self.rows_of(0)
    }

    pub fn rows_of(&self, input: usize) -> Rows<'a> {
        let wire::Ranges { firsts, ends } = &self.windows.ranges[input];
        Rows {
            table: self.tables[input].view(),
            range: firsts[self.index] as usize..ends[self.index] as usize,
        }
    }
}
