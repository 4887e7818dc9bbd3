//! The async task that keeps a sink connected, and sends each message until the broker has answered it.

use std::collections::VecDeque;
use std::pin::pin;

use contextor_model::connector::Link;
use contextor_model::wording::excerpt;
use lapin::Channel;
use tokio::sync::mpsc;

use super::confirms::{self, Confirm};
use super::destination::AmqpDestination;
use super::session::{ACCESS_REFUSED, AmqpError, AmqpSession, PRECONDITION_FAILED, connect, reply_code};
use crate::messaging::{OutgoingMessage, PublishOutcome, PublishRequest};
use crate::net::Backoff;

const MAX_UNCONFIRMED: usize = 2048;

/// No broker's limit on a message's size is likely to be lower.
const SMALL_MESSAGE_BYTES: usize = 1024;

/// Returns once the queue is closed.
pub async fn run(destination: AmqpDestination, link: Link, requests: mpsc::Receiver<PublishRequest>) {
    let sizer = BatchSizer { window: MAX_UNCONFIRMED, max_accepted_bytes: SMALL_MESSAGE_BYTES };
    PublisherTask { requests, request: None, sizer }.run(&destination, &link).await
}

struct PublisherTask {
    requests: mpsc::Receiver<PublishRequest>,
    /// The current request, which outlives connections.
    request: Option<PublishRequest>,
    sizer: BatchSizer,
}

/// Decides how many messages are sent together. A message that the broker refuses closes the channel, and all other
/// unconfirmed messages must then be sent again. So a message that may be refused is sent alone.
struct BatchSizer {
    /// Drops to 1 after any failure, and doubles with each batch that succeeds.
    window: usize,
    max_accepted_bytes: usize,
}

impl BatchSizer {
    fn next_batch(&self, waiting: &VecDeque<OutgoingMessage>) -> usize {
        let is_safe = |message: &&OutgoingMessage| message.payload.len() <= self.max_accepted_bytes;
        waiting.iter().take(self.window).take_while(is_safe).count().max(1)
    }
}

impl PublisherTask {
    async fn run(mut self, destination: &AmqpDestination, link: &Link) {
        let (broker, mut backoff, mut was_up) = (&destination.broker, Backoff::default(), false);
        link.connecting();
        while let Some(connected) =
            self.unless_closed(connect(broker, link, |it| destination.prepare(it))).await
        {
            match connected {
                Ok(((session, mut channel), mut events)) => {
                    was_up = true;
                    destination.report_up(&session, link);
                    let outcome = tokio::select! {
                        biased;
                        outcome = self.serve(destination, &session, &mut channel, link, &mut backoff) => outcome,
                        failure = events.lost(&session, link) => Err(failure),
                    };
                    if let Err(failure) = &outcome {
                        link.down(&session.peer, &failure.reason);
                    }
                    session.close(&channel).await;
                    if outcome.is_ok() {
                        return;
                    }
                }
                Err(failure) if failure.is_permanent && !was_up => {
                    return link.refuse(&failure.into_error(broker));
                }
                Err(failure) => link.down(broker, failure.reason),
            }
            self.unless_closed(backoff.wait()).await;
        }
    }

    /// Awaits `work`, and takes a request that comes meanwhile. Returns None once the queue is closed.
    async fn unless_closed<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                request = self.requests.recv(), if self.request.is_none() => self.request = Some(request?),
                outcome = &mut work => return Some(outcome),
            }
        }
    }

    /// Publishes until the writer is closed, or the session fails.
    async fn serve(
        &mut self,
        destination: &AmqpDestination,
        session: &AmqpSession,
        channel: &mut Channel,
        link: &Link,
        backoff: &mut Backoff,
    ) -> Result<(), AmqpError> {
        loop {
            if let Some(request) = self.request.take_if(|request| request.is_done()) {
                request.finish();
            }
            let Some(request) = &mut self.request else {
                backoff.reset();
                self.request = self.requests.recv().await;
                if self.request.is_none() {
                    return Ok(());
                }
                continue;
            };
            let count = self.sizer.next_batch(&request.unsent);
            let messages = &request.unsent.make_contiguous()[..count];
            let confirms =
                confirms::publish(channel, &destination.exchange, &destination.properties, messages).await;
            let failure = apply_confirms(request, confirms, destination, &mut self.sizer);
            self.sizer.window =
                if failure.is_some() { 1 } else { MAX_UNCONFIRMED.min(self.sizer.window * 2) };
            match failure {
                None => {
                    backoff.reset();
                    if !request.is_denied() && !session.connection.status().blocked() {
                        destination.report_up(session, link);
                    }
                }
                Some(BatchFailure::Nacked) => {
                    link.down(&session.peer, "it declines messages, as when a queue is full");
                    backoff.wait().await;
                }
                Some(BatchFailure::ChannelClosed(outage)) => {
                    if let Some(reason) = outage {
                        link.down(&session.peer, reason);
                        backoff.wait().await;
                    }
                    *channel = session.connection.create_channel().await?;
                    channel.confirm_select(Default::default()).await?;
                }
                Some(BatchFailure::Failed(failure)) => return Err(failure),
            }
        }
    }
}

enum BatchFailure {
    Nacked,
    /// The broker closed the channel because of a message. Holds the reason if the broker would refuse any message.
    ChannelClosed(Option<String>),
    Failed(AmqpError),
}

/// Records the outcomes of the request's first messages. Those that must be sent again stay at the front.
fn apply_confirms(
    request: &mut PublishRequest,
    confirms: Vec<Confirm>,
    destination: &AmqpDestination,
    sizer: &mut BatchSizer,
) -> Option<BatchFailure> {
    let (count, mut again, mut failure) = (confirms.len(), Vec::new(), None);
    for confirm in confirms {
        let Some(message) = request.unsent.pop_front() else { break };
        let outcome = match confirm {
            Confirm::Acked => {
                sizer.max_accepted_bytes = sizer.max_accepted_bytes.max(message.payload.len());
                Some(PublishOutcome::Accepted)
            }
            Confirm::Returned if destination.queue.is_none() => {
                let reason = format!("{destination} has no queue for `{}`", excerpt(&message.address, 255));
                Some(if destination.refuses_unrouted {
                    PublishOutcome::Refused(reason)
                } else {
                    PublishOutcome::Denied(reason)
                })
            }
            Confirm::Returned => {
                // Reconnecting recreates the queue.
                failure = Some(BatchFailure::Failed(AmqpError::transient(format!("{destination} is gone"))));
                None
            }
            Confirm::Nacked => {
                failure.get_or_insert(BatchFailure::Nacked);
                None
            }
            Confirm::Unknown(Some(error))
                if matches!(reply_code(&error), Some(ACCESS_REFUSED | PRECONDITION_FAILED)) =>
            {
                let (outage, outcome) = classify_channel_error(error);
                failure = Some(BatchFailure::ChannelClosed(outage));
                outcome.filter(|_| count == 1)
            }
            Confirm::Unknown(error) => {
                if let (Some(error), None | Some(BatchFailure::Nacked)) = (error, &failure) {
                    failure = Some(BatchFailure::Failed(error.into()));
                }
                None
            }
        };
        match outcome {
            Some(outcome) => request.record(message, outcome),
            None => again.push(message),
        }
    }
    again.into_iter().rev().for_each(|message| request.unsent.push_front(message));
    failure
}

/// Returns the reason for an outage if the user may not use the exchange. Otherwise returns the outcome for a message
/// that is too large or has a forbidden routing key.
fn classify_channel_error(error: lapin::Error) -> (Option<String>, Option<PublishOutcome>) {
    let (code, reason) = (reply_code(&error), AmqpError::from(error).reason);
    match code {
        Some(ACCESS_REFUSED) if reason.contains("access to topic") => {
            (None, Some(PublishOutcome::Denied(reason)))
        }
        Some(ACCESS_REFUSED) => (Some(reason), None),
        _ => (None, Some(PublishOutcome::Refused(format!("the broker will not have it: {reason}")))),
    }
}
