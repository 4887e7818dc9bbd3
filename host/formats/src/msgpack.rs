//! MessagePack. A file is one value after another.

use contextor_model::time::SECOND;
use rmp::decode::{self, RmpRead};
use rmp::{Marker, encode};

use crate::decode::transcode::Transcoder;
use crate::descriptor::{Format, FormatEncoder, FormatSettings, Support};
use crate::encode::RowEncoder;
use crate::field::print::{Value, Values};
use crate::json::binary::{
    CUT_SHORT, Documents, schemaless, write_double, write_sequence, write_single, write_time,
};
use crate::json::{SourceSettings, write_value};

const EXTENSIONS: &[&str] = &["msgpack", "mpk"];

pub const FORMAT: Format = Format {
    name: "msgpack",
    title: "MessagePack",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>("MessagePack, with the paths of JSON."),
        extensions: EXTENSIONS,
        build: |selection| schemaless(MessagePack, selection),
    }),
    sink: Some(Support {
        settings: FormatSettings::NONE,
        extensions: EXTENSIONS,
        build: |_, fields| {
            Ok(FormatEncoder::rows(MessagePackEncoder(fields.iter().map(|it| it.name.clone()).collect())))
        },
    }),
};

/// The type of the extension that holds a time.
const TIMESTAMP: i8 = -1;

struct MessagePack;

impl Documents for MessagePack {
    fn describe(&self) -> String {
        FORMAT.title.into()
    }

    /// Reads only the heads of values. The library's own function for this panics on extensions, such as a time.
    fn first_length(&self, bytes: &[u8]) -> Option<usize> {
        use Marker::*;
        let (mut rest, mut left) = (bytes, 1_u64);
        while left > 0 {
            let marker = Marker::from_u8(*rest.split_off_first()?);
            let mut number = |size: u32| {
                Some(
                    take(&mut rest, size).ok()?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)),
                )
            };
            // How many bytes follow, and how many values.
            let (size, values) = match marker {
                Reserved => return None,
                Null | True | False | FixPos(_) | FixNeg(_) => (0, 0),
                U8 | I8 => (1, 0),
                U16 | I16 | FixExt1 => (2, 0),
                FixExt2 => (3, 0),
                U32 | I32 | F32 => (4, 0),
                FixExt4 => (5, 0),
                U64 | I64 | F64 => (8, 0),
                FixExt8 => (9, 0),
                FixExt16 => (17, 0),
                FixStr(size) => (size.into(), 0),
                Str8 | Bin8 => (number(1)?, 0),
                Str16 | Bin16 => (number(2)?, 0),
                Str32 | Bin32 => (number(4)?, 0),
                Ext8 => (number(1)? + 1, 0),
                Ext16 => (number(2)? + 1, 0),
                Ext32 => (number(4)? + 1, 0),
                FixArray(count) => (0, count.into()),
                Array16 => (0, number(2)?),
                Array32 => (0, number(4)?),
                FixMap(count) => (0, 2 * u64::from(count)),
                Map16 => (0, 2 * number(2)?),
                Map32 => (0, 2 * number(4)?),
            };
            rest.split_off(..usize::try_from(size).ok()?)?;
            left = (left - 1).checked_add(values)?;
        }
        Some(bytes.len() - rest.len())
    }
}

impl Transcoder for MessagePack {
    fn first_record(&self, bytes: &[u8], out: &mut Vec<u8>) -> (usize, Result<(), String>) {
        let mut rest = bytes;
        match write_next(&mut rest, 0, out) {
            Ok(()) => (bytes.len() - rest.len(), Ok(())),
            Err(reason) => self.rejected(bytes, reason),
        }
    }
}

/// The marker has been looked at, so reading can only run out of bytes.
fn cut_short<E>(_: E) -> String {
    CUT_SHORT.into()
}

fn take<'a>(rest: &mut &'a [u8], length: u32) -> Result<&'a [u8], String> {
    Ok(rest.split_off(..length as usize).ok_or(CUT_SHORT)?)
}

fn write_next(rest: &mut &[u8], depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    use Marker::*;
    match Marker::from_u8(*rest.first().ok_or(CUT_SHORT)?) {
        Reserved => return Err("it is not MessagePack: it has the byte 0xc1 in place of a value".into()),
        Null => rest.read_u8().map(|_| write_value(None, out)).map_err(cut_short)?,
        True | False => write_value(Some(Value::Bool(decode::read_bool(rest).map_err(cut_short)?)), out),
        F32 => write_single(decode::read_f32(rest).map_err(cut_short)?, out),
        F64 => write_double(decode::read_f64(rest).map_err(cut_short)?, out),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 => {
            out.extend(
                itoa::Buffer::new().format(decode::read_int::<i128, _>(rest).map_err(cut_short)?).bytes(),
            );
        }
        FixStr(_) | Str8 | Str16 | Str32 => {
            let length = decode::read_str_len(rest).map_err(cut_short)?;
            let text = str::from_utf8(take(rest, length)?).map_err(|_| "a string is not valid UTF-8")?;
            write_value(Some(Value::Text(text)), out);
        }
        Bin8 | Bin16 | Bin32 => {
            let length = decode::read_bin_len(rest).map_err(cut_short)?;
            write_value(Some(Value::Bytes(take(rest, length)?)), out);
        }
        FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
            let extension = decode::read_ext_meta(rest).map_err(cut_short)?;
            let bytes = take(rest, extension.size)?;
            match time_of(bytes).filter(|_| extension.typeid == TIMESTAMP) {
                Some(time) => write_time(time, out)?,
                None => write_value(Some(Value::Bytes(bytes)), out),
            }
        }
        marker @ (FixArray(_) | Array16 | Array32 | FixMap(_) | Map16 | Map32) => {
            let is_map = matches!(marker, FixMap(_) | Map16 | Map32);
            let length = if is_map { decode::read_map_len(rest) } else { decode::read_array_len(rest) };
            let mut left = 0..u64::from(length.map_err(cut_short)?) << u8::from(is_map);
            write_sequence(is_map, depth, out, |out| {
                left.next().map_or(Ok(false), |_| write_next(rest, depth + 1, out).map(|()| true))
            })?;
        }
    }
    Ok(())
}

/// Reads a timestamp of 32, 64 or 96 bits.
fn time_of(bytes: &[u8]) -> Option<i128> {
    let bits = || bytes.iter().fold(0_i128, |bits, byte| bits << 8 | i128::from(*byte));
    let (seconds, nanoseconds) = match bytes.len() {
        4 => (bits(), 0),
        8 => (bits() & ((1 << 34) - 1), bits() >> 34),
        12 => (i128::from(bits() as i64), bits() >> 64),
        _ => return None,
    };
    Some(seconds * i128::from(SECOND) + nanoseconds)
}

/// Writes a map for each row.
struct MessagePackEncoder(Vec<String>);

impl RowEncoder for MessagePackEncoder {
    fn media_type(&self) -> &'static str {
        "application/vnd.msgpack"
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        _ = encode::write_map_len(out, self.0.len() as u32);
        for (name, values) in self.0.iter().zip(columns) {
            _ = encode::write_str(out, name);
            match values.get(row) {
                None => _ = encode::write_nil(out),
                Some(Value::Text(text)) => _ = encode::write_str(out, text),
                Some(Value::Int(value)) => _ = encode::write_sint(out, value),
                Some(Value::Float(value)) => _ = encode::write_f64(out, value),
                Some(Value::Bool(value)) => _ = encode::write_bool(out, value),
                Some(Value::Bytes(bytes)) => _ = encode::write_bin(out, bytes),
                Some(Value::Time(time)) => {
                    _ = encode::write_ext_meta(out, 12, TIMESTAMP);
                    out.extend((time.rem_euclid(SECOND) as u32).to_be_bytes());
                    out.extend(time.div_euclid(SECOND).to_be_bytes());
                }
            }
        }
    }

    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.row(columns, row, out);
    }

    fn ends_lines(&self) -> bool {
        false
    }
}
