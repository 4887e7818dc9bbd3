//! Publishes a batch of messages, and collects the broker's confirm for each.

use std::collections::HashMap;

use futures_util::FutureExt;
use futures_util::future::maybe_done;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation};

use crate::messaging::OutgoingMessage;

pub enum Confirm {
    Acked,
    /// No queue is bound for the message's routing key.
    Returned,
    /// A queue is full, or failed.
    Nacked,
    /// The channel closed before the confirm came. Holds the cause, if that is known.
    Unknown(Option<lapin::Error>),
}

pub async fn publish(
    channel: &Channel,
    exchange: &ShortString,
    properties: &BasicProperties,
    messages: &[OutgoingMessage],
) -> Vec<Confirm> {
    let mandatory = BasicPublishOptions { mandatory: true, immediate: false };
    let mut sendings = Vec::with_capacity(messages.len());
    for OutgoingMessage { address, payload, .. } in messages {
        // The encoder has checked the key's length.
        let key = ShortString::try_new(address.as_str()).unwrap_or_default();
        let sent = channel.basic_publish(exchange.clone(), key, mandatory, payload, properties.clone());
        let mut sending = Box::pin(maybe_done(async { sent.await?.await }));
        // The first poll queues the message, and so fixes the order.
        sending.as_mut().now_or_never();
        sendings.push(sending);
    }
    let mut confirmations = Vec::with_capacity(messages.len());
    for mut sending in sendings {
        sending.as_mut().await;
        confirmations.extend(sending.as_mut().take_output());
    }
    confirms(messages, &confirmations)
}

/// lapin attaches a returned message to whichever confirmation comes next, which may be another message's.
/// So returns are matched by their content.
fn confirms(messages: &[OutgoingMessage], confirmations: &[lapin::Result<Confirmation>]) -> Vec<Confirm> {
    let mut returned = HashMap::<_, usize>::new();
    for confirmation in confirmations {
        if let Ok(Confirmation::Ack(Some(message)) | Confirmation::Nack(Some(message))) = confirmation {
            *returned.entry((message.routing_key.as_str(), message.data.as_slice())).or_default() += 1;
        }
    }
    let has_every_return = confirmations.iter().all(Result::is_ok);
    let mut confirms = Vec::with_capacity(messages.len());
    for (message, confirmation) in messages.iter().zip(confirmations) {
        let returns = returned.get_mut(&(message.address.as_str(), &message.payload[..]));
        confirms.push(match (confirmation, returns) {
            (Ok(Confirmation::Ack(_)), Some(returns @ 1..)) => {
                *returns -= 1;
                Confirm::Returned
            }
            (Ok(Confirmation::Ack(Some(_))), _) if !has_every_return => Confirm::Unknown(None),
            (Ok(Confirmation::Ack(_)), _) => Confirm::Acked,
            (Ok(Confirmation::Nack(_) | Confirmation::NotRequested), _) => Confirm::Nacked,
            (Err(error), _) => Confirm::Unknown(Some(error.clone())),
        });
    }
    confirms
}
