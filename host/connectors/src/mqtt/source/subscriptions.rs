//! Makes the subscriptions, and tells their messages from whatever else a session brings.

use std::collections::BTreeSet;

use contextor_model::connector::Link;

use super::filter::{Filter, find_by_id};
use crate::mqtt::client::{Connection, Delivery, Loss, Replay, Version};
use crate::mqtt::settings::Retained;

const MOST_LEFTOVERS: usize = 1000;

pub struct Subscriptions {
    filters: Vec<Filter>,
    qos: u8,
    retained: Retained,
    /// The session is from an earlier run, whose filters may have been others. None before connecting.
    is_inherited: Option<bool>,
    takes_replays: bool,
    unconfirmed: usize,
    /// The identifiers of the earlier run's subscriptions that this connection has dealt with.
    leftovers: BTreeSet<usize>,
}

impl Subscriptions {
    pub fn new(filters: Vec<Filter>, qos: u8, retained: Retained) -> Self {
        let leftovers = BTreeSet::new();
        Subscriptions {
            filters,
            qos,
            retained,
            is_inherited: None,
            takes_replays: false,
            unconfirmed: 0,
            leftovers,
        }
    }

    /// Even in a session that the broker kept, which it may have restored from an old copy.
    pub fn request(&mut self, connection: &mut Connection) {
        let terms = connection.terms;
        self.is_inherited = Some(terms.has_session && self.is_inherited != Some(false));
        let (replay, takes_replays) = match self.retained {
            Retained::Skip => (Replay::Never, false),
            Retained::First => {
                (Replay::OnNewSubscribe, connection.out.version == Version::V5 || !terms.has_session)
            }
            Retained::All => (Replay::OnEverySubscribe, true),
        };
        for (packet_id, filter) in (1..).zip(&self.filters) {
            let id = terms.has_subscription_ids.then_some(filter.id);
            connection.out.subscribe(packet_id, filter.text(), self.qos, replay.clone(), id);
        }
        self.takes_replays = takes_replays;
        self.unconfirmed = self.filters.len();
        self.leftovers.clear();
    }

    /// Whether that was the last one.
    pub fn confirm(&mut self, packet_id: u16, outcome: Result<u8, Loss>, link: &Link) -> Result<bool, Loss> {
        let filter =
            self.filters.get(usize::from(packet_id).wrapping_sub(1)).ok_or_else(Loss::malformed)?.text();
        let granted = outcome.map_err(|Loss { cause, reason }| {
            cause.because(format!("the subscription to `{filter}` was refused: {reason}"))
        })?;
        if granted == 0 && self.qos > 0 {
            tracing::warn!("`{}` gets only QoS 0 for `{filter}`, so messages can be lost", link.name());
        }
        self.unconfirmed = self.unconfirmed.saturating_sub(1);
        Ok(self.unconfirmed == 0)
    }

    /// A session of our own making is trusted, since some brokers rewrite topics.
    pub fn want(&self, delivery: &Delivery) -> bool {
        let is_ours = |filter: &Filter| {
            delivery.subscription_ids.contains(&filter.id) || filter.fits(&delivery.message.topic)
        };
        (self.takes_replays || !delivery.is_replay)
            && (self.is_inherited == Some(false) || self.filters.iter().any(is_ours))
    }

    /// Ends any subscription of an earlier run that brought this message. Where it overlaps one of ours, it
    /// would double every message. MQTT cannot list subscriptions, but an identifier is its filter's hash.
    pub fn end_leftovers(&mut self, delivery: &Delivery, connection: &mut Connection) {
        if self.is_inherited == Some(false) {
            return;
        }
        for &id in &delivery.subscription_ids {
            let is_ours = self.filters.iter().any(|filter| filter.id == id);
            if is_ours || self.leftovers.len() == MOST_LEFTOVERS || !self.leftovers.insert(id) {
                continue;
            }
            let starts: BTreeSet<_> = self.filters.iter().map(Filter::sharing).chain([""]).collect();
            if let Some(filter) =
                starts.iter().find_map(|start| find_by_id(start, &delivery.message.topic, id))
            {
                connection.out.unsubscribe((self.filters.len() + self.leftovers.len()) as u16, &filter);
            }
        }
    }
}
