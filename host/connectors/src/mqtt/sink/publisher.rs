//! The task that owns a sink's connection. It keeps no session: whatever was not confirmed is sent again.

use std::collections::VecDeque;
use std::future::pending;

use contextor_model::connector::Link;
use tokio::sync::{mpsc, oneshot};

use super::outbox::Outbox;
use crate::mqtt::client::{Cause, Connection, Dialer, Loss, Packet, Session};
use crate::net::{Answers, Backoff, Publication};

pub struct Job {
    pub outbox: Outbox,
    pub answer: oneshot::Sender<(Answers, VecDeque<Publication>)>,
}

struct Jobs {
    queue: mpsc::Receiver<Job>,
    current: Option<Job>,
    /// The last job was denied, so a connection alone does not end the outage.
    was_denied: bool,
}

/// Returns once the queue is closed.
pub async fn run(mut dialer: Dialer, retain: bool, link: Link, queue: mpsc::Receiver<Job>) {
    let mut jobs = Jobs { queue, current: None, was_denied: false };
    let (mut backoff, mut has_been_up) = (Backoff::default(), false);
    link.connecting();
    while let Some(attempt) = jobs.meanwhile(dialer.connect(Session::None)).await {
        let had_connection = attempt.is_ok();
        let loss = match attempt.and_then(|connection| if_fit(connection, dialer.broker.qos, retain)) {
            Ok(mut connection) => {
                has_been_up = true;
                let show_up = {
                    let broker = dialer.describe(&connection);
                    let link = &link;
                    move || link.up(format_args!("is connected to {broker}"))
                };
                if !jobs.was_denied {
                    show_up();
                }
                match publish(&mut jobs, &mut connection, &mut backoff, show_up).await {
                    Ok(()) => {
                        connection.close().await;
                        return;
                    }
                    Err(loss) => loss,
                }
            }
            Err(loss) => loss,
        };
        if loss.is_refusal() && !has_been_up {
            return link.refuse(&dialer.refusal(&loss));
        }
        // Some brokers hang up after denying a message. If the broker is really gone, the next attempt says so.
        let follows_denial = had_connection && jobs.was_denied && loss.cause != Cause::Passing;
        if jobs.current.as_mut().is_some_and(|job| job.outbox.recall(&loss)) || follows_denial {
            backoff.reset();
        } else {
            jobs.was_denied = false;
            dialer.report(&loss, &link);
        }
        if jobs.meanwhile(backoff.wait()).await.is_none() {
            return;
        }
    }
}

fn if_fit(connection: Connection, qos: u8, retain: bool) -> Result<Connection, Loss> {
    match connection.terms.highest_qos {
        Some(highest) if highest < qos => {
            Err(Cause::Refused.because(format!("the broker offers no more than `qos: {highest}`")))
        }
        _ if retain && connection.terms.refuses_retain => {
            Err(Cause::Refused.because("the broker does not retain messages; remove `retain`"))
        }
        _ => Ok(connection),
    }
}

async fn publish(
    jobs: &mut Jobs,
    connection: &mut Connection,
    backoff: &mut Backoff,
    show_up: impl Fn(),
) -> Result<(), Loss> {
    loop {
        while let Some(packet) = connection.packet()? {
            if let (Packet::Ack(ack, outcome), Some(job)) = (packet, &mut jobs.current) {
                job.outbox.take(ack, outcome, connection)?;
            }
        }
        if let Some(job) = &mut jobs.current {
            job.outbox.send(connection);
        }
        if let Some(job) =
            jobs.current.take_if(|job| job.outbox.is_done() && connection.out.unsent.is_empty())
        {
            jobs.was_denied = job.outbox.is_denied();
            if !jobs.was_denied {
                show_up();
            }
            job.answer.send(job.outbox.into_answers()).ok();
            backoff.reset();
        }
        tokio::select! {
            // A connection that was closed must show before anything is written to it.
            biased;
            outcome = connection.exchange(true) => outcome?,
            is_open = jobs.await_next() => if !is_open {
                return Ok(());
            },
        }
    }
}

impl Jobs {
    /// False once the queue is closed. It does not return while there is a job.
    async fn await_next(&mut self) -> bool {
        if self.current.is_some() {
            return pending().await;
        }
        self.current = self.queue.recv().await;
        self.current.is_some()
    }

    /// None once the queue is closed.
    async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = work => Some(outcome),
            () = async { while self.await_next().await {} } => None,
        }
    }
}
