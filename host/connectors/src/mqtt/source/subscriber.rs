//! A running source: it connects, receives and acknowledges, for as long as the run lasts.

use std::pin::pin;
use std::time::Duration;

use contextor_model::connector::{Error, Feed, Link, Stopped};
use contextor_model::time::{SECOND, format_duration};
use tokio::time::{Instant, sleep, timeout};

use super::confirmations::Confirmations;
use super::intake::Intake;
use super::subscriptions::Subscriptions;
use crate::mqtt::client::{Ack, Broker, Connection, Dialer, Loss, Packet, Session, Version};
use crate::net::Backoff;
use contextor_formats::limits::MIB;

const TIME_FOR_RECEIPTS: Duration = Duration::from_secs(1);
const TIME_FOR_LAST_UPDATE: Duration = Duration::from_millis(500);
const TIME_TO_END_SESSION: Duration = Duration::from_millis(500);
/// A connection that is lost sooner does not shorten the pauses between tries.
const STEADY: Duration = Duration::from_secs(1);

struct Subscriber {
    dialer: Dialer,
    session: Session,
    subscriptions: Subscriptions,
    intake: Intake,
    confirmations: Confirmations,
    link: Link,
    has_been_up: bool,
    /// For how many seconds the broker keeps the session while we are away. 3.1.1 has no such limit.
    expiry: Option<u32>,
}

pub async fn run(broker: Broker, subscriptions: Subscriptions, feed: Feed) -> Result<(), Error> {
    let has_name = broker.client_id.is_some() || feed.identity().is_some();
    let mut subscriber = Subscriber {
        dialer: Dialer::new(broker, feed.identity()),
        session: if has_name { Session::Lasting } else { Session::Brief },
        subscriptions,
        intake: Intake::new(feed.clone()),
        link: feed.link().clone(),
        confirmations: Confirmations::default(),
        has_been_up: false,
        expiry: None,
    };
    let mut connection = None;
    let outcome = tokio::select! {
        biased;
        () = feed.stopped() => Ok(()),
        outcome = subscriber.stay_connected(&mut connection) => outcome,
    };
    subscriber.leave(connection).await;
    outcome
}

impl Subscriber {
    /// The connection is the caller's, who takes leave on it after cancelling this.
    async fn stay_connected(&mut self, current: &mut Option<Connection>) -> Result<(), Error> {
        let mut backoff = Backoff::default();
        self.link.connecting();
        loop {
            let Ok(attempt) = meanwhile(&mut self.intake, self.dialer.connect(self.session)).await else {
                return Ok(());
            };
            let began = Instant::now();
            let loss = match attempt {
                Ok(connection) => match self.receive(current.insert(connection)).await {
                    Ok(Stopped) => return Ok(()),
                    Err(loss) => loss,
                },
                Err(loss) => loss,
            };
            *current = None;
            self.intake.forget_acks();
            self.intake.memory.disconnected(true);
            if loss.is_refusal() && !self.has_been_up {
                return Err(self.dialer.refusal(&loss));
            }
            self.dialer.report(&loss, &self.link);
            if began.elapsed() > STEADY {
                backoff.reset();
            }
            let pause = self.within_expiry(backoff.next_pause());
            if meanwhile(&mut self.intake, sleep(pause)).await.is_err() {
                return Ok(());
            }
        }
    }

    /// Leaves time for several tries before a short session expires.
    fn within_expiry(&self, pause: Duration) -> Duration {
        let expiry = self.expiry.filter(|seconds| *seconds > 0);
        expiry.map_or(pause, |seconds| pause.min(Duration::from_secs(seconds.into()) / 4))
    }

    fn note_expiry(&mut self, connection: &Connection) {
        let asked = self.session.expiry_seconds();
        let granted = connection.terms.session_expiry.unwrap_or(asked);
        if granted < asked && self.expiry != Some(granted) {
            tracing::warn!(
                "The broker keeps the session of `{}` for only {}, so messages are lost if it is away for longer",
                self.link.name(),
                format_duration(i64::from(granted) * SECOND)
            );
        }
        self.expiry = (connection.out.version == Version::V5).then_some(granted);
    }

    async fn receive(&mut self, connection: &mut Connection) -> Result<Stopped, Loss> {
        self.note_expiry(connection);
        self.confirmations = Confirmations::default();
        self.intake.memory.connected(connection.terms.has_session);
        self.subscriptions.request(connection);
        loop {
            let mut has_messages = None;
            while let Some(packet) = connection.packet()? {
                has_messages = has_messages.max(Some(matches!(packet, Packet::Delivery(_))));
                self.take(packet, connection)?;
            }
            has_messages.inspect(|has_messages| self.intake.memory.heard(*has_messages));
            let reading = self.intake.has_room() && connection.out.unsent.len() < MIB;
            tokio::select! {
                biased;
                safe = self.intake.advance() => match safe {
                    Ok(acks) => self.confirmations.acknowledge(acks, connection),
                    Err(stopped) => return Ok(stopped),
                },
                outcome = connection.exchange(reading) => outcome?,
            }
        }
    }

    fn take(&mut self, packet: Packet, connection: &mut Connection) -> Result<(), Loss> {
        match packet {
            Packet::Delivery(delivery) => {
                self.subscriptions.end_leftovers(&delivery, connection);
                let is_wanted = self.subscriptions.want(&delivery);
                self.intake.push(delivery, is_wanted);
            }
            // The message was safe before its PUBREC, so this needs no memory of it, even after a restart.
            Packet::Ack(Ack::Released(id), _) => connection.out.ack(Ack::Completed(id)),
            Packet::Subscribed(id, outcome) => {
                if self.subscriptions.confirm(id, outcome, &self.link)? {
                    self.has_been_up = true;
                    self.intake.memory.subscribed(self.expiry, &self.link);
                    self.link.up(format_args!("is subscribed at {}", self.dialer.describe(connection)));
                }
            }
            Packet::Pong => {
                if let Some(number) = self.confirmations.pong(connection) {
                    self.intake.memory.confirm(number);
                }
            }
            Packet::Accepted(_) | Packet::Ack(..) | Packet::Other => {}
        }
        Ok(())
    }

    async fn leave(mut self, connection: Option<Connection>) {
        self.intake.stop();
        if let Some(mut connection) = connection {
            let acknowledging = async {
                while self.intake.is_busy()
                    && let Ok(acks) = self.intake.advance().await
                {
                    self.confirmations.acknowledge(acks, &mut connection);
                }
            };
            timeout(TIME_FOR_RECEIPTS, acknowledging).await.ok();
            let is_closed = connection.close().await;
            if let Some(number) = self.confirmations.last().filter(|_| is_closed) {
                self.intake.memory.confirm(number);
            }
            self.intake.memory.disconnected(!is_closed);
            let storing = async { while self.intake.is_busy() && self.intake.advance().await.is_ok() {} };
            timeout(TIME_FOR_LAST_UPDATE, storing).await.ok();
        }
        if self.session == Session::Brief && self.dialer.has_connected() {
            // Nobody will come back for it. In 3.1.1 only a new connection can end a session.
            let ending = async {
                if let Ok(connection) = self.dialer.connect(Session::None).await {
                    connection.close().await;
                }
            };
            timeout(TIME_TO_END_SESSION, ending).await.ok();
        }
    }
}

/// What was received goes on to the engine while there is no connection.
async fn meanwhile<T>(intake: &mut Intake, work: impl Future<Output = T>) -> Result<T, Stopped> {
    let mut work = pin!(work);
    loop {
        tokio::select! {
            outcome = &mut work => return Ok(outcome),
            safe = intake.advance() => drop(safe?),
        }
    }
}
