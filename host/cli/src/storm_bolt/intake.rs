//! Reads Storm's messages on a thread of its own, so that heartbeats do not wait for the topology.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Error;
use contextor_model::wording::quoted_list;
use contextor_storm::multilang::{
    Commands, DEFAULT_STREAM, Message, Messages, StreamName, Tuple, TupleDecoder,
};

use super::ledger::SharedLedger;
use super::output;
use super::stand_in::Entrance;

/// Half the shortest timeout that Storm can be given.
const SYNC_EVERY: Duration = Duration::from_millis(500);
const MOST_ROUTES_KEPT: usize = 1024;

/// The number of an entrance. None if no source takes the stream.
type Route = Option<(usize, Arc<TupleDecoder>)>;

pub struct Intake {
    entrances: Vec<Entrance>,
    names: BTreeMap<StreamName, Vec<String>>,
    routes: BTreeMap<StreamName, Route>,
    ledger: SharedLedger,
}

impl Intake {
    pub fn new(
        entrances: Vec<Entrance>,
        names: BTreeMap<StreamName, Vec<String>>,
        ledger: SharedLedger,
    ) -> Self {
        Intake { entrances, names, routes: BTreeMap::new(), ledger }
    }

    /// To the end of the input.
    pub fn read(&mut self, mut messages: Messages<impl BufRead>) -> Result<(), Error> {
        self.route_subscriptions()?;
        while let Some(message) = messages.read()? {
            match message {
                Message::Heartbeat => output::send(&Commands::default().sync())?,
                Message::TaskIds => {}
                Message::Tuple { id, from, tuple } => self.take(id, from, tuple)?,
            }
            // Heartbeats are now stuck behind tuples, but Storm takes any `sync` as a sign of life.
            while !self.ledger.wait_for_room(SYNC_EVERY) {
                output::send(&Commands::default().sync())?;
            }
        }
        Ok(())
    }

    /// So that what does not fit is logged at the start.
    fn route_subscriptions(&mut self) -> Result<(), Error> {
        let mut unfed: Vec<usize> = (0..self.entrances.len()).filter(|_| !self.names.is_empty()).collect();
        for from in self.names.keys().cloned().collect::<Vec<_>>() {
            if let Some((entrance, _)) = self.route(from)? {
                unfed.retain(|other| *other != entrance);
            }
        }
        for name in unfed.into_iter().map(|entrance| &self.entrances[entrance].name) {
            tracing::warn!(
                "source `{name}` gets no tuples: the bolt subscribes to no component or stream of that name"
            );
        }
        Ok(())
    }

    fn take(&mut self, id: String, from: StreamName, tuple: Tuple) -> Result<(), Error> {
        let Some((entrance, decoder)) = self.route(from)? else {
            return output::send(&Commands::default().ack(&id));
        };
        let Entrance { place, queue, .. } = &self.entrances[entrance];
        self.ledger.lock().admit(*place, id, tuple.bytes());
        // If the source has stopped, the tuple stays in hand, and is failed at the end.
        queue.send((decoder, tuple)).ok();
        Ok(())
    }

    fn route(&mut self, from: StreamName) -> Result<Route, Error> {
        if let Some(route) = self.routes.get(&from) {
            return Ok(route.clone());
        }
        let route = if from.is_system() { None } else { self.new_route(&from)? };
        if self.routes.len() >= MOST_ROUTES_KEPT {
            self.routes.pop_last();
        }
        self.routes.insert(from, route.clone());
        Ok(route)
    }

    fn new_route(&self, from: &StreamName) -> Result<Route, Error> {
        let Some(entrance) = self.entrance_for(from) else {
            let sources = quoted_list(self.entrances.iter().map(|entrance| entrance.name.as_str()));
            tracing::warn!(
                "the tuples of {from} are acknowledged and dropped: neither name is among the sources, {sources}"
            );
            return Ok(None);
        };
        let (Entrance { name, fields, .. }, names) = (&self.entrances[entrance], self.names.get(from));
        let decoder = fields.decoder(from, names.map(Vec::as_slice)).map_err(|problems| {
            let reasons: Vec<_> = problems.into_iter().map(|problem| problem.message).collect();
            Error::Input(format!("source `{name}` cannot read {from}: {}", reasons.join("; ")))
        })?;
        match (&decoder.refusal, &decoder.absent[..]) {
            (Some(reason), _) => tracing::error!("source `{name}` rejects every tuple of {from}: {reason}"),
            (None, []) => {
                tracing::info!(
                    "source `{name}` reads {from}, by {}",
                    if names.is_some() { "name" } else { "position" }
                );
            }
            (None, absent) => {
                let absent = quoted_list(absent.iter().map(String::as_str));
                tracing::warn!(
                    "source `{name}` reads {from}, which has nothing for {absent}; that is read as null"
                );
            }
        }
        Ok(Some((entrance, Arc::new(decoder))))
    }

    /// A stream's own name says more than its component's, and that more than `default`.
    fn entrance_for(&self, StreamName { component, stream }: &StreamName) -> Option<usize> {
        let named = |name: &str| self.entrances.iter().position(|entrance| entrance.name == name);
        match self.entrances.len() {
            1 => Some(0),
            _ if stream == DEFAULT_STREAM => named(component).or_else(|| named(stream)),
            _ => named(stream).or_else(|| named(component)),
        }
    }
}
