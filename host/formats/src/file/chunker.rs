//! Cuts a stream into raw batches of whole records. All costly work is left to the decoder, which runs in parallel.

use std::io;
use std::sync::Arc;

use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use super::text::{CHUNK_BYTES, Content, POOLED_BYTES, read_more, read_much};
use crate::decode::buffer::{Buffer, BufferPool};
use crate::decode::layout::{Framer, Head, HeadSize};
use crate::decode::lines::count_lines;
use crate::decode::raw::{RawBatch, TextEncoding};
use crate::json::scan::is_whole_document;
use crate::limits::{MIB, RECORD_BYTES, REJECT_TEXT_BYTES};

/// An offset between two records, in the text after it has been unpacked and converted to UTF-8. This type is part of
/// the state's format.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct FileOffset {
    /// The line, from 1.
    pub line: u64,
    /// The bytes before the offset on that line.
    column: u64,
    /// The file is one JSON array, and the array has ended.
    is_closed: bool,
}

impl FileOffset {
    /// In a whole-file format the offset counts rows: a line stands for this many rows, and a column for one row.
    const ROWS_PER_LINE: u64 = 8192;

    pub fn after_rows(rows: u64) -> Self {
        FileOffset { line: rows / Self::ROWS_PER_LINE, column: rows % Self::ROWS_PER_LINE, is_closed: false }
    }

    pub fn rows_before(self) -> u64 {
        self.line.saturating_mul(Self::ROWS_PER_LINE).saturating_add(self.column)
    }

    pub fn begins_line(self) -> bool {
        self.column == 0
    }
}

/// After a read has failed with `WouldBlock`, the same call may be made again.
pub struct Chunker {
    content: Content,
    place: Arc<str>,
    pending: Vec<u8>,
    /// The line and column of the first pending byte.
    line: u64,
    column: u64,
    ended: bool,
    /// Some if the last read filled the buffer, so that more input is probably waiting. A quiet stream keeps no pool.
    pool: Option<BufferPool>,
    /// There is no need to report, or to report again, that the stream ended too early.
    has_reported_end: bool,
    /// Lines end with a carriage return alone.
    returns_only: bool,
    /// How many bytes have been dropped of a line that is too long, while the rest of that line is still to come.
    refused_bytes: Option<u64>,
    /// The start of a record that is being skipped, for a framer with a state.
    skipped: Vec<u8>,
}

impl Chunker {
    pub fn open(content: Content, place: Arc<str>, head: HeadSize) -> io::Result<Self> {
        let mut chunker = Chunker {
            content,
            place,
            pending: Vec::new(),
            line: 1,
            column: 0,
            ended: false,
            pool: None,
            has_reported_end: false,
            returns_only: false,
            refused_bytes: None,
            skipped: Vec::new(),
        };
        while !chunker.ended && !is_enough(&chunker.pending, head) {
            chunker.read()?;
        }
        if chunker.encoding().is_some() {
            chunker.detect_line_ends();
        }
        Ok(chunker)
    }

    /// Reads on until the head is enough, or is as long as a record may be.
    pub fn read_until(&mut self, is_enough: impl Fn(Head) -> bool) -> io::Result<()> {
        while !self.ended && self.pending.len() <= RECORD_BYTES && !is_enough(self.head()) {
            self.read()?;
        }
        Ok(())
    }

    pub fn head(&self) -> Head<'_> {
        Head { text: &self.pending, complete: self.ended }
    }

    pub fn notes(&self) -> &[String] {
        &self.content.notes
    }

    pub fn encoding(&self) -> Option<TextEncoding> {
        self.content.encoding
    }

    pub fn is_exhausted(&self) -> bool {
        self.ended && self.pending.is_empty()
    }

    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    pub fn offset(&self, framer: &dyn Framer) -> FileOffset {
        let is_closed = self.has_reported_end || framer.unfinished().is_none();
        FileOffset { line: self.line, column: self.column, is_closed }
    }

    pub fn skip_to(&mut self, target: FileOffset, framer: &mut dyn Framer) -> io::Result<()> {
        self.has_reported_end = target.is_closed;
        while (self.line, self.column) < (target.line, target.column) && !self.is_exhausted() {
            let length = match (target.line - self.line).checked_sub(1) {
                Some(more) => memchr_iter(b'\n', &self.pending).nth(more as usize).map(|feed| feed + 1),
                None => usize::try_from(target.column - self.column).ok(),
            };
            let skipped = self.take(length.unwrap_or(usize::MAX).min(self.pending.len()));
            if framer.state().is_some() {
                self.skipped.extend_from_slice(&skipped);
                let whole = framer.cut(&self.skipped);
                framer.advance(&self.skipped[..whole]);
                // A line past the limit was rejected, and changed no state.
                self.skipped
                    .drain(..if self.skipped.len() > RECORD_BYTES { self.skipped.len() } else { whole });
            }
            if self.pending.is_empty()
                && !self.ended
                && (self.line, self.column) < (target.line, target.column)
            {
                self.read()?;
            }
        }
        Ok(())
    }

    /// Returns the next batch. A batch is longer than `max_bytes` only if its first record is, and then by less than
    /// that record.
    pub fn next(&mut self, framer: &mut dyn Framer, max_bytes: usize) -> io::Result<Option<RawBatch>> {
        if self.refused_bytes.is_some() {
            return self.refuse_line().map(Some);
        }
        loop {
            let skipped = framer.skip(&self.pending);
            if let length @ 1.. =
                skipped.map_err(|why| io::Error::other(format!("on line {}, {why}", self.line)))?
            {
                self.take(length);
                continue;
            }
            let leading = std::iter::successors(Some(max_bytes.max(1)), |length| length.checked_mul(2))
                .map_while(|length| self.pending.get(..length))
                .map(|leading| framer.cut(leading))
                .find(|cut| *cut > 0)
                .unwrap_or(0);
            let whole = if leading > 0 { leading } else { framer.cut(&self.pending) };
            let unfinished = framer.unfinished().filter(|_| self.ended && !self.has_reported_end);
            if let (0, Some(reason)) = (whole, unfinished) {
                self.has_reported_end = true;
                let (line, rest) = (self.line, self.take(self.pending.len()));
                return Ok(Some(RawBatch::of_file(rest, self.place.clone(), line, Some(reason.into()))));
            }
            let is_last = self.ended && leading == 0 && unfinished.is_none();
            let (cut, refusal) = if is_last { framer.last_cut(&self.pending) } else { (whole, None) };
            if cut > 0 {
                let mut raw = self.take_records(cut, framer);
                raw.parts[0].refusal = refusal.map(String::from);
                return Ok(Some(raw));
            }
            match framer.document_limit() {
                _ if self.ended => return Ok(None),
                Some(limit) if self.pending.len() > limit => {
                    let line = self.encoding().map(|_| format!("what begins on line {}", self.line));
                    let (what, limit) = (line.unwrap_or("a record".into()), limit / MIB);
                    let message = format!("{what} is larger than the limit of {limit} MiB");
                    return Err(io::Error::other(message));
                }
                None if self.pending.len() > RECORD_BYTES => return self.refuse_line().map(Some),
                _ => match self.read() {
                    // A JSON document need not wait for the end of its line.
                    Err(error)
                        if error.kind() == io::ErrorKind::WouldBlock && framer.is_whole(&self.pending) =>
                    {
                        return Ok(Some(self.take_records(self.pending.len(), framer)));
                    }
                    read => read?,
                },
            }
        }
    }

    fn take_records(&mut self, length: usize, framer: &mut dyn Framer) -> RawBatch {
        let mut raw = self.take_batch(length);
        raw.parts[0].state = framer.state();
        framer.advance(&raw.bytes);
        raw
    }

    pub fn take_batch(&mut self, length: usize) -> RawBatch {
        let (line, bytes) = (self.line, self.take(length));
        RawBatch { encoding: self.encoding(), ..RawBatch::of_file(bytes, self.place.clone(), line, None) }
    }

    fn read(&mut self) -> io::Result<()> {
        let known = self.pending.len();
        let (stream, pool) = (&mut self.content.stream, self.pool.take());
        let length = match &pool {
            Some(pool) => read_much(stream, &mut self.pending, pool)?,
            None => read_more(stream, &mut self.pending)?,
        };
        (self.ended, self.pool) = (length == 0, (length == CHUNK_BYTES).then(|| pool.unwrap_or_default()));
        if self.returns_only {
            returns_to_feeds(&mut self.pending[known..]);
        }
        // Drop the mark with which DOS ends a file.
        self.pending.pop_if(|last| self.ended && self.content.encoding.is_some() && *last == 0x1a);
        Ok(())
    }

    fn take(&mut self, length: usize) -> Buffer {
        let rest = self.pending.split_off(length);
        self.line += count_lines(&self.pending);
        let after_feed = memrchr(b'\n', &self.pending).map(|feed| (length - feed - 1) as u64);
        self.column = after_feed.unwrap_or(self.column + length as u64);
        let taken = std::mem::replace(&mut self.pending, rest);
        match &self.pool {
            Some(pool) if taken.capacity() == POOLED_BYTES => pool.lend(taken),
            _ => taken.into(),
        }
    }

    fn refuse_line(&mut self) -> io::Result<RawBatch> {
        // Only the line's first bytes are kept.
        let mut end = memchr(b'\n', &self.pending);
        while !self.ended && end.is_none() {
            *self.refused_bytes.get_or_insert(0) +=
                self.pending.len().saturating_sub(REJECT_TEXT_BYTES) as u64;
            self.pending.truncate(REJECT_TEXT_BYTES);
            self.read()?;
            end = memchr(b'\n', &self.pending);
        }
        self.column += self.refused_bytes.take().unwrap_or(0);
        let reason = format!("the line is longer than the limit of {} MiB", RECORD_BYTES / MIB);
        let (line, mut text) = (self.line, self.take(end.map_or(self.pending.len(), |end| end + 1)));
        text.truncate(REJECT_TEXT_BYTES);
        Ok(RawBatch::of_file(text, self.place.clone(), line, Some(reason)))
    }

    fn detect_line_ends(&mut self) {
        // An editor may have added one line feed at the very end.
        let has_feeds = memchr(b'\n', self.pending.trim_ascii_end()).is_some();
        self.returns_only = !has_feeds && memchr(b'\r', self.pending.trim_ascii_end()).is_some();
        if self.returns_only {
            returns_to_feeds(&mut self.pending);
        }
    }
}

fn returns_to_feeds(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

fn is_enough(text: &[u8], head: HeadSize) -> bool {
    const ENOUGH_LINES: u64 = 3;
    if head == HeadSize::Nothing {
        return true;
    }
    let text = text.trim_ascii_start();
    let Some(first_end) = memchr(b'\n', text) else {
        // JSON and files from old Macs may have no line feed at all.
        return text.len() > RECORD_BYTES
            || (text.len() >= CHUNK_BYTES && (text[0] == b'[' || text.contains(&b'\r')))
            || (head != HeadSize::Full && is_whole_document(text));
    };
    if head == HeadSize::Full {
        return text.len() > RECORD_BYTES || (text.len() >= CHUNK_BYTES && count_lines(text) >= ENOUGH_LINES);
    }
    // A line of names says little until a record follows it.
    let first = text[..first_end].trim_ascii_end();
    let has_number = first
        .split(|byte| !byte.is_ascii_alphanumeric())
        .any(|word| word.first().is_some_and(u8::is_ascii_digit));
    head == HeadSize::FirstLine
        || has_number
        || first.ends_with(b"}")
        || count_lines(text) > 1
        || text.len() > RECORD_BYTES
}
