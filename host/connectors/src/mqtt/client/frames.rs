//! Splits the bytes from a broker into frames, and buffers no more than the largest message.

use bytes::{Buf, Bytes, BytesMut};
use contextor_formats::limits::{MIB, RECORD_BYTES};

use super::error::MqttError;

/// The largest payload, with room for its topic and properties.
const MAX_BODY_BYTES: usize = RECORD_BYTES + MIB;
/// How much is kept of a larger frame: enough for any topic, and for the start of the payload.
const KEPT_BYTES: usize = 256 << 10;

pub struct Frame {
    /// The packet's type and flags.
    pub first_byte: u8,
    pub body: Bytes,
    /// The frame was too large, and `body` is only its start.
    pub is_truncated: bool,
}

#[derive(Default)]
pub struct FrameDecoder {
    pub unread: BytesMut,
    /// A truncated frame, and how many of its bytes remain to be skipped.
    truncated: Option<(Frame, usize)>,
}

impl FrameDecoder {
    pub fn take(&mut self) -> Result<Option<Frame>, MqttError> {
        if self.truncated.is_none() {
            let Some((&first_byte, mut rest)) = self.unread.split_first() else { return Ok(None) };
            let Some(length) = variable_length(&mut rest)? else { return Ok(None) };
            let is_truncated = length > MAX_BODY_BYTES;
            let kept = if is_truncated { KEPT_BYTES } else { length };
            if rest.len() < kept {
                return Ok(None);
            }
            let header = self.unread.len() - rest.len();
            self.unread.advance(header);
            let frame = Frame { first_byte, body: self.unread.split_to(kept).freeze(), is_truncated };
            if !is_truncated {
                return Ok(Some(frame));
            }
            self.truncated = Some((frame, length - kept));
        }
        let done = self.truncated.take_if(|(_, left)| {
            let skipped = self.unread.len().min(*left);
            self.unread.advance(skipped);
            *left -= skipped;
            *left == 0
        });
        Ok(done.map(|(frame, _)| frame))
    }
}

/// Reads MQTT's variable byte integer. Returns None if the bytes end before the integer does.
pub fn variable_length(bytes: &mut impl Buf) -> Result<Option<usize>, MqttError> {
    let mut length = 0;
    for shift in [0, 7, 14, 21] {
        let Ok(byte) = bytes.try_get_u8() else { return Ok(None) };
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(Some(length));
        }
    }
    Err(MqttError::malformed())
}
