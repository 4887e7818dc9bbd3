//! Finds out which acknowledgements the broker has read on one connection. MQTT does not answer them, but a broker
//! reads packets in order, and it does answer a ping.

use super::intake::Due;
use crate::mqtt::client::Connection;

/// Messages go by their numbers in the session.
#[derive(Default)]
pub struct Confirmations {
    /// The last that was acknowledged since the last ping.
    acknowledged: Option<u64>,
    /// A ping's number, and the last message before it.
    awaited: Option<(u64, u64)>,
    pongs: u64,
}

impl Confirmations {
    pub fn acknowledge(&mut self, acks: Vec<Due>, connection: &mut Connection) {
        for Due { ack, number } in acks {
            connection.out.ack(ack);
            self.acknowledged = self.acknowledged.max(number);
        }
        self.ask(connection);
    }

    /// Gives the last message that this pong confirms.
    pub fn pong(&mut self, connection: &mut Connection) -> Option<u64> {
        self.pongs += 1;
        let (_, confirmed) = self.awaited.take_if(|(ping, _)| *ping <= self.pongs)?;
        self.ask(connection);
        Some(confirmed)
    }

    /// The last message that is acknowledged and not yet confirmed.
    pub fn last(&self) -> Option<u64> {
        self.acknowledged.or(self.awaited.map(|(_, number)| number))
    }

    fn ask(&mut self, connection: &mut Connection) {
        if let Some(number) = self.acknowledged.take_if(|_| self.awaited.is_none()) {
            connection.out.ping();
            self.awaited = Some((connection.out.pings, number));
        }
    }
}
