//! Subscribes to the filters, and tells their messages from those of subscriptions that an earlier run left behind.

use std::collections::BTreeSet;

use contextor_model::connector::Link;

use super::filter::{TopicFilter, find_by_id};
use crate::mqtt::client::{MqttConnection, MqttDelivery, MqttError, RetainHandling, Version};
use crate::mqtt::settings::Retained;

const MAX_LEFTOVERS: usize = 1000;

pub struct Subscriptions {
    filters: Vec<TopicFilter>,
    qos: u8,
    retained: Retained,
    /// Whether the session comes from an earlier run, which may have had other filters. None before connecting.
    is_inherited: Option<bool>,
    takes_retained: bool,
    unconfirmed: usize,
    /// The identifiers of the earlier run's subscriptions that this connection has already tried to end.
    leftovers: BTreeSet<usize>,
}

impl Subscriptions {
    pub fn new(filters: Vec<TopicFilter>, qos: u8, retained: Retained) -> Self {
        let leftovers = BTreeSet::new();
        Subscriptions {
            filters,
            qos,
            retained,
            is_inherited: None,
            takes_retained: false,
            unconfirmed: 0,
            leftovers,
        }
    }

    /// Subscribes even if the broker has kept the session, since it may have restored the session from an old copy.
    pub fn request(&mut self, connection: &mut MqttConnection) {
        let conn_ack = connection.conn_ack;
        self.is_inherited = Some(conn_ack.has_session && self.is_inherited != Some(false));
        let (retain_handling, takes_retained) = match self.retained {
            Retained::Skip => (RetainHandling::Never, false),
            Retained::First => (
                RetainHandling::OnNewSubscribe,
                connection.out.version == Version::V5 || !conn_ack.has_session,
            ),
            Retained::All => (RetainHandling::OnEverySubscribe, true),
        };
        for (packet_id, filter) in (1..).zip(&self.filters) {
            let id = conn_ack.has_subscription_ids.then_some(filter.id);
            connection.out.subscribe(packet_id, filter.text(), self.qos, retain_handling.clone(), id);
        }
        self.takes_retained = takes_retained;
        self.unconfirmed = self.filters.len();
        self.leftovers.clear();
    }

    /// Handles a SUBACK. Returns whether all subscriptions are now confirmed.
    pub fn confirm(
        &mut self,
        packet_id: u16,
        outcome: Result<u8, MqttError>,
        link: &Link,
    ) -> Result<bool, MqttError> {
        let filter =
            self.filters.get(usize::from(packet_id).wrapping_sub(1)).ok_or_else(MqttError::malformed)?.text();
        let granted = outcome.map_err(|MqttError { kind, reason }| {
            kind.because(format!("the subscription to `{filter}` was refused: {reason}"))
        })?;
        if granted == 0 && self.qos > 0 {
            tracing::warn!("`{}` gets only QoS 0 for `{filter}`, so messages can be lost", link.name());
        }
        self.unconfirmed = self.unconfirmed.saturating_sub(1);
        Ok(self.unconfirmed == 0)
    }

    /// Whether to keep the message. Topics are not checked in a session that this run made, as some brokers rewrite them.
    pub fn want(&self, delivery: &MqttDelivery) -> bool {
        let is_ours = |filter: &TopicFilter| {
            delivery.subscription_ids.contains(&filter.id) || filter.matches(&delivery.message.topic)
        };
        (self.takes_retained || !delivery.is_retained)
            && (self.is_inherited == Some(false) || self.filters.iter().any(is_ours))
    }

    /// Ends any subscription of an earlier run that brought this message. If it overlapped a current filter, it would
    /// double every message. MQTT cannot list subscriptions, but the filter can be found from its identifier.
    pub fn end_leftovers(&mut self, delivery: &MqttDelivery, connection: &mut MqttConnection) {
        if self.is_inherited == Some(false) {
            return;
        }
        for &id in &delivery.subscription_ids {
            let is_ours = self.filters.iter().any(|filter| filter.id == id);
            if is_ours || self.leftovers.len() == MAX_LEFTOVERS || !self.leftovers.insert(id) {
                continue;
            }
            let starts: BTreeSet<_> = self.filters.iter().map(TopicFilter::sharing).chain([""]).collect();
            if let Some(filter) =
                starts.iter().find_map(|start| find_by_id(start, &delivery.message.topic, id))
            {
                connection.out.unsubscribe((self.filters.len() + self.leftovers.len()) as u16, &filter);
            }
        }
    }
}
