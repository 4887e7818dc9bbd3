//! Converts between columns and the rows that panes keep. Both ways take a column of many rows at a time.
//!
//! A row is encoded as its length, the index of its table, its time, and then its cells. Checkpoints hold these bytes.

use std::mem::take;
use std::ops::Range;

use arrow_array::ArrayRef;
use contextor_model::Kind;

use crate::data::cells::SHORT;
use crate::data::{Decoder, Encoder, split_off};
use crate::error::Result;

/// So many rows stay in the processor's cache from one column to the next.
const ROWS_AT_ONCE: usize = 128;
const TABLE_AT: usize = 4;
const TIME_AT: usize = 6;
const CELLS_AT: usize = 14;
/// The bytes of an encoded row that do not reach the plugin.
pub const OVERHEAD_BYTES: usize = TIME_AT;
/// The most memory that a buffer keeps after it has held long rows.
const KEPT_BYTES: usize = 64 << 10;

/// Encodes the rows of one batch. It is fast if they are asked for in their order.
#[derive(Default)]
pub struct RowEncoder {
    /// The columns of each table.
    tables: Vec<Vec<Encoder>>,
    /// The table of each row of the batch.
    table_of: Vec<u16>,
    /// The rows that are in `bytes`, and where each of them is. There are gaps between them.
    encoded: Range<usize>,
    spans: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

impl RowEncoder {
    /// `inputs` has the input of each row, and may be empty if there is one table.
    pub fn begin(&mut self, tables: Vec<Vec<Encoder>>, inputs: &[u32], rows: usize) {
        let last = tables.len() as u32 - 1;
        self.table_of = inputs.iter().map(|input| last.min(*input) as u16).collect();
        self.table_of.resize(rows, 0);
        (self.tables, self.encoded) = (tables, 0..0);
        self.bytes.truncate(KEPT_BYTES);
        self.bytes.shrink_to(KEPT_BYTES);
    }

    #[inline]
    fn span_of(&mut self, row: usize) -> Range<usize> {
        if !self.encoded.contains(&row) {
            self.encode(row..self.table_of.len().min(row + ROWS_AT_ONCE));
        }
        self.spans[row - self.encoded.start].clone()
    }

    #[inline]
    pub fn length_of(&mut self, row: usize) -> usize {
        self.span_of(row).len()
    }

    #[inline]
    pub fn append(&mut self, row: usize, time: i64, to: &mut Vec<u8>) {
        let (span, start) = (self.span_of(row), to.len());
        to.extend_from_slice(&self.bytes[span]);
        to[start + TIME_AT..start + CELLS_AT].copy_from_slice(&time.to_le_bytes());
    }

    /// Leaves out the rows' times.
    #[inline(never)]
    fn encode(&mut self, all: Range<usize>) {
        self.spans.resize(all.len(), 0..0);
        let mut end = 0;
        for (columns, table) in self.tables.iter().zip(0_u16..) {
            let (mut rows, mut count) = ([0; ROWS_AT_ONCE], 0);
            for (row, own) in all.clone().zip(&self.table_of[all.clone()]) {
                rows[count] = row as u32;
                count += usize::from(*own == table);
            }
            let (rows, mut sizes) = (&rows[..count], [CELLS_AT + SHORT; ROWS_AT_ONCE]);
            columns.iter().for_each(|column| column.add_sizes(rows, &mut sizes));
            let mut cursors = [0; ROWS_AT_ONCE];
            for (cursor, size) in cursors.iter_mut().zip(&sizes[..count]) {
                *cursor = end + CELLS_AT;
                end += size;
            }
            self.bytes.resize(self.bytes.len().max(end), 0);
            let firsts = cursors;
            columns.iter().for_each(|column| column.write_each(rows, &mut self.bytes, &mut cursors));
            for ((row, first), cursor) in rows.iter().zip(&firsts).zip(&cursors) {
                let span = first - CELLS_AT..*cursor;
                let bytes = &mut self.bytes[span.clone()];
                bytes[..TABLE_AT].copy_from_slice(&((span.len() - TABLE_AT) as u32).to_le_bytes());
                bytes[TABLE_AT..TIME_AT].copy_from_slice(&table.to_le_bytes());
                self.spans[*row as usize - all.start] = span;
            }
        }
        self.encoded = all;
    }
}

/// Decodes panes into the tables of one call. Small panes wait until there are enough rows.
pub struct RowDecoder {
    tables: Vec<DecodedTable>,
    waiting: Vec<u8>,
}

struct DecodedTable {
    times: Vec<i64>,
    columns: Vec<Decoder>,
    /// Where the cells of the rows that wait begin.
    cursors: Vec<usize>,
}

impl RowDecoder {
    /// Takes the types of each table's columns.
    pub fn new(tables: impl Iterator<Item = impl Iterator<Item = Kind>>) -> Self {
        let tables = tables.map(|kinds| DecodedTable {
            times: Vec::new(),
            columns: kinds.map(Decoder::new).collect(),
            cursors: Vec::new(),
        });
        RowDecoder { tables: tables.collect(), waiting: Vec::new() }
    }

    /// Returns how many rows each table has so far.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.tables.iter().map(|table| table.times.len() as u32)
    }

    /// Adds the rows that `read` appends to its buffer.
    pub fn add_pane(
        &mut self,
        sorts_by_time: bool,
        read: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        let mut start = self.waiting.len();
        read(&mut self.waiting)?;
        let (first, mut is_sorted, mut latest) = (start, true, i64::MIN);
        while let Some((table, time, length)) = header(&self.waiting[start..]) {
            let table = &mut self.tables[usize::from(table)];
            table.times.push(time);
            table.cursors.push(start + CELLS_AT);
            (is_sorted, latest, start) = (is_sorted && latest <= time, time, start + length);
        }
        if sorts_by_time && !is_sorted {
            self.tables.iter_mut().for_each(|table| table.sort_from(first));
        }
        if self.waiting.len() >= KEPT_BYTES / 4 {
            self.decode();
        }
        Ok(())
    }

    fn decode(&mut self) {
        for DecodedTable { columns, cursors, .. } in &mut self.tables {
            for cursors in cursors.chunks_mut(ROWS_AT_ONCE) {
                columns.iter_mut().for_each(|column| column.read_each(&self.waiting, cursors));
            }
            cursors.clear();
        }
        self.waiting.clear();
    }

    /// Returns each table's times and columns, and leaves the decoder empty.
    pub fn finish(&mut self) -> Result<Vec<(Vec<i64>, Vec<ArrayRef>)>> {
        self.decode();
        self.waiting.shrink_to(KEPT_BYTES);
        let finish = |table: &mut DecodedTable| {
            table.cursors.shrink_to(2 * ROWS_AT_ONCE);
            let columns = table.columns.iter_mut().map(Decoder::finish).collect::<Result<_>>()?;
            Ok((take(&mut table.times), columns))
        };
        self.tables.iter_mut().map(finish).collect()
    }
}

impl DecodedTable {
    /// Sorts by time the rows that wait from the byte `start` on.
    fn sort_from(&mut self, start: usize) {
        let earlier = self.cursors.partition_point(|cursor| *cursor <= start);
        let cursors = &mut self.cursors[earlier..];
        let first = self.times.len() - cursors.len();
        let mut rows: Vec<(i64, usize)> = self.times.drain(first..).zip(cursors.iter().copied()).collect();
        rows.sort_by_key(|(time, _)| *time);
        self.times.extend(rows.iter().map(|(time, _)| time));
        cursors.iter_mut().zip(rows).for_each(|(cursor, (_, sorted))| *cursor = sorted);
    }
}

/// Returns the first row's table, time and whole length.
#[inline]
fn header(mut bytes: &[u8]) -> Option<(u16, i64, usize)> {
    let length = u32::from_le_bytes(split_off(&mut bytes)?) as usize;
    let mut row = bytes.get(..length)?;
    let table = u16::from_le_bytes(split_off(&mut row)?);
    Some((table, i64::from_le_bytes(split_off(&mut row)?), TABLE_AT + length))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::data::cells::tests::{KINDS, column_of};

    proptest! {
        #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// Each row is its table, its pane, its time and the seed of its values. Pane 3 is no pane.
        #[test]
        fn rows_are_encoded_cell_by_cell_and_read_back_by_pane_and_time(
            rows in prop::collection::vec((0..2_u32, 0..4_usize, 0..9_i64, any::<Option<u8>>()), 1..1200),
            sorts_by_time: bool,
        ) {
            let kinds = [&KINDS[..], &KINDS[..2]];
            let (inputs, seeds): (Vec<u32>, Vec<Option<u8>>) = rows.iter().map(|row| (row.0, row.3)).unzip();
            let encoders = || -> Vec<Vec<Encoder>> {
                kinds.map(|kinds| kinds.iter().map(|kind| Encoder::new(&column_of(*kind, &seeds))).collect()).into()
            };
            let (mut encoder, plain) = (RowEncoder::default(), encoders());
            encoder.begin(encoders(), &inputs, rows.len());
            let (mut panes, mut expected) = (vec![Vec::new(); 3], vec![Vec::new(); 3]);
            for (row, (table, pane, time, _)) in rows.iter().enumerate().filter(|(_, row)| row.1 < 3) {
                encoder.append(row, *time, &mut panes[*pane]);
                let mut bytes = [&(*table as u16).to_le_bytes()[..], &time.to_le_bytes()].concat();
                plain[*table as usize].iter().for_each(|column| column.write(row, &mut bytes));
                expected[*pane].extend((bytes.len() as u32).to_le_bytes().into_iter().chain(bytes));
            }
            prop_assert_eq!(&panes, &expected);

            let mut decoder = RowDecoder::new(kinds.iter().map(|kinds| kinds.iter().copied()));
            for pane in &panes {
                decoder.add_pane(sorts_by_time, |bytes| std::io::Write::write_all(bytes, pane)).unwrap();
            }
            let mut sorted = rows.clone();
            sorted.sort_by_key(|(_, pane, time, _)| (*pane, sorts_by_time.then_some(*time)));
            for ((decoded, kinds), table) in decoder.finish().ok().unwrap().into_iter().zip(kinds).zip(0..) {
                let own = sorted.iter().filter(|row| row.0 == table && row.1 < 3);
                let (times, seeds): (Vec<i64>, Vec<Option<u8>>) = own.map(|row| (row.2, row.3)).unzip();
                prop_assert_eq!(decoded, (times, kinds.iter().map(|kind| column_of(*kind, &seeds)).collect()));
            }
        }
    }
}
