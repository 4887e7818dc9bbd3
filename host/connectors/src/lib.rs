//! Sources, sinks and their wire formats. A connector moves bytes, a [`format`] cuts them into cells, and a
//! [`field`] turns cells into a typed column.

use std::sync::Arc;

use contextor_model::connector::Connector;

mod amqp;
mod anonymous;
mod cassandra;
pub mod field;
mod file;
pub mod format;
mod http;
mod influxdb;
mod kafka;
pub mod limits;
mod mqtt;
mod net;
mod reuse;
mod settings;
mod simulate;
mod sql;
mod store;
pub mod storm;

pub use self::anonymous::{Anonymous, make_anonymous};
pub use self::field::time::{read_time, read_time_in};
pub use self::http::{Listener, Pace, ServerTls};
pub use self::kafka::{KafkaConnector, fabric};
pub use self::reuse::{Known, Reusing};
pub use self::settings::parse as parse_settings;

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
