//! Whole records that are ready to decode, and where they came from.

use std::ops::Range;
use std::sync::Arc;

use contextor_model::connector::Origin;

use crate::field::Label;
use crate::limits::REJECT_TEXT_BYTES;

#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    /// One for a stretch of a file; one each for messages. They never touch, so an offset has one part.
    pub parts: Vec<Part>,
    /// For `$file`, if that is not the place of its part.
    pub file_name: Option<Arc<str>>,
}

pub struct Part {
    pub span: Range<usize>,
    /// The file or topic.
    pub place: Arc<str>,
    pub first_line: Option<u64>,
    /// Why it is not to be read at all.
    pub refusal: Option<String>,
    /// Those that some field is taken from.
    pub labels: Vec<(Label, Vec<u8>)>,
}

impl Part {
    /// Empty if the message has none.
    pub fn label(&self, wanted: &Label) -> &[u8] {
        self.labels.iter().find(|(label, _)| label == wanted).map_or(&[], |(_, value)| value)
    }
}

impl Piece {
    pub fn of_file(bytes: Vec<u8>, place: Arc<str>, first_line: u64, refusal: Option<String>) -> Self {
        let part =
            Part { span: 0..bytes.len(), place, first_line: Some(first_line), refusal, labels: Vec::new() };
        Piece { bytes, parts: vec![part], file_name: None }
    }

    pub fn part_at(&self, offset: usize) -> &Part {
        &self.parts[self.parts.partition_point(|part| part.span.start <= offset).saturating_sub(1)]
    }

    /// Lines are counted only here, since most pieces never need them. Quick if `spans` ascend.
    pub fn origins(&self, spans: impl Iterator<Item = Range<usize>>) -> Vec<Origin> {
        let (mut counted_to, mut lines) = (0, 0);
        let origin = |span: Range<usize>| {
            if span.start < counted_to {
                (counted_to, lines) = (0, 0);
            }
            lines += count_lines(&self.bytes[counted_to..span.start]);
            counted_to = span.start;
            let part = self.part_at(span.start);
            let text = &self.bytes[span.start..span.end.min(span.start + REJECT_TEXT_BYTES)];
            Origin {
                place: part.place.to_string(),
                line: part.first_line.map(|first| first + lines),
                text: String::from_utf8_lossy(text).trim_end_matches(['\r', '\n']).into(),
            }
        };
        spans.map(origin).collect()
    }
}

pub fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
