//! Listens to a broker, and groups its topics by the shape of their payloads.

use std::collections::BTreeMap;

use contextor_api::{InspectedSource, InspectedTopic};
use contextor_formats::field::print::Value as Cell;
use contextor_formats::settings::parse;
use contextor_formats::{MessageDecoder, SourceFormat, Transport, infer_payloads};
use contextor_model::connector::Message;
use contextor_model::wording::{counted, plain_name};
use contextor_model::{Problem, Severity};
use serde_json::{Value, json};

use crate::reader::{Outcome, Reader, Reading, Rereadable};
use crate::sample::Sample;
use crate::settle;
use crate::target::{Settings, Target};

/// The topics with the fewest messages are left out beyond this.
const MAX_SHAPES: usize = 20;

/// A topic's shape is taken from this many of its messages.
const MESSAGES_FOR_SHAPE: usize = 50;

/// The messages of the topics of one shape.
struct Collected<'a> {
    messages: Vec<Message>,
    /// The source's settings beside the connector's.
    given: &'a Settings,
    transport: Transport,
    /// A field that tells the topics apart, with its `from`.
    topic_field: Option<(&'static str, String)>,
}

impl Rereadable for Collected<'_> {
    fn read(&self, settings: &Settings) -> Outcome<Reading> {
        let mut all = self.given.clone();
        all.extend(settings.clone());
        let (mut detected, mut description, mut warnings) = (Value::Null, Vec::new(), Vec::new());
        if !all.contains_key("fields") {
            let payloads: Vec<&[u8]> = self.messages.iter().map(|message| &message.payload[..]).collect();
            let inferred = infer_payloads(&payloads, &all)?;
            detected = inferred.settings();
            if let (Some((name, from)), Some(fields)) =
                (&self.topic_field, detected["fields"].as_object_mut())
            {
                let name = if fields.keys().any(|it| plain_name(it) == *name) {
                    format!("{name}_in_topic")
                } else {
                    (*name).into()
                };
                fields.shift_insert(0, name, json!({ "type": "text", "from": from }));
            }
            all.extend(["format", "fields"].map(|key| (key.into(), detected[key].clone())));
            (description, warnings) = (inferred.notes, inferred.problems);
            if warnings.iter().any(|problem| problem.severity == Severity::Error) {
                return Err(warnings);
            }
        }
        let format: Option<SourceFormat> = parse(all.get("format").cloned().unwrap_or_default())?;
        let decoder = MessageDecoder::plan(format.as_ref(), &parse(all.into())?, self.transport)?;
        let mut sample = Sample::default();
        decoder.chunks(&self.messages).into_iter().for_each(|chunk| sample.add(chunk));
        Ok(Reading { fields: decoder.fields().into(), sample, detected, description, warnings })
    }
}

/// Returns a source for each shape, with the connector's settings that subscribe to its topics.
pub fn inspect(reader: &Reader, target: &Target) -> Outcome<Vec<(Value, InspectedSource)>> {
    let (by_topic, is_mqtt) = (listen(reader, target)?, target.connector == "mqtt");
    let mut shapes: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (topic, messages) in &by_topic {
        let payloads: Vec<&[u8]> =
            messages.iter().take(MESSAGES_FOR_SHAPE).map(|it| &it.payload[..]).collect();
        let inferred = infer_payloads(&payloads, &reader.settings)?;
        let mut fields: Vec<String> = inferred.rules.iter().flatten().map(|rule| rule.name.clone()).collect();
        fields.sort();
        // A bare `21.5` and a bare `ON` have the same one field.
        let only_kind =
            inferred.rules.iter().flatten().map(|rule| rule.kind).next().filter(|_| fields.len() == 1);
        shapes.entry(json!([inferred.format, fields, only_kind]).to_string()).or_default().push(topic);
    }
    let mut shapes: Vec<Vec<&str>> = shapes.into_values().collect();
    shapes.sort_by_key(|topics| {
        std::cmp::Reverse(topics.iter().map(|topic| by_topic[*topic].len()).sum::<usize>())
    });
    let mut sources = Vec::new();
    for (number, topics) in shapes.iter().take(MAX_SHAPES).enumerate() {
        let others = by_topic.keys().filter(|topic| topics.binary_search(&topic.as_str()).is_err());
        let filter = is_mqtt
            .then(|| filter_for(topics))
            .flatten()
            .filter(|it| !others.clone().any(|topic| matches(it, topic)));
        let wildcards: Vec<usize> = filter
            .iter()
            .flat_map(|it| it.split('/').enumerate())
            .filter(|it| it.1 == "+")
            .map(|it| it.0)
            .collect();
        let topic_field = match wildcards[..] {
            [level] => Some(("device", format!("$topic[{level}]"))),
            _ => (topics.len() > 1).then(|| ("topic", "$topic".into())),
        };
        let messages = topics.iter().flat_map(|topic| by_topic[*topic].clone()).collect();
        let transport = Transport { separator: if is_mqtt { '/' } else { '.' }, is_log: !is_mqtt };
        let collected = Collected { messages, given: &reader.settings, transport, topic_field };
        let name = if number == 0 { "readings".into() } else { format!("readings_{}", number + 1) };
        let mut source = settle::inspect(&collected, target, &name).or_else(|problems| {
            // One topic that cannot be read must not hide the others.
            let given = Settings::from_iter([("format".into(), json!("bytes"))]);
            let mut source = settle::inspect(
                &Collected { given: &given, ..collected },
                &Target { key: None, time: None, settings: Settings::new(), ..target.clone() },
                &name,
            )?;
            source.notes.extend(
                problems
                    .into_iter()
                    .map(|problem| format!("The payloads are left as bytes: {}.", problem.message)),
            );
            Outcome::Ok(source)
        })?;
        source.topics = topics
            .iter()
            .map(|topic| InspectedTopic { name: (*topic).into(), messages: by_topic[*topic].len() as u64 })
            .collect();
        let mut connector = target.settings[target.connector].clone();
        connector["topic"] = filter.map_or_else(|| json!(topics), Value::from);
        sources.push((connector, source));
    }
    let left_out: usize = shapes.iter().skip(MAX_SHAPES).map(Vec::len).sum();
    if let Some((_, last)) = sources.last_mut().filter(|_| left_out > 0) {
        last.notes.push(format!(
            "{} of still other shapes are left out. Name fewer topics.",
            counted(left_out as u64, "topic")
        ));
    }
    Ok(sources)
}

fn listen(reader: &Reader, target: &Target) -> Outcome<BTreeMap<String, Vec<Message>>> {
    let mut connector = reader.settings[target.connector].clone();
    // A device that is quiet just now may have left a retained message.
    if target.connector == "mqtt" {
        connector["retained"] = json!("all");
    }
    let fields = json!({ "topic": { "type": "text", "from": "$topic" }, "payload": "bytes" });
    let raw =
        [(target.connector.into(), connector), ("format".into(), json!("bytes")), ("fields".into(), fields)];
    let raw = reader.read(&raw.into_iter().collect())?;
    let mut by_topic: BTreeMap<String, Vec<Message>> = BTreeMap::new();
    for (topic, payload) in raw.texts(0).zip(raw.values(1)) {
        if let (Some(topic), Some(Cell::Bytes(payload @ [_, ..]))) = (topic, payload) {
            let message =
                Message { topic: topic.into(), payload: payload.to_vec().into(), ..Message::default() };
            by_topic.entry(topic.into()).or_default().push(message);
        }
    }
    if by_topic.is_empty() {
        let problem =
            Problem::error(format!("the broker was reached, but no message came in {} s", target.seconds));
        return Err(vec![problem.cure("Check the topic, or listen for more `seconds`.")]);
    }
    Ok(by_topic)
}

/// Returns the MQTT filter that has a `+` wherever these topics differ, so that it also takes devices not yet heard of.
fn filter_for(topics: &[&str]) -> Option<String> {
    let mut levels: Vec<&str> = topics[0].split('/').collect();
    for topic in topics {
        (topic.split('/').count() == levels.len()).then_some(())?;
        levels
            .iter_mut()
            .zip(topic.split('/'))
            .filter(|(own, other)| *own != other)
            .for_each(|(own, _)| *own = "+");
    }
    Some(levels.join("/"))
}

fn matches(filter: &str, topic: &str) -> bool {
    filter.split('/').count() == topic.split('/').count()
        && filter.split('/').zip(topic.split('/')).all(|(own, other)| own == "+" || own == other)
}
