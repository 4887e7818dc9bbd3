//! Finds out which acknowledgements the broker has read on one connection. MQTT does not answer an acknowledgement,
//! but a broker reads packets in order, and it does answer a ping that follows.

use super::buffer::PendingAck;
use crate::mqtt::client::MqttConnection;

/// Messages are identified by their sequence numbers in the session.
#[derive(Default)]
pub struct AckConfirmations {
    /// The last message that was acknowledged since the last ping.
    acknowledged: Option<u64>,
    /// The number of the unanswered ping, and the last message that was acknowledged before it.
    awaited: Option<(u64, u64)>,
    pongs: u64,
}

impl AckConfirmations {
    pub fn acknowledge(&mut self, acks: Vec<PendingAck>, connection: &mut MqttConnection) {
        for PendingAck { ack, number } in acks {
            connection.out.ack(ack);
            self.acknowledged = self.acknowledged.max(number);
        }
        self.ask(connection);
    }

    /// Returns the last message that this PINGRESP confirms.
    pub fn pong(&mut self, connection: &mut MqttConnection) -> Option<u64> {
        self.pongs += 1;
        let (_, confirmed) = self.awaited.take_if(|(ping, _)| *ping <= self.pongs)?;
        self.ask(connection);
        Some(confirmed)
    }

    /// Returns the last message that is acknowledged and not yet confirmed.
    pub fn last(&self) -> Option<u64> {
        self.acknowledged.or(self.awaited.map(|(_, number)| number))
    }

    fn ask(&mut self, connection: &mut MqttConnection) {
        if let Some(number) = self.acknowledged.take_if(|_| self.awaited.is_none()) {
            connection.out.ping();
            self.awaited = Some((connection.out.pings, number));
        }
    }
}
