//! Checks a JSON document and picks out the wanted values in one pass, building nothing. Unlike a strict
//! parser it lets `nan` and `inf` through, which firmware prints for a failed reading.
//!
//! This scanner is here in place of a library because, on sensor data, jiter takes 1.4 to 1.6 times its CPU time, and
//! over 4 times that of the path for repeated layouts in `shape.rs`.

use std::ops::Range;

use super::path::Tree;
use crate::decode::grid::Grid;
use crate::field::Flaw;
use crate::field::cell::{Cell, Form};
use crate::limits::JSON_DEPTH;

const CUT_SHORT: Flaw = "the JSON ends too soon";
const NO_VALUE: Flaw = "it is not JSON: a value was expected";
const TOO_DEEP: Flaw = "the JSON is nested deeper than the limit of 128";

pub struct Scanner<'a> {
    /// The input up to the end of the document.
    input: &'a [u8],
    pub at: usize,
    depth: usize,
}

/// A string's span between its quotes.
pub struct Quoted {
    span: Range<usize>,
    escaped: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(input: &'a [u8], span: Range<usize>) -> Self {
        Scanner { input: &input[..span.end], at: span.start, depth: 0 }
    }

    pub fn input(&self) -> &'a [u8] {
        self.input
    }

    /// Skips white space, and returns the next byte.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.input.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    pub fn finish(&mut self) -> Result<(), Flaw> {
        self.peek().map_or(Ok(()), |_| Err("it is not JSON: more text follows the value"))
    }

    /// Reads one value, and puts what `tree` asks for into `row`.
    #[inline(always)]
    pub fn pick(&mut self, tree: &Tree, row: &mut [Cell], grid: &mut Grid) -> Result<(), Flaw> {
        let cell = match self.peek().ok_or(CUT_SHORT)? {
            b'"' => match self.string()? {
                Quoted { span, escaped: false } => Cell::new(span, Form::Quoted),
                Quoted { span, .. } => grid.make_cell(Form::Quoted, |made| unescape(&self.input[span], made)),
            },
            b'{' | b'[' => self.pick_inside(tree, row, grid)?,
            _ => self.word()?,
        };
        tree.cells.iter().for_each(|index| row[*index] = cell);
        Ok(())
    }

    #[inline(never)]
    fn pick_inside(&mut self, tree: &Tree, row: &mut [Cell], grid: &mut Grid) -> Result<Cell, Flaw> {
        let (start, mut next) = (self.at, 0);
        if self.input[start] == b'{' {
            self.members(|scanner, key| match tree.key(key, &mut next) {
                Some(branch) => scanner.pick(branch, row, grid),
                None => {
                    grid.has_unread_names |= tree.cells.is_empty();
                    scanner.skip()
                }
            })?;
        } else {
            self.items(|scanner, item| match tree.items.get(&item) {
                Some(branch) => scanner.pick(branch, row, grid),
                None => scanner.skip(),
            })?;
        }
        Ok(Cell::new(start..self.at, Form::Bare))
    }

    pub fn skip(&mut self) -> Result<(), Flaw> {
        match self.peek().ok_or(CUT_SHORT)? {
            b'"' => self.string().map(drop),
            b'{' => self.members(|scanner, _| scanner.skip()),
            b'[' => self.items(|scanner, _| scanner.skip()),
            _ => self.word().map(drop),
        }
    }

    /// Reads one value, and lists the spans of the scalars in it.
    pub fn list_values(&mut self, spans: &mut Vec<Range<usize>>) -> Result<(), Flaw> {
        match self.peek().ok_or(CUT_SHORT)? {
            b'{' => self.members(|scanner, _| scanner.list_values(spans)),
            b'[' => self.items(|scanner, _| scanner.list_values(spans)),
            _ => {
                let start = self.at;
                self.skip().map(|()| spans.push(start..self.at))
            }
        }
    }

    /// Reads the object that comes next, and calls `member` with each key. `member` must read the value.
    #[inline]
    pub fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, &[u8]) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        let mut unescaped = Vec::new();
        self.sequence(b'}', |scanner, _| {
            if scanner.peek().ok_or(CUT_SHORT)? != b'"' {
                return Err("it is not JSON: a key in double quotes was expected");
            }
            let key = scanner.string()?;
            if scanner.peek().ok_or(CUT_SHORT)? != b':' {
                return Err("it is not JSON: a colon was expected after a key");
            }
            scanner.at += 1;
            let mut text = &scanner.input[key.span];
            if key.escaped {
                unescaped.clear();
                unescape(text, &mut unescaped);
                text = &unescaped;
            }
            member(scanner, text)
        })
    }

    /// Reads the array that comes next, and calls `item` with each index. `item` must read the value.
    pub fn items(&mut self, item: impl FnMut(&mut Self, usize) -> Result<(), Flaw>) -> Result<(), Flaw> {
        self.sequence(b']', item)
    }

    #[inline]
    fn sequence(
        &mut self,
        closer: u8,
        mut one: impl FnMut(&mut Self, usize) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        self.at += 1;
        self.depth += 1;
        if self.depth > JSON_DEPTH {
            return Err(TOO_DEEP);
        }
        let mut count = 0;
        while self.peek() != Some(closer) {
            one(self, count)?;
            count += 1;
            match self.peek().ok_or(CUT_SHORT)? {
                b',' => self.at += 1,
                byte if byte == closer => {}
                _ => return Err("it is not JSON: a comma or a closing bracket was expected"),
            }
        }
        self.at += 1;
        self.depth -= 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Quoted, Flaw> {
        let (start, mut escaped) = (self.at + 1, false);
        let mut at = start;
        loop {
            at += quote_or_backslash(self.input.get(at..).ok_or(CUT_SHORT)?).ok_or(CUT_SHORT)?;
            if self.input[at] == b'"' {
                self.at = at + 1;
                return Ok(Quoted { span: start..at, escaped });
            }
            at += escape(&self.input[at..]).ok_or("it is not JSON: a backslash begins no known escape")?.1;
            escaped = true;
        }
    }

    /// Reads a number, `true`, `false` or `null`. Only the field that takes a number checks that the number is well
    /// formed.
    #[inline(always)]
    pub fn word(&mut self) -> Result<Cell, Flaw> {
        let (start, rest) = (self.at, &self.input[self.at..]);
        let word = &rest[..rest.iter().position(|byte| !IN_WORD[usize::from(*byte)]).unwrap_or(rest.len())];
        self.at += word.len();
        let is_not_finite = || {
            let unsigned = word.strip_prefix(b"-").or(word.strip_prefix(b"+")).unwrap_or(word);
            ["nan", "inf", "infinity"].iter().any(|name| unsigned.eq_ignore_ascii_case(name.as_bytes()))
        };
        match word {
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] | b"true" | b"false" => {
                Ok(Cell::new(start..self.at, Form::Bare))
            }
            b"null" => Ok(Cell::NULL),
            _ if is_not_finite() => Ok(Cell::new(start..self.at, Form::Bare)),
            _ => Err(NO_VALUE),
        }
    }
}

/// Whether the text is one object, or one array of objects.
pub fn is_whole_document(text: &[u8]) -> bool {
    let mut scanner = Scanner::new(text, 0..text.len());
    let inner = text.trim_ascii();
    inner.strip_suffix(b"]").unwrap_or(inner).trim_ascii_end().ends_with(b"}")
        && scanner.skip().and_then(|()| scanner.finish()).is_ok()
}

const IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        byte += 1;
    }
    table
};

/// Returns the offset of the first quote or backslash. Most strings end within 16 bytes, which is too soon for a call
/// to memchr to pay.
#[inline(always)]
pub fn quote_or_backslash(text: &[u8]) -> Option<usize> {
    if let Some(lane) = text.first_chunk::<16>() {
        let equal = |byte: u8| wide::u8x16::from_array(*lane).simd_eq(wide::u8x16::splat(byte));
        let marks = (equal(b'"') | equal(b'\\')).to_bitmask();
        if marks != 0 {
            return Some(marks.trailing_zeros() as usize);
        }
    }
    memchr::memchr2(b'"', b'\\', text)
}

/// Returns the character of the escape that `text` begins with, and the length of the escape.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
    };
    let character = match *text.get(1)? {
        b'u' => {
            let character = char::decode_utf16([unit(0)?, unit(6).unwrap_or(0)]).next()?;
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((character, 6 * character.len_utf16()));
        }
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        same @ (b'"' | b'\\' | b'/') => same.into(),
        _ => return None,
    };
    Some((character, 2))
}

fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', text) {
        let (character, length) = escape(&text[at..]).unwrap_or(('\\', 1));
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        text = &text[at + length..];
    }
    out.extend_from_slice(text);
}
