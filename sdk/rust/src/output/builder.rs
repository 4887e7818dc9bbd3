//! One output column. A row that is never set is null.

use crate::Kind;
use crate::contract::wire;

/// Only the list of its own kind is filled. The caller knows which that is, and so needs no match.
#[doc(hidden)]
pub struct Builder {
    kind: Kind,
    /// Times too.
    pub(crate) ints: Vec<i64>,
    pub(crate) floats: Vec<f64>,
    pub(crate) flags: Vec<u8>,
    spans: wire::Spans,
    rows: usize,
    /// Ascending.
    nulls: Vec<usize>,
}

impl Builder {
    pub(crate) fn new(kind: Kind, capacity: usize) -> Self {
        let room = |kinds: &[Kind]| if kinds.contains(&kind) { capacity } else { 0 };
        Builder {
            kind,
            ints: Vec::with_capacity(room(&[Kind::Int, Kind::Time])),
            floats: Vec::with_capacity(room(&[Kind::Float])),
            flags: Vec::with_capacity(room(&[Kind::Bool])),
            spans: wire::Spans { offsets: Vec::new(), bytes: Vec::new() },
            rows: 0,
            nulls: Vec::new(),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// Leaves the values before `row`. The caller pushes exactly one more.
    #[inline(always)]
    pub(crate) fn ready_for(&mut self, row: usize) -> &mut Self {
        if self.rows != row {
            self.resize(row);
        }
        self.rows = row + 1;
        self
    }

    #[inline]
    pub(crate) fn push_span(&mut self, bytes: &[u8]) {
        self.spans.offsets.push(self.spans.bytes.len() as u32);
        self.spans.bytes.extend_from_slice(bytes);
    }

    #[inline(always)]
    pub(crate) fn truncate(&mut self, rows: usize) {
        if self.rows > rows {
            self.resize(rows);
        }
    }

    #[cold]
    fn resize(&mut self, rows: usize) {
        self.nulls.truncate(self.nulls.partition_point(|null| *null < rows));
        self.nulls.extend(self.rows..rows);
        self.rows = rows;
        match self.kind {
            Kind::Text | Kind::Bytes => {
                let wire::Spans { offsets, bytes } = &mut self.spans;
                bytes.truncate(offsets.get(rows).map_or(usize::MAX, |start| *start as usize));
                offsets.resize(rows, bytes.len() as u32);
            }
            Kind::Int | Kind::Time => self.ints.resize(rows, 0),
            Kind::Float => self.floats.resize(rows, 0.0),
            Kind::Bool => self.flags.resize(rows, 0),
        }
    }

    pub(crate) fn finish(mut self, rows: usize) -> wire::Column {
        self.resize(rows);
        let mut validity = vec![u8::MAX; if self.nulls.is_empty() { 0 } else { rows.div_ceil(8) }];
        for null in self.nulls {
            validity[null / 8] &= !(1 << (null % 8));
        }
        self.spans.offsets.push(self.spans.bytes.len() as u32);
        let values = match self.kind {
            Kind::Text => wire::Values::Text(self.spans),
            Kind::Int => wire::Values::Int(self.ints),
            Kind::Float => wire::Values::Float(self.floats),
            Kind::Bool => wire::Values::Bool(self.flags),
            Kind::Time => wire::Values::Time(self.ints),
            Kind::Bytes => wire::Values::Bytes(self.spans),
        };
        wire::Column { values, validity }
    }
}
