//! Merges inputs that keep their own fields. Each input gets columns of its own, which are null in the others' rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    BinaryType, ByteArrayType, Float64Type, Int64Type, TimestampNanosecondType, Utf8Type,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, GenericByteArray, PrimitiveArray, new_null_array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, bit_util};
use contextor_model::Kind;

use crate::data::{Batch, merge_streams};
use crate::error::Result;

/// The types of each input's fields.
pub struct SideBySide(pub Vec<Vec<Kind>>);

impl SideBySide {
    /// Takes the batches of each input, which must name their input in `Hidden::Input`.
    pub fn merge(&self, inputs: Vec<Vec<Batch>>) -> Result<Option<Batch>> {
        let inputs: Vec<Option<Batch>> = inputs.into_iter().map(merge_streams).collect::<Result<_>>()?;
        let with_rows =
            || inputs.iter().enumerate().filter_map(|(input, rows)| Some((input, rows.as_ref()?)));
        if with_rows().count() == 1 {
            return Ok(with_rows().next().map(|(input, rows)| self.alone(input, rows)));
        }
        let hidden = with_rows().map(|(_, rows)| rows.with_columns(Vec::<ArrayRef>::new()));
        let Some(merged) = merge_streams(hidden.collect())? else { return Ok(None) };
        let mut columns = Vec::new();
        for ((own, kinds), input) in inputs.iter().zip(&self.0).zip(0..) {
            let Some(own) = own else {
                columns.extend(null_columns(kinds, merged.len()));
                continue;
            };
            let places = Places::new(merged.inputs(), input);
            for (column, kind) in own.columns.iter().zip(kinds) {
                columns.push(places.scatter(column, *kind)?);
            }
        }
        Ok(Some(merged.with_columns(columns)))
    }

    /// Gives the rows of one input the columns of all.
    pub fn alone(&self, input: usize, rows: &Batch) -> Batch {
        let columns = self.0.iter().enumerate().flat_map(|(other, kinds)| match other == input {
            true => rows.columns.to_vec(),
            false => null_columns(kinds, rows.len()).collect(),
        });
        rows.with_columns(columns.collect::<Vec<_>>())
    }
}

fn null_columns(kinds: &[Kind], rows: usize) -> impl Iterator<Item = ArrayRef> {
    kinds.iter().map(move |kind| new_null_array(&kind.data_type(), rows))
}

/// Where one input's rows are among the merged rows. The merge has kept their order.
struct Places {
    /// The index of each of the input's rows.
    indices: Vec<u32>,
    /// For each merged row, and for their end, how many of the input's rows come before.
    before: Vec<u32>,
    /// The other inputs' rows.
    others: NullBuffer,
}

impl Places {
    fn new(inputs: &[u32], input: u32) -> Self {
        let (mut indices, mut before, mut count) = (vec![0; inputs.len()], vec![0; inputs.len() + 1], 0);
        for ((index, other), through) in (0..).zip(inputs).zip(&mut before[1..]) {
            indices[count as usize] = index;
            count += u32::from(*other == input);
            *through = count;
        }
        indices.truncate(count as usize);
        let others = BooleanBuffer::collect_bool(inputs.len(), |row| inputs[row] == input).into();
        Places { indices, before, others }
    }

    fn scatter(&self, column: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
        let nulls = Some(match column.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => self.bits(nulls.inner()).into(),
            None => self.others.clone(),
        });
        Ok(match kind {
            Kind::Int => self.numbers::<Int64Type>(column, nulls),
            Kind::Float => self.numbers::<Float64Type>(column, nulls),
            Kind::Time => self.numbers::<TimestampNanosecondType>(column, nulls),
            Kind::Bool => Arc::new(BooleanArray::new(self.bits(column.as_boolean().values()), nulls)),
            Kind::Text => self.spans::<Utf8Type>(column, nulls)?,
            Kind::Bytes => self.spans::<BinaryType>(column, nulls)?,
        })
    }

    fn bits(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        let mut scattered = vec![0_u8; self.others.len().div_ceil(8)];
        bits.set_indices().for_each(|row| bit_util::set_bit(&mut scattered, self.indices[row] as usize));
        BooleanBuffer::new(scattered.into(), 0, self.others.len())
    }

    fn numbers<T: ArrowPrimitiveType>(&self, column: &ArrayRef, nulls: Option<NullBuffer>) -> ArrayRef {
        let mut scattered = vec![T::Native::default(); self.others.len()];
        for (index, value) in self.indices.iter().zip(column.as_primitive::<T>().values()) {
            scattered[*index as usize] = *value;
        }
        Arc::new(PrimitiveArray::<T>::new(scattered.into(), nulls))
    }

    /// The bytes stay where they are, since the other inputs' rows have none.
    fn spans<T: ByteArrayType<Offset = i32>>(
        &self,
        column: &ArrayRef,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let spans = column.as_bytes::<T>();
        let offsets = spans.value_offsets();
        let (first, end) = (offsets[0], offsets[spans.len()]);
        let bytes = spans.values().slice_with_length(first as usize, (end - first) as usize);
        let offsets = self.before.iter().map(|rows| offsets[*rows as usize] - first).collect();
        Ok(Arc::new(GenericByteArray::<T>::try_new(OffsetBuffer::new(offsets), bytes, nulls)?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::data::cells::tests::{KINDS, column_of};
    use crate::data::{Hidden, batch};

    /// Each row is its stream time and the seed of its values.
    fn batch_of(input: usize, rows: &[(i64, Option<u8>)]) -> Batch {
        let (times, seeds): (Vec<i64>, Vec<Option<u8>>) = rows.iter().copied().unzip();
        let (columns, times) = (KINDS.map(|kind| column_of(kind, &seeds)).into(), batch::times(times));
        Batch::new(columns, times.clone(), times, batch::counters(vec![0; rows.len()]))
            .with(Hidden::Input, batch::indices(vec![input as u32; rows.len()]))
    }

    proptest! {
        #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_row_has_its_own_values_and_nulls_for_the_other_inputs(
            mut inputs in prop::collection::vec(prop::collection::vec((0..9_i64, any::<Option<u8>>()), 0..14), 2..4),
            batch_rows in 1..14_usize,
        ) {
            inputs.iter_mut().for_each(|rows| rows.sort_by_key(|(time, _)| *time));
            let batches = inputs.iter().enumerate().map(|(input, rows)| batch_of(input, rows).split(batch_rows).collect());
            let merged = SideBySide(vec![KINDS.into(); inputs.len()]).merge(batches.collect()).ok().unwrap();

            let mut rows: Vec<_> =
                (0..).zip(&inputs).flat_map(|(input, rows)| rows.iter().map(move |(time, seed)| (*time, input, *seed))).collect();
            rows.sort_by_key(|(time, ..)| *time);
            let columns = (0..inputs.len() as u32).flat_map(|input| {
                let seeds: Vec<_> = rows.iter().map(|(_, own, seed)| seed.filter(|_| *own == input)).collect();
                KINDS.map(|kind| column_of(kind, &seeds))
            });
            let expected = (!rows.is_empty()).then(|| (columns.collect(), rows.iter().map(|row| row.1).collect()));
            prop_assert_eq!(merged.map(|it| (it.columns.to_vec(), it.inputs().to_vec())), expected);
        }
    }
}
