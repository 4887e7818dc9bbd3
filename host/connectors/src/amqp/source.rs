//! The `amqp` source: subscribes to a queue, and subscribes again whenever the subscription is lost.

use std::time::Duration;

use contextor_formats::SourceFormat;
use contextor_formats::field::FieldSettings;
use contextor_formats::settings::OneOrMany;
use contextor_model::Problem;
use contextor_model::connector::{Address, Error, Feed, Planned, Source};
use contextor_model::time::{SECOND, wall_clock};
use contextor_model::wording::quoted_list;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Consumer};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::consumer::{Subscription, consume};
use super::delivery::STREAM_OFFSET;
use super::session::{AmqpError, AmqpSession, PRECONDITION_FAILED, connect, find_exchange, reply_code};
use super::settings::{AmqpBroker, BrokerSettings, name, short};
use super::state::{QueueEvent, QueueState, StreamOffset};
use crate::messaging::LoggedState;
use crate::net::{Backoff, MessageReceiver, plan_message_source};

const DEFAULT_PREFETCH: u16 = 1000;
const LAST_UPDATE_TIMEOUT: Duration = Duration::from_millis(500);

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
    /// Where to begin in a stream queue, unless an offset is saved. `earliest` unless given.
    #[serde(default)]
    start: Start,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Start {
    /// The oldest message that the stream has.
    #[default]
    Earliest,
    /// The next message to be published.
    Latest,
}

#[derive(Clone)]
struct AmqpReceiver {
    broker: AmqpBroker,
    name: ShortString,
    /// An exchange, and the keys to bind with.
    binding: Option<(ShortString, Vec<ShortString>)>,
    prefetch: u16,
    start: Start,
}

pub fn plan(Settings { amqp, format, fields }: Settings) -> Planned<dyn Source> {
    plan_message_source(amqp.check().map_err(|problem| vec![problem.at(["amqp"])]), format, &fields)
}

impl QueueSettings {
    fn check(&self) -> Result<AmqpReceiver, Problem> {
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
        Ok(AmqpReceiver {
            broker: self.broker.check()?,
            name: name("queue", &self.queue)?,
            binding: exchange.map(|exchange| (exchange, keys)),
            prefetch: self.prefetch.unwrap_or(DEFAULT_PREFETCH),
            start: self.start,
        })
    }
}

impl MessageReceiver for AmqpReceiver {
    const SEPARATOR: char = '.';

    fn describe(&self) -> Vec<String> {
        let AmqpReceiver { broker, name, binding, .. } = self;
        let binding = binding.iter().map(|(exchange, keys)| {
            format!("bound to exchange `{exchange}` by {}", quoted_list(keys.iter().map(ShortString::as_str)))
        });
        [format!("queue `{name}` at {broker}")].into_iter().chain(binding).collect()
    }

    fn addresses(&self) -> Vec<Address> {
        self.broker.addresses()
    }

    async fn receive(self, feed: Feed) -> Result<(), Error> {
        let mut state = LoggedState::<QueueState>::restore(&feed);
        state.record(match state.queue == self.name.as_str() {
            true => QueueEvent::Ended { unacknowledged: 0 },
            false => QueueEvent::Queue(self.name.to_string()),
        });
        self.stay_subscribed(&mut state, &feed).await?;
        let storing =
            async { feed.reserve().await.ok()?.collect(Vec::new(), state.take_update()).await.ok() };
        timeout(LAST_UPDATE_TIMEOUT, storing).await.ok();
        Ok(())
    }
}

impl AmqpReceiver {
    async fn stay_subscribed(&self, state: &mut LoggedState<QueueState>, feed: &Feed) -> Result<(), Error> {
        let (link, mut backoff, mut was_up) = (feed.link(), Backoff::default(), false);
        link.connecting();
        loop {
            let (stream_offset, began) = (state.stream_offset, wall_clock());
            let connected = tokio::select! {
                connected = connect(&self.broker, link, |session| self.subscribe(session, stream_offset)) => connected,
                () = feed.stopped() => return Ok(()),
            };
            match connected {
                Ok((subscription, events)) => {
                    let Subscription { session, channel, is_stream, .. } = &subscription;
                    let since = (self.start == Start::Latest).then_some(StreamOffset::Since(began));
                    state.record(QueueEvent::StreamOffset(stream_offset.or(since).filter(|_| *is_stream)));
                    link.up(format_args!("is reading queue `{}` at {}", self.name, session.peer));
                    was_up = true;
                    backoff.reset();
                    if let Some(failure) = consume(&subscription, events, state, feed).await {
                        link.down(&session.peer, failure.reason);
                    }
                    session.close(channel).await;
                }
                Err(failure) if failure.is_permanent && !was_up => {
                    return Err(failure.into_error(&self.broker));
                }
                Err(failure) => link.down(&self.broker, failure.reason),
            }
            tokio::select! {
                biased;
                () = feed.stopped() => return Ok(()),
                () = backoff.wait() => {}
            }
        }
    }

    async fn subscribe(
        &self,
        session: AmqpSession,
        stream_offset: Option<StreamOffset>,
    ) -> Result<Subscription, AmqpError> {
        let mut channel = session.channel_with_queue(&self.name).await?;
        if let Some((exchange, keys)) = &self.binding {
            find_exchange(&channel, exchange).await?;
            for key in keys {
                let (queue, none) = (self.name.clone(), FieldTable::default());
                channel.queue_bind(queue, exchange.clone(), key.clone(), Default::default(), none).await?;
            }
        }
        // AMQP cannot ask for a queue's type, but only a stream takes an offset.
        let (consumer, is_stream) = match self.consumer(&channel, Some(self.offset(stream_offset))).await {
            Err(error) if reply_code(&error) == Some(PRECONDITION_FAILED) => {
                channel = session.connection.create_channel().await?;
                (self.consumer(&channel, None).await?, false)
            }
            outcome => (outcome?, true),
        };
        let heartbeat = Duration::from_secs(self.broker.heartbeat_seconds.into());
        Ok(Subscription { session, channel, consumer, is_stream, prefetch: self.prefetch, heartbeat })
    }

    fn offset(&self, stream_offset: Option<StreamOffset>) -> AMQPValue {
        match (stream_offset, self.start) {
            (Some(StreamOffset::At { offset, .. }), _) => AMQPValue::LongLongInt(offset.cast_signed()),
            (Some(StreamOffset::Since(time)), _) => AMQPValue::Timestamp((time / SECOND).cast_unsigned()),
            (Some(StreamOffset::Missing { .. }), _) | (None, Start::Earliest) => {
                AMQPValue::LongString("first".into())
            }
            (None, Start::Latest) => AMQPValue::LongString("next".into()),
        }
    }

    async fn consumer(&self, channel: &Channel, offset: Option<AMQPValue>) -> lapin::Result<Consumer> {
        let mut arguments = FieldTable::default();
        offset.into_iter().for_each(|offset| _ = arguments.insert(STREAM_OFFSET.into(), offset));
        channel.basic_qos(self.prefetch, Default::default()).await?;
        channel.basic_consume(self.name.clone(), "".into(), Default::default(), arguments).await
    }
}
