//! Turns rows into messages, and hands them to the task that publishes.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Error, Offset, Planned, Position, Positions, Refusal, Sink, SinkContext, SinkInfo,
    Writer, WriterContext, Written, nothing_to_do,
};
use contextor_model::{Field, Problem};
use lapin::BasicProperties;
use lapin::types::ShortString;
use schemars::JsonSchema;
use serde::Deserialize;

use super::broker::{BrokerSettings, name, short};
use super::destination::Destination;
use super::publisher::Publisher;
use crate::net::{Answers, Denials, Pattern, Publication, Publish};
use contextor_formats::field::print::Values;
use contextor_formats::format::{Encoder, SinkFormat};

const PERSISTENT: u8 = 2;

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

#[derive(Clone)]
struct AmqpSink {
    info: SinkInfo,
    destination: Destination,
    routing_key: Pattern,
    encoder: Arc<Encoder>,
}

pub fn plan(settings: Settings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let format = settings.format.unwrap_or(SinkFormat::JSON);
    let properties = BasicProperties::default()
        .with_delivery_mode(PERSISTENT)
        .with_content_type(format.media_type(context.fields).into());
    let route = settings.amqp.check(context.fields, properties).map_err(|problem| problem.at(["amqp"]));
    match (route, format.encoder(context.fields, false)) {
        (Ok((destination, routing_key)), Ok(encoder)) => {
            let key = settings.amqp.routing_key.map(|key| format!(", by `{key}`")).unwrap_or_default();
            let description =
                format!("{destination} at {}{key}, as {}", destination.broker, format.describe());
            {
                let info = SinkInfo::new(description, destination.broker.addresses());
                Ok(Arc::new(AmqpSink { info, destination, routing_key, encoder: Arc::new(encoder) }))
            }
        }
        (route, encoder) => Err(route.err().into_iter().chain(encoder.err().unwrap_or_default()).collect()),
    }
}

impl RouteSettings {
    fn check(
        &self,
        fields: &[Field],
        properties: BasicProperties,
    ) -> Result<(Destination, Pattern), Problem> {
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
        Ok((Destination { broker: self.broker.check()?, queue, exchange, properties, refuses_unrouted }, key))
    }
}

/// The nameless exchange takes a queue's name as the routing key.
fn queue_as_key(queue: &str, fields: &[Field]) -> Result<Pattern, Problem> {
    Pattern::parse(queue, fields).ok().filter(|key| !key.has_fields()).ok_or_else(|| {
        Problem::error("`queue` cannot hold a field")
            .cure("Publish to an `exchange`, with the field in `routing_key`.")
            .at(["queue"])
    })
}

fn routing_key(text: &str, fields: &[Field]) -> Result<Pattern, Problem> {
    let key = Pattern::parse(text, fields)?;
    short("`routing_key`", &key.sample("x")).map(|_| key)
}

impl Sink for AmqpSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, opening: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async move {
            let denials = Denials::new(&opening, self.destination.broker.to_string(), usize::MAX);
            let publisher = Publisher::start(self.destination.clone(), opening.link);
            Ok(Box::new(AmqpWriter { client: Client { sink: self.clone(), publisher }, denials })
                as Box<dyn Writer>)
        })
    }
}

struct Client {
    sink: AmqpSink,
    publisher: Publisher,
}

impl Publish for Client {
    fn messages(&self, rows: &RecordBatch) -> (VecDeque<Publication>, Vec<Refusal>) {
        let (columns, mut messages, mut refusals) = (Values::of_batch(rows), VecDeque::new(), Vec::new());
        for (row, payload) in self.sink.encoder.messages(rows).enumerate() {
            let key =
                self.sink.routing_key.address(&columns, row, |letter| matches!(letter, '.' | '*' | '#'));
            let too_long = |_| "its routing key is longer than the 255 bytes that AMQP allows".to_owned();
            match key.and_then(|key| ShortString::try_new(key).map_err(too_long)) {
                Ok(key) => {
                    messages.push_back(Publication { row, address: key.into(), payload: payload.into() })
                }
                Err(reason) => refusals.push(Refusal { row, reason }),
            }
        }
        (messages, refusals)
    }

    async fn publish(
        &self,
        messages: VecDeque<Publication>,
    ) -> Result<(Answers, VecDeque<Publication>), Error> {
        self.publisher.publish(messages).await
    }
}

struct AmqpWriter {
    client: Client,
    denials: Denials,
}

impl Writer for AmqpWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async move {
            let refusals = self.denials.write(&self.client, &rows).await?;
            Ok(Written { refusals, ..Written::default() })
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        nothing_to_do()
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(async move {
            self.client.publisher.close().await;
            Ok(())
        })
    }
}
