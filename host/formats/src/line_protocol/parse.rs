//! Parses points. Framing, inference and splitting all use this parser, so they agree.

use std::borrow::Cow;
use std::ops::Range;

use contextor_model::Kind;
use memchr::{memchr, memrchr};

use crate::decode::grid::Grid;
use crate::decode::layout::{Framer, LineFramer};
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};

/// A string may hold line ends, up to InfluxDB's own limit on its length.
const STRING_BYTES: usize = 64 << 10;

const NO_FIELDS: Flaw = "it is not line protocol: a space and fields such as `temp=21.5` were expected";
const OPEN_STRING: Flaw = "a quote opens a string but does not close it";

/// The lines with which `influx_inspect export` makes its database again.
const STATEMENTS: [&[u8]; 2] = [b"CREATE DATABASE ", b"CREATE RETENTION POLICY "];

#[derive(Clone)]
pub struct Token {
    span: Range<usize>,
    /// The characters that a backslash escapes here. Empty if the token has no backslash.
    escaped: &'static [u8],
}

pub enum Item {
    Measurement(Token),
    Tag(Token, Token),
    Field(Token, Token, Kind),
    Time(Token),
}

impl Token {
    pub fn text<'a>(&self, input: &'a [u8]) -> Cow<'a, [u8]> {
        let mut rest = &input[self.span.clone()];
        if self.escaped.is_empty() {
            return rest.into();
        }
        let mut plain = Vec::new();
        while !rest.is_empty() {
            let skipped = usize::from(matches!(rest, [b'\\', next, ..] if self.escaped.contains(next)));
            plain.push(rest[skipped]);
            rest = &rest[skipped + 1..];
        }
        plain.into()
    }

    pub fn cell(&self, grid: &mut Grid) -> Cell {
        match self.text(grid.input) {
            Cow::Borrowed(_) => Cell::new(self.span.clone(), Form::Quoted),
            Cow::Owned(text) => grid.make_cell(Form::Quoted, |made| made.extend(text)),
        }
    }
}

pub struct Parser<'a> {
    /// The input up to the end of the last point.
    input: &'a [u8],
    at: usize,
    /// The input has ended inside a string that more input might close.
    is_in_string: bool,
}

impl<'a> Parser<'a> {
    pub fn new(input: &'a [u8], range: Range<usize>) -> Self {
        Parser { input: &input[..range.end], at: range.start, is_in_string: false }
    }

    /// Reads the next point, and passes its items to `found`. Returns the point's span, and a reason if it is invalid.
    pub fn point(&mut self, found: impl FnMut(Item)) -> Option<(Range<usize>, Result<(), Flaw>)> {
        loop {
            self.skip(b" \t\r\n");
            match &self.input[self.at..] {
                [] => return None,
                rest if rest[0] == b'#' || STATEMENTS.iter().any(|it| rest.starts_with(it)) => {
                    self.end_line()
                }
                _ => break,
            }
        }
        let (start, outcome) = (self.at, self.items(found));
        self.end_line();
        Some((start..self.at, outcome))
    }

    fn items(&mut self, mut found: impl FnMut(Item)) -> Result<(), Flaw> {
        found(Item::Measurement(self.name(b", ").ok_or("it has no measurement")?));
        while self.takes(b',') {
            let name = self.name(b",= ").filter(|_| self.takes(b'='));
            let (name, value) =
                name.zip(self.word(b", ", b",= ")).ok_or("a tag lacks its name or its value")?;
            found(Item::Tag(name, value));
        }
        self.skip(b" ");
        loop {
            let name = self.name(b",= ").filter(|_| self.takes(b'=')).ok_or(NO_FIELDS)?;
            let (value, kind) = if self.takes(b'"') { (self.string()?, Kind::Text) } else { self.scalar()? };
            found(Item::Field(name, value, kind));
            if !self.takes(b',') {
                break;
            }
        }
        if self.takes(b' ') {
            self.skip(b" ");
            if let Some(time) = self.name(b" ") {
                let text = &self.input[time.span.clone()];
                is_whole(text).then(|| found(Item::Time(time))).ok_or("its time is not a whole number")?;
            }
        }
        self.skip(b" \t\r");
        matches!(self.input.get(self.at), None | Some(b'\n'))
            .then_some(())
            .ok_or("more text follows the point")
    }

    fn name(&mut self, ends: &'static [u8]) -> Option<Token> {
        self.word(ends, ends)
    }

    /// Reads up to one of `ends` that is not escaped, or to the end of the line. Returns None if that is nothing.
    #[inline]
    fn word(&mut self, ends: &[u8], escapable: &'static [u8]) -> Option<Token> {
        let (start, mut escaped) = (self.at, &[][..]);
        while let Some(byte) = self.input.get(self.at) {
            match byte {
                b'.'..=b'<' | b'A'..=b'Z' | b'_'.. => {}
                b'\\' if self.input.get(self.at + 1).is_some_and(|next| escapable.contains(next)) => {
                    (self.at, escaped) = (self.at + 1, escapable);
                }
                _ if matches!(byte, b'\r' | b'\n') || ends.contains(byte) => break,
                _ => {}
            }
            self.at += 1;
        }
        (self.at > start).then_some(Token { span: start..self.at, escaped })
    }

    /// A string that is never closed costs only its own line.
    fn string(&mut self) -> Result<Token, Flaw> {
        let (start, mut at, mut escaped) = (self.at, self.at, &[][..]);
        let input = &self.input[..self.input.len().min(start + STRING_BYTES + 1)];
        while let Some(length) = input.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
            at += length;
            if input[at] == b'\\' {
                (at, escaped) = (at + 2, b"\"\\");
            } else if matches!(self.input.get(at + 1), None | Some(b',' | b' ' | b'\r' | b'\n')) {
                self.at = at + 1;
                return Ok(Token { span: start..at, escaped });
            } else {
                return Err(OPEN_STRING);
            }
        }
        self.is_in_string = input.len() <= start + STRING_BYTES;
        Err(if self.is_in_string { OPEN_STRING } else { "a string is longer than the limit of 64 KiB" })
    }

    fn scalar(&mut self) -> Result<(Token, Kind), Flaw> {
        const NO_VALUE: Flaw = "a field's value is not a number, a truth value or a string in quotes";
        let mut token = self.name(b", ").ok_or(NO_VALUE)?;
        let kind = match &self.input[token.span.clone()] {
            [digits @ .., b'i' | b'u'] if is_whole(digits) => {
                token.span.end -= 1;
                Kind::Int
            }
            b"t" | b"T" | b"true" | b"True" | b"TRUE" | b"f" | b"F" | b"false" | b"False" | b"FALSE" => {
                Kind::Bool
            }
            text if fast_float2::parse::<f64, _>(text).is_ok() => Kind::Float,
            _ => return Err(NO_VALUE),
        };
        Ok((token, kind))
    }

    fn takes(&mut self, byte: u8) -> bool {
        let is_next = self.input.get(self.at) == Some(&byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn skip(&mut self, bytes: &[u8]) {
        self.at += self.input[self.at..].iter().take_while(|byte| bytes.contains(byte)).count();
    }

    fn end_line(&mut self) {
        self.at =
            memchr(b'\n', &self.input[self.at..]).map_or(self.input.len(), |length| self.at + length + 1);
    }
}

fn is_whole(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

pub struct PointFramer;

impl Framer for PointFramer {
    /// Only a line with a quote can begin a point of several lines.
    fn cut(&mut self, pending: &[u8]) -> usize {
        let lines = &pending[..LineFramer.cut(pending)];
        let mut parser = Parser::new(lines, 0..lines.len());
        while let Some(length) = memchr(b'"', &lines[parser.at..]) {
            parser.at += memrchr(b'\n', &lines[parser.at..parser.at + length]).map_or(0, |at| at + 1);
            match parser.point(|_| {}) {
                Some((span, _)) if parser.is_in_string => {
                    return memrchr(b'\n', &lines[..span.start]).map_or(0, |at| at + 1);
                }
                _ => {}
            }
        }
        lines.len()
    }
}
