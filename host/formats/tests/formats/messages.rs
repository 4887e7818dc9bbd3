use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use contextor_formats::{MessageDecoder, SourceFormat, Transport};
use contextor_model::connector::Message;
use contextor_model::time::{SECOND, wall_clock};
use serde_json::{Value, from_value, json};

use crate::harness::{Read, assert_refused, show};

pub fn decode(settings: Value, messages: &[(&str, &[u8])]) -> Result<Read, String> {
    let format: Option<SourceFormat> = from_value(settings["format"].clone()).unwrap();
    let decoder = MessageDecoder::plan(
        format.as_ref(),
        &from_value(settings).unwrap(),
        Transport { separator: '/', is_log: false },
    )
    .map_err(|it| show(&it))?;
    let mut read = Read::new(decoder.fields());
    let message = |(topic, payload): &(&str, &[u8])| Message {
        topic: topic.to_string(),
        payload: payload.to_vec().into(),
        ..Message::default()
    };
    let chunks = decoder.chunks(&messages.iter().map(message).collect::<Vec<_>>());
    chunks.into_iter().for_each(|chunk| read.add(chunk));
    Ok(read)
}

#[test]
fn what_is_no_reading_is_rejected_by_its_topic() {
    let messages: [(_, &[u8]); 4] =
        [("z/bridge", b"online"), ("z/gone", b""), ("z/groups", b"[]"), ("z/hall", br#"{"temperature":21}"#)];
    let fields = json!({ "id": { "type": "text", "from": "$topic[1]" }, "temperature": "float" });
    let read = decode(json!({ "fields": fields }), &messages).unwrap();
    assert_eq!(read.lines(), ["hall,21.0"]);
    let reasons = [
        "z/bridge: `temperature`: `online` is not a number",
        "z/gone: the payload is empty",
        "z/groups: it is an empty array",
    ];
    assert_eq!(read.reasons(), reasons);
}

#[test]
fn a_bare_payload_fills_the_only_field() {
    for (kind, payload, value) in [
        ("float", "21.5\0", "21.5"),
        ("bool", "ON", "true"),
        ("bool", "\"off\"", "false"),
        ("text", "not ready", "not ready"),
    ] {
        let read = decode(json!({ "fields": { "x": kind } }), &[("t", payload.as_bytes())]);
        assert_eq!(read.unwrap().clean().lines(), [value]);
    }
}

#[test]
fn a_document_may_span_lines() {
    let fields = json!({ "topic": { "type": "text", "from": "$topic" }, "deep": { "type": "text", "from": "$topic[5]" }, "t": "int" });
    assert_eq!(
        decode(json!({ "fields": fields }), &[("a/b", b"{\n \"t\": 1\n}")]).unwrap().lines(),
        ["a/b,,1"]
    );
}

#[test]
fn csv_payloads_go_by_position() {
    let settings = json!({ "format": "csv", "fields": { "id": { "type": "text", "from": "$topic[0]" }, "a": "int", "b": "float" } });
    let read = decode(settings, &[("x", b"1,2.5"), ("y", b"2,3\n3,4\n"), ("z", b"4,5,6")]).unwrap();
    assert_eq!(read.lines(), ["x,1,2.5", "y,2,3.0", "y,3,4.0"]);
    assert_eq!(read.reasons(), ["z: it has 3 cells, not 2"]);
}

#[test]
fn bytes_pass_untouched() {
    let read = decode(json!({ "format": "bytes" }), &[("t", b" \xff\0"), ("t", b"")]).unwrap();
    assert_eq!(
        read.rows.column(0).as_binary::<i32>().iter().flatten().collect::<Vec<_>>(),
        [&b" \xff\0"[..], b""]
    );
}

#[test]
fn a_relative_senml_time_counts_from_arrival() {
    let before = wall_clock();
    let read = decode(json!({ "format": "senml" }), &[("t", br#"[{"n":"a","t":-5,"v":1}]"#)]).unwrap();
    let time = read.rows.column(1).as_primitive::<TimestampNanosecondType>().value(0);
    assert!((before..=wall_clock()).contains(&(time + 5 * SECOND)));
}

#[test]
fn a_message_past_the_limit_is_refused() {
    let read = decode(json!({ "format": "bytes" }), &[("big", &vec![0; 17 << 20]), ("small", b"1")]).unwrap();
    assert_eq!(
        (read.rows.num_rows(), read.reasons()),
        (1, vec!["big: the message is larger than the limit of 16 MiB".into()])
    );
}

#[test]
fn json_messages_need_fields() {
    assert_refused(decode(json!({}), &[]), &["fields: { temperature: float }"]);
}
