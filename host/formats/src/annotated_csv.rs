//! InfluxDB's annotated CSV, in which a query answers: several tables, each with its types, defaults and names.

use std::ops::Range;
use std::sync::Arc;

use contextor_model::wording::counted;
use contextor_model::{Kind, Problem};
use memchr::memmem;

use crate::csv::Delimited;
use crate::decode::grid::Grid;
use crate::decode::layout::{Binding, Framer, Head, InputColumn, Layout, Splitter, StreamFormat};
use crate::decode::named::{ColumnList, NamedCells};
use crate::decode::raw::{FramerState, RawBatch, Segment};
use crate::decode::table::Dialect;
use crate::descriptor::{Format, FormatDecoder, FormatSettings, Support};
use crate::field::Rule;
use crate::field::cell::{Cell, Form};
use crate::field::number::Decimal;

pub const FORMAT: Format = Format {
    name: "annotated_csv",
    title: "annotated CSV",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &[],
        build: |_| Ok(FormatDecoder::stream(AnnotatedCsv { seen: Vec::new() })),
    }),
    sink: None,
};

const DIALECT: Delimited = Delimited(b',');

/// A query that asks for no annotations marks its tables only by these names.
const FIRST_NAMES: [&[u8]; 2] = [b",result,table,", b",error,reference"];

/// The annotations and the names of the table that is being read. The first cell of each line is not a column.
#[derive(Clone, Default)]
struct Heading {
    kinds: Arc<[Option<Kind>]>,
    defaults: Arc<[Vec<u8>]>,
    /// None while the annotations go on.
    names: Option<Arc<[Vec<u8>]>>,
}

fn kind_of(datatype: &[u8]) -> Option<Kind> {
    Some(match datatype.split(|byte| *byte == b':').next()? {
        b"double" => Kind::Float,
        b"long" | b"unsignedLong" => Kind::Int,
        b"boolean" => Kind::Bool,
        b"dateTime" => Kind::Time,
        b"base64Binary" => Kind::Bytes,
        _ => Kind::Text,
    })
}

impl Heading {
    /// Reads the records in `range`. `found` gets each record of data, as its span and its cells or why it has none,
    /// and whether it is the first under its heading.
    fn read(
        &mut self,
        range: Range<usize>,
        grid: &mut Grid,
        mut found: impl FnMut(&Self, bool, Range<usize>, Result<&[Cell], String>, &mut Grid),
    ) {
        let (mut at, mut is_first, mut cells) = (range.start, true, Vec::new());
        while at < range.end {
            let known = grid.cells.len();
            let (next, flaw) = DIALECT.record(at..range.end, grid);
            let span = std::mem::replace(&mut at, next)..next;
            cells.clear();
            cells.extend(grid.cells.drain(known..));
            let text = |cell: &Cell| grid.raw(*cell).text.trim_ascii();
            let rest = || cells[1..].iter().map(|cell| text(cell).to_vec());
            let has_names = || FIRST_NAMES.iter().any(|names| grid.input[span.clone()].starts_with(names));
            let outcome = match cells.first().map(text) {
                _ if let Some(flaw) = flaw => Err(flaw.into()),
                _ if cells.iter().all(|cell| text(cell).is_empty()) => continue,
                Some(annotation @ (b"#datatype" | b"#default" | b"#group")) => {
                    if self.names.is_some() {
                        *self = Heading::default();
                    }
                    match annotation {
                        b"#datatype" => self.kinds = rest().map(|datatype| kind_of(&datatype)).collect(),
                        b"#default" => self.defaults = rest().collect(),
                        _ => {}
                    }
                    continue;
                }
                Some([b'#', ..]) => {
                    Err("it is not one of the annotations `#datatype`, `#default` and `#group`".into())
                }
                Some([_, ..]) => Err("its first cell is not empty, as it is in the answer to a query".into()),
                _ => match self.names.as_deref().filter(|_| !has_names()) {
                    None => {
                        let mut names: Vec<Vec<u8>> = rest().collect();
                        while names.pop_if(|last| last.is_empty()).is_some() {}
                        if self.names.is_some() {
                            *self = Heading::default();
                        }
                        (self.names, is_first) = (Some(names.into()), true);
                        continue;
                    }
                    Some([error, _]) if error == b"error" => Err(format!(
                        "the query failed: {:.500}",
                        String::from_utf8_lossy(cells.get(1).map_or(&[], text))
                    )),
                    Some(names)
                        if cells.len() <= names.len()
                            || cells[1 + names.len()..].iter().any(|it| !text(it).is_empty()) =>
                    {
                        Err(format!(
                            "it has {}, not {}",
                            counted(cells.len() as u64, "cell"),
                            names.len() + 1
                        ))
                    }
                    Some(_) => Ok(&cells[1..]),
                },
            };
            let is_new = outcome.is_ok() && std::mem::take(&mut is_first);
            found(self, is_new, span, outcome, grid);
        }
    }

    fn names(&self) -> &[Vec<u8>] {
        self.names.as_deref().unwrap_or_default()
    }

    fn list_columns(mut self, input: &[u8], range: Range<usize>, list: &mut ColumnList) {
        self.read(range, &mut Grid::new(input, 1), |heading, is_first, _, _, _| {
            for (column, name) in heading.names().iter().enumerate().take_while(|_| is_first) {
                list.add(name, heading.kinds.get(column).copied().flatten());
            }
        });
    }
}

impl Framer for Heading {
    fn cut(&mut self, pending: &[u8]) -> usize {
        DIALECT.framer().cut(pending)
    }

    fn state(&self) -> Option<FramerState> {
        Some(Arc::new(self.clone()))
    }

    fn advance(&mut self, records: &[u8]) {
        let has = |text: &[u8]| memmem::find(records, text).is_some();
        if self.names.is_none() || has(b"#") || FIRST_NAMES.into_iter().any(has) {
            self.read(0..records.len(), &mut Grid::new(records, 1), |_, _, _, _, _| {});
        }
    }
}

/// In the CSV that `influx write` takes, the annotations have no column of their own. With types alone it reads as plain
/// CSV. Returns the number of its annotations if some of them supply values, which plain CSV would lose.
fn lines_for_writing(text: &[u8]) -> Option<usize> {
    let annotations = || text.split(|byte| *byte == b'\n').take_while(|line| line.starts_with(b"#"));
    let has = |name: &str| annotations().any(|line| line.starts_with(name.as_bytes()));
    (has("#datatype ") && ["#constant", "#default", "#timezone", "#concat"].into_iter().any(has))
        .then(|| annotations().count())
}

/// The format, and its layout, which has the columns of the first tables.
struct AnnotatedCsv {
    seen: Vec<InputColumn>,
}

impl StreamFormat for AnnotatedCsv {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        if delimiter(head.text).is_some_and(|mark| mark != b',') {
            let problem =
                Problem::error("it is annotated CSV that has been saved again with another delimiter");
            return Err(problem.cure("Save it with commas, or use InfluxDB's own file."));
        }
        if let Some(lines) = lines_for_writing(head.text) {
            let cure =
                format!("To read its columns as they stand, use `format: {{ csv: {{ skip: {lines} }} }}`.");
            return Err(
                Problem::error("it has annotations for `influx write`, which are not read").cure(cure)
            );
        }
        let (text, mut list) = (head.whole_lines(), ColumnList::default());
        Heading::default().list_columns(text, 0..text.len(), &mut list);
        Ok(Box::new(AnnotatedCsv { seen: list.finish() }))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Ok(Box::new(AnnotatedCsv { seen: Vec::new() }))
    }

    fn has_header(&self, head: Head) -> bool {
        memmem::find_iter(head.whole_lines(), b"\n,").nth(usize::from(head.text.starts_with(b"#"))).is_some()
    }

    fn recognizes(&self, start: &[u8]) -> bool {
        lines_for_writing(start).is_some() || start.starts_with(FIRST_NAMES[0]) || delimiter(start).is_some()
    }
}

/// Returns the delimiter of the first annotations, if those have a column of their own. A spreadsheet that saves the file
/// again may add quotes and change the delimiter, and a person may add a title.
fn delimiter(start: &[u8]) -> Option<u8> {
    let bare = |line: &[u8]| {
        line.iter().copied().filter(|byte| !b"\" \r".contains(byte)).take(16).collect::<Vec<u8>>()
    };
    let annotation = |line: &Vec<u8>| {
        let rest =
            [&b"#datatype"[..], b"#group", b"#default"].iter().find_map(|it| line.strip_prefix(*it))?;
        rest.first().copied().filter(|mark| b",;\t".contains(mark))
    };
    let mut lines = start.split(|byte| *byte == b'\n').take(16).map(bare).filter(|line| !line.is_empty());
    let mark = lines.find_map(|line| annotation(&line))?;
    lines.find(|line| annotation(line).is_none()).is_none_or(|names| names[0] == mark).then_some(mark)
}

impl Layout for AnnotatedCsv {
    fn describe(&self) -> String {
        "InfluxDB's annotated CSV".into()
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(Heading::default())
    }

    fn columns(&self, records: &RawBatch) -> Vec<InputColumn> {
        let mut list = ColumnList::default();
        for segment in records.readable() {
            heading_of(segment).list_columns(&records.bytes, segment.span.clone(), &mut list);
        }
        list.finish()
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let (cells, inputs) = NamedCells::bind(rules, &self.seen)?;
        Ok(Binding { splitter: Box::new(AnnotatedSplitter(cells)), inputs })
    }

    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Point)
    }
}

fn heading_of(segment: &Segment) -> Heading {
    segment.state().cloned().unwrap_or_default()
}

struct AnnotatedSplitter(NamedCells);

impl Splitter for AnnotatedSplitter {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn split(&self, segment: &Segment, grid: &mut Grid) {
        // For each column that is read: its index, its cell in a row, and its default.
        let (mut targets, mut row) = (Vec::new(), vec![Cell::default(); self.width()]);
        heading_of(segment).read(segment.span.clone(), grid, |heading, is_first, span, cells, grid| {
            if is_first {
                targets.clear();
                row.fill(Cell::default());
                for (column, name) in heading.names().iter().enumerate() {
                    let default = heading.defaults.get(column).map_or(&[][..], Vec::as_slice);
                    match self.0.cell(name, &mut 0) {
                        Some(cell) => {
                            targets.push((column, cell, grid.make_cell(Form::Bare, |it| it.extend(default))))
                        }
                        None => grid.has_unread_names = true,
                    }
                }
            }
            let added = cells.and_then(|cells| {
                for (column, cell, default) in &targets {
                    let is_empty = grid.raw(cells[*column]).text.trim_ascii().is_empty();
                    row[*cell] = if is_empty { *default } else { cells[*column] };
                }
                let repeated = targets.iter().map(|(.., default)| default.span().len()).sum();
                grid.allow_repeating(repeated, span.len())?;
                Ok(grid.push_row(&row, span.clone())?)
            });
            added.unwrap_or_else(|reason| grid.fault(span, reason));
        });
    }
}
