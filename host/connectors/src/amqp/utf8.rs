//! Repairs the names in a delivery that are not UTF-8. RabbitMQ passes them on as they were published, and lapin would
//! close the connection each time such a message is delivered.

use percent_encoding::percent_encode_byte;

pub const METHOD_FRAME: u8 = 1;
pub const HEADER_FRAME: u8 = 2;

/// The class id and method id of `basic.deliver`.
const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];
const MAX_SHORT_STRING_BYTES: usize = 255;
const MAX_TABLE_DEPTH: usize = 64;

/// The types of a message's properties, in the order of their flags: a short string, a table, a byte or a timestamp.
const PROPERTIES: &[u8; 14] = b"ssFBBssssTssss";

/// Repairs a method frame. An invalid byte in a routing key becomes `%XX`, so that different keys stay different, or
/// `?` if the key would become too long. Returns the new payload, or None if no copy was needed.
pub fn repair_method(payload: &mut [u8]) -> Option<Vec<u8>> {
    let length = payload.len();
    let mut fields = FieldCursor(payload);
    if *fields.take(4)? != BASIC_DELIVER {
        return None;
    }
    // The consumer's tag; the delivery's tag and its flag; the exchange.
    fields.repair_short_string()?;
    fields.take(9)?;
    fields.repair_short_string()?;
    let start = length - fields.0.len();
    let key = fields.short_string().filter(|key| str::from_utf8(key).is_err())?;
    let mut escaped = String::new();
    for chunk in key.utf8_chunks() {
        escaped += chunk.valid();
        escaped.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
    }
    if escaped.len() > MAX_SHORT_STRING_BYTES {
        repair(key);
        return None;
    }
    Some([&payload[..start], &[escaped.len() as u8], escaped.as_bytes()].concat())
}

/// Repairs a content header frame in place. An invalid byte in a property or in a header's name becomes `?`.
pub fn repair_properties(payload: &mut [u8]) -> Option<()> {
    let mut fields = FieldCursor(payload);
    // The class, the weight and the size of the body.
    fields.take(12)?;
    let flags = fields.number(2)?;
    for (_, kind) in PROPERTIES.iter().enumerate().filter(|(index, _)| flags & (0x8000 >> index) != 0) {
        if *kind == b's' { fields.repair_short_string()? } else { fields.repair_value(*kind, 0)? }
    }
    Some(())
}

fn repair(mut text: &mut [u8]) {
    while let Err(error) = str::from_utf8(text) {
        text = &mut text[error.valid_up_to()..];
        text[0] = b'?';
    }
}

/// The unread rest of a payload. Its methods return None for a malformed payload, which is left for lapin to report.
struct FieldCursor<'a>(&'a mut [u8]);

impl<'a> FieldCursor<'a> {
    fn take(&mut self, length: usize) -> Option<&'a mut [u8]> {
        self.0.split_off_mut(..length)
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        Some(self.take(bytes)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    fn short_string(&mut self) -> Option<&'a mut [u8]> {
        self.number(1).and_then(|length| self.take(length))
    }

    fn long_string(&mut self) -> Option<&'a mut [u8]> {
        self.number(4).and_then(|length| self.take(length))
    }

    fn repair_short_string(&mut self) -> Option<()> {
        self.short_string().map(repair)
    }

    /// `kind` is RabbitMQ's letter for the value's type.
    fn repair_value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            b'V' => {}
            b't' | b'b' | b'B' => _ = self.take(1)?,
            b's' | b'u' | b'U' => _ = self.take(2)?,
            b'I' | b'i' | b'f' => _ = self.take(4)?,
            b'D' => _ = self.take(5)?,
            b'l' | b'L' | b'd' | b'T' => _ = self.take(8)?,
            b'S' | b'x' => _ = self.long_string()?,
            b'F' | b'A' if depth < MAX_TABLE_DEPTH => {
                let mut members = FieldCursor(self.long_string()?);
                while !members.0.is_empty() {
                    if kind == b'F' {
                        members.repair_short_string()?;
                    }
                    let member = members.take(1)?[0];
                    members.repair_value(member, depth + 1)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}
