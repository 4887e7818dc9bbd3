//! Tracks the state that a topology reports, and when to retry after a failure.

use std::sync::Arc;
use std::time::Duration;

use backon::ExponentialBackoff;
use contextor_model::time::wall_clock;
use tokio::time::{Instant, sleep_until};

use super::Topology;
use crate::error::ApiError;
use crate::store::DesiredState;
use crate::util::backoff;
use contextor_api::{self as api, State};

const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// A run that lasts this long resets the backoff.
const STABLE_RUN: Duration = Duration::from_secs(60);

pub struct StateTracker {
    topology: Arc<Topology>,
    next_try: Option<Instant>,
    delays: ExponentialBackoff,
}

impl StateTracker {
    pub fn of(topology: &Arc<Topology>) -> Self {
        StateTracker {
            topology: topology.clone(),
            next_try: None,
            delays: backoff(MIN_RETRY_DELAY, MAX_RETRY_DELAY),
        }
    }

    pub fn set_state(&mut self, state: State) {
        let mut view = self.topology.view();
        if std::mem::replace(&mut view.state, state) != state {
            view.since = wall_clock();
        }
        if state != State::Failing {
            (self.next_try, view.next_try) = (None, None);
        }
    }

    /// Sets the state of a topology that is not running.
    pub fn set_idle(&mut self, wanted: DesiredState) {
        self.set_state(match wanted {
            DesiredState::Paused => State::Paused,
            DesiredState::Finished => State::Finished,
            DesiredState::Killed => State::Killed,
            DesiredState::Running => State::Failing,
        });
    }

    /// Records a failure and schedules a retry. A paused topology stays paused, and only its sources are retried.
    pub fn fail(&mut self, wanted: DesiredState, error: &ApiError) {
        let reason = self.topology.log.secrets().hide(&error.to_string());
        let delay = self.next_delay();
        tracing::error!("Failed, and is tried again in {} s: {reason}", delay.as_secs());
        self.set_idle(wanted);
        self.retry_after(delay);
        let mut view = self.topology.view();
        view.last_failure = Some(api::Incident { at: api::format_time(wall_clock()), reason, payload: None });
        (view.failures, view.outdated) = (view.failures + 1, None);
    }

    /// Records that the topology keeps running, though it could not follow a change to something that it uses.
    pub fn set_outdated(&self, error: &ApiError) {
        let reason = self.topology.log.secrets().hide(&error.to_string());
        tracing::warn!("What it uses has changed, but it goes on as it was: {reason}");
        self.topology.view().outdated = Some(reason);
    }

    pub fn try_again_later(&mut self) {
        let delay = self.next_delay();
        self.retry_after(delay);
    }

    fn next_delay(&mut self) -> Duration {
        self.delays.next().unwrap_or(MAX_RETRY_DELAY)
    }

    fn retry_after(&mut self, delay: Duration) {
        self.next_try = Some(Instant::now() + delay);
        self.topology.view().next_try = Some(wall_clock() + delay.as_nanos() as i64);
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

    pub fn record_run(&mut self, since: Instant) {
        if since.elapsed() > STABLE_RUN {
            self.reset_backoff();
        }
    }

    pub fn reset_backoff(&mut self) {
        self.delays = backoff(MIN_RETRY_DELAY, MAX_RETRY_DELAY);
    }
}
