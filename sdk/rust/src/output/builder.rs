//! One output column. A row that is never set is null.

use std::ops::RangeInclusive;

use crate::Kind;
use crate::contract::wire;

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

fn validity_of<T: Copy>(values: &[T], is_set: impl Fn(T) -> bool) -> Vec<u8> {
    // With no early way out, it tests several at once.
    if values.iter().fold(0, |nulls, value| nulls | u8::from(!is_set(*value))) == 0 {
        return Vec::new();
    }
    let byte = |values: &[T]| values.iter().rev().fold(0, |byte, value| byte << 1 | u8::from(is_set(*value)));
    values.chunks(8).map(byte).collect()
}
