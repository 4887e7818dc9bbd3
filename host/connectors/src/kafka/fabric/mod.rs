//! Kafka as what holds a cluster of hosts together: its topics, its groups and its transactions. Every call may block.

mod admin;
mod group;
mod joined;
mod recall;
mod transaction;

use std::sync::Arc;

use contextor_model::Problem;
use contextor_model::connector::{Error, Link, Sink, Source};
use contextor_model::plan::{Part, Plan};
use serde_json::{Value, json};

pub use self::admin::{Admin, Keeping};
pub use self::group::Assignment;
pub use self::recall::Recall;
pub use self::transaction::{Appender, Terms, Transaction};
pub use super::cluster::RESERVED as PREFIX;
use super::cluster::{Cluster, ClusterSettings};
use super::properties::Role;
pub use super::source::Share;
use super::{sink, source};
use contextor_formats::settings::parse;

/// Of one message in the topics that it creates.
pub const MOST_MESSAGE_BYTES: usize = contextor_formats::limits::RECORD_BYTES;

/// The settings of a source or a sink that say how to get in.
const ACCESS: [&str; 4] = ["username", "password", "mechanism", "tls"];

#[derive(Clone)]
pub struct Fabric {
    consumer: Cluster,
    producer: Cluster,
}

fn share_a_broker(one: &Cluster, other: &Cluster) -> bool {
    one.brokers.split(',').any(|broker| other.brokers.split(',').any(|it| it == broker))
}

fn sign_in_alike(one: &Cluster, other: &Cluster) -> bool {
    let is_access = |name: &str| {
        ["security.", "sasl.", "ssl.key", "ssl.certificate"].iter().any(|it| name.starts_with(it))
    };
    let mut names = [one, other].into_iter().flat_map(|it| it.config.config_map().into_keys());
    names.all(|name| !is_access(name) || one.config.get(name) == other.config.get(name))
}

/// As a source would have them.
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

impl Fabric {
    /// `given` are librdkafka's properties, and settings such as `username` and `tls.ca`. With none of the latter, it
    /// signs in as the first of the plan's sources and sinks does that names one of these brokers.
    pub fn new(brokers: &str, given: &[(String, String)], plan: &Plan) -> Result<Self, Vec<Problem>> {
        let mut settings = settings_of(brokers, given);
        let has_access = ACCESS.iter().any(|name| settings.get(name).is_some());
        let plain = parse::<ClusterSettings>(settings.clone())?.plan(Role::Consumer)?;
        let transport = plan.parts.iter().find_map(|part| {
            let (cluster, transport) = match part {
                Part::Source(it) => (&source::Job::of(&*it.source)?.cluster, &it.transport),
                Part::Sink(it) => (&sink::Job::of(&*it.sink)?.cluster, &it.transport),
                Part::Node(_) => return None,
            };
            (!has_access && share_a_broker(cluster, &plain)).then_some(transport)
        });
        for (name, value) in ACCESS.iter().filter_map(|name| Some((name, transport?.get(name)?))) {
            settings[name] = Value::clone(value);
        }
        let settings = parse::<ClusterSettings>(settings)?;
        Ok(Fabric { consumer: settings.plan(Role::Consumer)?, producer: settings.plan(Role::Producer)? })
    }

    pub fn brokers(&self) -> &str {
        &self.consumer.brokers
    }

    pub fn admin(&self, link: Link, recall: &Recall) -> Result<Admin, Error> {
        Admin::new(&self.consumer, link, recall)
    }

    /// Gives each message of one partition as a row, with one field of bytes.
    pub fn reader(&self, topic: &str, share: Share) -> Result<Arc<dyn Source>, Error> {
        let job = source::Job::for_bytes(self.consumer.clone(), topic);
        Ok(job.map_err(|_| Error::Refused(format!("cannot read topic `{topic}`")))?.reading(share))
    }

    /// Whether a transaction can take its rows: it is a `kafka` sink on these brokers, and would gain no rights by that.
    pub fn reaches(&self, sink: &dyn Sink) -> bool {
        let is_ours = |it: &Cluster| share_a_broker(it, &self.producer) && sign_in_alike(it, &self.producer);
        sink::Job::of(sink).is_some_and(|job| is_ours(&job.cluster))
    }
}

/// A `kafka` source, on any brokers.
pub struct Partitioned<'a>(&'a source::Job);

impl<'a> Partitioned<'a> {
    pub fn of(source: &'a dyn Source) -> Option<Self> {
        source::Job::of(source).map(Partitioned)
    }

    pub fn topics(&self) -> &'a [String] {
        &self.0.topics
    }

    /// Of its widest topic.
    pub fn partition_count(&self, link: Link, recall: &Recall) -> Result<i32, Error> {
        let mut admin = Admin::new(&self.0.cluster, link, recall)?;
        self.0.topics.iter().try_fold(0, |most, topic| match admin.partition_count(topic)? {
            0 => Err(Error::Refused(format!(
                "topic `{topic}` does not exist, so its partitions cannot be shared out"
            ))),
            count => Ok(count.max(most)),
        })
    }

    pub fn reader(&self, share: Share) -> Arc<dyn Source> {
        self.0.reading(share)
    }
}
