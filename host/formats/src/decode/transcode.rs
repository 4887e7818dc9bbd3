//! Turns a batch of binary records into a batch of text, on the thread that decodes the batch.

use std::fmt::Write;

use super::raw::{RawBatch, Segment};
use crate::limits::{DOCUMENT_BYTES, MIB};

/// A reject shows this many bytes of a record that cannot be read.
const BYTES_SHOWN: usize = 64;

pub trait Transcoder: Send + Sync {
    /// Appends the text of the first record in `bytes`. Returns the record's length, and a
    /// reason if the record cannot be read.
    fn first_record(&self, bytes: &[u8], out: &mut Vec<u8>) -> (usize, Result<(), String>);
}

/// Fails once a batch has grown too large as text. A transcoder whose records can swell calls this as it goes.
pub fn check_size(out: &[u8]) -> Result<(), String> {
    if out.len() <= DOCUMENT_BYTES {
        return Ok(());
    }
    Err(format!("it unfolds past the limit of {} MiB", DOCUMENT_BYTES / MIB))
}

/// Returns a batch with a segment for each run of good records, and a refused segment for each bad record.
pub fn transcode(transcoder: &dyn Transcoder, raw: &RawBatch) -> RawBatch {
    let (mut out, mut parts) = (Vec::with_capacity(2 * raw.bytes.len()), Vec::new());
    for segment in &raw.parts {
        let mut end_segment = |start: usize, refusal: Option<String>, out: &mut Vec<u8>| {
            let (place, labels) = (segment.place.clone(), segment.labels.clone());
            parts.push(Segment {
                span: start..out.len(),
                place,
                first_line: None,
                refusal,
                labels,
                state: None,
            });
            out.push(b'\n');
            out.len()
        };
        let (mut rest, mut start) = (&raw.bytes[segment.span.clone()], out.len());
        // Protobuf writes a message whose fields all have their defaults as no bytes at all.
        let mut is_empty_message = rest.is_empty() && segment.first_line.is_none();
        while !rest.is_empty() || std::mem::take(&mut is_empty_message) {
            let before = out.len();
            let (mut length, mut outcome) = match &segment.refusal {
                Some(reason) => (rest.len(), Err(reason.clone())),
                None => transcoder.first_record(rest, &mut out),
            };
            // Nearly any text is also a series of small numbers in CBOR or MessagePack.
            let is_bare = outcome.is_ok() && !matches!(out.get(before), Some(b'{' | b'['));
            if is_bare && segment.first_line.is_none() && length < rest.len() {
                (length, outcome) =
                    (rest.len(), Err("more bytes follow a single value; check the `format`".into()));
            }
            let (record, after) = rest.split_at(length.max(1).min(rest.len()));
            rest = after;
            let Err(reason) = outcome.and_then(|()| check_size(&out)) else {
                out.push(b'\n');
                continue;
            };
            out.truncate(before);
            if before > start {
                start = end_segment(start, None, &mut out);
            }
            out.extend(hexadecimal(record).bytes());
            start = end_segment(start, Some(reason), &mut out);
        }
        if out.len() > start {
            end_segment(start, None, &mut out);
        }
    }
    RawBatch { bytes: out.into(), parts, file_name: raw.file_name.clone(), encoding: None }
}

fn hexadecimal(record: &[u8]) -> String {
    let mut text = String::from("0x");
    record.iter().take(BYTES_SHOWN).for_each(|byte| _ = write!(text, "{byte:02x}"));
    if record.len() > BYTES_SHOWN { text + "..." } else { text }
}
