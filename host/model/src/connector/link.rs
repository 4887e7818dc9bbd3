use std::fmt::Display;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Deliveries, Error, Gap};

/// The state of a source's or a sink's connection, for the user to see. Only changes are logged.
#[derive(Clone, Debug)]
pub struct Link {
    name: Arc<str>,
    state: watch::Sender<Connection>,
    deliveries: watch::Sender<Deliveries>,
    /// Client libraries report from threads of their own, which belong to no run.
    span: tracing::Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Connection {
    /// It needs none, as a file does not.
    Unneeded,
    Connecting,
    Up,
    /// And why. It is being tried again.
    Down(String),
    /// And why. Trying again would not help.
    Refused(String),
}

impl Link {
    pub fn new(name: &str) -> Self {
        let (state, span) = (watch::Sender::new(Connection::Unneeded), tracing::Span::current());
        Link { name: name.into(), state, deliveries: watch::Sender::default(), span }
    }

    /// Of the source or the sink.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn state(&self) -> Connection {
        self.state.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Connection> {
        self.state.subscribe()
    }

    pub fn connecting(&self) {
        self.change_to(Connection::Connecting);
    }

    /// From now on a source misses nothing. `how` follows the name, as in `is connected to mqtt://host`.
    pub fn up(&self, how: impl Display) {
        if self.change_to(Connection::Up) {
            tracing::info!(parent: &self.span, "`{}` {how}", self.name);
        }
    }

    pub fn down(&self, peer: impl Display, reason: impl Display) {
        let was_down = matches!(*self.state.borrow(), Connection::Down(_));
        self.change_to(Connection::Down(reason.to_string()));
        if was_down {
            tracing::debug!(parent: &self.span, "`{}` still cannot reach {peer}: {reason}", self.name);
        } else {
            tracing::warn!(parent: &self.span, "`{}` cannot reach {peer}, and keeps trying: {reason}", self.name);
        }
    }

    /// For one that a user has stopped. It is as good as out of reach, but that is no news.
    pub fn hold(&self, reason: impl Display) {
        self.change_to(Connection::Down(reason.to_string()));
    }

    /// Fails the run, for a sink that learns of it between two writes.
    pub fn refuse(&self, error: &Error) {
        self.change_to(Connection::Refused(error.to_string()));
    }

    pub async fn refusal(&self) -> Error {
        let mut states = self.watch();
        loop {
            if let Connection::Refused(reason) = states.borrow_and_update().clone() {
                return Error::Refused(reason);
            }
            states.changed().await.ok();
        }
    }

    pub fn deliveries(&self) -> Deliveries {
        self.deliveries.borrow().clone()
    }

    pub fn watch_deliveries(&self) -> watch::Receiver<Deliveries> {
        self.deliveries.subscribe()
    }

    /// For a link that stands for others.
    pub fn set_deliveries(&self, deliveries: Deliveries) {
        self.deliveries.send_replace(deliveries);
    }

    /// Counts messages that were dropped because the source had them already.
    pub fn redelivered(&self, messages: usize) {
        if messages > 0 {
            self.deliveries.send_modify(|all| all.redelivered += messages as u64);
        }
    }

    pub fn gap(&self, gap: Gap) {
        tracing::warn!(parent: &self.span, "`{}` has a gap in its messages {gap}", self.name);
        self.deliveries.send_modify(|all| all.add(Deliveries::of_gap(gap)));
    }

    pub fn change_to(&self, new: Connection) -> bool {
        self.state.send_if_modified(|state| std::mem::replace(state, new) != *state)
    }
}
