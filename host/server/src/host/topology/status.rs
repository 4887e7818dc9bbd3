//! Builds a topology's status for the API.

use contextor_engine::SharedSource;
use contextor_model::plan::{Part, SourcePlan};
use contextor_model::time::{SECOND, wall_clock};

use super::{Topology, resources};
use crate::report;
use contextor_api::{self as api, PartStatus, State};

impl Topology {
    /// Returns the reason for the failure, if the topology is failing.
    pub fn failure(&self) -> Option<String> {
        let view = self.view();
        view.last_failure.as_ref().filter(|_| view.state == State::Failing).map(|it| it.reason.clone())
    }

    pub fn failures(&self) -> u32 {
        self.view().failures
    }

    /// Returns the topology's backlog in bytes, or None if it does not read that source.
    pub fn backlog_in(&self, shared: &SharedSource) -> Option<u64> {
        self.readers_in(shared).iter().filter_map(|reader| shared.backlog_of(reader)).max()
    }

    pub fn parts(&self) -> Vec<PartStatus> {
        let (view, secrets) = (self.view(), self.log.secrets());
        let mut parts = report::parts(&view.plan, &view.meters(), &secrets);
        for (part, status) in view.plan.parts.iter().zip(&mut parts) {
            if view.state != State::Running {
                (status.connection, status.lag_seconds) = (None, None);
            }
            if let Part::Source(source) = part
                && let Some(subscription) = view.subscriptions.get(&resources::key_of(source))
            {
                status.connection = report::connection(subscription.source.link().state(), &secrets);
                status.backlog_bytes = subscription.source.backlog_of(&subscription.reader);
            }
        }
        parts
    }

    pub fn status(&self, summary: api::Summary) -> api::TopologyStatus {
        let (plan, parts) = (self.plan(), self.parts());
        let view = self.view();
        let state = match view.state {
            State::Starting => Some("It is starting"),
            State::Finished => Some("Its input has ended"),
            State::Paused => Some("It is paused; `contextor resume` goes on from where it was"),
            State::Killed => Some("It was killed; `contextor resume` starts it afresh"),
            State::Running | State::Failing | State::Stopped => None,
        };
        let mut notes = Vec::from_iter(state.map(String::from));
        if let Some((next_try, failure)) = view.next_try.zip(view.last_failure.as_ref()) {
            let wait = (next_try - wall_clock()).max(0) / SECOND + 1;
            notes.push(format!("It has failed: {}", failure.reason));
            notes.push(format!("It is tried again within {wait} s"));
        }
        if let Some(why) = &view.outdated {
            notes.push(format!("It cannot follow a change, and may fail at its next start: {why}"));
        }
        let is_full = |source: &SourcePlan| {
            view.subscriptions.get(&resources::key_of(source)).is_some_and(|it| it.source.is_full())
        };
        notes.extend(plan.sources().filter(|(_, source)| is_full(source)).map(|(_, source)| {
            format!("The spool of `{}` is full, so it takes nothing, and closes no window, until its slowest reader goes on", source.name)
        }));
        let has_counts = matches!(view.state, State::Running | State::Finished)
            && !view.meters.is_empty()
            && !self.is_pooled;
        notes.extend(report::notes_on(&plan, &parts, has_counts, view.state == State::Running));
        let (since, failures, last_failure) =
            (api::format_time(view.since), view.failures, view.last_failure.clone());
        api::TopologyStatus { summary, since, failures, last_failure, notes, parts, pool: None }
    }
}
