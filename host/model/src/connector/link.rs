//! The state of a source's or a sink's connection.

use std::fmt::Display;
use std::sync::Arc;

use tokio::sync::watch;

use super::{Deliveries, Error, Gap};

/// A connector reports the state of its connection here, for the log and the status. Only changes are logged.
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
    /// The connector needs no connection, as a file does not.
    Unneeded,
    Connecting,
    Up,
    /// Holds the reason. The connector keeps trying.
    Down(String),
    /// Holds the reason. Trying again would not help.
    Refused(String),
}

impl Link {
    pub fn new(name: &str) -> Self {
        let (state, span) = (watch::Sender::new(Connection::Unneeded), tracing::Span::current());
        Link { name: name.into(), state, deliveries: watch::Sender::default(), span }
    }

    /// The name of the source or the sink.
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

    /// Reports that the connection is up, so that a source misses nothing from now on. In the log, `how` follows the
    /// name, as in `is connected to mqtt://host`.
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

    /// Marks the connection as down without logging it, for a source or a sink that a user has stopped.
    pub fn hold(&self, reason: impl Display) {
        self.change_to(Connection::Down(reason.to_string()));
    }

    /// Fails the run. A sink calls this when it learns of a refusal between two writes.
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

    /// Replaces the counts, for a link that sums up several others.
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
