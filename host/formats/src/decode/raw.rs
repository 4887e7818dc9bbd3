//! A raw batch: whole records that are not yet decoded, and where they came from.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use contextor_model::connector::Origin;
use encoding_rs::{Encoding, UTF_8};

use super::buffer::Buffer;
use super::lines::count_lines;
use crate::field::Label;
use crate::limits::REJECT_TEXT_BYTES;

#[derive(Default)]
pub struct RawBatch {
    pub bytes: Buffer,
    /// One segment for a stretch of a file, or one for each message. Segments never touch, so every offset is in one
    /// segment.
    pub parts: Vec<Segment>,
    /// The value of `$file`, if that differs from the segment's `place`.
    pub file_name: Option<Arc<str>>,
    /// The encoding of the text file that the bytes come from. None for messages and for binary formats.
    pub encoding: Option<TextEncoding>,
}

/// The encoding of a file whose text has been converted to UTF-8.
#[derive(Clone, Copy)]
pub struct TextEncoding {
    pub encoding: &'static Encoding,
    /// A byte order mark or the `encoding` setting gave the encoding. Otherwise it is UTF-8 by default.
    pub is_stated: bool,
}

impl TextEncoding {
    /// Returns the offset of the first character that was not valid in the file. UTF-8 is passed on as it is, and
    /// conversion from any other encoding leaves U+FFFD in place of such a character.
    pub fn first_invalid(self, text: &[u8]) -> Option<usize> {
        if self.encoding == UTF_8 {
            Some(Encoding::utf8_valid_up_to(text)).filter(|valid| *valid < text.len())
        } else {
            memchr::memmem::find(text, "\u{fffd}".as_bytes())
        }
    }
}

pub type FramerState = Arc<dyn Any + Send + Sync>;

pub struct Segment {
    pub span: Range<usize>,
    /// The file or topic.
    pub place: Arc<str>,
    pub first_line: Option<u64>,
    /// The reason to reject the segment without reading it.
    pub refusal: Option<String>,
    /// The message's labels that some field is taken from.
    pub labels: Vec<(Label, Vec<u8>)>,
    /// The framer's state before the segment.
    pub state: Option<FramerState>,
}

impl Segment {
    pub fn state<T: Any>(&self) -> Option<&T> {
        self.state.as_deref()?.downcast_ref()
    }

    /// Returns the label's value, which is empty if the message lacks the label.
    pub fn label(&self, wanted: &Label) -> &[u8] {
        self.labels.iter().find(|(label, _)| label == wanted).map_or(&[], |(_, value)| value)
    }
}

impl RawBatch {
    /// Returns a batch of a file with no records.
    pub fn empty() -> Self {
        RawBatch::of_file(Buffer::default(), "".into(), 1, None)
    }

    pub(crate) fn of_file(bytes: Buffer, place: Arc<str>, first_line: u64, refusal: Option<String>) -> Self {
        let segment = Segment {
            span: 0..bytes.len(),
            place,
            first_line: Some(first_line),
            refusal,
            labels: Vec::new(),
            state: None,
        };
        RawBatch { bytes, parts: vec![segment], ..RawBatch::default() }
    }

    /// Returns the segments that are not refused.
    pub(crate) fn readable(&self) -> impl Iterator<Item = &Segment> {
        self.parts.iter().filter(|segment| segment.refusal.is_none())
    }

    pub(crate) fn segment_at(&self, offset: usize) -> &Segment {
        &self.parts[self.parts.partition_point(|segment| segment.span.start <= offset).saturating_sub(1)]
    }

    /// Returns where each span came from. Lines are counted only here, since most batches never need them. This is
    /// quick if `spans` ascend.
    pub(crate) fn origins(&self, spans: impl Iterator<Item = Range<usize>>) -> Vec<Origin> {
        let (mut counted_to, mut lines) = (0, 0);
        let origin = |span: Range<usize>| {
            if span.start < counted_to {
                (counted_to, lines) = (0, 0);
            }
            lines += count_lines(&self.bytes[counted_to..span.start]);
            counted_to = span.start;
            let segment = self.segment_at(span.start);
            let text = &self.bytes[span.start..span.end.min(span.start + REJECT_TEXT_BYTES)];
            Origin {
                place: segment.place.to_string(),
                line: segment.first_line.map(|first| first + lines),
                text: String::from_utf8_lossy(text).trim_end_matches(['\r', '\n']).into(),
            }
        };
        spans.map(origin).collect()
    }
}
