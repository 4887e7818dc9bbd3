//! LabVIEW measurement files: a file header, then segments, each of which may have a header and channels of its own.

use std::ops::Range;
use std::sync::Arc;

use contextor_model::wording::counted;
use contextor_model::{Kind, Problem};

use crate::decode::grid::Grid;
use crate::decode::layout::{Binding, Framer, Head, InputColumn, Layout, LineFramer, Splitter, StreamFormat};
use crate::decode::lines::lines;
use crate::decode::named::{ColumnList, NamedCells};
use crate::decode::raw::{FramerState, RawBatch, Segment};
use crate::decode::table::ColumnNames;
use crate::descriptor::{Format, FormatDecoder, FormatSettings, Support};
use crate::field::Rule;
use crate::field::cell::{Cell, Form};
use crate::field::number::Decimal;
use crate::limits::COLUMNS;

pub const FORMAT: Format = Format {
    name: "lvm",
    title: "LabVIEW",
    source: Some(Support {
        settings: FormatSettings::NONE,
        extensions: &[],
        build: |_| Ok(FormatDecoder::stream(Lvm)),
    }),
    sink: None,
};

const SIGNATURE: &[u8] = b"LabVIEW Measurement";
const COMMENT: &str = "Comment";
/// A column that is read only on request: the segment's `Date` and `Time`.
const START: &[u8] = b"Start";

/// The keys with which a header can begin. Any other line after the data is a record, if only a damaged one.
const FIRST_KEYS: [&[u8]; 6] = [SIGNATURE, b"Channels", b"Notes", b"Test_", b"UUT_", b"Samples"];

/// What the lines so far say about the next.
#[derive(Clone, Default)]
struct State {
    separator: u8,
    is_in_header: bool,
    is_in_special_block: bool,
    /// `X_Columns` is `No`: the first cell is empty, and stands for `X0` plus so many times `Delta_X`.
    omits_x: bool,
    /// `X_Columns` is `Multi`: each channel has an X column before it.
    repeats_x: bool,
    x0: Option<f64>,
    delta_x: Option<f64>,
    date: Vec<u8>,
    time: Vec<u8>,
    channels: usize,
    names: Arc<[String]>,
    /// The records since the names.
    records: u64,
}

#[derive(PartialEq)]
enum Line {
    Record,
    /// The line has changed the names.
    Names,
    /// A record inside a header, whose names are not known.
    Stray,
    Other,
}

impl State {
    fn before(file: &[u8]) -> Self {
        State {
            separator: if file.get(SIGNATURE.len()) == Some(&b',') { b',' } else { b'\t' },
            ..State::default()
        }
    }

    fn cells<'a>(&self, line: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let separator = self.separator;
        line.split(move |byte| *byte == separator).map(<[u8]>::trim_ascii)
    }

    fn read(&mut self, line: &[u8]) -> Line {
        let key = self.cells(line).next().unwrap_or_default();
        let value = self.cells(line).skip(1).find(|cell| !cell.is_empty()).unwrap_or_default();
        let number = || fast_float2::parse(with_point(value)).ok().filter(|it: &f64| it.is_finite());
        match key {
            b"***Start_Special***" | b"***End_Special***" => self.is_in_special_block = key[3] == b'S',
            _ if self.is_in_special_block || key.is_empty() && value.is_empty() => {}
            b"X_Value" => return self.name(self.cells(line).take(COLUMNS + 1).map(unescaped).collect()),
            b"***End_of_Header***" => {
                // The line of names is optional.
                let mut names = vec![b"X_Value".to_vec()];
                for channel in 0..self.channels {
                    names.extend((channel > 0 && self.repeats_x).then(|| names[0].clone()));
                    names.push(format!("Channel_{channel}").into());
                }
                names.push(COMMENT.into());
                return self.name(names);
            }
            _ if !self.is_in_header && !FIRST_KEYS.iter().any(|first| key.starts_with(first)) => {
                self.records += 1;
                return Line::Record;
            }
            _ if is_number(if key.is_empty() { value } else { key }) => return Line::Stray,
            _ => {
                self.is_in_header = true;
                match key {
                    b"X_Columns" => (self.omits_x, self.repeats_x) = (value == b"No", value == b"Multi"),
                    b"X0" => self.x0 = number(),
                    b"Delta_X" => self.delta_x = number(),
                    b"Channels" => self.channels = (number().unwrap_or(0.0) as usize).min(COLUMNS),
                    b"Date" => self.date = value.into(),
                    b"Time" => self.time = with_point(value.strip_suffix(b",").unwrap_or(value)),
                    _ => {}
                }
            }
        }
        Line::Other
    }

    fn name(&mut self, mut names: Vec<Vec<u8>>) -> Line {
        while names.pop_if(|last| last.is_empty()).is_some() {}
        let written = names.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        self.names = ColumnNames::from_header(written).columns().into_iter().map(|it| it.name).collect();
        (self.records, self.is_in_header) = (0, false);
        Line::Names
    }
}

/// LabVIEW writes the decimal mark of the computer that it runs on, and no thousands separator.
fn with_point(number: &[u8]) -> Vec<u8> {
    number.iter().map(|byte| if *byte == b',' { b'.' } else { *byte }).collect()
}

fn is_number(text: &[u8]) -> bool {
    fast_float2::parse::<f64, _>(with_point(text)).is_ok()
}

/// A backslash comes before another, or before a byte in hexadecimal.
fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    while let [first, rest @ ..] = text {
        let code = || u8::from_str_radix(str::from_utf8(rest.get(..2)?).ok()?, 16).ok().filter(u8::is_ascii);
        let (byte, length) = match first {
            b'\\' if rest.starts_with(b"\\") => (b'\\', 2),
            b'\\' if let Some(code) = code() => (code, 3),
            _ => (*first, 1),
        };
        plain.push(byte);
        text = &text[length..];
    }
    plain
}

struct Lvm;

impl StreamFormat for Lvm {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        if !self.recognizes(head.text) {
            return Err(
                Problem::error("it does not begin with `LabVIEW Measurement`").cure("Use `format: csv`.")
            );
        }
        let first = State::before(head.text);
        let seen = columns(first.clone(), head.whole_lines());
        Ok(Box::new(LvmLayout { first, seen }))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Err(Problem::error("LabVIEW's format is only for files").cure("Use `csv`."))
    }

    fn has_header(&self, head: Head) -> bool {
        !columns(State::before(head.text), head.whole_lines()).is_empty()
    }

    fn recognizes(&self, start: &[u8]) -> bool {
        start.starts_with(SIGNATURE)
    }
}

/// Returns the columns of the records in this text. The comment counts only if some record has one.
fn columns(mut state: State, text: &[u8]) -> Vec<InputColumn> {
    let (mut list, mut is_listed) = (ColumnList::default(), false);
    for line in lines(text, 0..text.len()).map(|span| &text[span]) {
        match state.read(line) {
            Line::Record => {
                let channels = state.names.iter().filter(|name| !is_listed && *name != COMMENT);
                channels.for_each(|name| list.add(name.as_bytes(), Some(Kind::Float)));
                is_listed = true;
                let last = state.names.iter().zip(state.cells(line)).last();
                if last.is_some_and(|(name, cell)| name == COMMENT && !cell.is_empty()) {
                    list.add(COMMENT.as_bytes(), Some(Kind::Text));
                }
            }
            Line::Names => is_listed = false,
            Line::Stray | Line::Other => {}
        }
    }
    list.finish()
}

struct LvmLayout {
    first: State,
    seen: Vec<InputColumn>,
}

impl Layout for LvmLayout {
    fn describe(&self) -> String {
        "a LabVIEW measurement file".into()
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(self.first.clone())
    }

    fn columns(&self, records: &RawBatch) -> Vec<InputColumn> {
        let of_segment =
            |it: &Segment| Some(columns(it.state::<State>()?.clone(), &records.bytes[it.span.clone()]));
        records.readable().filter_map(of_segment).flatten().collect()
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn bind(&self, rules: &[Rule]) -> Result<Binding, Vec<Problem>> {
        let on_request = [InputColumn::named(COMMENT), InputColumn::named(String::from_utf8_lossy(START))];
        let missing = on_request.into_iter().filter(|it| self.seen.iter().all(|seen| seen.name != it.name));
        let (cells, inputs) =
            NamedCells::bind(rules, &self.seen.iter().cloned().chain(missing).collect::<Vec<_>>())?;
        Ok(Binding { splitter: Box::new(LvmSplitter(cells)), inputs })
    }

    fn decimal(&self) -> Option<Decimal> {
        Some(Decimal::Point)
    }
}

impl Framer for State {
    fn cut(&mut self, pending: &[u8]) -> usize {
        LineFramer.cut(pending)
    }

    fn state(&self) -> Option<FramerState> {
        Some(Arc::new(self.clone()))
    }

    fn advance(&mut self, records: &[u8]) {
        lines(records, 0..records.len()).for_each(|line| _ = self.read(&records[line]));
    }
}

struct LvmSplitter(NamedCells);

impl Splitter for LvmSplitter {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn split(&self, segment: &Segment, grid: &mut Grid) {
        if let Some(mut state) = segment.state::<State>().cloned() {
            let (mut row, mut segment_cells) = (Vec::new(), None);
            for span in lines(grid.input, segment.span.clone()) {
                match state.read(&grid.input[span.clone()]) {
                    Line::Record => {
                        let (targets, blank) =
                            segment_cells.get_or_insert_with(|| self.targets(&state, grid));
                        row.clone_from(blank);
                        let read = record(&state, span.clone(), targets, &mut row, grid);
                        if let Err(reason) = read.and_then(|()| Ok(grid.push_row(&row, span.clone())?)) {
                            grid.fault(span, reason);
                        }
                    }
                    Line::Names => segment_cells = None,
                    Line::Stray => grid.fault(span, "the header above it does not end"),
                    Line::Other => {}
                }
            }
        }
    }
}

impl LvmSplitter {
    /// Returns the cell that takes each of the segment's columns, and a row that has only the segment's start.
    fn targets(&self, state: &State, grid: &mut Grid) -> (Vec<Option<usize>>, Vec<Cell>) {
        let mut blank = vec![Cell::default(); self.width()];
        if let Some(cell) = self.0.cell(START, &mut 0).filter(|_| state.date.len() + state.time.len() < 100) {
            blank[cell] =
                grid.make_cell(Form::Bare, |made| made.extend([&state.date[..], &state.time].join(&b' ')));
        }
        (state.names.iter().map(|name| self.0.cell(name.as_bytes(), &mut 0)).collect(), blank)
    }
}

/// Fills the row. A record leaves out its last cells if they are empty, as when a channel has fewer samples.
fn record(
    state: &State,
    span: Range<usize>,
    targets: &[Option<usize>],
    row: &mut [Cell],
    grid: &mut Grid,
) -> Result<(), String> {
    let (input, mut start) = (grid.input, span.start);
    for (column, text) in input[span].split(|byte| *byte == state.separator).enumerate() {
        let (span, text) = (start..start + text.len(), text.trim_ascii());
        start = span.end + 1;
        let Some(Some(cell)) = targets.get(column) else {
            if column >= targets.len() && !text.is_empty() {
                return Err(format!(
                    "it has more than the {} that its segment names",
                    counted(targets.len() as u64, "column")
                ));
            }
            grid.has_unread_names |= !text.is_empty();
            continue;
        };
        row[*cell] = match (state.x0, state.delta_x) {
            (Some(x0), Some(delta)) if column == 0 && text.is_empty() && state.omits_x => {
                // With 15 digits, three steps of 0.1 are 0.3.
                let x = format!("{:.14e}", x0 + (state.records - 1) as f64 * delta);
                grid.make_cell(Form::Bare, |made| made.extend(x.bytes()))
            }
            _ if state.names[column] == COMMENT => {
                grid.make_cell(Form::Bare, |made| made.extend(unescaped(text)))
            }
            _ if text.contains(&b',') => grid.make_cell(Form::Bare, |made| made.extend(with_point(text))),
            _ => Cell::new(span, Form::Bare),
        };
    }
    Ok(())
}
