//! Encodes keys as bytes, and assigns them to key groups.
//!
//! A key of one text field is that text, or for null the byte 0xFF, which no UTF-8 contains. Any other key is its
//! fields' values as `cells` writes them. A key's group is the XXH3-64 of those bytes, modulo 128.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, StringArray};
use contextor_model::{Field, Kind};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::cells::{Decoder, Encoder};
use crate::error::Result;

pub const KEY_GROUPS: usize = 128;
const NULL_TEXT: &[u8] = &[0xff];

pub type Key = SmallVec<[u8; 16]>;

/// Returns the index of the task that owns the key. Each task owns a range of key groups.
pub fn task_of(key: &[u8], tasks: usize) -> usize {
    (xxh3_64(key) % KEY_GROUPS as u64) as usize * tasks / KEY_GROUPS
}

/// Returns the key's partition in a cluster. It uses other bits of the hash, so each partition fills all key groups.
pub fn partition_of(key: &[u8], partitions: usize) -> usize {
    (xxh3_64(key) >> 32) as usize % partitions
}

/// A batch's keys. In a batch without a key column, all rows have the empty key.
#[derive(Clone, Copy)]
pub struct Keys<'a> {
    offsets: &'a [i32],
    bytes: &'a [u8],
}

impl<'a> Keys<'a> {
    pub fn of(column: Option<&'a ArrayRef>) -> Self {
        let keys = column.map(|column| column.as_binary::<i32>());
        keys.map_or(Keys { offsets: &[], bytes: &[] }, |keys| Keys {
            offsets: keys.value_offsets(),
            bytes: keys.value_data(),
        })
    }

    #[inline]
    pub fn get(self, row: usize) -> &'a [u8] {
        match self.offsets.get(row..row + 2) {
            Some(span) => &self.bytes[span[0] as usize..span[1] as usize],
            None => &[],
        }
    }

    /// Returns the key's length, and a slice that starts with the key and may go on past it.
    #[inline(always)]
    pub fn get_with_rest(self, row: usize) -> (usize, &'a [u8]) {
        match self.offsets.get(row..row + 2) {
            Some(span) => ((span[1] - span[0]) as usize, &self.bytes[span[0] as usize..]),
            None => (0, &[0; 16]),
        }
    }
}

/// The key in each of a task's slots. Results that no row causes get their key from here.
#[derive(Default)]
pub struct SlotKeys(Vec<Key>);

impl SlotKeys {
    pub fn open(&mut self, opened: Vec<(u32, Key)>) {
        for (slot, key) in opened {
            self.0.resize(self.0.len().max(slot as usize + 1), Key::new());
            self.0[slot as usize] = key;
        }
    }

    pub fn get(&self, slot: u32) -> &[u8] {
        &self.0[slot as usize]
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

pub fn column_of<'a>(keys: impl Iterator<Item = &'a [u8]>) -> ArrayRef {
    Arc::new(BinaryArray::from_iter_values(keys))
}

/// Returns the keys made of the columns at `indices`, or None if there are no indices.
pub fn encode(columns: &[ArrayRef], indices: &[usize]) -> Option<ArrayRef> {
    let first = &columns[*indices.first()?];
    match (indices.len(), first.as_string_opt::<i32>()) {
        (1, Some(texts)) if texts.null_count() == 0 => Some(Arc::new(BinaryArray::from(texts.clone()))),
        (1, Some(texts)) => Some(column_of(texts.iter().map(|text| text.map_or(NULL_TEXT, str::as_bytes)))),
        _ => {
            let encoders: Vec<_> = indices.iter().map(|index| Encoder::new(&columns[*index])).collect();
            let (mut keys, mut key) = (BinaryBuilder::with_capacity(first.len(), 0), Vec::new());
            for row in 0..first.len() {
                key.clear();
                encoders.iter().for_each(|encoder| encoder.write(row, &mut key));
                keys.append_value(&key);
            }
            Some(Arc::new(keys.finish()))
        }
    }
}

/// Returns a column for each of the key's fields.
pub fn decode(keys: Keys, rows: usize, fields: &[Field]) -> Result<Vec<ArrayRef>> {
    let keys = (0..rows).map(|row| keys.get(row));
    if let [Field { kind: Kind::Text, .. }] = fields {
        return Ok(vec![Arc::new(keys.map(|key| str::from_utf8(key).ok()).collect::<StringArray>())]);
    }
    let mut decoders: Vec<_> = fields.iter().map(|field| Decoder::new(field.kind)).collect();
    for mut key in keys {
        decoders.iter_mut().for_each(|decoder| decoder.read(&mut key));
    }
    decoders.iter_mut().map(Decoder::finish).collect()
}

#[cfg(test)]
mod tests {
    use arrow_array::{BooleanArray, Float64Array, Int64Array};

    use super::*;

    #[test]
    fn keys_read_back() {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from(vec![Some("é"), None, Some("")])),
            Arc::new(Int64Array::from(vec![Some(-1), Some(7), None])),
            Arc::new(Float64Array::from(vec![None, Some(0.5), Some(-2.0)])),
            Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])),
        ];
        let fields = [Kind::Text, Kind::Int, Kind::Float, Kind::Bool].map(|kind| Field::new("", kind));
        for width in 1..=4 {
            let keys = encode(&columns, &[0, 1, 2, 3][..width]);
            assert_eq!(decode(Keys::of(keys.as_ref()), 3, &fields[..width]).unwrap(), columns[..width]);
        }
    }

    #[test]
    fn the_groups_are_those_of_xxh3() {
        // The published XXH3-64 of no bytes.
        assert_eq!(task_of(b"", KEY_GROUPS), (0x2d06_8005_38d3_94c2_u64 % 128) as usize);
    }
}
