use std::path::Path;
use std::sync::Arc;

use arrow_array::{Float64Array, RecordBatch};
use contextor_formats::field::print::Values;
use contextor_formats::file::extension;
use contextor_formats::{FormatEncoder, SinkFormat};
use contextor_model::{Field, Kind, arrow_schema};
use serde_json::{Value, json};

use crate::harness::{Read, jsonl};

fn rows() -> Read {
    let text = r#"{"id":"a,\"b\"\n","value":-1.5,"at":1710057600250}
{"id":"=1+1","value":22}
{"id":""}"#;
    jsonl(text, json!({ "fields": { "id": "text", "value": "float", "at": "time" } }))
}

fn written(name: &str, settings: Value, fields: &[Field], batches: &[RecordBatch]) -> String {
    let format: Option<SinkFormat> = serde_json::from_value(settings["format"].clone()).unwrap();
    let format = format.unwrap_or_else(|| SinkFormat::of_extension(&extension(Path::new(name)).0));
    let Ok(FormatEncoder::Rows(encoder)) = format.file_encoder(fields, settings["spreadsheet"].as_bool())
    else {
        panic!("{settings} gives no row encoder");
    };
    let mut file = Vec::new();
    encoder.header(&mut file);
    batches.iter().for_each(|rows| encoder.records(&Values::of_batch(rows), 0..rows.num_rows(), &mut file));
    String::from_utf8(file).unwrap()
}

fn sample(name: &str, settings: Value) -> String {
    let Read { fields, rows, .. } = rows();
    written(name, settings, &fields, &[rows])
}

#[test]
fn csv_is_quoted_where_it_must_be() {
    let expected = "id,value,at\n\"a,\"\"b\"\"\n\",-1.5,2024-03-10T08:00:00.250Z\n'=1+1,22.0,\n\"\",,\n";
    assert_eq!(sample("out.csv", json!({})), expected);
    let format = json!({ "csv": { "delimiter": ";", "decimal": ",", "header": false } });
    assert!(
        sample("out", json!({ "format": format }))
            .ends_with("\";-1,5;2024-03-10T08:00:00.250Z\n'=1+1;22,0;\n\"\";;\n")
    );
}

#[test]
fn a_spreadsheet_is_guarded_from_text_but_gets_its_numbers() {
    let text = sample("out.csv", json!({ "spreadsheet": true }));
    assert!(text.contains(",-1.5,") && text.contains("\n'=1+1,22.0,\n"), "{text}");
}

#[test]
fn json_has_an_object_on_each_line() {
    let first = r#"{"id":"a,\"b\"\n","value":-1.5,"at":"2024-03-10T08:00:00.250Z"}"#;
    assert!(
        sample("out.jsonl", json!({}))
            .starts_with(&format!("{first}\n{{\"id\":\"=1+1\",\"value\":22.0,\"at\":null}}\n"))
    );
}

#[test]
fn floats_that_are_not_finite_are_never_written() {
    let fields = [Field::new("x", Kind::Float)];
    let values = Arc::new(Float64Array::from(vec![f64::NAN, f64::INFINITY]));
    let rows = [RecordBatch::try_new(arrow_schema(&fields), vec![values]).unwrap()];
    assert_eq!(written("out.csv", json!({}), &fields, &rows), "x\n\"\"\n\"\"\n");
    assert_eq!(written("out.json", json!({}), &fields, &rows), "{\"x\":null}\n".repeat(2));
}

#[test]
fn no_value_can_break_out_of_a_template() {
    let template = r#"{"text": "{id} is \"hot\"", "id": {id}, "more": {"value":{value}}}"#;
    let text = sample("out", json!({ "format": { "template": template } }));
    let objects: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        objects[0],
        json!({ "text": "a,\"b\"\n is \"hot\"", "id": "a,\"b\"\n", "more": { "value": -1.5 } })
    );
    assert_eq!(objects[2]["more"]["value"], Value::Null);
    assert_eq!(
        sample("out", json!({ "format": { "template": "{id}: {value}" } })),
        "a,\"b\"\\n: -1.5\n=1+1: 22.0\n: \n"
    );
}

#[test]
fn text_and_bytes_are_written_plainly() {
    assert!(
        sample("out", json!({ "format": "text" })).starts_with("a,\"b\"\\n -1.5 2024-03-10T08:00:00.250Z\n")
    );
    let read =
        jsonl("{\"n\":1,\"b\":\"YWI=\"}\n{\"b\":\"Yw\"}", json!({ "fields": { "n": "int", "b": "bytes" } }));
    assert_eq!(written("out", json!({ "format": "bytes" }), &read.fields, &[read.rows]), "abc");
}
