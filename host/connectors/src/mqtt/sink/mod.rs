//! The `mqtt` sink.

mod outbox;
mod publisher;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::RecordBatch;
use contextor_model::connector::{
    BoxFuture, Committer, Error, Offset, Planned, Position, Positions, Refusal, Sink, SinkContext, SinkInfo,
    Writer, WriterContext, Written, nothing_to_do,
};
use contextor_model::{Field, Problem};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use self::outbox::Outbox;
use self::publisher::Job;
use super::client::{Broker, Dialer, LONGEST_TEXT, is_forbidden};
use super::settings::{SinkSettings, check_text, inside_mqtt};
use crate::net::{Answers, Denials, Pattern, Publication, Publish};
use contextor_formats::field::print::Values;
use contextor_formats::format::{Encoder, SinkFormat};

/// They are encoded on the I/O runtime, which nothing may hold for long.
const ROWS_PER_WRITE: usize = 2048;

/// No broker's limit is likely to be lower.
const SMALL_MESSAGE_BYTES: usize = 512;

#[derive(Clone)]
struct MqttSink {
    info: SinkInfo,
    broker: Broker,
    topic: Pattern,
    retain: bool,
    encoder: Arc<Encoder>,
}

pub fn plan(SinkSettings { mqtt, format }: SinkSettings, context: SinkContext<'_>) -> Planned<dyn Sink> {
    let mut problems = Vec::new();
    let topic = topic(&mqtt.topic, context.fields).map_err(|problem| problems.push(problem.at(["topic"])));
    let broker = mqtt.broker.check(&mut problems);
    let format = format.unwrap_or(SinkFormat::JSON);
    match (broker, topic, format.encoder(context.fields, false)) {
        (Some(broker), Ok(topic), Ok(encoder)) if problems.is_empty() => {
            let Broker { endpoint, qos, .. } = &broker;
            let retained = if mqtt.retain { ", retained" } else { "" };
            let description =
                format!("`{}` at {endpoint}, QoS {qos}{retained}, as {}", mqtt.topic, format.describe());
            Ok(Arc::new(MqttSink {
                info: SinkInfo {
                    rows_per_write: ROWS_PER_WRITE,
                    ..SinkInfo::new(description, vec![broker.endpoint.address()])
                },
                broker,
                topic,
                retain: mqtt.retain,
                encoder: encoder.into(),
            }))
        }
        (.., encoder) => Err([inside_mqtt(problems), encoder.err().unwrap_or_default()].concat()),
    }
}

fn topic(text: &str, fields: &[Field]) -> Result<Pattern, Problem> {
    let pattern = Pattern::parse(text, fields)?;
    let sample = pattern.sample("x");
    check_text("the topic", &sample)?;
    if sample.contains(['+', '#']) || sample.starts_with("$share/") {
        return Err(Problem::error(format!("`{text}` is a filter, and a sink needs a topic"))
            .cure("Leave out `+`, `#` and `$share`. A field can fill a level, as in `alarms/{id}`."));
    }
    Ok(pattern)
}

/// A leading `$` would lead into the broker's own topics.
fn is_special(letter: char) -> bool {
    matches!(letter, '/' | '+' | '#' | '$') || is_forbidden(letter)
}

impl Sink for MqttSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, opening: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async move {
            let dialer = Dialer::new(self.broker.clone(), opening.identity.as_deref());
            let (jobs, queue) = mpsc::channel(1);
            let mut task = JoinSet::new();
            let denials = Denials::new(&opening, self.broker.endpoint.to_string(), SMALL_MESSAGE_BYTES);
            task.spawn(publisher::run(dialer, self.retain, opening.link, queue));
            Ok(Box::new(MqttWriter { client: Client { sink: self.clone(), jobs }, denials, task })
                as Box<dyn Writer>)
        })
    }
}

struct MqttWriter {
    client: Client,
    denials: Denials,
    /// Keeps the connection alive between writes, and ends when this is dropped.
    task: JoinSet<()>,
}

struct Client {
    sink: MqttSink,
    jobs: mpsc::Sender<Job>,
}

impl Publish for Client {
    fn messages(&self, rows: &RecordBatch) -> (VecDeque<Publication>, Vec<Refusal>) {
        let (columns, mut messages, mut refusals) = (Values::of_batch(rows), VecDeque::new(), Vec::new());
        for (row, payload) in self.sink.encoder.messages(rows).enumerate() {
            match self.sink.topic.address(&columns, row, is_special) {
                Ok(address) if address.len() <= LONGEST_TEXT => {
                    messages.push_back(Publication { row, address, payload: payload.into() })
                }
                Ok(_) => {
                    let reason = "its topic is longer than the 65,535 bytes that MQTT allows".into();
                    refusals.push(Refusal { row, reason })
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
        let (answer, answered) = oneshot::channel();
        let outbox = Outbox::new(self.sink.broker.qos, self.sink.retain, messages);
        self.jobs.send(Job { outbox, answer }).await.ok();
        answered.await.map_err(|_| Error::Refused("its connection has ended".into()))
    }
}

impl Writer for MqttWriter {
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
        let MqttWriter { mut task, .. } = *self;
        Box::pin(async move {
            task.join_next().await;
            Ok(())
        })
    }
}
