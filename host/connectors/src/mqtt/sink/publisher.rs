//! The async task that owns a sink's connection. It keeps no session: every unconfirmed message is sent again.

use std::future::pending;

use contextor_model::connector::Link;
use tokio::sync::mpsc;

use super::outbox::Outbox;
use crate::messaging::PublishRequest;
use crate::mqtt::client::{MqttClient, MqttConnection, MqttError, MqttErrorKind, Packet, SessionLifetime};
use crate::net::Backoff;

struct PublisherTask {
    qos: u8,
    retain: bool,
    queue: mpsc::Receiver<PublishRequest>,
    current: Option<Outbox>,
    /// The last request ended in a denial, so a new connection alone does not end the outage.
    was_denied: bool,
}

/// Returns once the queue is closed.
pub async fn run(mut client: MqttClient, retain: bool, link: Link, queue: mpsc::Receiver<PublishRequest>) {
    let mut task = PublisherTask { qos: client.broker.qos, retain, queue, current: None, was_denied: false };
    let (mut backoff, mut has_been_up) = (Backoff::default(), false);
    link.connecting();
    while let Some(attempt) = task.unless_closed(client.connect(SessionLifetime::None)).await {
        let had_connection = attempt.is_ok();
        let error = match attempt.and_then(|connection| task.check_broker(connection)) {
            Ok(mut connection) => {
                has_been_up = true;
                let report_up = {
                    let broker = client.describe(&connection);
                    let link = &link;
                    move || link.up(format_args!("is connected to {broker}"))
                };
                if !task.was_denied {
                    report_up();
                }
                match task.publish(&mut connection, &mut backoff, report_up).await {
                    Ok(()) => {
                        connection.close().await;
                        return;
                    }
                    Err(error) => error,
                }
            }
            Err(error) => error,
        };
        if error.is_refusal() && !has_been_up {
            return link.refuse(&client.refusal(&error));
        }
        // Some brokers disconnect after denying a message. If the broker is really gone, the next attempt shows that.
        let follows_denial = had_connection && task.was_denied && error.kind != MqttErrorKind::Transient;
        if task.current.as_mut().is_some_and(|outbox| outbox.requeue(&error)) || follows_denial {
            backoff.reset();
        } else {
            task.was_denied = false;
            client.report(&error, &link);
        }
        if task.unless_closed(backoff.wait()).await.is_none() {
            return;
        }
    }
}

impl PublisherTask {
    /// Fails if the broker does not offer what the sink needs.
    fn check_broker(&self, connection: MqttConnection) -> Result<MqttConnection, MqttError> {
        match connection.conn_ack.max_qos {
            Some(highest) if highest < self.qos => {
                Err(MqttErrorKind::Refused
                    .because(format!("the broker offers no more than `qos: {highest}`")))
            }
            _ if self.retain && connection.conn_ack.refuses_retain => {
                Err(MqttErrorKind::Refused.because("the broker does not retain messages; remove `retain`"))
            }
            _ => Ok(connection),
        }
    }

    async fn publish(
        &mut self,
        connection: &mut MqttConnection,
        backoff: &mut Backoff,
        report_up: impl Fn(),
    ) -> Result<(), MqttError> {
        loop {
            while let Some(packet) = connection.packet()? {
                if let (Packet::Ack(ack, outcome), Some(outbox)) = (packet, &mut self.current) {
                    outbox.handle_ack(ack, outcome, connection)?;
                }
            }
            if let Some(outbox) = &mut self.current {
                outbox.send(connection, self.qos, self.retain);
            }
            if let Some(outbox) =
                self.current.take_if(|outbox| outbox.is_done() && connection.out.unsent.is_empty())
            {
                self.was_denied = outbox.request.is_denied();
                if !self.was_denied {
                    report_up();
                }
                outbox.request.finish();
                backoff.reset();
            }
            tokio::select! {
                // A closed connection must be noticed before anything is written to it.
                biased;
                outcome = connection.transfer(true) => outcome?,
                is_open = self.await_next() => if !is_open {
                    return Ok(());
                },
            }
        }
    }

    /// Takes the next request, or returns false once the queue is closed. Never returns while there is a current request.
    async fn await_next(&mut self) -> bool {
        if self.current.is_some() {
            return pending().await;
        }
        self.current = self.queue.recv().await.map(Outbox::new);
        self.current.is_some()
    }

    /// Awaits `work`, and takes a request that comes meanwhile. Returns None once the queue is closed.
    async fn unless_closed<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = work => Some(outcome),
            () = async { while self.await_next().await {} } => None,
        }
    }
}
