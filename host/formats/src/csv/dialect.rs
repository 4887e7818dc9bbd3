//! Parses one CSV record at a time, with quotes. Framing and splitting both use this parser, so they agree.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};

use super::NO_DELIMITER;
use crate::decode::grid::Grid;
use crate::decode::layout::{Framer, LineFramer};
use crate::decode::table::{Dialect, TOO_MANY_CELLS};
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};
use crate::limits::{COLUMNS, RECORD_BYTES};

const BAD_QUOTE: Flaw = "a quote opens a cell but does not close it";

/// CSV with this delimiter. A space stands for any run of spaces.
#[derive(Clone, Copy)]
pub struct Delimited(pub u8);

enum Outcome {
    /// The offset of the record's line end, or of the end of the input.
    Ends(usize),
    /// The offset of the malformed cell, and the reason.
    Bad(usize, Flaw),
    /// The input ends inside the quotes that open here.
    Open(usize),
}

impl Delimited {
    /// Calls `found` with each cell's span and form, and whether it holds doubled quotes.
    fn walk(self, input: &[u8], start: usize, mut found: impl FnMut(Range<usize>, Form, bool)) -> Outcome {
        let past_padding = |at: usize, spaces: bool| {
            let is_padding =
                |byte: &&u8| matches!(**byte, b' ' | b'\t' | b'\r') && (**byte != self.0 || spaces);
            at + input[at..].iter().take_while(is_padding).count()
        };
        let mut at = start;
        for _ in 0..COLUMNS {
            let first = past_padding(at, self.0 == b' ');
            let end = match input.get(first) {
                Some(b'"') => {
                    let Some((closing, escaped)) = closing_quote(input, first + 1) else {
                        return Outcome::Open(first);
                    };
                    found(first + 1..closing, Form::Quoted, escaped);
                    past_padding(closing + 1, false)
                }
                None | Some(b'\n') if self.0 == b' ' && at > start => first,
                _ => {
                    let end =
                        memchr2(self.0, b'\n', &input[first..]).map_or(input.len(), |length| first + length);
                    found(first..end, Form::Bare, false);
                    end
                }
            };
            match input.get(end) {
                None | Some(b'\n') => return Outcome::Ends(end),
                Some(byte) if *byte == self.0 => at = end + 1,
                Some(_) => return Outcome::Bad(first, BAD_QUOTE),
            }
        }
        Outcome::Bad(at, TOO_MANY_CELLS)
    }
}

fn closing_quote(input: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut escaped = false;
    loop {
        at += memchr(b'"', &input[at..])?;
        if input.get(at + 1) != Some(&b'"') {
            return Some((at, escaped));
        }
        (at, escaped) = (at + 2, true);
    }
}

fn next_line(input: &[u8], start: usize) -> usize {
    memchr(b'\n', &input[start..]).map_or(input.len(), |length| start + length + 1)
}

impl Dialect for Delimited {
    fn describe(&self) -> String {
        match self.0 {
            b',' => "CSV with commas".into(),
            b';' => "CSV with semicolons".into(),
            b'\t' => "CSV with tabs".into(),
            b' ' => "CSV with spaces".into(),
            NO_DELIMITER => "CSV of one column".into(),
            other => format!("CSV with `{}`", other.escape_ascii()),
        }
    }

    fn record(&self, range: Range<usize>, grid: &mut Grid) -> (usize, Option<Flaw>) {
        let input = &grid.input[..range.end];
        let outcome = self.walk(input, range.start, |span, form, escaped| {
            let cell = if escaped {
                grid.make_cell(form, |made| unescape(&input[span], made))
            } else {
                Cell::new(span, form)
            };
            grid.cells.push(cell);
        });
        // A stray quote rejects only its own line, and not all that follows.

        match outcome {
            Outcome::Ends(end) => ((end + 1).min(range.end), None),
            Outcome::Bad(at, flaw) => (next_line(input, at), Some(flaw)),
            Outcome::Open(at) => (next_line(input, at), Some(BAD_QUOTE)),
        }
    }

    fn plain_rows(&self, range: Range<usize>, grid: &mut Grid) -> usize {
        if self.0 == b' ' { range.start } else { super::plain::rows(self.0, range, grid) }
    }

    fn delimiter(&self) -> Option<u8> {
        Some(self.0)
    }

    fn framer(&self) -> Box<dyn Framer> {
        Box::new(*self)
    }
}

fn unescape(mut text: &[u8], made: &mut Vec<u8>) {
    while let Some(quote) = memchr(b'"', text) {
        made.extend_from_slice(&text[..=quote]);
        text = text.get(quote + 2..).unwrap_or_default();
    }
    made.extend_from_slice(text);
}

impl Framer for Delimited {
    fn cut(&mut self, pending: &[u8]) -> usize {
        let lines = &pending[..LineFramer.cut(pending)];
        let mut start = 0;
        while let Some(length) = memchr(b'"', &lines[start..]) {
            start += memrchr(b'\n', &lines[start..start + length]).map_or(0, |at| at + 1);
            if self.0 != b' ' {
                start += super::marks::regular_lines(&lines[start..], self.0);
            }
            start = match self.walk(lines, start, |_, _, _| {}) {
                Outcome::Ends(end) => (end + 1).min(lines.len()),
                Outcome::Open(_) if pending.len() - start <= RECORD_BYTES => return start,
                Outcome::Open(at) | Outcome::Bad(at, _) => next_line(lines, at),
            };
        }
        lines.len()
    }
}
