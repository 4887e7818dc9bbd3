//! Sources, sinks and their wire formats. A connector moves bytes, a [`format`] cuts them into cells, and a
//! [`field`] turns cells into a typed column.

use std::sync::Arc;

use contextor_model::connector::Connector;

pub mod field;
mod file;
pub mod format;
pub mod limits;
mod mqtt;
mod net;
mod settings;
mod simulate;

/// Every connector that is built in.
pub fn all() -> Vec<Arc<dyn Connector>> {
    vec![Arc::new(file::FileConnector), Arc::new(mqtt::MqttConnector), Arc::new(simulate::SimulateConnector)]
}
