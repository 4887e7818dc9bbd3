//! The `mqtt` source.

mod buffer;
mod confirmations;
mod filter;
mod session;
mod subscriber;
mod subscriptions;

use std::sync::Arc;

use contextor_formats::format::{MessageDecoder, Transport};
use contextor_formats::settings::OneOrMany;
use contextor_model::Problem;
use contextor_model::connector::{BoxFuture, Chunk, Error, Feed, Message, Planned, Source, SourceInfo};
use contextor_model::wording::quoted_list;

use self::filter::TopicFilter;
use self::subscriptions::Subscriptions;
use super::client::MqttBroker;
use super::settings::{Retained, SourceSettings, inside_mqtt};

const MAX_FILTERS: usize = 1000;

struct MqttSource {
    info: SourceInfo,
    broker: MqttBroker,
    filters: Vec<TopicFilter>,
    retained: Retained,
    decoder: MessageDecoder,
}

pub fn plan(SourceSettings { mqtt, format, fields }: SourceSettings) -> Planned<dyn Source> {
    let mut problems = Vec::new();
    let filters = filters(&mqtt.topic, &mut problems);
    let broker = mqtt.broker.check(&mut problems);
    let decoder = MessageDecoder::plan(format.as_ref(), &fields, Transport { separator: '/', is_log: false });
    match (broker, decoder) {
        (Some(broker), Ok(decoder)) if problems.is_empty() => {
            let info = decoder
                .source_info(describe(&broker, &filters, mqtt.retained), vec![broker.endpoint.address()]);
            Ok(Arc::new(MqttSource { info, broker, filters, retained: mqtt.retained, decoder }))
        }
        (_, decoder) => Err([inside_mqtt(problems), decoder.err().unwrap_or_default()].concat()),
    }
}

fn filters(topic: &OneOrMany<String>, problems: &mut Vec<Problem>) -> Vec<TopicFilter> {
    if !(1..=MAX_FILTERS).contains(&topic.as_slice().len()) {
        let problem = Problem::error(format!("`topic` must list from 1 to {MAX_FILTERS} filters"));
        problems.push(problem.cure("One such as `plant/#` covers many topics.").at(["topic"]));
    }
    let is_list = matches!(topic, OneOrMany::Many(_));
    let parse = |(index, text): (usize, &String)| {
        let locate = |problem: Problem| problem.at(is_list.then_some(index)).at(["topic"]);
        TopicFilter::parse(text).map_err(|problem| problems.push(locate(problem))).ok()
    };
    topic.as_slice().iter().enumerate().filter_map(parse).collect()
}

fn describe(
    MqttBroker { endpoint, qos, .. }: &MqttBroker,
    filters: &[TopicFilter],
    retained: Retained,
) -> Vec<String> {
    let filters = quoted_list(filters.iter().map(TopicFilter::text));
    let retained = match retained {
        Retained::Skip => "skipped",
        Retained::First => "read on first subscribing",
        Retained::All => "read at every connection",
    };
    vec![format!("{filters} at {endpoint}, QoS {qos}"), format!("retained messages are {retained}")]
}

impl Source for MqttSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn warnings(&self) -> Vec<Problem> {
        let overlap = |(index, later): (usize, &TopicFilter)| {
            let earlier = self.filters[..index].iter().find(|earlier| earlier.overlaps(later))?;
            let (earlier, later) = (earlier.text(), later.text());
            let problem = Problem::warning(format!(
                "a message that fits both `{earlier}` and `{later}` may come twice"
            ));
            Some(problem.cure("Use filters that do not overlap.").at([index]).at(["mqtt", "topic"]))
        };
        self.filters.iter().enumerate().filter_map(overlap).collect()
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        self.decoder.chunks(messages)
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let subscriptions = Subscriptions::new(self.filters.clone(), self.broker.qos, self.retained);
        Box::pin(subscriber::run(self.broker.clone(), subscriptions, feed))
    }
}
