//! The settings that the source and the sink share: the broker's nodes, the credentials and the heartbeat.

use std::fmt;

use contextor_formats::settings::OneOrMany;
use contextor_model::Problem;
use contextor_model::connector::Address;
use contextor_model::time::{SECOND, parse_duration};
use lapin::types::ShortString;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::net::{AccessSettings, Endpoint, Scheme, TlsFiles};

const SCHEMES: &[Scheme] =
    &[Scheme { name: "amqp", secure: false, port: 5672 }, Scheme { name: "amqps", secure: true, port: 5671 }];

const DEFAULT_HEARTBEAT: i64 = 30 * SECOND;

#[derive(Deserialize, JsonSchema)]
pub struct BrokerSettings {
    /// Such as `amqp://localhost:5672/vhost`, or `amqps://` for TLS. Or a list of nodes, to try in turn.
    url: OneOrMany<String>,
    #[serde(flatten)]
    access: AccessSettings,
    /// A connection that is silent for twice this long counts as lost. 30s unless given.
    #[schemars(extend("format" = "duration"))]
    heartbeat: Option<String>,
}

#[derive(Clone)]
pub struct AmqpBroker {
    pub nodes: Vec<BrokerNode>,
    pub heartbeat_seconds: u16,
}

#[derive(Clone)]
pub struct BrokerNode {
    pub endpoint: Endpoint,
    pub tls: Option<TlsFiles>,
}

impl AmqpBroker {
    pub fn addresses(&self) -> Vec<Address> {
        self.nodes.iter().map(|node| node.endpoint.address()).collect()
    }
}

impl BrokerSettings {
    pub fn check(&self) -> Result<AmqpBroker, Problem> {
        let nodes: Vec<BrokerNode> =
            self.url.as_slice().iter().map(|url| self.node(url)).collect::<Result<_, _>>()?;
        if nodes.is_empty() {
            return Err(Problem::error("`url` names no node")
                .cure("Give one, as in `amqp://localhost:5672`.")
                .at(["url"]));
        }
        let heartbeat = self.heartbeat.as_deref().map_or(Ok(DEFAULT_HEARTBEAT), parse_duration);
        let seconds = heartbeat.ok().and_then(|it| u16::try_from(it / SECOND).ok());
        let heartbeat_seconds = seconds.filter(|seconds| (1..=3600).contains(seconds)).ok_or_else(|| {
            Problem::error("`heartbeat` must be from 1s to 1h").cure("Try `30s`.").at(["heartbeat"])
        })?;
        Ok(AmqpBroker { nodes, heartbeat_seconds })
    }

    fn node(&self, url: &str) -> Result<BrokerNode, Problem> {
        let endpoint = Endpoint::new(url, SCHEMES, &self.access)?;
        if url.contains(['?', '#']) {
            return Err(Problem::error("`url` takes nothing after `?` or `#`")
                .cure("Give `heartbeat`, `tls` and `password` beside it.")
                .at(["url"]));
        }
        if endpoint.password.is_some() && endpoint.username.is_none() {
            return Err(Problem::error("a password needs a `username`").cure("Add one.").at(["password"]));
        }
        short("the virtual host", &endpoint.path).map_err(|problem| problem.at(["url"]))?;
        Ok(BrokerNode { tls: self.access.tls(endpoint.tls.is_some())?, endpoint })
    }
}

/// Checks the name of a queue or an exchange, which is the value of `setting`.
pub fn name(setting: &str, text: &str) -> Result<ShortString, Problem> {
    if text.is_empty() {
        return Err(Problem::error(format!("`{setting}` is empty")).cure("Give its name.").at([setting]));
    }
    short(&format!("`{setting}`"), text).map_err(|problem| problem.at([setting]))
}

pub fn short(what: &str, text: &str) -> Result<ShortString, Problem> {
    ShortString::try_new(text).map_err(|_| {
        Problem::error(format!("{what} is longer than the 255 bytes that AMQP allows")).cure("Shorten it.")
    })
}

impl fmt::Display for BrokerNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.endpoint.path.as_str() {
            "" | "/" => write!(f, "{}", self.endpoint),
            vhost => write!(f, "{}/{vhost}", self.endpoint),
        }
    }
}

impl fmt::Display for AmqpBroker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.nodes.iter().map(BrokerNode::to_string).collect::<Vec<_>>().join(" or "))
    }
}
