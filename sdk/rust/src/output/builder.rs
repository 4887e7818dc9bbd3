//! One output column. A row that is never set is null.

use crate::Kind;
use crate::contract::wire;

#[doc(hidden)]
pub struct GrowingSpans(wire::Spans);

impl GrowingSpans {
    fn new() -> Self {
        GrowingSpans(wire::Spans { offsets: vec![0], bytes: Vec::new() })
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.0.bytes.extend_from_slice(bytes);
        self.0.offsets.push(self.0.bytes.len() as u32);
    }

    fn resize(&mut self, rows: usize) {
        self.0.offsets.resize(rows + 1, self.0.bytes.len() as u32);
        self.0.bytes.truncate(self.0.offsets[rows] as usize);
    }
}

#[doc(hidden)]
pub enum Growing {
    Text(GrowingSpans),
    Int(Vec<i64>),
    Float(Vec<f64>),
    Bool(Vec<u8>),
    Time(Vec<i64>),
    Bytes(GrowingSpans),
}

#[doc(hidden)]
pub struct Builder {
    kind: Kind,
    values: Growing,
    rows: usize,
    /// Ascending.
    nulls: Vec<usize>,
}

impl Builder {
    pub(crate) fn new(kind: Kind, capacity: usize) -> Self {
        let values = match kind {
            Kind::Text => Growing::Text(GrowingSpans::new()),
            Kind::Int => Growing::Int(Vec::with_capacity(capacity)),
            Kind::Float => Growing::Float(Vec::with_capacity(capacity)),
            Kind::Bool => Growing::Bool(Vec::with_capacity(capacity)),
            Kind::Time => Growing::Time(Vec::with_capacity(capacity)),
            Kind::Bytes => Growing::Bytes(GrowingSpans::new()),
        };
        Builder { kind, values, rows: 0, nulls: Vec::new() }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// The values before `row`. The caller pushes exactly one more.
    #[inline]
    pub(crate) fn ready_for(&mut self, row: usize) -> &mut Growing {
        if self.rows != row {
            self.resize(row);
        }
        self.rows = row + 1;
        &mut self.values
    }

    #[inline]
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
        match &mut self.values {
            Growing::Text(spans) | Growing::Bytes(spans) => spans.resize(rows),
            Growing::Int(numbers) | Growing::Time(numbers) => numbers.resize(rows, 0),
            Growing::Float(numbers) => numbers.resize(rows, 0.0),
            Growing::Bool(flags) => flags.resize(rows, 0),
        }
    }

    pub(crate) fn finish(mut self, rows: usize) -> wire::Column {
        self.resize(rows);
        let mut validity = vec![u8::MAX; if self.nulls.is_empty() { 0 } else { rows.div_ceil(8) }];
        for null in self.nulls {
            validity[null / 8] &= !(1 << (null % 8));
        }
        let values = match self.values {
            Growing::Text(spans) => wire::Values::Text(spans.0),
            Growing::Int(numbers) => wire::Values::Int(numbers),
            Growing::Float(numbers) => wire::Values::Float(numbers),
            Growing::Bool(flags) => wire::Values::Bool(flags),
            Growing::Time(times) => wire::Values::Time(times),
            Growing::Bytes(spans) => wire::Values::Bytes(spans.0),
        };
        wire::Column { values, validity }
    }
}
