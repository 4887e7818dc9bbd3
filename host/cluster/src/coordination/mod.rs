//! Kafka coordination: the topics, consumer groups and transactions that hold a cluster together. Every call may block.

mod admin;
mod group;
mod producer;
mod sink;
mod transaction;

use std::sync::Arc;

use contextor_connectors::kafka::client::{BrokerConfig, ClientRole};
use contextor_connectors::kafka::{self, KafkaSinkConfig, KafkaSourceConfig, PartitionSubset};
use contextor_model::Problem;
use contextor_model::connector::{Error, Link, Source};
use contextor_model::plan::{Part, Plan};
use serde_json::{Value, json};

pub use self::admin::{TopicAdmin, TopicRetention};
pub use self::group::RebalanceEvent;
pub use self::producer::BlockingProducer;
pub use self::transaction::{TransactionLimits, TransactionalProducer};
use crate::cancellation::CancellationToken;

/// The size limit of a message in the topics that a cluster creates.
pub const MAX_MESSAGE_BYTES: usize = contextor_formats::limits::RECORD_BYTES;

/// The settings of a `kafka` source or sink that hold credentials.
const ACCESS: [&str; 4] = ["username", "password", "mechanism", "tls"];

/// Creates the clients for the brokers that `--cluster` names.
#[derive(Clone)]
pub struct KafkaCoordination {
    consumer: BrokerConfig,
    producer: BrokerConfig,
}

fn share_a_broker(one: &BrokerConfig, other: &BrokerConfig) -> bool {
    one.servers.split(',').any(|broker| other.servers.split(',').any(|it| it == broker))
}

fn have_same_credentials(one: &BrokerConfig, other: &BrokerConfig) -> bool {
    let is_access = |name: &str| {
        ["security.", "sasl.", "ssl.key", "ssl.certificate"].iter().any(|it| name.starts_with(it))
    };
    let mut names = [one, other].into_iter().flat_map(|it| it.client.config_map().into_keys());
    names.all(|name| !is_access(name) || one.client.get(name) == other.client.get(name))
}

/// Turns `--cluster-property` pairs into settings like those under a source's `kafka` key.
fn settings_of(brokers: &str, given: &[(String, String)]) -> Value {
    let mut settings = json!({ "brokers": brokers, "properties": {} });
    for (name, value) in given {
        match name.strip_prefix("tls.") {
            Some(file) if settings["tls"].is_object() => settings["tls"][file] = json!(value),
            Some(file) => settings["tls"] = json!({ file: value }),
            None if name == "tls" && settings["tls"].is_object() => {}
            None if name == "tls" => settings[name] = value.parse().map_or(json!(value), Value::Bool),
            None if ACCESS.contains(&name.as_str()) => settings[name] = json!(value),
            None => settings["properties"][name] = json!(value),
        }
    }
    settings
}

impl KafkaCoordination {
    /// `given` has librdkafka's properties, and settings such as `username` and `tls.ca`. Without any of the latter,
    /// the credentials are those of the plan's first source or sink that names one of these brokers.
    pub fn new(brokers: &str, given: &[(String, String)], plan: &Plan) -> Result<Self, Vec<Problem>> {
        let mut settings = settings_of(brokers, given);
        let has_access = ACCESS.iter().any(|name| settings.get(name).is_some());
        let plain = BrokerConfig::plan(settings.clone(), ClientRole::Consumer)?;
        let transport = plan.parts.iter().find_map(|part| {
            let (connector, transport, role) = match part {
                Part::Source(it) => (it.connector, &it.transport, ClientRole::Consumer),
                Part::Sink(it) => (it.connector, &it.transport, ClientRole::Producer),
                Part::Node(_) => return None,
            };
            let is_on_these_brokers =
                || BrokerConfig::plan(transport.clone(), role).is_ok_and(|it| share_a_broker(&it, &plain));
            (!has_access && connector == kafka::KEY && is_on_these_brokers()).then_some(transport)
        });
        for (name, value) in ACCESS.iter().filter_map(|name| Some((name, transport?.get(name)?))) {
            settings[name] = Value::clone(value);
        }
        Ok(KafkaCoordination {
            consumer: BrokerConfig::plan(settings.clone(), ClientRole::Consumer)?,
            producer: BrokerConfig::plan(settings, ClientRole::Producer)?,
        })
    }

    pub fn brokers(&self) -> &str {
        &self.consumer.servers
    }

    pub fn admin(&self, link: Link, token: &CancellationToken) -> Result<TopicAdmin, Error> {
        TopicAdmin::new(&self.consumer, link, token)
    }

    /// A source that gives each message of the topic as a row with one field of bytes.
    pub(crate) fn byte_source(&self, topic: &str, subset: PartitionSubset) -> Result<Arc<dyn Source>, Error> {
        let config = KafkaSourceConfig::for_bytes(self.consumer.clone(), topic);
        Ok(config.map_err(|_| Error::Refused(format!("cannot read topic `{topic}`")))?.source_for(subset))
    }

    /// Whether the cluster's transactions can carry a sink's rows. The sink must name one of these brokers, and have the
    /// cluster's credentials, so that it gains no rights.
    pub(crate) fn can_write_for(&self, sink: &KafkaSinkConfig) -> bool {
        share_a_broker(&sink.brokers, &self.producer) && have_same_credentials(&sink.brokers, &self.producer)
    }
}
