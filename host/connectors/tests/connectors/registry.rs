//! A binary format with its own types needs nothing but its registration to work in messages and in files.

use std::ops::Range;
use std::sync::{Arc, Once};

use arrow_array::{Int16Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Schema, SchemaRef};
use contextor_formats::field::print::{Value as Cell, Values};
use contextor_formats::{
    Format, FormatDecoder, FormatEncoder, FormatSettings, MessageDecoder, RowEncoder, SinkFormat,
    SourceFormat, Support, Transport, TypedFormat, TypedRows,
};
use contextor_model::connector::Message;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{from_value, json};

use crate::harness::{Folder, Read, Running, append, at, connector, csv, plan, run, write};

const TOY: Format = Format {
    name: "toy",
    title: "Toy",
    source: Some(Support {
        settings: FormatSettings::optional::<Toy>("A level and an id."),
        extensions: &["toy"],
        build: |selection| Ok(FormatDecoder::typed(selection.settings::<Toy>()?)),
    }),
    sink: Some(Support {
        settings: FormatSettings::optional::<Toy>("A level and an id."),
        extensions: &["toy"],
        build: |selection, _| Ok(FormatEncoder::rows(selection.settings::<Toy>().map_err(|it| vec![it])?)),
    }),
};

/// A record is a level in two bytes, and then an id. In a file, a byte with its length comes first.
#[derive(Default, Deserialize, JsonSchema)]
struct Toy {
    /// The level's high byte comes first.
    big_endian: bool,
}

impl TypedFormat for Toy {
    fn describe(&self) -> String {
        "Toy records".into()
    }

    fn schema(&self) -> SchemaRef {
        let field = |name, data_type| arrow_schema::Field::new(name, data_type, true);
        Arc::new(Schema::new(vec![field("level", DataType::Int16), field("id", DataType::Utf8)]))
    }

    fn first_record(&self, bytes: &[u8]) -> Option<Range<usize>> {
        Some(1..1 + usize::from(*bytes.first()?)).filter(|record| record.end <= bytes.len())
    }

    fn decode(&self, records: &[&[u8]]) -> TypedRows {
        let (mut levels, mut ids) = (Vec::new(), Vec::new());
        let decode = |record: &&[u8]| {
            let (level, id) = record.split_first_chunk().ok_or("it has no level")?;
            ids.push(String::from_utf8_lossy(id).into_owned());
            levels.push(if self.big_endian {
                i16::from_be_bytes(*level)
            } else {
                i16::from_le_bytes(*level)
            });
            Ok(1)
        };
        let outcomes = records.iter().map(decode).collect();
        let (levels, ids) = (Arc::new(Int16Array::from(levels)), Arc::new(StringArray::from(ids)));
        TypedRows { rows: RecordBatch::try_new(self.schema(), vec![levels, ids]).unwrap(), outcomes }
    }
}

impl RowEncoder for Toy {
    fn media_type(&self) -> &'static str {
        "application/x-toy"
    }

    fn row(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        if let (Some(Cell::Int(level)), Some(Cell::Text(id))) = (columns[0].get(row), columns[1].get(row)) {
            out.extend(if self.big_endian {
                (level as i16).to_be_bytes()
            } else {
                (level as i16).to_le_bytes()
            });
            out.extend(id.bytes());
        }
    }

    fn record(&self, columns: &[Values], row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        self.row(columns, row, out);
        out.insert(start, (out.len() - start) as u8);
    }

    fn ends_lines(&self) -> bool {
        false
    }
}

/// Registers the format, and returns rows whose bytes would trouble a reader of text.
fn rows() -> Read {
    static REGISTRATION: Once = Once::new();
    REGISTRATION.call_once(|| contextor_formats::register(&TOY));
    csv("level,id\n-2,tank\n10,pump\n0,well\n", json!({}))
}

#[test]
fn its_name_and_its_settings_are_in_the_schemas() {
    rows();
    let file = connector(&json!({ "file": 0 })).info();
    for schema in [file.source_schema(), file.sink_schema()] {
        let format = schema.unwrap()["properties"]["format"].to_string();
        assert!(format.contains(r#""avro","toy"]"#) && format.contains("high byte comes first"), "{format}");
    }
}

#[test]
fn messages_round_trip() {
    let (sent, setting) = (rows(), json!({ "toy": { "big_endian": true } }));
    let sink: SinkFormat = from_value(setting.clone()).unwrap();
    assert_eq!((sink.describe(), sink.media_type(&sent.fields)), ("Toy", "application/x-toy"));
    let mut payloads: Vec<_> = sink.row_encoder(&sent.fields).unwrap().messages(&sent.rows).collect();
    assert_eq!(payloads[0], b"\xff\xfetank");
    payloads.insert(1, vec![7]);
    let message =
        |payload: Vec<u8>| Message { topic: "a/b".into(), payload: payload.into(), ..Message::default() };
    let messages: Vec<_> = payloads.into_iter().map(message).collect();

    let source: SourceFormat = from_value(setting).unwrap();
    let decode = |settings| {
        let transport = Transport { separator: '/', is_log: false };
        let decoder = MessageDecoder::plan(Some(&source), &from_value(settings).unwrap(), transport).unwrap();
        let mut read = Read::new(decoder.fields());
        decoder.chunks(&messages).into_iter().for_each(|chunk| read.add(chunk));
        read
    };
    let received = decode(json!({}));
    assert_eq!((&received.rows, received.reasons()), (&sent.rows, vec!["a/b: it has no level".into()]));
    let fields = json!({
        "place": { "type": "text", "from": ["$topic[1]", "id"] },
        "level": { "type": "float", "missing": 0 },
    });
    assert_eq!(decode(json!({ "fields": fields })).lines(), ["b tank,-2.0", "b pump,10.0", "b well,"]);
}

#[test]
fn a_file_round_trips_by_its_extension_and_can_be_followed_and_resumed() {
    let (sent, folder) = (rows(), Folder::new());
    let path = folder.path("levels.toy");
    write(at(&path, json!({})), &sent.fields, std::slice::from_ref(&sent.rows)).unwrap();
    let read = run(at(&path, json!({}))).clean();
    assert_eq!((&read.rows, read.described.as_str()), (&sent.rows, "Toy records"));

    append(&path, b"\x05\x01\0f");
    assert_eq!(
        run(at(&path, json!({}))).reasons(),
        ["2: the file ends inside a record, so it was cut short"]
    );
    let source = plan(at(&path, json!({ "follow": true }))).unwrap();
    let mut running = Running::start(&*source);
    assert_eq!(running.take(3).clean().rows, sent.rows);
    let offset = running.offset.clone();
    running.stop().unwrap();

    append(&path, b"an");
    let mut running = Running::resume(&*source, offset);
    assert_eq!(running.take(1).clean().lines(), ["1,fan"]);
    running.stop().unwrap();
}
