//! A running source: it connects, receives and acknowledges, for as long as the run lasts.

use std::pin::pin;
use std::time::Duration;

use contextor_formats::limits::MIB;
use contextor_model::connector::{Error, Feed, Link, Stopped};
use contextor_model::time::{SECOND, format_duration};
use tokio::time::{Instant, sleep, timeout};

use super::buffer::ReceiveBuffer;
use super::confirmations::AckConfirmations;
use super::subscriptions::Subscriptions;
use crate::mqtt::client::{
    Ack, MqttBroker, MqttClient, MqttConnection, MqttError, Packet, SessionLifetime, Version,
};
use crate::net::Backoff;

const RECEIPTS_TIMEOUT: Duration = Duration::from_secs(1);
const LAST_UPDATE_TIMEOUT: Duration = Duration::from_millis(500);
const END_SESSION_TIMEOUT: Duration = Duration::from_millis(500);
/// A connection that is lost sooner does not reset the backoff.
const STABLE_CONNECTION_TIME: Duration = Duration::from_secs(1);

struct Subscriber {
    client: MqttClient,
    session: SessionLifetime,
    subscriptions: Subscriptions,
    buffer: ReceiveBuffer,
    confirmations: AckConfirmations,
    link: Link,
    has_been_up: bool,
    /// For how many seconds the broker keeps the session after a disconnect. None in 3.1.1, which has no such limit.
    expiry: Option<u32>,
}

pub async fn run(broker: MqttBroker, subscriptions: Subscriptions, feed: Feed) -> Result<(), Error> {
    let has_name = broker.client_id.is_some() || feed.identity().is_some();
    let mut subscriber = Subscriber {
        client: MqttClient::new(broker, feed.identity()),
        session: if has_name { SessionLifetime::Persistent } else { SessionLifetime::Brief },
        subscriptions,
        buffer: ReceiveBuffer::new(feed.clone()),
        link: feed.link().clone(),
        confirmations: AckConfirmations::default(),
        has_been_up: false,
        expiry: None,
    };
    let mut connection = None;
    let outcome = tokio::select! {
        biased;
        () = feed.stopped() => Ok(()),
        outcome = subscriber.stay_connected(&mut connection) => outcome,
    };
    subscriber.disconnect(connection).await;
    outcome
}

impl Subscriber {
    /// The caller owns `current`, so that it can close the connection cleanly after cancelling this future.
    async fn stay_connected(&mut self, current: &mut Option<MqttConnection>) -> Result<(), Error> {
        let mut backoff = Backoff::default();
        self.link.connecting();
        loop {
            let Ok(attempt) = while_submitting(&mut self.buffer, self.client.connect(self.session)).await
            else {
                return Ok(());
            };
            let began = Instant::now();
            let error = match attempt {
                Ok(connection) => match self.receive(current.insert(connection)).await {
                    Ok(Stopped) => return Ok(()),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            *current = None;
            self.buffer.forget_acks();
            self.buffer.session.disconnected(true);
            if error.is_refusal() && !self.has_been_up {
                return Err(self.client.refusal(&error));
            }
            self.client.report(&error, &self.link);
            if began.elapsed() > STABLE_CONNECTION_TIME {
                backoff.reset();
            }
            let pause = self.within_expiry(backoff.next_pause());
            if while_submitting(&mut self.buffer, sleep(pause)).await.is_err() {
                return Ok(());
            }
        }
    }

    /// Shortens the pause so that several attempts fit in before a short session expires.
    fn within_expiry(&self, pause: Duration) -> Duration {
        let expiry = self.expiry.filter(|seconds| *seconds > 0);
        expiry.map_or(pause, |seconds| pause.min(Duration::from_secs(seconds.into()) / 4))
    }

    fn note_expiry(&mut self, connection: &MqttConnection) {
        let asked = self.session.expiry_seconds();
        let granted = connection.conn_ack.session_expiry.unwrap_or(asked);
        if granted < asked && self.expiry != Some(granted) {
            tracing::warn!(
                "The broker keeps the session of `{}` for only {}, so messages are lost if it is away for longer",
                self.link.name(),
                format_duration(i64::from(granted) * SECOND)
            );
        }
        self.expiry = (connection.out.version == Version::V5).then_some(granted);
    }

    async fn receive(&mut self, connection: &mut MqttConnection) -> Result<Stopped, MqttError> {
        self.note_expiry(connection);
        self.confirmations = AckConfirmations::default();
        self.buffer.session.connected(connection.conn_ack.has_session);
        self.subscriptions.request(connection);
        loop {
            let mut has_messages = None;
            while let Some(packet) = connection.packet()? {
                has_messages = has_messages.max(Some(matches!(packet, Packet::Publish(_))));
                self.handle(packet, connection)?;
            }
            has_messages.inspect(|has_messages| self.buffer.session.note_packet(*has_messages));
            let reading = self.buffer.has_room() && connection.out.unsent.len() < MIB;
            tokio::select! {
                biased;
                durable = self.buffer.advance() => match durable {
                    Ok(acks) => self.confirmations.acknowledge(acks, connection),
                    Err(stopped) => return Ok(stopped),
                },
                outcome = connection.transfer(reading) => outcome?,
            }
        }
    }

    fn handle(&mut self, packet: Packet, connection: &mut MqttConnection) -> Result<(), MqttError> {
        match packet {
            Packet::Publish(delivery) => {
                self.subscriptions.end_leftovers(&delivery, connection);
                let is_wanted = self.subscriptions.want(&delivery);
                self.buffer.push(delivery, is_wanted);
            }
            // The message was durable before its PUBREC, so PUBCOMP needs no state, even after a restart.
            Packet::Ack(Ack::PubRel(id), _) => connection.out.ack(Ack::PubComp(id)),
            Packet::SubAck(id, outcome) => {
                if self.subscriptions.confirm(id, outcome, &self.link)? {
                    self.has_been_up = true;
                    self.buffer.session.subscribed(self.expiry, &self.link);
                    self.link.up(format_args!("is subscribed at {}", self.client.describe(connection)));
                }
            }
            Packet::PingResp => {
                if let Some(number) = self.confirmations.pong(connection) {
                    self.buffer.session.confirm(number);
                }
            }
            Packet::ConnAck(_) | Packet::Ack(..) | Packet::Other => {}
        }
        Ok(())
    }

    async fn disconnect(mut self, connection: Option<MqttConnection>) {
        self.buffer.stop();
        if let Some(mut connection) = connection {
            let acknowledging = async {
                while self.buffer.is_busy()
                    && let Ok(acks) = self.buffer.advance().await
                {
                    self.confirmations.acknowledge(acks, &mut connection);
                }
            };
            timeout(RECEIPTS_TIMEOUT, acknowledging).await.ok();
            let is_closed = connection.close().await;
            if let Some(number) = self.confirmations.last().filter(|_| is_closed) {
                self.buffer.session.confirm(number);
            }
            self.buffer.session.disconnected(!is_closed);
            let storing = async { while self.buffer.is_busy() && self.buffer.advance().await.is_ok() {} };
            timeout(LAST_UPDATE_TIMEOUT, storing).await.ok();
        }
        if self.session == SessionLifetime::Brief && self.client.has_connected() {
            // No later run will resume this session. In 3.1.1 only a new connection can end one.
            let ending = async {
                if let Ok(connection) = self.client.connect(SessionLifetime::None).await {
                    connection.close().await;
                }
            };
            timeout(END_SESSION_TIMEOUT, ending).await.ok();
        }
    }
}

/// Awaits `work`, and meanwhile keeps handing received messages to the engine.
async fn while_submitting<T>(
    buffer: &mut ReceiveBuffer,
    work: impl Future<Output = T>,
) -> Result<T, Stopped> {
    let mut work = pin!(work);
    loop {
        tokio::select! {
            outcome = &mut work => return Ok(outcome),
            durable = buffer.advance() => drop(durable?),
        }
    }
}
