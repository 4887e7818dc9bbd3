//! The sources and sinks that Contextor comes with. A connector moves bytes, and `contextor-formats` decodes and
//! encodes them.

use std::sync::Arc;

use contextor_model::connector::Connector;

mod amqp;
mod anonymous;
mod cassandra;
mod file;
mod http;
mod influxdb;
#[cfg(feature = "kafka")]
pub mod kafka;
mod mqtt;
mod net;
mod reuse;
mod simulate;
mod sql;
mod store;

pub use self::anonymous::{Anonymous, make_anonymous};
pub use self::http::{Listener, Pace, ServerTls};
#[cfg(feature = "kafka")]
pub use self::kafka::*; // BRIDGE
pub use self::net::Backoff;
pub use self::reuse::{Known, Reusing};

pub fn files() -> Arc<dyn Connector> {
    Arc::new(file::FileConnector)
}

/// Every connector that is built in.
pub fn all() -> Vec<Arc<dyn Connector>> {
    vec![
        files(),
        Arc::new(mqtt::MqttConnector),
        #[cfg(feature = "kafka")]
        Arc::new(kafka::KafkaConnector::default()),
        Arc::new(amqp::AmqpConnector),
        Arc::new(http::HttpConnector),
        Arc::new(sql::SqlConnector),
        Arc::new(influxdb::InfluxConnector),
        Arc::new(cassandra::CassandraConnector),
        Arc::new(simulate::SimulateConnector),
    ]
}
