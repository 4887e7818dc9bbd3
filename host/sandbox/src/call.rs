//! Lends the host's columns to a call. Numbers and text are copied once, straight into the plugin's memory.

use arrow_array::cast::AsArray;
use arrow_array::types::{ByteArrayType, Float64Type, Int64Type, TimestampNanosecondType};
use arrow_array::{Array, ArrayRef, GenericByteArray};
use arrow_buffer::{Buffer, ScalarBuffer};
use contextor_model::plugin::{Call, Layout, Setup};
use contextor_model::{Field, Kind};

use crate::contract::{algorithm, wire};

pub fn with_setup<T>(setup: &Setup, call: impl FnOnce(algorithm::Setup) -> T) -> T {
    let fields: Vec<_> = setup.inputs.iter().map(|input| wire_fields(&input.fields)).collect();
    let inputs = setup.inputs.iter().zip(&fields);
    let inputs: Vec<_> = inputs
        .map(|(input, fields)| algorithm::Input { name: &input.name, fields, time: input.time.as_deref() })
        .collect();
    call(algorithm::Setup {
        parameters: &setup.parameters.to_string(),
        inputs: &inputs,
        key: &wire_fields(&setup.key),
    })
}

fn wire_fields(fields: &[Field]) -> Vec<wire::Field<'_>> {
    let kind = |kind| match kind {
        Kind::Text => wire::Kind::Text,
        Kind::Int => wire::Kind::Int,
        Kind::Float => wire::Kind::Float,
        Kind::Bool => wire::Kind::Bool,
        Kind::Time => wire::Kind::Time,
        Kind::Bytes => wire::Kind::Bytes,
    };
    fields.iter().map(|field| wire::Field { name: &field.name, kind: kind(field.kind) }).collect()
}

pub fn with_batch<T>(batch: &Call, call: impl FnOnce(wire::Batch) -> T) -> T {
    let staged: Vec<Vec<StagedColumn>> = batch
        .tables
        .iter()
        .map(|table| table.columns.iter().map(|column| StagedColumn::new(column)).collect())
        .collect();
    let columns: Vec<Vec<_>> =
        staged.iter().map(|table| table.iter().map(StagedColumn::lend).collect()).collect();
    let tables = batch.tables.iter().zip(&columns);
    let tables: Vec<_> =
        tables.map(|(table, columns)| wire::TableParam { times: table.times, columns }).collect();
    let table_ranges: Vec<_>;
    let layout = match &batch.layout {
        Layout::Rows => wire::Layout::Rows,
        Layout::Mixed(inputs) => wire::Layout::Mixed(inputs),
        Layout::Windows { starts, ends, ranges } => {
            table_ranges = ranges.iter().map(|(firsts, ends)| wire::Ranges { firsts, ends }).collect();
            wire::Layout::Windows(wire::Windows { starts, ends, ranges: &table_ranges })
        }
    };
    call(wire::Batch { slots: batch.slots, tables: &tables, layout })
}

/// A column, with those parts converted that Arrow lays out differently from the contract.
struct StagedColumn<'a> {
    values: StagedValues<'a>,
    validity: Buffer,
}

enum StagedValues<'a> {
    Lent(wire::ValuesParam<'a>),
    Text(ScalarBuffer<u32>, &'a [u8]),
    Bytes(ScalarBuffer<u32>, &'a [u8]),
    Bool(Vec<u8>),
}

impl<'a> StagedColumn<'a> {
    fn new(column: &'a ArrayRef) -> Self {
        let values = if let Some(numbers) = column.as_primitive_opt::<Float64Type>() {
            StagedValues::Lent(wire::ValuesParam::Float(numbers.values()))
        } else if let Some(numbers) = column.as_primitive_opt::<Int64Type>() {
            StagedValues::Lent(wire::ValuesParam::Int(numbers.values()))
        } else if let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() {
            StagedValues::Lent(wire::ValuesParam::Time(times.values()))
        } else if let Some(flags) = column.as_boolean_opt() {
            StagedValues::Bool(flags.values().iter().map(u8::from).collect())
        } else if let Some(texts) = column.as_string_opt::<i32>() {
            let (offsets, bytes) = spans(texts);
            StagedValues::Text(offsets, bytes)
        } else {
            let (offsets, bytes) = spans(column.as_binary::<i32>());
            StagedValues::Bytes(offsets, bytes)
        };
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        StagedColumn { values, validity: nulls.map(|nulls| nulls.inner().sliced()).unwrap_or_default() }
    }

    fn lend(&self) -> wire::ColumnParam<'_> {
        let values = match &self.values {
            StagedValues::Lent(values) => values.clone(),
            StagedValues::Text(offsets, bytes) => {
                wire::ValuesParam::Text(wire::SpansParam { offsets, bytes })
            }
            StagedValues::Bytes(offsets, bytes) => {
                wire::ValuesParam::Bytes(wire::SpansParam { offsets, bytes })
            }
            StagedValues::Bool(flags) => wire::ValuesParam::Bool(flags),
        };
        wire::ColumnParam { values, validity: &self.validity }
    }
}

/// Returns the offsets from zero and only their bytes, since a sliced array shares bytes with rows that the plugin must
/// not see.
fn spans<T: ByteArrayType<Offset = i32>>(array: &GenericByteArray<T>) -> (ScalarBuffer<u32>, &[u8]) {
    let offsets = array.offsets();
    let (first, last) = (offsets[0], offsets[array.len()]);
    let from_zero = match first {
        0 => offsets.inner().inner().clone().into(),
        _ => offsets.iter().map(|offset| (offset - first) as u32).collect(),
    };
    (from_zero, &array.value_data()[first as usize..last as usize])
}
