//! Infers the format and the fields of messages that have been collected, for `contextor inspect`.

use contextor_model::Problem;
use serde_json::{Map, Value, json};

use crate::decode::raw::{RawBatch, Segment};
use crate::field::Rules;
use crate::file::{InferredFields, SchemaInference};
use crate::json::Scanner;
use crate::registry::SourceFormat;

/// Infers the fields of these payloads, under a source's settings. Without a `format`, the first payload shows the format.
pub fn infer_payloads(
    payloads: &[&[u8]],
    settings: &Map<String, Value>,
) -> Result<InferredFields, Vec<Problem>> {
    let setting = settings
        .get("format")
        .cloned()
        .unwrap_or_else(|| json!(format_of(payloads.first().copied().unwrap_or_default())));
    let format: SourceFormat = crate::settings::parse(setting.clone())?;
    let layout =
        format.stream_format().and_then(|format| format.of_messages()).map_err(|problem| vec![problem])?;
    let (mut raw, is_binary) = (RawBatch::default(), layout.is_binary() || layout.transcoder().is_some());
    for payload in payloads {
        let payload = if is_binary { payload } else { crate::message::without_padding(payload) };
        let span = raw.bytes.len()..raw.bytes.len() + payload.len();
        raw.bytes.extend(payload.iter().chain(b"\n"));
        raw.parts.push(Segment {
            span,
            place: "".into(),
            first_line: None,
            refusal: None,
            labels: Vec::new(),
            state: None,
        });
    }
    let rules = Rules::new(&crate::settings::parse(settings.clone().into())?, &mut Vec::new());
    let mut inference = SchemaInference::new(&rules, None);
    inference.add(&*layout, &raw)?;
    Ok(InferredFields { format: Some(setting), notes: vec![layout.describe()], ..inference.finish(false) })
}

fn format_of(payload: &[u8]) -> &'static str {
    let text = crate::message::without_padding(payload);
    let is_senml = || {
        let first = serde_json::from_slice::<Value>(text)
            .ok()
            .and_then(|pack| pack.get(0).cloned())
            .unwrap_or_default();
        ["bn", "n"].iter().any(|name| first[name].is_string())
            && ["v", "vs", "vb", "bt"].iter().any(|it| !first[it].is_null())
    };
    let is_whole = |name: &str| {
        let format =
            crate::settings::parse::<SourceFormat>(json!(name)).ok().and_then(|it| it.stream_format().ok());
        let transcoder = format.and_then(|format| format.of_messages().ok()?.transcoder());
        let mut text = Vec::new();
        transcoder.is_some_and(|it| it.first_record(payload, &mut text) == (payload.len(), Ok(())))
            && matches!(Scanner::new(&text, 0..text.len()).peek(), Some(b'{' | b'['))
    };
    match SourceFormat::of_text(text).name_and_title().0 {
        _ if !str::from_utf8(text)
            .is_ok_and(|it| !it.contains(|it: char| it.is_control() && !it.is_whitespace())) =>
        {
            // The bytes that begin a map in CBOR begin a string in MessagePack, and those of a map in MessagePack begin
            // an array in CBOR. So MessagePack goes first.
            ["msgpack", "cbor"].into_iter().find(|name| is_whole(name)).unwrap_or("bytes")
        }
        "json" if is_senml() => "senml",
        // A bare value, such as `21.5` or `ON`, fills one field.
        "csv" => "json",
        name => name,
    }
}
