//! The `mqtt` sink.

mod outbox;
mod publisher;

use contextor_formats::SinkFormat;
use contextor_model::connector::{Planned, Sink, SinkContext, SinkInfo};
use contextor_model::{Field, Problem};

use super::client::{MAX_TEXT_BYTES, MqttBroker, MqttClient, is_forbidden};
use super::settings::{SinkSettings, check_text, inside_mqtt};
use crate::messaging::{MessageEncoder, Protocol, broker_sink};
use crate::net::FieldTemplate;

/// Rows are encoded on the I/O runtime, which nothing may block for long.
const ROWS_PER_WRITE: usize = 2048;

const PROTOCOL: Protocol = Protocol {
    is_special,
    max_address_bytes: MAX_TEXT_BYTES,
    address_too_long: "its topic is longer than the 65,535 bytes that MQTT allows",
    task_ended: "its connection has ended",
    // No broker's limit is likely to be lower.
    safe_payload_bytes: 512,
};

pub fn plan(SinkSettings { mqtt, format }: SinkSettings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let mut problems = Vec::new();
    let topic = topic(&mqtt.topic, context.fields).map_err(|problem| problems.push(problem.at(["topic"])));
    let broker = mqtt.broker.check(&mut problems);
    let format = format.unwrap_or(SinkFormat::JSON).for_rows(context);
    match (broker, topic, format.row_encoder(context.fields)) {
        (Some(broker), Ok(topic), Ok(encoder)) if problems.is_empty() => {
            let MqttBroker { endpoint, qos, .. } = &broker;
            let retained = if mqtt.retain { ", retained" } else { "" };
            let description =
                format!("`{}` at {endpoint}, QoS {qos}{retained}, as {}", mqtt.topic, format.describe());
            let info = SinkInfo::new(description, vec![endpoint.address()]);
            let info = SinkInfo { rows_per_write: ROWS_PER_WRITE, ..info };
            let encoder = MessageEncoder { protocol: PROTOCOL, address: topic, payload: encoder };
            Ok(broker_sink(info, endpoint.to_string(), encoder, move |context, queue| {
                let client = MqttClient::new(broker.clone(), context.identity.as_deref());
                publisher::run(client, mqtt.retain, context.link, queue)
            }))
        }
        (.., encoder) => Err([inside_mqtt(problems), encoder.err().unwrap_or_default()].concat()),
    }
}

fn topic(text: &str, fields: &[Field]) -> Result<FieldTemplate, Problem> {
    let template = FieldTemplate::parse(text, fields)?;
    let sample = template.sample("x");
    check_text("the topic", &sample)?;
    if sample.contains(['+', '#']) || sample.starts_with("$share/") {
        return Err(Problem::error(format!("`{text}` is a filter, and a sink needs a topic"))
            .cure("Leave out `+`, `#` and `$share`. A field can fill a level, as in `alarms/{id}`."));
    }
    Ok(template)
}

/// Includes `$`, since a leading `$` would lead into the broker's own topics.
fn is_special(letter: char) -> bool {
    matches!(letter, '/' | '+' | '#' | '$') || is_forbidden(letter)
}
