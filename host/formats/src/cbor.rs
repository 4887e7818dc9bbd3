//! CBOR (RFC 8949). A file is one item after another (RFC 8742).

use contextor_model::time::{DAY, SECOND, timestamp};
use minicbor::data::{Tag, Type};
use minicbor::{Decoder, Encoder};

use crate::decode::transcode::Transcoder;
use crate::descriptor::{Format, FormatEncoder, FormatSettings, Support};
use crate::encode::RowEncoder;
use crate::field::print::{Value, Values};
use crate::json::binary::{
    CUT_SHORT, Documents, schemaless, write_double, write_sequence, write_single, write_time,
};
use crate::json::{SourceSettings, write_value};
use crate::limits::JSON_DEPTH;

const EXTENSIONS: &[&str] = &["cbor"];

pub const FORMAT: Format = Format {
    name: "cbor",
    title: "CBOR",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>("CBOR, with the paths of JSON."),
        extensions: EXTENSIONS,
        build: |selection| schemaless(Cbor, selection),
    }),
    sink: Some(Support {
        settings: FormatSettings::NONE,
        extensions: EXTENSIONS,
        build: |_, fields| {
            Ok(FormatEncoder::rows(CborEncoder(fields.iter().map(|it| it.name.clone()).collect())))
        },
    }),
};

const BREAK: u8 = 0xff;

const TEXT_TIME: u64 = 0;
const UNIX_TIME: u64 = 1;
const POSITIVE_BIGNUM: u64 = 2;
const NEGATIVE_BIGNUM: u64 = 3;
const DECIMAL_FRACTION: u64 = 4;
const STRING_REFERENCE: u64 = 25;
const SHARED_REFERENCE: u64 = 29;
const UNIX_DAYS: u64 = 100;

struct Cbor;

impl Documents for Cbor {
    fn describe(&self) -> String {
        FORMAT.title.into()
    }

    /// Reads only the heads of items, so that an invalid value costs no more than its own record.
    fn first_length(&self, bytes: &[u8]) -> Option<usize> {
        // How many items are still to come. An item of indefinite length puts the count around it aside until its break.
        let (mut rest, mut left, mut around) = (bytes, 1_u64, Vec::new());
        while left > 0 || !around.is_empty() {
            let head = *rest.split_off_first()?;
            if head == BREAK {
                left = around.pop().filter(|_| left == 0)?;
                continue;
            }
            left = left.saturating_sub(1);
            let (major_type, argument) = match (head >> 5, head & 31) {
                (major_type, small @ ..24) => (major_type, small.into()),
                (major_type, size @ 24..28) => {
                    let argument = rest.split_off(..1 << (size - 24))?;
                    (major_type, argument.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
                }
                (2..=5, 31) if around.len() <= 2 * JSON_DEPTH => {
                    around.push(std::mem::take(&mut left));
                    continue;
                }
                _ => return None,
            };
            // Bytes or text, an array, a map, and a tag.
            match major_type {
                2 | 3 => _ = rest.split_off(..usize::try_from(argument).ok()?)?,
                4 => left = left.checked_add(argument)?,
                5 => left = left.checked_add(argument.checked_mul(2)?)?,
                6 => left = left.checked_add(1)?,
                _ => {}
            }
        }
        Some(bytes.len() - rest.len())
    }
}

impl Transcoder for Cbor {
    fn first_record(&self, bytes: &[u8], out: &mut Vec<u8>) -> (usize, Result<(), String>) {
        let mut decoder = Decoder::new(bytes);
        match write_item(&mut decoder, 0, out) {
            Ok(()) => (decoder.position(), Ok(())),
            Err(reason) => self.rejected(bytes, reason),
        }
    }
}

fn invalid(error: minicbor::decode::Error) -> String {
    if error.is_end_of_input() { CUT_SHORT.into() } else { format!("it is not CBOR: {error}") }
}

fn write_item(decoder: &mut Decoder, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    // Only the innermost tag can change how a value reads.
    let mut tag = None;
    while decoder.datatype().map_err(invalid)? == Type::Tag {
        tag = Some(decoder.tag().map_err(invalid)?.as_u64());
        if matches!(tag, Some(STRING_REFERENCE | SHARED_REFERENCE)) {
            return Err("it refers to an earlier string or value; have its writer spell those out".into());
        }
    }
    let int = |decoder: &mut Decoder| decoder.int().map(i128::from).map_err(invalid);
    match (decoder.datatype().map_err(invalid)?, tag) {
        (Type::Bool, _) => write_value(Some(Value::Bool(decoder.bool().map_err(invalid)?)), out),
        (Type::Null | Type::Undefined, _) => {
            decoder.skip().map(|()| write_value(None, out)).map_err(invalid)?
        }
        // A float near today's time has digits for microseconds, and no more.
        (Type::F16 | Type::F32 | Type::F64, Some(UNIX_TIME)) => match decoder.f64().map_err(invalid)? {
            seconds if seconds.is_nan() => write_value(None, out),
            seconds => write_time(((seconds * 1e6).round() as i128).saturating_mul(1000), out)?,
        },
        (Type::F32, _) => write_single(decoder.f32().map_err(invalid)?, out),
        (Type::F16 | Type::F64, _) => write_double(decoder.f64().map_err(invalid)?, out),
        (Type::String | Type::StringIndef, _) => {
            let text: Result<String, _> = decoder.str_iter().and_then(Iterator::collect);
            write_value(Some(Value::Text(&text.map_err(invalid)?)), out);
        }
        (Type::Bytes | Type::BytesIndef, _) => {
            let parts: Result<Vec<&[u8]>, _> = decoder.bytes_iter().and_then(Iterator::collect);
            let bytes = parts.map_err(invalid)?.concat();
            let size = || {
                bytes.iter().try_fold(0_i128, |size, byte| size.checked_mul(256)?.checked_add((*byte).into()))
            };
            match tag {
                Some(POSITIVE_BIGNUM) if let Some(size) = size() => out.extend(size.to_string().bytes()),
                Some(NEGATIVE_BIGNUM) if let Some(size) = size() => {
                    out.extend((-1 - size).to_string().bytes())
                }
                _ => write_value(Some(Value::Bytes(&bytes)), out),
            }
        }
        (Type::Array, Some(DECIMAL_FRACTION))
            if decoder.probe().array().is_ok_and(|length| length == Some(2)) =>
        {
            let (_, exponent, mantissa) = (decoder.array(), int(decoder)?, int(decoder)?);
            write_double(format!("{mantissa}e{exponent}").parse().unwrap_or(f64::NAN), out);
        }
        (kind @ (Type::Array | Type::ArrayIndef | Type::Map | Type::MapIndef), _) => {
            let is_map = matches!(kind, Type::Map | Type::MapIndef);
            let length = if is_map { decoder.map() } else { decoder.array() }.map_err(invalid)?;
            let mut left = length.map(|length| u128::from(length) << u8::from(is_map));
            write_sequence(is_map, depth, out, |out| {
                match &mut left {
                    Some(0) => return Ok(false),
                    Some(left) => *left -= 1,
                    None if decoder.datatype().map_err(invalid)? == Type::Break => {
                        decoder.set_position(decoder.position() + 1);
                        return Ok(false);
                    }
                    None => {}
                }
                write_item(decoder, depth + 1, out).map(|()| true)
            })?;
        }
        (_, Some(UNIX_TIME)) => write_time(int(decoder)? * i128::from(SECOND), out)?,
        (_, Some(UNIX_DAYS)) => write_time(int(decoder)? * i128::from(DAY), out)?,
        _ => out.extend(itoa::Buffer::new().format(int(decoder)?).bytes()),
    }
    Ok(())
}

/// Writes a map for each row.
struct CborEncoder(Vec<String>);

impl RowEncoder for CborEncoder {
    fn media_type(&self) -> &'static str {
        "application/cbor"
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        let mut encoder = Encoder::new(out);
        _ = encoder.map(self.0.len() as u64);
        for (name, values) in self.0.iter().zip(columns) {
            _ = encoder.str(name).and_then(|encoder| match values.get(row) {
                None => encoder.null(),
                Some(Value::Text(text)) => encoder.str(text),
                Some(Value::Int(value)) => encoder.i64(value),
                Some(Value::Float(value)) => encoder.f64(value),
                Some(Value::Bool(value)) => encoder.bool(value),
                Some(Value::Bytes(bytes)) => encoder.bytes(bytes),
                Some(Value::Time(time)) => {
                    encoder.tag(Tag::new(TEXT_TIME))?.str(&timestamp(time).to_string())
                }
            });
        }
    }

    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        self.row(columns, row, out);
    }

    fn ends_lines(&self) -> bool {
        false
    }
}
