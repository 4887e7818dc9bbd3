//! Avro's object container files: a header with the schema, then blocks of records that may be compressed.

mod json;
mod write;

use std::collections::HashMap;
use std::sync::Arc;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::types::Value;
use apache_avro::{Codec, Schema};
use contextor_model::Problem;
use prost_reflect::prost::encoding::decode_varint;

use self::write::AvroEncoder;
use crate::decode::layout::{Head, HeadSize, Layout, StreamFormat};
use crate::decode::transcode::{Transcoder, check_size};
use crate::descriptor::{Format, FormatDecoder, FormatEncoder, FormatSettings, Support};
use crate::field::{Rule, shown};
use crate::json::SourceSettings;
use crate::json::binary::{CUT_SHORT, DocumentLayout, Documents};
use crate::json::each::Each;
use crate::limits::{AVRO_BLOCK_BYTES, MIB};

const EXTENSIONS: &[&str] = &["avro"];

pub const FORMAT: Format = Format {
    name: "avro",
    title: "Avro",
    source: Some(Support {
        settings: FormatSettings::optional::<SourceSettings>(
            "An Avro container file, with the paths of JSON.",
        ),
        extensions: EXTENSIONS,
        build: |selection| Ok(FormatDecoder::stream(AvroFormat { each: SourceSettings::each(selection)? })),
    }),
    sink: Some(Support {
        settings: FormatSettings::NONE,
        extensions: EXTENSIONS,
        build: |_, fields| {
            write::schema_of(fields).map_err(|problem| vec![problem])?;
            Ok(FormatEncoder::WholeFile(Arc::new(AvroEncoder)))
        },
    }),
};

const MAGIC: &[u8] = b"Obj\x01";

/// Ends the header and each block.
type Marker = [u8; 16];

struct AvroFormat {
    each: Option<Each>,
}

/// Returns the header's metadata, its marker and its length. None if the header is not complete.
fn header(text: &[u8]) -> Option<(HashMap<String, Value>, Marker, usize)> {
    apache_avro::util::max_allocation_bytes(AVRO_BLOCK_BYTES);
    let (mut rest, schema) = (text.strip_prefix(MAGIC)?, Schema::map(Schema::Bytes).build());
    let Value::Map(metadata) =
        GenericDatumReader::builder(&schema).build().ok()?.read_value(&mut rest).ok()?
    else {
        return None;
    };
    let (marker, rest) = rest.split_first_chunk()?;
    Some((metadata, *marker, text.len() - rest.len()))
}

impl StreamFormat for AvroFormat {
    fn detect(&self, head: Head, _: &[Rule]) -> Result<Box<dyn Layout>, Problem> {
        let invalid = |why: String| {
            Problem::error(format!("it is not an Avro container file: {why}")).cure("Check its `format`.")
        };
        let (metadata, marker, length) =
            header(head.text).ok_or_else(|| invalid("it has no whole header".into()))?;
        let text = |key: &str| {
            if let Some(Value::Bytes(bytes)) = metadata.get(key) {
                Some(String::from_utf8_lossy(bytes))
            } else {
                None
            }
        };
        let schema = Schema::parse_str(&text("avro.schema").unwrap_or_default())
            .and_then(|it| ResolvedSchema::new(&it).map(drop).map(|()| it));
        let schema = schema.map_err(|error| invalid(error.to_string()))?;
        let codec = text("avro.codec").unwrap_or("null".into());
        let codec = codec.parse().map_err(|_| {
            Problem::error(format!("Avro's codec `{}` is not read", shown(codec.as_bytes())))
                .cure("Write the file with deflate, Snappy or Zstandard.")
        })?;
        Ok(Box::new(DocumentLayout::new(
            Arc::new(Blocks { schema, codec, marker }),
            self.each.clone(),
            head.text,
            length,
        )))
    }

    fn of_messages(&self) -> Result<Box<dyn Layout>, Problem> {
        Err(Problem::error("Avro is only for container files").cure("Use another format."))
    }

    fn min_head(&self) -> HeadSize {
        HeadSize::Nothing
    }

    fn has_header(&self, head: Head) -> bool {
        header(head.text).is_some() || head.text.len() >= MAGIC.len() && !self.recognizes(head.text)
    }

    fn recognizes(&self, start: &[u8]) -> bool {
        start.starts_with(MAGIC)
    }

    fn is_binary(&self) -> bool {
        true
    }

    fn has_keys(&self) -> bool {
        self.each.is_some()
    }
}

/// For framing and transcoding, a record is a block.
struct Blocks {
    schema: Schema,
    codec: Codec,
    marker: Marker,
}

impl Documents for Blocks {
    fn describe(&self) -> String {
        FORMAT.title.into()
    }

    /// Goes by the marker and not by the block's stated size, so that damage costs only its own block.
    fn first_length(&self, bytes: &[u8]) -> Option<usize> {
        Some(memchr::memmem::find(bytes, &self.marker)? + self.marker.len())
    }

    fn limit(&self) -> usize {
        AVRO_BLOCK_BYTES
    }

    fn outline(&self) -> Option<serde_json::Value> {
        Some(json::outline(&ResolvedSchema::new(&self.schema).ok()?))
    }
}

impl Transcoder for Blocks {
    fn first_record(&self, bytes: &[u8], out: &mut Vec<u8>) -> (usize, Result<(), String>) {
        match self.first_length(bytes) {
            Some(length) => (length, self.write_block(&bytes[..length - self.marker.len()], out)),
            None => (bytes.len(), Err(CUT_SHORT.into())),
        }
    }
}

impl Blocks {
    fn write_block(&self, mut block: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let failed = |error: apache_avro::Error| {
            format!(
                "a block is damaged, or unpacks past the limit of {} MiB: {error}",
                AVRO_BLOCK_BYTES / MIB
            )
        };
        // Both are zigzag numbers that are never negative.
        let mut number =
            || decode_varint(&mut block).ok().filter(|number| number % 2 == 0).map(|number| number / 2);
        let (Some(count), Some(size)) = (number(), number()) else { return Err("a block is damaged".into()) };
        if size != block.len() as u64 {
            return Err("a block is damaged: it is not as long as it says".into());
        }
        let mut unpacked = block.to_vec();
        self.codec.decompress(&mut unpacked).map_err(failed)?;
        let reader = GenericDatumReader::builder(&self.schema).build().map_err(failed)?;
        let schema = ResolvedSchema::new(&self.schema).map_err(failed)?;
        let mut rest = &unpacked[..];
        // Every record with a field has at least a byte.
        for _ in 0..count.min(unpacked.len() as u64 + 1) {
            let before = rest.len();
            let record = reader.read_value(&mut rest).map_err(failed)?;
            if rest.len() == before {
                return Err("a block is damaged: it has fewer records than it says".into());
            }
            json::write(&record, &schema, out)?;
            out.push(b'\n');
            check_size(out)?;
        }
        rest.is_empty()
            .then_some(())
            .ok_or_else(|| "a block is damaged: it has more records than it says".into())
    }
}
