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
mod kafka;
mod mqtt;
mod net;
mod reuse;
mod simulate;
mod sql;
mod store;

pub use self::anonymous::{Anonymous, make_anonymous};
pub use self::http::{Listener, Pace, ServerTls};
pub use self::kafka::{KafkaConnector, fabric};
pub use self::reuse::{Known, Reusing};

pub fn files() -> Arc<dyn Connector> {
    Arc::new(file::FileConnector)
}

/// Every connector that is built in.
pub fn all() -> Vec<Arc<dyn Connector>> {
    vec![
        files(),
        Arc::new(mqtt::MqttConnector),
        Arc::new(KafkaConnector::default()),
        Arc::new(amqp::AmqpConnector),
        Arc::new(http::HttpConnector),
        Arc::new(sql::SqlConnector),
        Arc::new(influxdb::InfluxConnector),
        Arc::new(cassandra::CassandraConnector),
        Arc::new(simulate::SimulateConnector),
    ]
}
