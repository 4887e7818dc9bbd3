//! Input that is not taken apart: a whole file or message as `bytes`, or a line or message as `text`.

use std::ops::Range;

use contextor_model::{Field, Kind, Problem};

use crate::decode::grid::Grid;
use crate::decode::layout::{
    Binding, Framer, Head, InputColumn, Layout, LineFramer, Splitter, StreamFormat, bind_inputs,
};
use crate::decode::lines::lines;
use crate::decode::raw::{RawBatch, Segment};
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Support};
use crate::encode::RowEncoder;
use crate::field::cell::{Cell, Form};
use crate::field::print::{Value, Values};
use crate::field::{Rule, Selector};
use crate::limits::RECORD_BYTES;

pub const FORMAT: Format = Format {
    name: "bytes",
    title: "bytes",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &[],
        build: |_| Ok(FormatDecoder::stream(Unsplit::Bytes)),
    }),
    sink: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &[],
        build: |_, fields| {
            BytesEncoder::new(fields).map(FormatEncoder::rows).map_err(|problem| vec![problem])
        },
    }),
};

/// What makes the one value of a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unsplit {
    Bytes,
    Line,
    Text,
}

impl StreamFormat for Unsplit {
    fn detect(&self, _: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(if *self == Unsplit::Text { Unsplit::Line } else { *self }))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(*self))
    }

    fn is_raw(&self) -> bool {
        *self == Unsplit::Bytes
    }

    fn is_binary(&self) -> bool {
        *self == Unsplit::Bytes
    }
}

impl Layout for Unsplit {
    fn describe(&self) -> String {
        match self {
            Unsplit::Bytes => "bytes, taken whole".into(),
            Unsplit::Line => "text, a value on each line".into(),
            Unsplit::Text => "text, taken whole".into(),
        }
    }

    fn framer(&self) -> Box<dyn Framer> {
        if *self == Unsplit::Line { Box::new(LineFramer) } else { Box::new(*self) }
    }

    fn columns(&self, _: &RawBatch) -> Vec<InputColumn> {
        let (name, kind) =
            if *self == Unsplit::Bytes { ("payload", Kind::Bytes) } else { ("line", Kind::Text) };
        vec![InputColumn { kind: Some(kind), ..InputColumn::named(name) }]
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let mut taken = false;
        let inputs = bind_inputs(rules, |_, selector| {
            if std::mem::replace(&mut taken, true)
                || !matches!(selector, Selector::Name(_) | Selector::Number(0))
            {
                return Err(Problem::error("this format gives only one value")
                    .cure("Keep one field, or split the text with `format: { text: { split: REGEX } }`."));
            }
            Ok(Some(0))
        })?;
        Ok(Binding { splitter: Box::new(*self), inputs })
    }

    fn is_binary(&self) -> bool {
        *self == Unsplit::Bytes
    }
}

impl Framer for Unsplit {
    fn cut(&mut self, _: &[u8]) -> usize {
        0
    }

    fn document_limit(&self) -> Option<usize> {
        Some(RECORD_BYTES)
    }
}

impl Splitter for Unsplit {
    fn width(&self) -> usize {
        1
    }

    fn split(&self, segment: &Segment, grid: &mut Grid) {
        let (input, range) = (grid.input, segment.span.clone());
        let mut add = |span: Range<usize>| {
            grid.cells.push(Cell::new(span.clone(), Form::Quoted));
            grid.end_row(span);
        };
        if *self != Unsplit::Line {
            return add(range);
        }
        for line in lines(input, range).filter(|line| !input[line.clone()].trim_ascii().is_empty()) {
            add(line.start..line.end - usize::from(input[line.end - 1] == b'\r'));
        }
    }
}

/// Writes one field's value as it is.
struct BytesEncoder {
    column: usize,
}

impl BytesEncoder {
    fn new(fields: &[Field]) -> Result<Self, Problem> {
        let binary: Vec<usize> = (0..fields.len()).filter(|at| fields[*at].kind == Kind::Bytes).collect();
        match (&binary[..], fields) {
            (&[column], _) => Ok(BytesEncoder { column }),
            (_, [_]) => Ok(BytesEncoder { column: 0 }),
            _ => Err(Problem::error(format!(
                "`bytes` writes one field of type bytes, and these rows have {}",
                binary.len()
            ))
            .cure("Keep only the field to write, with `select`.")),
        }
    }
}

impl RowEncoder for BytesEncoder {
    fn media_type(&self) -> &'static str {
        "application/octet-stream"
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        match columns.get(self.column).and_then(|values| values.get(row)) {
            Some(Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            Some(value) => value.print(out),
            None => {}
        }
    }

    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.row(columns, row, out);
    }

    fn ends_lines(&self) -> bool {
        false
    }
}
