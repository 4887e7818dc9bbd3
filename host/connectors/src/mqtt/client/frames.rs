//! Cuts the bytes from a broker into packets, and holds no more than one message's worth of them.

use bytes::{Buf, Bytes, BytesMut};

use super::Loss;
use contextor_formats::limits::{MIB, RECORD_BYTES};

/// The largest payload, with room for its topic and properties.
const LARGEST_BODY: usize = RECORD_BYTES + MIB;
/// Of a larger one. It is enough for any topic, and for the start of the payload.
const KEPT_BYTES: usize = 256 << 10;

pub struct Frame {
    /// The packet's type and flags.
    pub first_byte: u8,
    pub body: Bytes,
    /// The body is only the start of one that was too large.
    pub is_cut: bool,
}

#[derive(Default)]
pub struct Frames {
    pub unread: BytesMut,
    /// With how much of it is still to be skipped.
    cut: Option<(Frame, usize)>,
}

impl Frames {
    pub fn take(&mut self) -> Result<Option<Frame>, Loss> {
        if self.cut.is_none() {
            let Some((&first_byte, mut rest)) = self.unread.split_first() else { return Ok(None) };
            let Some(length) = variable_length(&mut rest)? else { return Ok(None) };
            let is_cut = length > LARGEST_BODY;
            let kept = if is_cut { KEPT_BYTES } else { length };
            if rest.len() < kept {
                return Ok(None);
            }
            let header = self.unread.len() - rest.len();
            self.unread.advance(header);
            let frame = Frame { first_byte, body: self.unread.split_to(kept).freeze(), is_cut };
            if !is_cut {
                return Ok(Some(frame));
            }
            self.cut = Some((frame, length - kept));
        }
        let done = self.cut.take_if(|(_, left)| {
            let skipped = self.unread.len().min(*left);
            self.unread.advance(skipped);
            *left -= skipped;
            *left == 0
        });
        Ok(done.map(|(frame, _)| frame))
    }
}

/// None if the bytes end before it does.
pub fn variable_length(bytes: &mut impl Buf) -> Result<Option<usize>, Loss> {
    let mut length = 0;
    for shift in [0, 7, 14, 21] {
        let Ok(byte) = bytes.try_get_u8() else { return Ok(None) };
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(Some(length));
        }
    }
    Err(Loss::malformed())
}
