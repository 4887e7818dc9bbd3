//! A running source: it connects, receives and acknowledges, for as long as the run lasts.

use std::pin::pin;
use std::time::Duration;

use contextor_model::connector::{Error, Feed, Link, Stopped};
use tokio::time::{Instant, timeout};

use super::intake::Intake;
use super::subscriptions::Subscriptions;
use crate::limits::MIB;
use crate::mqtt::client::{Ack, Broker, Connection, Dialer, Loss, Packet, Session};
use crate::net::Backoff;

const TIME_FOR_RECEIPTS: Duration = Duration::from_secs(1);
const TIME_TO_END_SESSION: Duration = Duration::from_millis(500);
/// A connection that is lost sooner does not shorten the pauses between tries.
const STEADY: Duration = Duration::from_secs(1);

struct Subscriber {
    dialer: Dialer,
    session: Session,
    subscriptions: Subscriptions,
    intake: Intake,
    link: Link,
    has_been_up: bool,
}

pub async fn run(broker: Broker, subscriptions: Subscriptions, feed: Feed) -> Result<(), Error> {
    let has_name = broker.client_id.is_some() || feed.identity().is_some();
    let mut subscriber = Subscriber {
        dialer: Dialer::new(broker, feed.identity()),
        session: if has_name { Session::Lasting } else { Session::Brief },
        subscriptions,
        intake: Intake::new(feed.clone()),
        link: feed.link().clone(),
        has_been_up: false,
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
            if loss.is_refusal() && !self.has_been_up {
                return Err(self.dialer.refusal(&loss));
            }
            self.dialer.report(&loss, &self.link);
            if began.elapsed() > STEADY {
                backoff.reset();
            }
            if meanwhile(&mut self.intake, backoff.wait()).await.is_err() {
                return Ok(());
            }
        }
    }

    async fn receive(&mut self, connection: &mut Connection) -> Result<Stopped, Loss> {
        self.subscriptions.request(connection);
        loop {
            while let Some(packet) = connection.packet()? {
                self.take(packet, connection)?;
            }
            let reading = self.intake.has_room() && connection.out.unsent.len() < MIB;
            tokio::select! {
                biased;
                safe = self.intake.advance() => match safe {
                    Ok(acks) => acks.into_iter().for_each(|ack| connection.out.ack(ack)),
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
                    self.link.up(format_args!("is subscribed at {}", self.dialer.describe(connection)));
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
                while self.intake.awaits_receipts()
                    && let Ok(acks) = self.intake.advance().await
                {
                    acks.into_iter().for_each(|ack| connection.out.ack(ack));
                }
            };
            timeout(TIME_FOR_RECEIPTS, acknowledging).await.ok();
            connection.close().await;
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
