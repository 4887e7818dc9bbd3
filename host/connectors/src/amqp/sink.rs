//! The `amqp` sink: its settings and their checks.

use contextor_formats::SinkFormat;
use contextor_model::connector::{Planned, Sink, SinkContext, SinkInfo};
use contextor_model::{Field, Problem};
use lapin::BasicProperties;
use lapin::types::ShortString;
use schemars::JsonSchema;
use serde::Deserialize;

use super::destination::AmqpDestination;
use super::publisher;
use super::settings::{BrokerSettings, name, short};
use crate::messaging::{MessageEncoder, Protocol, broker_sink};
use crate::net::FieldTemplate;

const PERSISTENT: u8 = 2;

const PROTOCOL: Protocol = Protocol {
    is_special: |letter| matches!(letter, '.' | '*' | '#'),
    max_address_bytes: 255,
    address_too_long: "its routing key is longer than the 255 bytes that AMQP allows",
    task_ended: "its publisher has ended",
    // RabbitMQ always says so when a message is too large.
    safe_payload_bytes: usize::MAX,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A RabbitMQ queue or exchange to publish to, a message for each row.
    amqp: RouteSettings,
    /// How a row is written. JSON unless given.
    format: Option<SinkFormat>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct RouteSettings {
    #[serde(flatten)]
    broker: BrokerSettings,
    /// The queue to put messages in. If it is missing, it is created as a durable one.
    queue: Option<String>,
    /// In place of `queue`: the exchange to publish to, such as `amq.topic`. It must exist.
    exchange: Option<String>,
    /// For an exchange. It may hold fields, as in `alarms.{id}`. Empty unless given.
    routing_key: Option<String>,
    /// For an exchange: what to do with a row that no queue is bound for. `wait` unless given.
    #[serde(default)]
    unrouted: Unrouted,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unrouted {
    /// Hold it as in an outage, unless its key has never had a queue and other keys have one.
    #[default]
    Wait,
    /// Send it to `.errors` at once.
    Errors,
}

pub fn plan(settings: Settings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let format = settings.format.unwrap_or(SinkFormat::JSON).for_rows(context);
    let properties = BasicProperties::default()
        .with_delivery_mode(PERSISTENT)
        .with_content_type(format.media_type(context.fields).into());
    let route = settings.amqp.check(context.fields, properties).map_err(|problem| problem.at(["amqp"]));
    match (route, format.row_encoder(context.fields)) {
        (Ok((destination, routing_key)), Ok(encoder)) => {
            let key = settings.amqp.routing_key.map(|key| format!(", by `{key}`")).unwrap_or_default();
            let description =
                format!("{destination} at {}{key}, as {}", destination.broker, format.describe());
            let info = SinkInfo::new(description, destination.broker.addresses());
            let encoder = MessageEncoder { protocol: PROTOCOL, address: routing_key, payload: encoder };
            Ok(broker_sink(info, destination.broker.to_string(), encoder, move |context, queue| {
                publisher::run(destination.clone(), context.link, queue)
            }))
        }
        (route, encoder) => Err(route.err().into_iter().chain(encoder.err().unwrap_or_default()).collect()),
    }
}

impl RouteSettings {
    fn check(
        &self,
        fields: &[Field],
        properties: BasicProperties,
    ) -> Result<(AmqpDestination, FieldTemplate), Problem> {
        let (queue, exchange, key) = match (&self.queue, &self.exchange, &self.routing_key) {
            (Some(queue), None, None) => {
                (Some(name("queue", queue)?), ShortString::default(), queue_as_key(queue, fields)?)
            }
            (None, Some(exchange), key) => {
                let key = routing_key(key.as_deref().unwrap_or_default(), fields);
                (None, name("exchange", exchange)?, key.map_err(|problem| problem.at(["routing_key"]))?)
            }
            _ => {
                return Err(Problem::error(
                    "`amqp` needs either a `queue`, or an `exchange` with its `routing_key`",
                )
                .cure("Write `queue: alarms`, or `exchange: amq.topic, routing_key: \"alarms.{id}\"`."));
            }
        };
        let refuses_unrouted = self.unrouted == Unrouted::Errors;
        let broker = self.broker.check()?;
        Ok((AmqpDestination { broker, queue, exchange, properties, refuses_unrouted }, key))
    }
}

/// The default exchange takes a queue's name as the routing key.
fn queue_as_key(queue: &str, fields: &[Field]) -> Result<FieldTemplate, Problem> {
    FieldTemplate::parse(queue, fields).ok().filter(|key| !key.has_fields()).ok_or_else(|| {
        Problem::error("`queue` cannot hold a field")
            .cure("Publish to an `exchange`, with the field in `routing_key`.")
            .at(["queue"])
    })
}

fn routing_key(text: &str, fields: &[Field]) -> Result<FieldTemplate, Problem> {
    let key = FieldTemplate::parse(text, fields)?;
    short("`routing_key`", &key.sample("x")).map(|_| key)
}
