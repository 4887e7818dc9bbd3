//! Subscribes to a queue, and again whenever the subscription is lost.

use std::sync::Arc;

use contextor_model::connector::{
    Address, BoxFuture, Chunk, Error, Feed, Message, Planned, Recovery, Source,
};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem};
use lapin::types::{FieldTable, ShortString};
use lapin::{Channel, Consumer};
use schemars::JsonSchema;
use serde::Deserialize;

use super::broker::{Broker, BrokerSettings, name, short};
use super::consumer::consume;
use super::session::{Failure, Session, connect, find_exchange};
use crate::field::FieldSettings;
use crate::format::{MessageDecoder, SourceFormat, Transport};
use crate::net::Backoff;
use crate::settings::OneOrMany;

const USUAL_PREFETCH: u16 = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// A RabbitMQ queue to read.
    amqp: QueueSettings,
    /// How messages are written. JSON unless given.
    format: Option<SourceFormat>,
    #[serde(flatten)]
    fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct QueueSettings {
    #[serde(flatten)]
    broker: BrokerSettings,
    /// The queue to read. If it is missing, it is created as a durable one.
    queue: String,
    /// An exchange to bind the queue to, such as `amq.topic`. It must exist.
    exchange: Option<String>,
    /// The key or keys to bind with, such as `sensors.*.temperature`. `#` unless given.
    routing_key: Option<OneOrMany<String>>,
    /// How many messages may be on their way, unacknowledged. 1000 unless given.
    #[schemars(range(min = 1))]
    prefetch: Option<u16>,
}

struct AmqpSource {
    queue: Queue,
    decoder: MessageDecoder,
}

#[derive(Clone)]
struct Queue {
    broker: Broker,
    name: ShortString,
    /// An exchange, and the keys to bind with.
    binding: Option<(ShortString, Vec<ShortString>)>,
    prefetch: u16,
}

pub fn plan(settings: Settings) -> Planned<dyn Source> {
    let transport = Transport { separator: '.', is_log: false };
    let decoder = MessageDecoder::plan(settings.format.as_ref(), &settings.fields, transport);
    match (settings.amqp.check().map_err(|problem| problem.at(["amqp"])), decoder) {
        (Ok(queue), Ok(decoder)) => Ok(Arc::new(AmqpSource { queue, decoder })),
        (queue, decoder) => Err(queue.err().into_iter().chain(decoder.err().unwrap_or_default()).collect()),
    }
}

impl QueueSettings {
    fn check(&self) -> Result<Queue, Problem> {
        let everything = ["#".to_owned()];
        let keys = self.routing_key.as_ref().map_or(&everything[..], OneOrMany::as_slice);
        let keys: Result<Vec<_>, _> = keys.iter().map(|key| short("`routing_key`", key)).collect();
        let keys = keys.map_err(|problem| problem.at(["routing_key"]))?;
        if keys.is_empty() {
            let problem = Problem::error("`routing_key` lists no key");
            return Err(problem.cure("Give one, or leave it out.").at(["routing_key"]));
        }
        if self.exchange.is_none() && self.routing_key.is_some() {
            return Err(Problem::error("`routing_key` binds the queue to an exchange, but none is named")
                .cure("Add one, as in `exchange: amq.topic`.")
                .at(["routing_key"]));
        }
        let exchange = self.exchange.as_ref().map(|exchange| name("exchange", exchange)).transpose()?;
        Ok(Queue {
            broker: self.broker.check()?,
            name: name("queue", &self.queue)?,
            binding: exchange.map(|exchange| (exchange, keys)),
            prefetch: self.prefetch.unwrap_or(USUAL_PREFETCH),
        })
    }
}

impl Source for AmqpSource {
    fn fields(&self) -> &[Field] {
        self.decoder.fields()
    }

    fn is_live(&self) -> bool {
        true
    }

    fn recovery(&self) -> Recovery {
        Recovery::Spools
    }

    fn addresses(&self) -> Vec<Address> {
        self.queue.broker.addresses()
    }

    fn describe(&self) -> Vec<String> {
        let Queue { broker, name, binding, .. } = &self.queue;
        let binding = binding.iter().map(|(exchange, keys)| {
            format!("bound to exchange `{exchange}` by {}", quoted_list(keys.iter().map(ShortString::as_str)))
        });
        [format!("queue `{name}` at {broker}")].into_iter().chain(binding).collect()
    }

    fn chunks_of(&self, messages: &[Message]) -> Vec<Chunk> {
        self.decoder.chunks(messages)
    }

    fn headers(&self) -> Option<Vec<String>> {
        Some(self.decoder.headers())
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.queue.clone().read(feed))
    }
}

impl Queue {
    async fn read(self, feed: Feed) -> Result<(), Error> {
        let (link, mut backoff, mut was_up) = (feed.link(), Backoff::default(), false);
        link.connecting();
        loop {
            let connected = tokio::select! {
                connected = connect(&self.broker, link, |session| self.subscribe(session)) => connected,
                () = feed.stopped() => return Ok(()),
            };
            match connected {
                Ok(((session, channel, consumer), events)) => {
                    link.up(format_args!("is reading queue `{}` at {}", self.name, session.peer));
                    was_up = true;
                    backoff.reset();
                    if let Some(failure) = consume(&session, &channel, consumer, events, &feed).await {
                        link.down(&session.peer, failure.reason);
                    }
                    session.close(&channel).await;
                }
                Err(failure) if failure.is_lasting && !was_up => return Err(failure.into_error(&self.broker)),
                Err(failure) => link.down(&self.broker, failure.reason),
            }
            tokio::select! {
                () = backoff.wait() => {}
                () = feed.stopped() => return Ok(()),
            }
        }
    }

    async fn subscribe(&self, session: Session) -> Result<(Session, Channel, Consumer), Failure> {
        let channel = session.channel_with_queue(&self.name).await?;
        let (queue, none) = (|| self.name.clone(), FieldTable::default);
        if let Some((exchange, keys)) = &self.binding {
            find_exchange(&channel, exchange).await?;
            for key in keys {
                channel
                    .queue_bind(queue(), exchange.clone(), key.clone(), Default::default(), none())
                    .await?;
            }
        }
        channel.basic_qos(self.prefetch, Default::default()).await?;
        let consumer = channel.basic_consume(queue(), "".into(), Default::default(), none()).await?;
        Ok((session, channel, consumer))
    }
}
