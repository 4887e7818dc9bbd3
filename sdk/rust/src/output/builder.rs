//! One output column. A row that is never set is null.

use std::ops::{Range, RangeInclusive};

use crate::Kind;
use crate::contract::wire;
use crate::input::{Column, is_null};

const UNSET: u8 = 0;
const SET: u8 = 1;
/// A column of bools keeps its values among the flags.
const TRUE: u8 = 2;

/// Only the lists of its own kind are filled. The caller knows which those are, and so needs no match.
///
/// The lists are filled with nulls in advance, so setting a number neither allocates nor counts.
#[doc(hidden)]
pub struct Builder {
    kind: Kind,
    /// Times too.
    ints: Vec<i64>,
    /// A number that is not finite is null.
    floats: Vec<f64>,
    /// For every other kind, which rows are set.
    flags: Vec<u8>,
    /// Has the start of each row up to the last that was set.
    spans: wire::Spans,
}

impl Builder {
    pub(crate) fn new(kind: Kind) -> Self {
        let (ints, floats, flags, offsets, bytes) = Default::default();
        Builder { kind, ints, floats, flags, spans: wire::Spans { offsets, bytes } }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn make_room(&mut self, rows: usize) {
        match self.kind {
            Kind::Float => return self.floats.resize(rows, f64::NAN),
            Kind::Int | Kind::Time => self.ints.resize(rows, 0),
            Kind::Bool | Kind::Text | Kind::Bytes => {}
        }
        self.flags.resize(rows, UNSET);
    }

    #[inline(always)]
    pub(crate) fn set_int(&mut self, row: usize, number: i64) {
        (self.ints[row], self.flags[row]) = (number, SET);
    }

    #[inline(always)]
    pub(crate) fn set_float(&mut self, row: usize, number: f64) {
        self.floats[row] = number;
    }

    #[inline(always)]
    pub(crate) fn set_bool(&mut self, row: usize, truth: bool) {
        self.flags[row] = if truth { TRUE } else { SET };
    }

    #[inline]
    pub(crate) fn set_span(&mut self, row: usize, bytes: &[u8]) {
        if self.spans.offsets.len() != row {
            self.resize_spans(row);
        }
        self.flags[row] = SET;
        self.spans.offsets.push(self.spans.bytes.len() as u32);
        self.spans.bytes.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub(crate) fn set_null(&mut self, row: usize) {
        match self.floats.get_mut(row) {
            Some(number) => *number = f64::NAN,
            None => self.flags[row] = UNSET,
        }
    }

    /// Gives the value of the first of `rows` to the others, which are unset.
    pub(crate) fn repeat(&mut self, rows: Range<usize>) {
        let first = rows.start;
        match self.kind {
            Kind::Float if self.floats[first].is_finite() => return fill_from_first(&mut self.floats[rows]),
            Kind::Float => return,
            _ if self.flags[first] == UNSET => return,
            Kind::Int | Kind::Time => fill_from_first(&mut self.ints[rows.clone()]),
            Kind::Bool => {}
            Kind::Text | Kind::Bytes => {
                let wire::Spans { offsets, bytes } = &mut self.spans;
                let (start, length) = (offsets[first], bytes.len() as u32 - offsets[first]);
                offsets.extend((1..rows.len() as u32).map(|copy| start + copy * length));
                bytes.extend(bytes[start as usize..].repeat(rows.len() - 1));
            }
        }
        fill_from_first(&mut self.flags[rows]);
    }

    /// Sets the last rows, from `first` on, to the values of an input's `rows`.
    pub(crate) fn copy(&mut self, first: usize, column: &Column, rows: Range<usize>) {
        let to = first..first + rows.len();
        let spanned = if self.kind == Kind::Text {
            column.text.as_deref().map(str::as_bytes)
        } else {
            column.bytes.as_deref()
        };
        match (self.kind, spanned) {
            (Kind::Float, _) if !column.floats.is_empty() => {
                return self.floats[to].copy_from_slice(&column.floats[rows]);
            }
            (Kind::Float, _) if !column.ints.is_empty() => {
                let numbers = rows.map(|row| column.get::<f64>(row).unwrap_or(f64::NAN));
                return self.floats[to].iter_mut().zip(numbers).for_each(|(own, number)| *own = number);
            }
            (Kind::Int, _) if !column.ints.is_empty() => {
                self.ints[to.clone()].copy_from_slice(&column.ints[rows.clone()]);
            }
            (Kind::Time, _) if !column.times.is_empty() => {
                self.ints[to.clone()].copy_from_slice(&column.times[rows.clone()]);
            }
            (Kind::Bool, _) if !column.flags.is_empty() => {}
            (Kind::Text | Kind::Bytes, Some(bytes)) => {
                self.resize_spans(first);
                let (start, end) = (column.offsets[rows.start], column.offsets[rows.end]);
                let own_start = self.spans.bytes.len() as u32;
                self.spans
                    .offsets
                    .extend(column.offsets[rows.clone()].iter().map(|it| it - start + own_start));
                self.spans.bytes.extend_from_slice(&bytes[start as usize..end as usize]);
            }
            (kind, _) => panic!("a field of another type was copied to one that is declared {kind}"),
        }
        if column.validity.is_empty() && self.kind != Kind::Bool {
            return self.flags[to].fill(SET);
        }
        for (flag, row) in self.flags[to].iter_mut().zip(rows) {
            let set = if column.flags.get(row).is_some_and(|truth| *truth != 0) { TRUE } else { SET };
            *flag = if is_null(&column.validity, row) { UNSET } else { set };
        }
    }

    /// Puts the last rows in another order. The numbers in `order` count from `first`.
    pub(crate) fn permute(&mut self, first: usize, order: &[u32]) {
        let rows = first..first + order.len();
        match self.kind {
            Kind::Float => return permute(&mut self.floats[rows], order),
            Kind::Int | Kind::Time => permute(&mut self.ints[rows.clone()], order),
            Kind::Bool => {}
            Kind::Text | Kind::Bytes => {
                self.resize_spans(rows.end);
                permute_spans(&mut self.spans, first, order);
            }
        }
        permute(&mut self.flags[rows], order);
    }

    /// Forgets the last rows.
    pub(crate) fn discard(&mut self, rows: RangeInclusive<usize>) {
        if self.spans.offsets.len() > *rows.start() {
            self.resize_spans(*rows.start());
        }
        rows.for_each(|row| self.set_null(row));
    }

    #[inline(never)]
    fn resize_spans(&mut self, rows: usize) {
        let wire::Spans { offsets, bytes } = &mut self.spans;
        bytes.truncate(offsets.get(rows).map_or(usize::MAX, |start| *start as usize));
        offsets.resize(rows, bytes.len() as u32);
    }

    pub(crate) fn finish(mut self, rows: usize) -> wire::Column {
        self.make_room(rows);
        let validity = match self.kind {
            Kind::Float => validity_of(&self.floats, f64::is_finite),
            _ => validity_of(&self.flags, |flag| flag != UNSET),
        };
        if matches!(self.kind, Kind::Text | Kind::Bytes) {
            self.resize_spans(rows);
            self.spans.offsets.push(self.spans.bytes.len() as u32);
        }
        let values = match self.kind {
            Kind::Text => wire::Values::Text(self.spans),
            Kind::Int => wire::Values::Int(self.ints),
            Kind::Float => wire::Values::Float(self.floats),
            Kind::Bool => {
                wire::Values::Bool(self.flags.into_iter().map(|flag| (flag == TRUE).into()).collect())
            }
            Kind::Time => wire::Values::Time(self.ints),
            Kind::Bytes => wire::Values::Bytes(self.spans),
        };
        wire::Column { values, validity }
    }
}

fn fill_from_first<T: Copy>(values: &mut [T]) {
    values.fill(values[0]);
}

pub(super) fn permute<T: Copy>(values: &mut [T], order: &[u32]) {
    let old = values.to_vec();
    values.iter_mut().zip(order).for_each(|(value, row)| *value = old[*row as usize]);
}

fn permute_spans(wire::Spans { offsets, bytes }: &mut wire::Spans, first: usize, order: &[u32]) {
    /// A copy of a fixed length is one instruction, and one of any other length is a call to the host.
    const SHORT: usize = 16;
    let (start, end) = (offsets[first] as usize, bytes.len());
    let old_offsets = [&offsets[first..], &[end as u32]].concat();
    bytes.resize(end + SHORT, 0);
    let (old, mut next) = (bytes[start..].to_vec(), start);
    for (offset, row) in offsets[first..].iter_mut().zip(order) {
        let [from, to] = [0, 1].map(|side| old_offsets[*row as usize + side] as usize - start);
        match (bytes[next..].first_chunk_mut::<SHORT>(), old[from..].first_chunk()) {
            (Some(place), Some(value)) if to - from <= SHORT => *place = *value,
            _ => bytes[next..next + to - from].copy_from_slice(&old[from..to]),
        }
        (*offset, next) = (next as u32, next + to - from);
    }
    bytes.truncate(end);
}

fn validity_of<T: Copy>(values: &[T], is_set: impl Fn(T) -> bool) -> Vec<u8> {
    // With no early way out, it tests several at once.
    if values.iter().fold(0, |nulls, value| nulls | u8::from(!is_set(*value))) == 0 {
        return Vec::new();
    }
    let byte = |values: &[T]| values.iter().rev().fold(0, |byte, value| byte << 1 | u8::from(is_set(*value)));
    values.chunks(8).map(byte).collect()
}
