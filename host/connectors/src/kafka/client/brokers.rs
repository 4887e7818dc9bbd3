//! The settings that sources and sinks share: where the brokers are, and how to authenticate.

use std::collections::BTreeMap;

use contextor_formats::settings::{OneOrMany, Spelling, parse};
use contextor_model::Problem;
use contextor_model::connector::Address;
use contextor_model::wording::excerpt;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::properties::{self, ClientRole};
use crate::net::{AccessSettings, is_loopback};

const DEFAULT_PORT: u16 = 9092;
const MAX_TOPIC_LENGTH: usize = 249;
pub const TOPIC_RULE: &str =
    "a topic's name has up to 249 letters, digits, `.`, `_` and `-`, and does not begin with `contextor.`";

/// The prefix of the topics and groups that belong to Contextor's clusters. A topology may not name these, since on a
/// server they hold other users' data.
pub const RESERVED_PREFIX: &str = "contextor.";

#[derive(Deserialize, JsonSchema)]
pub struct BrokerSettings {
    /// Such as `localhost:9092`. Several have commas between them, or are a list.
    brokers: OneOrMany<String>,
    #[serde(flatten)]
    access: AccessSettings,
    /// How `username` and `password` are proved. `plain` unless given.
    mechanism: Option<Mechanism>,
    /// More of librdkafka's properties, such as `compression.type: zstd`.
    #[serde(default)]
    properties: BTreeMap<String, Spelling>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Mechanism {
    #[serde(rename = "plain")]
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

/// Checked settings for a connection to Kafka.
#[derive(Clone)]
pub struct BrokerConfig {
    /// The bootstrap servers, separated by commas.
    pub servers: String,
    pub client: ClientConfig,
}

impl BrokerConfig {
    /// Checks `settings`, which are like those under a source's `kafka` key. Opens no connection.
    pub fn plan(settings: Value, role: ClientRole) -> Result<Self, Vec<Problem>> {
        parse::<BrokerSettings>(settings)?.plan(role)
    }

    /// The bootstrap servers. A client learns of the other brokers from them.
    pub fn addresses(&self) -> Vec<Address> {
        let address = |broker: &str| {
            let (host, port) = broker.rsplit_once(':').unwrap_or((broker, ""));
            Address {
                host: host.trim_matches(['[', ']']).into(),
                port: port.parse().unwrap_or(0),
                listens: false,
            }
        };
        self.servers.split(',').map(address).collect()
    }
}

impl BrokerSettings {
    pub fn plan(&self, role: ClientRole) -> Result<BrokerConfig, Vec<Problem>> {
        // If librdkafka were the first to use OpenSSL, OpenSSL would free its globals when the process exits, under
        // the threads of any client that is still trying to connect. This call asks it not to.
        openssl::init();
        let mut config = ClientConfig::new();
        let security = self.set_security(&mut config);
        let properties = properties::apply(role, &self.properties, &mut config);
        match (self.brokers(), security, properties) {
            (Ok(brokers), Ok(()), Ok(())) => {
                config.set("bootstrap.servers", &brokers).set_log_level(RDKafkaLogLevel::Debug);
                Ok(BrokerConfig { servers: brokers, client: config })
            }
            (brokers, security, properties) => {
                let problems = brokers.err().into_iter().chain(security.err());
                Err(problems.chain(properties.err().into_iter().flatten()).collect())
            }
        }
    }

    /// Returns the bootstrap servers. The problem does not quote the setting, since it may hold a password by mistake.
    fn brokers(&self) -> Result<String, Problem> {
        let written = self.brokers.as_slice().iter().flat_map(|text| text.split(',')).map(str::trim);
        let brokers: Option<Vec<_>> = written.filter(|text| !text.is_empty()).map(host_and_port).collect();
        brokers.filter(|brokers| !brokers.is_empty()).map(|brokers| brokers.join(",")).ok_or_else(|| {
            Problem::error("`brokers` must be hosts with their ports")
                .cure("Write it as `localhost:9092`, with any `username`, `password` and `tls` beside it.")
                .at(["brokers"])
        })
    }

    fn set_security(&self, config: &mut ClientConfig) -> Result<(), Problem> {
        let tls = self.access.tls(false)?;
        if let Some(tls) = &tls {
            tls.connector()?;
            let files = [("ca", &tls.ca), ("certificate", &tls.certificate), ("key", &tls.key)];
            let named =
                |(name, file): (_, &Option<String>)| Some((format!("ssl.{name}.location"), file.clone()?));
            config.extend(files.into_iter().filter_map(named));
        }
        let has_credentials = self.set_credentials(config)?;
        if config.get("sasl.mechanisms") == Some("PLAIN") && self.access.leaves_tls_open() {
            self.refuse_remote_brokers()?;
        }
        let protocol = match (has_credentials, tls.is_some()) {
            (false, false) => "plaintext",
            (false, true) => "ssl",
            (true, false) => "sasl_plaintext",
            (true, true) => "sasl_ssl",
        };
        config.set("security.protocol", protocol);
        Ok(())
    }

    fn refuse_remote_brokers(&self) -> Result<(), Problem> {
        let brokers = self.brokers().unwrap_or_default();
        let hosts = brokers.split(',').filter_map(|broker| broker.rsplit_once(':')).map(|(host, _)| host);
        let Some(host) = hosts.map(|host| host.trim_matches(['[', ']'])).find(|host| !is_loopback(host))
        else {
            return Ok(());
        };
        Err(Problem::error(format!("the password would travel to {host} unencrypted"))
            .cure("Add `tls: true`, or `mechanism: scram-sha-512`. On a network that you trust, `tls: false` allows it.")
            .at(["password"]))
    }

    /// Sets the SASL properties, and returns whether there are credentials.
    fn set_credentials(&self, config: &mut ClientConfig) -> Result<bool, Problem> {
        let is_usable = |text: &str| !text.is_empty() && !text.contains('\0');
        let (username, password) = match (&self.access.username, &self.access.password, self.mechanism) {
            (None, None, None) => return Ok(false),
            (Some(username), Some(password), _) if is_usable(username) && is_usable(password) => {
                (username, password)
            }
            (username, password, _) => {
                let given = [("password", password), ("username", username)];
                let setting = given.iter().find(|(_, value)| value.is_some()).map_or("mechanism", |it| it.0);
                return Err(Problem::error("signing in takes both a `username` and a `password`")
                    .cure("Give both, and leave neither empty.")
                    .at([setting]));
            }
        };
        let mechanism = match self.mechanism.unwrap_or(Mechanism::Plain) {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        config
            .set("sasl.mechanisms", mechanism)
            .set("sasl.username", username)
            .set("sasl.password", password);
        Ok(true)
    }
}

fn host_and_port(text: &str) -> Option<String> {
    let text = text.strip_prefix("kafka://").unwrap_or(text);
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok().filter(|port| *port != 0)?),
        _ => (text, DEFAULT_PORT),
    };
    url::Host::parse(host).ok().map(|host| format!("{host}:{port}"))
}

pub fn is_valid_topic(name: &str) -> bool {
    let is_legal = |letter: u8| letter.is_ascii_alphanumeric() || matches!(letter, b'.' | b'_' | b'-');
    let is_free = name != "." && name != ".." && !name.starts_with(RESERVED_PREFIX);
    (1..=MAX_TOPIC_LENGTH).contains(&name.len()) && is_free && name.bytes().all(is_legal)
}

pub fn invalid_topic(name: &str) -> Problem {
    Problem::error(format!("`{}` cannot be a topic: {TOPIC_RULE}", excerpt(name, 80)))
        .cure("Write it as `plant.readings`.")
        .at(["topic"])
}
