//! The state that a topology shows, and when one that has failed is tried again.

use std::sync::Arc;
use std::time::Duration;

use contextor_model::time::wall_clock;
use tokio::time::{Instant, sleep_until};

use super::Topology;
use crate::refusal::Refusal;
use crate::store::Wanted;
use crate::wire::{self, State};

/// The pause after a failure doubles between these.
const PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(60));

/// A run that has lasted so long begins with the shortest pause again.
const STEADY: Duration = Duration::from_secs(60);

pub struct Standing {
    topology: Arc<Topology>,
    next_try: Option<Instant>,
    pause: Duration,
}

impl Standing {
    pub fn of(topology: &Arc<Topology>) -> Self {
        Standing { topology: topology.clone(), next_try: None, pause: PAUSES.0 }
    }

    pub fn show(&mut self, state: State) {
        let mut view = self.topology.view();
        if std::mem::replace(&mut view.state, state) != state {
            view.since = wall_clock();
        }
        if state != State::Failing {
            (self.next_try, view.next_try) = (None, None);
        }
    }

    /// For one that is not to run just now.
    pub fn show_rest(&mut self, wanted: Wanted) {
        self.show(match wanted {
            Wanted::Paused => State::Paused,
            Wanted::Finished => State::Finished,
            Wanted::Killed => State::Killed,
            Wanted::Running => State::Failing,
        });
    }

    /// It is tried again after a pause. One that is paused stays so, and only its sources are tried again.
    pub fn fail(&mut self, wanted: Wanted, refusal: &Refusal) {
        let reason = self.topology.journal.secrets().hide(&refusal.to_string());
        tracing::error!("Failed, and is tried again in {} s: {reason}", self.pause.as_secs());
        self.show_rest(wanted);
        self.try_again_later();
        let mut view = self.topology.view();
        view.last_failure = Some(wire::Incident { at: wire::moment(wall_clock()), reason, payload: None });
        (view.failures, view.outdated) = (view.failures + 1, None);
    }

    /// It runs on, though it could not follow a change to something that it uses.
    pub fn show_outdated(&self, refusal: &Refusal) {
        let reason = self.topology.journal.secrets().hide(&refusal.to_string());
        tracing::warn!("What it uses has changed, but it goes on as it was: {reason}");
        self.topology.view().outdated = Some(reason);
    }

    pub fn try_again_later(&mut self) {
        let pause = self.pause;
        (self.next_try, self.pause) = (Some(Instant::now() + pause), PAUSES.1.min(pause * 2));
        self.topology.view().next_try = Some(wall_clock() + pause.as_nanos() as i64);
    }

    pub fn is_waiting(&self) -> bool {
        self.next_try.is_some()
    }

    pub async fn next_try(&self) {
        match self.next_try {
            Some(moment) => sleep_until(moment).await,
            None => std::future::pending().await,
        }
    }

    pub fn note_run(&mut self, since: Instant) {
        if since.elapsed() > STEADY {
            self.forgive();
        }
    }

    pub fn forgive(&mut self) {
        self.pause = PAUSES.0;
    }
}
