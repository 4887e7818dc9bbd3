//! librdkafka's properties: Contextor's defaults, the fixed ones that the delivery guarantees depend on, and the
//! user's.

use std::collections::BTreeMap;

use contextor_formats::settings::Spelling;
use contextor_model::Problem;
use contextor_model::wording::excerpt;
use rdkafka::ClientConfig;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;
use rdkafka::types::RDKafkaConfRes;

#[derive(Clone, Copy)]
pub enum ClientRole {
    Consumer,
    Producer,
}

type Properties = &'static [(&'static str, &'static str)];

const DEFAULTS: Properties = &[
    ("client.id", "contextor"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    ("enable.metrics.push", "false"),
];

const CONSUMER_DEFAULTS: Properties = &[
    ("queued.min.messages", "50000"),
    ("queued.max.messages.kbytes", "8192"),
    // A full queue otherwise stops the fetching for a second, and is empty long before that.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    // How long the partitions of a crashed group member stay unread.
    ("session.timeout.ms", "10000"),
    ("heartbeat.interval.ms", "1000"),
    ("topic.metadata.refresh.interval.ms", "10000"),
];

const CONSUMER_FIXED: Properties = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
    ("partition.assignment.strategy", "roundrobin,range"),
];

const PRODUCER_DEFAULTS: Properties = &[
    ("partitioner", "murmur2_random"),
    ("linger.ms", "1"),
    ("batch.size", "1000000"),
    ("queue.buffering.max.kbytes", "65536"),
    // The topic's own limit decides.
    ("message.max.bytes", "16777216"),
];

const PRODUCER_FIXED: Properties = &[
    ("enable.idempotence", "true"),
    ("acks", "all"),
    // No later batch may overtake a failed one, because its good rows will be sent again.
    ("enable.gapless.guarantee", "true"),
];

/// Other names for properties that have a default here. With both names set, either value could win.
const ALIASES: Properties = &[("queue.buffering.max.ms", "linger.ms"), ("topic.partitioner", "partitioner")];

/// Sets the defaults and the `given` properties, and checks them. `config` must have no brokers yet, so that the client
/// which is created for the check connects to nothing.
pub fn apply(
    role: ClientRole,
    given: &BTreeMap<String, Spelling>,
    config: &mut ClientConfig,
) -> Result<(), Vec<Problem>> {
    let (defaults, fixed) = match role {
        ClientRole::Consumer => (CONSUMER_DEFAULTS, CONSUMER_FIXED),
        ClientRole::Producer => (PRODUCER_DEFAULTS, PRODUCER_FIXED),
    };
    for (name, value) in [DEFAULTS, defaults, fixed].concat() {
        config.set(name, value);
    }
    let mut problems = Vec::new();
    for (name, Spelling(value)) in given {
        if fixed.contains(&(name.as_str(), value.as_str())) {
            continue;
        }
        problems.extend(problem_with(name, value).map(|problem| problem.at(["properties", name])));
        config.set(ALIASES.iter().find(|(alias, _)| alias == name).map_or(name.as_str(), |it| it.1), value);
    }
    if problems.is_empty() && !given.is_empty() {
        problems.extend(conflict(role, config));
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// Checks one property. librdkafka's own message is not used, since it quotes the value, which may be a secret.
fn problem_with(name: &str, value: &str) -> Option<Problem> {
    let shown = excerpt(name, 80);
    if let Some(cure) = why_reserved(name.strip_prefix("topic.").unwrap_or(name)) {
        return Some(Problem::error(format!("the property `{shown}` cannot be set")).cure(cure));
    }
    let message = match ClientConfig::new().set(name, value).create_native_config().err()? {
        KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..) => {
            format!("librdkafka has no property `{shown}`")
        }
        _ => format!("the property `{shown}` cannot have this value"),
    };
    Some(
        Problem::error(message).cure("See librdkafka's CONFIGURATION.md. Some of Java's names differ there."),
    )
}

/// Returns the cure if users may not set this property.
fn why_reserved(name: &str) -> Option<&'static str> {
    Some(match name {
        "bootstrap.servers" | "metadata.broker.list" => "Use `brokers`.",
        "group.id" => "Use a source's `group`.",
        "auto.offset.reset" => "Use a source's `start`.",
        "transactional.id" => "Use `delivery: exactly-once`.",
        "security.protocol" | "sasl.username" | "sasl.password" | "sasl.mechanism" | "sasl.mechanisms" => {
            "Use `username`, `password`, `mechanism` and `tls`."
        }
        "ssl.ca.location" | "ssl.certificate.location" | "ssl.key.location" => "Use `tls`.",
        "enable.auto.commit"
        | "auto.commit.enable"
        | "enable.auto.offset.store"
        | "offset.store.method"
        | "isolation.level"
        | "enable.partition.eof"
        | "partition.assignment.strategy"
        | "group.protocol"
        | "acks"
        | "request.required.acks"
        | "enable.idempotence"
        | "enable.gapless.guarantee"
        | "retries"
        | "message.send.max.retries"
        | "message.timeout.ms"
        | "delivery.timeout.ms"
        | "delivery.report.only.error"
        | "queuing.strategy" => "Remove it. With another value, messages could be lost or repeated.",
        "plugin.library.paths" | "ssl.engine.location" | "ssl.providers" => {
            "Remove it. A topology cannot load native code."
        }
        _ if [".location", ".url", ".cmd", ".keytab", ".file", "_file", ".pem.path"]
            .iter()
            .any(|it| name.ends_with(it)) =>
        {
            "Remove it. Files are named under `tls`, and servers under `brokers`."
        }
        _ if ["test.", "ut_", "internal.", "enabled_events"].iter().any(|it| name.starts_with(it)) => {
            "Remove it. It is for librdkafka's own use."
        }
        _ => return None,
    })
}

/// Creates a client, to find properties that are valid alone but not together.
fn conflict(role: ClientRole, config: &ClientConfig) -> Option<Problem> {
    let failure = match role {
        ClientRole::Consumer => config.create::<BaseConsumer>().err(),
        ClientRole::Producer => config.create::<BaseProducer>().err(),
    };
    let KafkaError::ClientCreation(reason) = failure? else { return None };
    let problem = Problem::error(format!("librdkafka does not take these properties together: {reason}"));
    Some(problem.cure("Change or remove the one that it names.").at(["properties"]))
}
