//! The sources and sinks that Contextor comes with. A connector moves bytes, and `contextor-formats` decodes and
//! encodes them.
//!
//! `file` and `simulate` are always built. Each other connector is behind the Cargo feature of its name. The modules
//! `net`, `messaging` and `store` hold what several connectors share, and no connector imports another.

// Each connector uses only a part of the shared modules, so only a build with all connectors can tell what is unused.
#![cfg_attr(
    not(all(
        feature = "amqp",
        feature = "cassandra",
        feature = "http",
        feature = "influxdb",
        feature = "kafka",
        feature = "mqtt",
        feature = "sql"
    )),
    allow(dead_code, unused_imports)
)]

use std::sync::Arc;

use contextor_model::connector::Connector;

#[cfg(feature = "amqp")]
mod amqp;
mod anonymous;
mod caching;
#[cfg(feature = "cassandra")]
mod cassandra;
mod file;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "influxdb")]
mod influxdb;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "messaging")]
mod messaging;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "net")]
mod net;
mod simulate;
#[cfg(feature = "sql")]
mod sql;
#[cfg(feature = "store")]
mod store;

pub use self::anonymous::{AnonymousConnector, remove_session_settings};
pub use self::caching::{CachingConnector, PlanCache};
#[cfg(feature = "http")]
pub use self::http::{HttpListener, ServerTls, TimeoutPolicy};
#[cfg(feature = "net")]
pub use self::net::Backoff;

/// Returns the `file` connector.
pub fn files() -> Arc<dyn Connector> {
    Arc::new(file::FileConnector)
}

/// Returns every connector of this build.
pub fn all() -> Vec<Arc<dyn Connector>> {
    vec![
        files(),
        #[cfg(feature = "mqtt")]
        Arc::new(mqtt::MqttConnector),
        #[cfg(feature = "kafka")]
        Arc::new(kafka::KafkaConnector::default()),
        #[cfg(feature = "amqp")]
        Arc::new(amqp::AmqpConnector),
        #[cfg(feature = "http")]
        Arc::new(http::HttpConnector),
        #[cfg(feature = "sql")]
        Arc::new(sql::SqlConnector),
        #[cfg(feature = "influxdb")]
        Arc::new(influxdb::InfluxConnector),
        #[cfg(feature = "cassandra")]
        Arc::new(cassandra::CassandraConnector),
        Arc::new(simulate::SimulateConnector),
    ]
}
