//! Routes Storm's tuples to the sources. The router has its own thread, so that heartbeats do not wait for the
//! topology.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::connector::Error;
use contextor_model::wording::quoted_list;

use super::acks::SharedAckTracker;
use super::mocks::SourceQueue;
use super::output;
use crate::multilang::{Commands, DEFAULT_STREAM, Message, Messages, StreamName, Tuple, TupleDecoder};

/// Half the shortest timeout that Storm can be given.
const SYNC_EVERY: Duration = Duration::from_millis(500);
const MAX_CACHED_ROUTES: usize = 1024;

/// An index into the router's sources, and the decoder for the stream. None if no source takes the stream.
type Route = Option<(usize, Arc<TupleDecoder>)>;

pub struct TupleRouter {
    sources: Vec<SourceQueue>,
    names: BTreeMap<StreamName, Vec<String>>,
    routes: BTreeMap<StreamName, Route>,
    tracker: SharedAckTracker,
}

impl TupleRouter {
    pub(super) fn new(
        sources: Vec<SourceQueue>,
        names: BTreeMap<StreamName, Vec<String>>,
        tracker: SharedAckTracker,
    ) -> Self {
        TupleRouter { sources, names, routes: BTreeMap::new(), tracker }
    }

    /// Handles Storm's messages until the input ends.
    pub fn read(&mut self, mut messages: Messages<impl BufRead>) -> Result<(), Error> {
        self.route_subscriptions()?;
        while let Some(message) = messages.read()? {
            match message {
                Message::Heartbeat => output::send(&Commands::default().sync())?,
                Message::TaskIds => {}
                Message::Tuple { id, from, tuple } => self.take(id, from, tuple)?,
            }
            // Heartbeats are now stuck behind tuples, but Storm takes any `sync` as a sign of life.
            while !self.tracker.wait_for_room(SYNC_EVERY) {
                output::send(&Commands::default().sync())?;
            }
        }
        Ok(())
    }

    /// Routes the subscribed streams before any tuple comes, so that mismatches are logged at the start.
    fn route_subscriptions(&mut self) -> Result<(), Error> {
        let mut unfed: Vec<usize> = (0..self.sources.len()).filter(|_| !self.names.is_empty()).collect();
        for from in self.names.keys().cloned().collect::<Vec<_>>() {
            if let Some((source, _)) = self.route(from)? {
                unfed.retain(|other| *other != source);
            }
        }
        for name in unfed.into_iter().map(|source| &self.sources[source].name) {
            tracing::warn!(
                "source `{name}` gets no tuples: the bolt subscribes to no component or stream of that name"
            );
        }
        Ok(())
    }

    fn take(&mut self, id: String, from: StreamName, tuple: Tuple) -> Result<(), Error> {
        let Some((source, decoder)) = self.route(from)? else {
            return output::send(&Commands::default().ack(&id));
        };
        let SourceQueue { index, queue, .. } = &self.sources[source];
        self.tracker.lock().add_tuple(*index, id, tuple.bytes());
        // If the source has stopped, the tuple stays pending, and is failed at the end.
        queue.send((decoder, tuple)).ok();
        Ok(())
    }

    fn route(&mut self, from: StreamName) -> Result<Route, Error> {
        if let Some(route) = self.routes.get(&from) {
            return Ok(route.clone());
        }
        let route = if from.is_system() { None } else { self.new_route(&from)? };
        if self.routes.len() >= MAX_CACHED_ROUTES {
            self.routes.pop_last();
        }
        self.routes.insert(from, route.clone());
        Ok(route)
    }

    fn new_route(&self, from: &StreamName) -> Result<Route, Error> {
        let Some(source) = self.source_for(from) else {
            let sources = quoted_list(self.sources.iter().map(|source| source.name.as_str()));
            tracing::warn!(
                "the tuples of {from} are acknowledged and dropped: neither name is among the sources, {sources}"
            );
            return Ok(None);
        };
        let (SourceQueue { name, fields, .. }, names) = (&self.sources[source], self.names.get(from));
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
        Ok(Some((source, Arc::new(decoder))))
    }

    /// Finds the source for a stream: by the stream's name first, then by the component's, and by `default` last.
    fn source_for(&self, StreamName { component, stream }: &StreamName) -> Option<usize> {
        let named = |name: &str| self.sources.iter().position(|source| source.name == name);
        match self.sources.len() {
            1 => Some(0),
            _ if stream == DEFAULT_STREAM => named(component).or_else(|| named(stream)),
            _ => named(stream).or_else(|| named(component)),
        }
    }
}
