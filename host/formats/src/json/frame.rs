//! Where one JSON document ends and the next begins.

use std::ops::Range;

use super::scan::{Scanner, is_whole_document, quote_or_backslash};
use crate::decode::layout::{Framer, Head, LineFramer};
use crate::decode::lines::{for_each_line, lines};
use crate::limits::DOCUMENT_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Lines,
    /// One document after another, each over any number of lines.
    Documents,
    /// The elements of one array, which is never held whole. The array's opening bracket is at this offset.
    Array(usize),
    Message,
}

impl Framing {
    /// With `arrays_are_documents`, a file that is one array is one document.
    pub fn detect(head: Head, arrays_are_documents: bool) -> Self {
        const LINES_SAMPLED: usize = 50;
        let text = match head.whole_lines() {
            [] if is_whole_document(head.text) => head.text,
            lines => lines,
        };
        let is_filled = |line: &Range<usize>| !text[line.clone()].trim_ascii().is_empty();
        let is_comment =
            |line: &Range<usize>| matches!(&text[line.clone()], [b'#' | b'`', ..] | [b'/', b'/', ..]);
        let filled = || lines(text, 0..text.len()).filter(is_filled);
        let top = filled().take_while(is_comment).last().map_or(0, |comment| comment.end);
        let sample: Vec<_> = filled().skip_while(is_comment).take(LINES_SAMPLED).collect();
        let is_whole = |line: &&Range<usize>| {
            let mut scanner = Scanner::new(text, (*line).clone());
            scanner.skip().and_then(|()| scanner.finish()).is_ok()
        };
        let start = head.text.len() - head.text[top..].trim_ascii_start().len();
        let whole = sample.iter().filter(is_whole).count();
        let first_is_whole = sample.first().is_some_and(|line| is_whole(&line));
        // A first line that was cut short leaves an error in what would be a longer document.
        let is_damaged = || {
            let mut scanner = Scanner::new(text, top..text.len());
            scanner.skip().is_err() && whole > 0 && (head.complete || whole * 2 > sample.len())
        };
        match head.text.get(start) {
            Some(b'[') if !arrays_are_documents && (sample.len() < 2 || !first_is_whole) => {
                Framing::Array(start)
            }
            Some(b'[' | b'{') if !first_is_whole && !is_damaged() => Framing::Documents,
            _ => Framing::Lines,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Framing::Lines => "a document on each line",
            Framing::Documents => "documents of any number of lines",
            Framing::Array(_) => "one array",
            Framing::Message => "a document in each message",
        }
    }

    pub fn preamble(self) -> usize {
        if let Framing::Array(bracket) = self { bracket + 1 } else { 0 }
    }

    pub fn framer(self) -> Box<dyn Framer> {
        match self {
            Framing::Lines => Box::new(JsonLines),
            _ => Box::new(Brackets { in_array: matches!(self, Framing::Array(_)), ..Brackets::default() }),
        }
    }

    #[inline]
    pub fn for_each(self, input: &[u8], range: Range<usize>, mut document: impl FnMut(Range<usize>)) {
        match self {
            Framing::Message if !has_several_documents(input, range.clone()) => document(range),
            Framing::Lines | Framing::Message => for_each_line(input, range, |line| {
                if input[line.start] == b'{' || !input[line.clone()].trim_ascii().is_empty() {
                    document(line);
                }
            }),
            Framing::Documents | Framing::Array(_) => {
                let (input, mut start) = (&input[..range.end], range.start);
                while let Some(gap) = input[start..].iter().position(|byte| !is_between(*byte)) {
                    start += gap;
                    let mut brackets = Brackets { at: start, ..Brackets::default() };
                    let end = brackets.next_end(input).unwrap_or(range.end);
                    document(start..end);
                    start = end;
                }
            }
        }
    }
}

/// Whether a message has a document on each line. In a single document of several lines, neither the first
/// line nor the last is a whole object or array.
fn has_several_documents(input: &[u8], message: Range<usize>) -> bool {
    let text = input[message].trim_ascii();
    let (Some(first_end), Some(last_end)) = (memchr::memchr(b'\n', text), memchr::memrchr(b'\n', text))
    else {
        return false;
    };
    [0..first_end, last_end + 1..text.len()].into_iter().any(|line| {
        let mut scanner = Scanner::new(text, line);
        matches!(scanner.peek(), Some(b'{' | b'[')) && scanner.skip().and_then(|()| scanner.finish()).is_ok()
    })
}

fn is_between(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b',' | b']')
}

struct JsonLines;

impl Framer for JsonLines {
    fn cut(&mut self, pending: &[u8]) -> usize {
        LineFramer.cut(pending)
    }

    fn is_whole(&self, rest: &[u8]) -> bool {
        is_whole_document(rest)
    }
}

/// Finds the ends of documents by following brackets and quotes, and checks nothing else. It can stop at any byte and
/// resume later.
#[derive(Default)]
struct Brackets {
    at: usize,
    depth: usize,
    in_string: bool,
    in_word: bool,
    /// The array that is the whole file has not been closed.
    in_array: bool,
}

impl Brackets {
    fn next_end(&mut self, input: &[u8]) -> Option<usize> {
        loop {
            let rest = input.get(self.at..).filter(|rest| !rest.is_empty())?;
            if self.in_string {
                let length = quote_or_backslash(rest).unwrap_or(rest.len());
                self.at += length;
                self.in_string = *rest.get(length)? == b'\\';
                self.at += if self.in_string { 2 } else { 1 };
                if !self.in_string && self.depth == 0 {
                    return Some(self.at);
                }
                continue;
            }
            if self.in_word && (is_between(rest[0]) || matches!(rest[0], b'{' | b'[' | b'"')) {
                self.in_word = false;
                return Some(self.at);
            }
            self.at += 1;
            match rest[0] {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth > 0 => {
                    self.depth -= 1;
                    if self.depth == 0 {
                        return Some(self.at);
                    }
                }
                b']' => self.in_array = false,
                byte => self.in_word = self.depth == 0 && !is_between(byte),
            }
        }
    }
}

impl Framer for Brackets {
    fn cut(&mut self, pending: &[u8]) -> usize {
        let cut = std::iter::from_fn(|| self.next_end(pending)).last().unwrap_or(0);
        self.at -= cut;
        cut
    }

    fn unfinished(&self) -> Option<&'static str> {
        self.in_array.then_some("the file ends inside its array, so it was cut short")
    }

    fn document_limit(&self) -> Option<usize> {
        Some(DOCUMENT_BYTES)
    }
}
