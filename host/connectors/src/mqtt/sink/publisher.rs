//! The task that owns a sink's connection. It keeps no session: whatever was not confirmed is sent again.

use std::future::pending;

use contextor_model::connector::{Link, Refusal};
use tokio::sync::{mpsc, oneshot};

use super::outbox::Outbox;
use crate::mqtt::client::{Cause, Connection, Dialer, Loss, Packet, Session};
use crate::net::Backoff;

pub struct Job {
    pub outbox: Outbox,
    pub answer: oneshot::Sender<Vec<Refusal>>,
}

struct Jobs {
    queue: mpsc::Receiver<Job>,
    current: Option<Job>,
}

/// Returns once the queue is closed.
pub async fn run(mut dialer: Dialer, retain: bool, link: Link, queue: mpsc::Receiver<Job>) {
    let mut jobs = Jobs { queue, current: None };
    let (mut backoff, mut has_been_up) = (Backoff::default(), false);
    link.connecting();
    while let Some(attempt) = jobs.meanwhile(dialer.connect(Session::None)).await {
        let loss = match attempt.and_then(|connection| if_fit(connection, dialer.broker.qos, retain)) {
            Ok(mut connection) => {
                has_been_up = true;
                link.up(format_args!("is connected to {}", dialer.describe(&connection)));
                match publish(&mut jobs, &mut connection, &mut backoff).await {
                    Ok(()) => return connection.close().await,
                    Err(loss) => loss,
                }
            }
            Err(loss) => loss,
        };
        if loss.is_refusal() && !has_been_up {
            return link.refuse(&dialer.refusal(&loss));
        }
        // If the broker is really gone, the next attempt says so.
        if jobs.current.as_mut().is_some_and(|job| job.outbox.recall(&loss)) {
            backoff.reset();
        } else {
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

async fn publish(jobs: &mut Jobs, connection: &mut Connection, backoff: &mut Backoff) -> Result<(), Loss> {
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
            jobs.current.take_if(|job| job.outbox.is_empty() && connection.out.unsent.is_empty())
        {
            job.answer.send(job.outbox.into_refusals()).ok();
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
