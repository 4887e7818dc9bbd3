//! Input that is not taken apart: a whole file or message as `bytes`, or a line or message as `text`.

use std::ops::Range;

use contextor_model::{Field, Kind, Problem};

use super::encoder::Encode;
use super::grid::{Cell, Form, Grid};
use super::layout::{Binding, Cutter, Layout, LineCutter, Offer, Splitter, bind_inputs, lines};
use crate::field::number::Decimal;
use crate::field::print::{Value, Values};
use crate::field::{Rule, Selector};
use crate::limits::RECORD_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whole {
    Bytes,
    Line,
    Text,
}

impl Layout for Whole {
    fn describe(&self) -> String {
        match self {
            Whole::Bytes => "bytes, taken whole".into(),
            Whole::Line => "text, a value on each line".into(),
            Whole::Text => "text, taken whole".into(),
        }
    }

    fn cutter(&self) -> Box<dyn Cutter> {
        if *self == Whole::Line { Box::new(LineCutter) } else { Box::new(*self) }
    }

    fn offers(&self, _: &[u8]) -> Vec<Offer> {
        let (name, kind) = if self.is_binary() { ("payload", Kind::Bytes) } else { ("line", Kind::Text) };
        vec![Offer { kind: Some(kind), ..Offer::named(name) }]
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
        *self == Whole::Bytes
    }

    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Unknown)
    }
}

impl Cutter for Whole {
    fn cut(&mut self, _: &[u8]) -> usize {
        0
    }

    fn document_limit(&self) -> Option<usize> {
        Some(RECORD_BYTES)
    }
}

impl Splitter for Whole {
    fn width(&self) -> usize {
        1
    }

    fn split(&self, part: Range<usize>, grid: &mut Grid) {
        let input = grid.input;
        let mut add = |span: Range<usize>| {
            grid.cells.push(Cell::new(span.clone(), Form::Quoted));
            grid.end_row(span);
        };
        if *self != Whole::Line {
            return add(part);
        }
        for line in lines(input, part).filter(|line| !input[line.clone()].trim_ascii().is_empty()) {
            add(line.start..line.end - usize::from(input[line.end - 1] == b'\r'));
        }
    }
}

/// One field's value, as it is.
pub struct BytesEncoder {
    column: usize,
}

impl BytesEncoder {
    pub fn new(fields: &[Field]) -> Result<Self, Problem> {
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

impl Encode for BytesEncoder {
    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        match columns.get(self.column).and_then(|values| values.get(row)) {
            Some(Value::Bytes(bytes)) => out.extend_from_slice(bytes),
            Some(value) => value.print(out),
            None => {}
        }
    }

    fn terminator(&self) -> &'static [u8] {
        b""
    }
}
