//! The `mqtt` source.

mod buffer;
mod confirmations;
mod filter;
mod session;
mod subscriber;
mod subscriptions;

use contextor_formats::settings::OneOrMany;
use contextor_model::Problem;
use contextor_model::connector::{Address, Error, Feed, Planned, Source};
use contextor_model::wording::quoted_list;

use self::filter::TopicFilter;
use self::subscriptions::Subscriptions;
use super::client::MqttBroker;
use super::settings::{Retained, SourceSettings, inside_mqtt};
use crate::net::{MessageReceiver, plan_message_source};

const MAX_FILTERS: usize = 1000;

#[derive(Clone)]
struct MqttReceiver {
    broker: MqttBroker,
    filters: Vec<TopicFilter>,
    retained: Retained,
}

pub fn plan(SourceSettings { mqtt, format, fields }: SourceSettings) -> Planned<dyn Source> {
    let mut problems = Vec::new();
    let filters = filters(&mqtt.topic, &mut problems);
    let broker = mqtt.broker.check(&mut problems).filter(|_| problems.is_empty());
    let receiver = broker.map(|broker| MqttReceiver { broker, filters, retained: mqtt.retained });
    plan_message_source(receiver.ok_or_else(|| inside_mqtt(problems)), format, &fields)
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

impl MessageReceiver for MqttReceiver {
    const SEPARATOR: char = '/';

    fn describe(&self) -> Vec<String> {
        let MqttBroker { endpoint, qos, .. } = &self.broker;
        let filters = quoted_list(self.filters.iter().map(TopicFilter::text));
        let retained = match self.retained {
            Retained::Skip => "skipped",
            Retained::First => "read on first subscribing",
            Retained::All => "read at every connection",
        };
        vec![format!("{filters} at {endpoint}, QoS {qos}"), format!("retained messages are {retained}")]
    }

    fn addresses(&self) -> Vec<Address> {
        vec![self.broker.endpoint.address()]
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

    async fn receive(self, feed: Feed) -> Result<(), Error> {
        let subscriptions = Subscriptions::new(self.filters, self.broker.qos, self.retained);
        subscriber::run(self.broker, subscriptions, feed).await
    }
}
