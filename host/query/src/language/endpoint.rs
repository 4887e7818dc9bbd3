//! Gives a query's origin the address and the settings of a source.

use std::collections::BTreeMap;

use contextor_model::Field;
use serde_json::{Map, Value, json};

use super::Origin;
use super::print::variable;

/// For each system: the setting that takes its address, and the default address.
const ADDRESSES: [(&str, &str, &str); 6] = [
    ("influxdb", "url", "http://localhost:8086"),
    ("cassandra", "nodes", "localhost:9042"),
    ("postgres", "url", "postgres://localhost:5432"),
    ("rabbitmq", "url", "amqp://localhost:5672"),
    ("mqtt", "url", "mqtt://localhost:1883"),
    ("kafka", "brokers", "localhost:9092"),
];

/// An origin with its address, and what is known of its rows.
pub struct Endpoint {
    pub origin: Origin,
    /// The settings as they would stand under a source's name.
    pub(super) settings: Value,
    /// Secret values, which the topology's text has only as variables.
    pub variables: BTreeMap<String, String>,
    pub columns: Option<Vec<Field>>,
    pub time: Option<String>,
    pub is_live: bool,
    pub is_store: bool,
    /// For a file: the earliest and the latest time in it.
    pub times: Option<(i64, i64)>,
    /// For a stream without a history: the time since which it has kept its rows.
    pub kept_since: Option<i64>,
}

impl Endpoint {
    /// The keys of `addresses` are the systems' names, and `influxdb_token`.
    pub fn at(origin: &Origin, addresses: &BTreeMap<String, String>) -> Self {
        let mut names: Map<String, Value> =
            origin.names.iter().map(|(key, name)| ((*key).into(), json!(name))).collect();
        let (mut variables, system) = (BTreeMap::new(), origin.system);
        let mut secret = |name: &str, value: &str| {
            variables.insert(name.to_owned(), value.to_owned());
            variable(name)
        };
        if let Some((_, setting, default)) = ADDRESSES.iter().find(|(other, ..)| *other == system) {
            let mut address = addresses.get(system).map_or(*default, String::as_str).to_owned();
            if let Some(Value::String(database)) =
                (system == "postgres").then(|| names.shift_remove("database")).flatten()
            {
                address = with_database(&address, &database);
            }
            let address = if address.contains('@') { secret(system, &address) } else { json!(address) };
            names.shift_insert(0, (*setting).into(), address);
        }
        if let Some(token) = addresses.get("influxdb_token").filter(|_| system == "influxdb") {
            names.insert("token".into(), secret("influxdb_token", token));
        }
        if let Some(Value::String(file)) = names.get_mut("url").filter(|_| system == "sqlite") {
            *file = format!("sqlite:{file}");
        }
        let settings = json!({ origin.connector: names.remove("").unwrap_or(names.into()) });
        Endpoint {
            origin: origin.clone(),
            settings,
            variables,
            columns: None,
            time: None,
            is_live: false,
            is_store: false,
            times: None,
            kept_since: None,
        }
    }

    /// `reference` names one of a server's sources.
    pub fn named(origin: &Origin, reference: &str) -> Self {
        Endpoint { settings: json!({ "source": reference }), ..Endpoint::at(origin, &BTreeMap::new()) }
    }

    pub fn is_named(&self) -> bool {
        self.reference().is_some()
    }

    /// Returns the name of the server's source, if the endpoint is one.
    pub fn reference(&self) -> Option<&str> {
        self.settings.get("source")?.as_str()
    }

    /// Whether the origin has a network address. A server does not guess such addresses.
    pub fn is_remote(origin: &Origin) -> bool {
        ADDRESSES.iter().any(|(system, ..)| *system == origin.system)
    }
}

fn with_database(url: &str, database: &str) -> String {
    let url = if url.contains("://") { url.to_owned() } else { format!("postgres://{url}") };
    let (base, options) = url.split_at(url.find('?').unwrap_or(url.len()));
    let server: Vec<&str> = base.splitn(4, '/').take(3).collect();
    let escaped = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b'_' {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    format!("{}/{}{options}", server.join("/"), database.bytes().map(escaped).collect::<String>())
}
