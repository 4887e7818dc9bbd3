//! InfluxDB's line protocol: on each line a measurement, its tags, its fields and a time.

mod parse;
mod write;

use std::borrow::Cow;

use contextor_model::time::wall_clock;
use contextor_model::{Kind, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use self::parse::{Item, Parser};
pub use self::write::{Measurement, PointEncoder, PointSettings};
use crate::decode::grid::Grid;
use crate::decode::layout::{Binding, Framer, Head, InputColumn, Layout, Splitter, StreamFormat};
use crate::decode::named::{ColumnList, NamedCells};
use crate::decode::raw::{RawBatch, Segment};
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Support};
use crate::field::cell::{Cell, Form};
use crate::field::number::Decimal;
use crate::field::{Label, Rule};

const EXTENSIONS: &[&str] = &["lp"];

pub(crate) const FORMAT: Format = Format {
    name: "line_protocol",
    title: "line protocol",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: EXTENSIONS,
        build: |_| Ok(FormatDecoder::stream(LineProtocol { seen: Vec::new(), is_file: false })),
    }),
    sink: Some(Support {
        settings: FormatSettings::optional::<SinkSettings>("InfluxDB's line protocol."),
        extensions: EXTENSIONS,
        build: |selection, fields| {
            let encoder = selection.settings().and_then(|it| write::of_sink(it, selection, fields));
            encoder.map(FormatEncoder::rows).map_err(|problem| vec![problem])
        },
    }),
};

/// The names of a point's measurement and time, as columns.
const MEASUREMENT: &str = "measurement";
const TIME: &str = "time";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SinkSettings {
    /// The measurement of every point. Without it, each row's field `measurement`, or else `contextor`.
    measurement: Option<String>,
    /// The fields to write as tags. Without it, the rows' key, or all text fields if the rows have no key.
    tags: Option<Vec<String>>,
    /// The field to write as the time. Without it, the rows' event time, or else their only time field.
    time: Option<String>,
}

/// The format, and its layout, which has the columns of the first lines.
struct LineProtocol {
    seen: Vec<InputColumn>,
    is_file: bool,
}

impl StreamFormat for LineProtocol {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(LineProtocol { seen: columns([head.whole_lines()].into_iter()), is_file: true }))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(LineProtocol { seen: Vec::new(), is_file: false }))
    }

    /// The format has no signature, so the first point must be one, and most of those after it.
    fn recognizes(&self, start: &[u8]) -> bool {
        let (mut parser, mut outcomes) = (Parser::new(start, 0..start.len()), Vec::new());
        while outcomes.len() < 20
            && let Some((_, outcome)) = parser.point(|_| {})
        {
            outcomes.push(outcome.is_ok());
        }
        outcomes.first() == Some(&true) && outcomes.iter().filter(|it| **it).count() * 2 >= outcomes.len()
    }

    fn has_relative_times(&self) -> bool {
        true
    }
}

/// A tag or a field that has the name of the measurement or the time gets an underscore after it.
fn column_name(name: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    if *name == *MEASUREMENT.as_bytes() || *name == *TIME.as_bytes() {
        [&name[..], b"_"].concat().into()
    } else {
        name
    }
}

/// Lists the measurement, the tags, the fields and the time of the points that can be read.
fn columns<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Vec<InputColumn> {
    let (mut list, mut fields, mut items) = (ColumnList::default(), ColumnList::default(), Vec::new());
    for text in texts {
        let mut parser = Parser::new(text, 0..text.len());
        while let Some((_, outcome)) = parser.point(|item| items.push(item)) {
            for item in items.drain(..).filter(|_| outcome.is_ok()) {
                match item {
                    Item::Measurement(_) => list.add(MEASUREMENT.as_bytes(), Some(Kind::Text)),
                    Item::Tag(name, _) => list.add(&column_name(name.text(text)), Some(Kind::Text)),
                    Item::Field(name, _, kind) => fields.add(&column_name(name.text(text)), Some(kind)),
                    Item::Time(_) => {}
                }
            }
        }
    }
    let fields = fields.finish();
    fields.iter().for_each(|field| list.add(field.name.as_bytes(), field.kind));
    if !fields.is_empty() {
        list.add(TIME.as_bytes(), Some(Kind::Time));
    }
    list.finish()
}

impl Layout for LineProtocol {
    fn describe(&self) -> String {
        "InfluxDB's line protocol".into()
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(parse::PointFramer)
    }

    fn columns(&self, records: &RawBatch) -> Vec<InputColumn> {
        columns(records.readable().map(|segment| &records.bytes[segment.span.clone()]))
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn density(&self, records: &RawBatch) -> Option<(usize, usize)> {
        let (mut rows, mut values) = (0, 0);
        for segment in records.readable() {
            let mut parser = Parser::new(&records.bytes, segment.span.clone());
            rows += std::iter::from_fn(|| parser.point(|_| values += 1)).count();
        }
        Some((rows, values))
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let (cells, inputs) = NamedCells::bind(rules, &self.seen)?;
        Ok(Binding { splitter: Box::new(PointSplitter { cells, is_file: self.is_file }), inputs })
    }

    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Point)
    }
}

struct PointSplitter {
    cells: NamedCells,
    is_file: bool,
}

impl Splitter for PointSplitter {
    fn width(&self) -> usize {
        self.cells.width()
    }

    fn split(&self, segment: &Segment, grid: &mut Grid) {
        let [measurement, time] = [MEASUREMENT, TIME].map(|name| self.cells.cell(name.as_bytes(), &mut 0));
        let (input, mut row) = (grid.input, vec![Cell::default(); self.width()]);
        let (mut parser, mut arrival) = (Parser::new(input, segment.span.clone()), None);
        loop {
            let mut next = measurement.map_or(0, |cell| cell + 1);
            row.fill(Cell::default());
            let point = parser.point(|item| {
                let (cell, value) = match item {
                    Item::Measurement(value) => (measurement, value),
                    Item::Time(value) => (time, value),
                    Item::Tag(name, value) | Item::Field(name, value, _) => {
                        let cell = self.cells.cell(&column_name(name.text(input)), &mut next);
                        grid.has_unread_names |= cell.is_none();
                        (cell, value)
                    }
                };
                cell.into_iter().for_each(|cell| row[cell] = value.cell(grid));
            });
            let Some((span, outcome)) = point else { return };
            // As in InfluxDB, a message's point without a time has the time of its arrival.
            if let Some(time) = time.filter(|time| !self.is_file && row[*time].form() == Form::Absent) {
                row[time] = *arrival.get_or_insert_with(|| {
                    grid.make_cell(Form::Bare, |made| match segment.label(&Label::Timestamp) {
                        [] => made.extend(wall_clock().to_string().bytes()),
                        text => made.extend(text),
                    })
                });
            }
            if let Err(flaw) = outcome.and_then(|()| grid.push_row(&row, span.clone())) {
                grid.fault(span, flaw);
            }
        }
    }
}
