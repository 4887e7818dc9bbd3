//! A source's session state, which the engine stores beside its messages as a snapshot and the events since.

use contextor_model::connector::{Feed, SessionUpdate};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The state and its events are stored in Postcard's encoding, so a change to either needs a new [`Self::MAGIC`].
pub trait SessionState: Default + Serialize + DeserializeOwned {
    const MAGIC: &[u8; 8];
    type Event: Serialize + DeserializeOwned;

    fn apply(&mut self, event: &Self::Event);
}

/// A session state, and the events that have been applied to it but not yet handed to the engine.
pub struct LoggedState<S: SessionState> {
    state: S,
    unstored: Vec<S::Event>,
    /// How many more bytes of deltas may be stored. Once they outweigh the last snapshot, a new snapshot replaces them.
    delta_budget: usize,
}

impl<S: SessionState> LoggedState<S> {
    /// Returns the default state if the source has stored none, or if another connector stored it.
    pub fn restore(feed: &Feed) -> Self {
        let replay = |state: Option<S>, update: &SessionUpdate| match update {
            SessionUpdate::Snapshot(bytes) => postcard::from_bytes(bytes.strip_prefix(S::MAGIC)?).ok(),
            SessionUpdate::Delta(bytes) => {
                let (mut state, events) = (state?, postcard::from_bytes::<Vec<S::Event>>(bytes).ok()?);
                events.iter().for_each(|event| state.apply(event));
                Some(state)
            }
        };
        LoggedState {
            state: feed.session().iter().fold(None, replay).unwrap_or_default(),
            unstored: Vec::new(),
            delta_budget: 0,
        }
    }

    pub fn record(&mut self, event: S::Event) {
        self.state.apply(&event);
        self.unstored.push(event);
    }

    pub fn has_update(&self) -> bool {
        !self.unstored.is_empty()
    }

    /// The caller must hand the update to the engine together with every message that it records as stored.
    pub fn take_update(&mut self) -> Option<SessionUpdate> {
        let events = Some(std::mem::take(&mut self.unstored)).filter(|events| !events.is_empty())?;
        if let Some(delta) =
            postcard::to_stdvec(&events).ok().filter(|delta| delta.len() <= self.delta_budget)
        {
            self.delta_budget -= delta.len();
            return Some(SessionUpdate::Delta(delta.into()));
        }
        let snapshot = postcard::to_extend(&self.state, S::MAGIC.to_vec()).unwrap_or_default();
        self.delta_budget = snapshot.len();
        Some(SessionUpdate::Snapshot(snapshot.into()))
    }
}

impl<S: SessionState> std::ops::Deref for LoggedState<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}
