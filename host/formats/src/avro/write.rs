//! Writes a container file whose records have a nullable field for each column.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, DeflateSettings, Reader, Schema, Writer};
use arrow_array::RecordBatch;
use contextor_model::{Field, Kind, Problem};
use prost_reflect::prost::encoding::encode_varint;
use serde_json::json;

use super::{MAGIC, Marker};
use crate::encode::{WholeFileEncoder, WholeFileWriter};
use crate::field::print::{Value, Values};

/// The same in every file, so that equal rows give equal files. Blocks are compressed, so no value can imitate it.
const MARKER: Marker = *b"\xc7\x1e\x9a\x52\xe0\x3b\x8d\x64\xf5\x27\xb1\x0c\x79\xd6\x48\xa3";

/// Rows wait until there are this many, since a small block hardly compresses.
const ROWS_PER_WRITE: usize = 4096;

/// Avro's names have only ASCII letters, digits and underscores, and begin with no digit.
fn avro_name(name: &str) -> String {
    let lead = if name.starts_with(|first: char| !first.is_ascii_digit()) { "" } else { "_" };
    lead.chars().chain(name.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' })).collect()
}

pub fn schema_of(fields: &[Field]) -> Result<Schema, Problem> {
    let field = |Field { name, kind }: &Field| {
        let of_type = match kind {
            Kind::Text => json!("string"),
            Kind::Int => json!("long"),
            Kind::Float => json!("double"),
            Kind::Bool => json!("boolean"),
            Kind::Bytes => json!("bytes"),
            // Few readers know the type for nanoseconds.
            Kind::Time => json!({ "type": "long", "logicalType": "timestamp-micros" }),
        };
        json!({ "name": avro_name(name), "type": ["null", of_type], "default": null })
    };
    Schema::parse(
        json!({ "type": "record", "name": "Row", "fields": fields.iter().map(field).collect::<Vec<_>>() }),
    )
    .map_err(|error| {
        Problem::error(format!("the fields' names do not suit Avro: {error}"))
            .cure("Rename the field with `select`.")
    })
}

pub struct AvroEncoder;

impl WholeFileEncoder for AvroEncoder {
    fn create(
        &self,
        target: Box<dyn Write + Send>,
        fields: &[Field],
    ) -> io::Result<Box<dyn WholeFileWriter>> {
        let schema = schema_of(fields).map_err(|problem| io::Error::other(problem.message))?;
        let names = fields.iter().map(|field| avro_name(&field.name)).collect();
        let metadata = [
            ("avro.codec".into(), "deflate".into()),
            ("avro.schema".into(), serde_json::to_string(&schema)?),
        ];
        Ok(Box::new(AvroWriter {
            target,
            schema,
            names,
            metadata: Some(metadata.into()),
            waiting: Vec::new(),
        }))
    }

    fn metadata(&self, file: &File, key: &str) -> Option<String> {
        String::from_utf8(Reader::new(BufReader::new(file)).ok()?.user_metadata().get(key)?.clone()).ok()
    }
}

struct AvroWriter {
    target: Box<dyn Write + Send>,
    schema: Schema,
    names: Vec<String>,
    /// None once the header is written.
    metadata: Option<BTreeMap<String, String>>,
    waiting: Vec<Avro>,
}

/// The library would write the metadata in another order in each run.
fn header(metadata: &BTreeMap<String, String>) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    // Counts and lengths are zigzag numbers, and a count of zero ends the map.
    encode_varint(2 * metadata.len() as u64, &mut header);
    for text in metadata.iter().flat_map(|(key, value)| [key, value]) {
        encode_varint(2 * text.len() as u64, &mut header);
        header.extend(text.bytes());
    }
    [&header[..], &[0], &MARKER].concat()
}

impl AvroWriter {
    fn drain(&mut self) -> io::Result<()> {
        if let Some(metadata) = self.metadata.take() {
            self.target.write_all(&header(&metadata))?;
        }
        self.write_blocks().map_err(io::Error::other)
    }

    fn write_blocks(&mut self) -> apache_avro::AvroResult<()> {
        let mut writer = Writer::builder()
            .schema(&self.schema)
            .writer(&mut self.target)
            .codec(Codec::Deflate(DeflateSettings::default()))
            .block_size(256 << 10)
            .marker(MARKER)
            .has_header(true)
            .build()?;
        self.waiting
            .drain(..)
            .try_for_each(|record| writer.unvalidated_append_value_ref(&record).map(drop))?;
        writer.into_inner().map(drop)
    }
}

impl WholeFileWriter for AvroWriter {
    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        let columns = Values::of_batch(rows);
        for row in 0..rows.num_rows() {
            let member = |(name, values): (&String, &Values)| {
                let value = values.get(row).map(|value| match value {
                    Value::Text(text) => Avro::String(text.into()),
                    Value::Int(whole) => Avro::Long(whole),
                    Value::Float(number) => Avro::Double(number),
                    Value::Bool(truth) => Avro::Boolean(truth),
                    Value::Time(time) => Avro::TimestampMicros(time.div_euclid(1000)),
                    Value::Bytes(bytes) => Avro::Bytes(bytes.into()),
                });
                (name.clone(), Avro::Union(value.is_some().into(), Box::new(value.unwrap_or(Avro::Null))))
            };
            self.waiting.push(Avro::Record(self.names.iter().zip(&columns).map(member).collect()));
            if self.waiting.len() >= ROWS_PER_WRITE {
                self.drain()?;
            }
        }
        Ok(())
    }

    fn set_metadata(&mut self, key: &str, value: String) {
        self.metadata.iter_mut().for_each(|metadata| _ = metadata.insert(key.into(), value.clone()));
    }

    fn finish(&mut self) -> io::Result<()> {
        self.drain()?;
        self.target.flush()
    }
}
