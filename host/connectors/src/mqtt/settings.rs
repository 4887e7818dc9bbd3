//! The settings of the `mqtt` source and sink, and their checks.

use contextor_formats::field::FieldSettings;
use contextor_formats::settings::OneOrMany;
use contextor_formats::{SinkFormat, SourceFormat};
use contextor_model::Problem;
use contextor_model::time::{HOUR, SECOND, parse_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::client::{MAX_TEXT_BYTES, MqttBroker, Version, is_forbidden};
use crate::net::{AccessSettings, Endpoint, Scheme};

/// `tcp` and `ssl` are how Java's clients spell `mqtt` and `mqtts`.
const SCHEMES: &[Scheme] = &[
    Scheme { name: "mqtt", secure: false, port: 1883 },
    Scheme { name: "mqtts", secure: true, port: 8883 },
    Scheme { name: "tcp", secure: false, port: 1883 },
    Scheme { name: "ssl", secure: true, port: 8883 },
];

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SourceSettings {
    /// Subscribes to an MQTT broker.
    pub mqtt: Subscribing,
    /// How a payload is written. JSON unless given.
    pub format: Option<SourceFormat>,
    #[serde(flatten)]
    pub fields: FieldSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SinkSettings {
    /// Publishes each row to an MQTT broker.
    pub mqtt: Publishing,
    /// How a row is written. JSON unless given.
    pub format: Option<SinkFormat>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Subscribing {
    /// A filter such as `plant/+/temperature`, `plant/#` or `$share/group/plant/#`, or a list of them.
    pub topic: OneOrMany<String>,
    /// What to do with the old messages that a broker replays to a subscriber. `skip` unless given.
    #[serde(default)]
    pub retained: Retained,
    #[serde(flatten)]
    pub broker: BrokerSettings,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Retained {
    /// Read only what is published after subscribing.
    #[default]
    Skip,
    /// Read them when the subscription is new to the broker.
    First,
    /// Read them at every connection.
    All,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Publishing {
    /// Where to publish. `{field}` stands for a field's value, as in `alarms/{id}`.
    pub topic: String,
    /// Have the broker keep each topic's last message for later subscribers.
    #[serde(default)]
    pub retain: bool,
    #[serde(flatten)]
    pub broker: BrokerSettings,
}

#[derive(Deserialize, JsonSchema)]
pub struct BrokerSettings {
    /// The broker, as `mqtt://host:1883`, or with TLS as `mqtts://host:8883`.
    url: String,
    /// MQTT's quality of service. At 0, messages can be lost. 1 unless given.
    #[schemars(range(min = 0, max = 2))]
    qos: Option<u8>,
    /// The version of MQTT. Without it 5, or 3.1.1 if the broker refuses that.
    version: Option<Version>,
    /// How long a connection may be silent before it is in doubt. 30s unless given.
    #[schemars(extend("format" = "duration"))]
    keep_alive: Option<String>,
    /// The name to connect under, which no other client may have. One is made up unless given.
    client_id: Option<String>,
    #[serde(flatten)]
    access: AccessSettings,
}

impl BrokerSettings {
    pub fn check(self, problems: &mut Vec<Problem>) -> Option<MqttBroker> {
        let endpoint = self.endpoint().map_err(|problem| problems.push(problem));
        let keep_alive = self.keep_alive().map_err(|problem| problems.push(problem.at(["keep_alive"])));
        let flaw = self.client_id.as_ref().and_then(|id| check_text("`client_id`", id).err());
        problems.extend(flaw.map(|problem| problem.at(["client_id"])));
        Some(MqttBroker {
            endpoint: endpoint.ok()?,
            qos: self.qos.unwrap_or(1),
            version: self.version,
            keep_alive: keep_alive.ok()?,
            client_id: self.client_id,
        })
    }

    fn endpoint(&self) -> Result<Endpoint, Problem> {
        let endpoint = Endpoint::new(&self.url, SCHEMES, &self.access)?;
        if !endpoint.path.is_empty() {
            let problem = Problem::error("an MQTT `url` has no path");
            return Err(problem.cure("End it after the port, and give the topic as `topic`.").at(["url"]));
        }
        match (&endpoint.username, &endpoint.password) {
            (Some(username), _) => check_text("`username`", username).map_err(|it| it.at(["username"]))?,
            (None, Some(_)) => {
                return Err(Problem::error("a password needs a `username`")
                    .cure("Add one.")
                    .at(["password"]));
            }
            (None, None) => {}
        }
        if endpoint.password.as_ref().is_some_and(|password| password.len() > MAX_TEXT_BYTES) {
            return Err(too_long("`password`").at(["password"]));
        }
        Ok(endpoint)
    }

    fn keep_alive(&self) -> Result<u16, Problem> {
        let duration = self.keep_alive.as_deref().map_or(Ok(30 * SECOND), parse_duration);
        match duration.map_err(Problem::error)? {
            duration if (SECOND..=18 * HOUR).contains(&duration) => Ok((duration / SECOND) as u16),
            _ => {
                Err(Problem::error("`keep_alive` must be between 1s and 18h")
                    .cure("`30s` suits most networks."))
            }
        }
    }
}

/// Refuses a text that MQTT forbids, since a broker would disconnect the client that sends it.
pub fn check_text(what: &str, text: &str) -> Result<(), Problem> {
    if text.is_empty() {
        Err(Problem::error(format!("{what} is empty")).cure("Give it a value."))
    } else if text.len() > MAX_TEXT_BYTES {
        Err(too_long(what))
    } else if let Some(letter) = text.chars().find(|letter| is_forbidden(*letter)) {
        Err(Problem::error(format!("{what} has the character {letter:?}, which MQTT forbids"))
            .cure("Remove it."))
    } else {
        Ok(())
    }
}

fn too_long(what: &str) -> Problem {
    Problem::error(format!("{what} is longer than the 65,535 bytes that MQTT allows")).cure("Shorten it.")
}

pub fn inside_mqtt(problems: Vec<Problem>) -> Vec<Problem> {
    problems.into_iter().map(|problem| problem.at(["mqtt"])).collect()
}
