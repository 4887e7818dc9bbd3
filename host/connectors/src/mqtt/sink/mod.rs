//! The `mqtt` sink.

mod outbox;
mod publisher;

use std::sync::Arc;

use contextor_formats::format::SinkFormat;
use contextor_model::connector::{
    BoxFuture, Error, Planned, Sink, SinkContext, SinkInfo, Writer, WriterContext,
};
use contextor_model::{Field, Problem};

use super::client::{MAX_TEXT_BYTES, MqttBroker, MqttClient, is_forbidden};
use super::settings::{SinkSettings, check_text, inside_mqtt};
use crate::messaging::{BrokerWriter, MessageEncoder, Protocol, Publisher};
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

struct MqttSink {
    info: SinkInfo,
    broker: MqttBroker,
    retain: bool,
    encoder: Arc<MessageEncoder>,
}

pub fn plan(SinkSettings { mqtt, format }: SinkSettings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let mut problems = Vec::new();
    let topic = topic(&mqtt.topic, context.fields).map_err(|problem| problems.push(problem.at(["topic"])));
    let broker = mqtt.broker.check(&mut problems);
    let format = format.unwrap_or(SinkFormat::JSON);
    match (broker, topic, format.encoder(context.fields, false)) {
        (Some(broker), Ok(topic), Ok(encoder)) if problems.is_empty() => {
            let MqttBroker { endpoint, qos, .. } = &broker;
            let retained = if mqtt.retain { ", retained" } else { "" };
            let description =
                format!("`{}` at {endpoint}, QoS {qos}{retained}, as {}", mqtt.topic, format.describe());
            Ok(Arc::new(MqttSink {
                info: SinkInfo {
                    rows_per_write: ROWS_PER_WRITE,
                    ..SinkInfo::new(description, vec![broker.endpoint.address()])
                },
                broker,
                retain: mqtt.retain,
                encoder: Arc::new(MessageEncoder { protocol: PROTOCOL, address: topic, payload: encoder }),
            }))
        }
        (.., encoder) => Err([inside_mqtt(problems), encoder.err().unwrap_or_default()].concat()),
    }
}

fn topic(text: &str, fields: &[Field]) -> Result<FieldTemplate, Problem> {
    let pattern = FieldTemplate::parse(text, fields)?;
    let sample = pattern.sample("x");
    check_text("the topic", &sample)?;
    if sample.contains(['+', '#']) || sample.starts_with("$share/") {
        return Err(Problem::error(format!("`{text}` is a filter, and a sink needs a topic"))
            .cure("Leave out `+`, `#` and `$share`. A field can fill a level, as in `alarms/{id}`."));
    }
    Ok(pattern)
}

/// Includes `$`, since a leading `$` would lead into the broker's own topics.
fn is_special(letter: char) -> bool {
    matches!(letter, '/' | '+' | '#' | '$') || is_forbidden(letter)
}

impl Sink for MqttSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async move {
            let client = MqttClient::new(self.broker.clone(), context.identity.as_deref());
            let (peer, link) = (self.broker.endpoint.to_string(), context.link.clone());
            let publisher = Publisher::spawn(self.encoder.clone(), |requests| {
                publisher::run(client, self.retain, link, requests)
            });
            Ok(Box::new(BrokerWriter::new(publisher, peer, &context)) as _)
        })
    }
}
