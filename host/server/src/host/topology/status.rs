//! A topology as the API shows it.

use std::sync::Arc;

use contextor_engine::Hub;
use contextor_model::plan::Part;
use contextor_model::time::{SECOND, wall_clock};

use super::{Topology, supply};
use crate::report;
use crate::wire::{self, PartStatus, State};

impl Topology {
    /// Why it is failing, if it is.
    pub fn failure(&self) -> Option<String> {
        let view = self.view();
        view.last_failure
            .as_ref()
            .filter(|_| view.state == State::Failing)
            .map(|failure| failure.reason.clone())
    }

    pub fn failures(&self) -> u32 {
        self.view().failures
    }

    /// None if it does not read that hub.
    pub fn backlog_in(&self, hub: &Arc<Hub>) -> Option<u64> {
        let view = self.view();
        view.subscriptions
            .values()
            .filter(|it| Arc::ptr_eq(&it.hub, hub))
            .filter_map(|it| hub.backlog_of(&it.reader))
            .max()
    }

    pub fn parts(&self) -> Vec<PartStatus> {
        let (view, secrets) = (self.view(), self.journal.secrets());
        let mut parts = report::parts(&view.plan, &view.meters, &secrets);
        for (part, status) in view.plan.parts.iter().zip(&mut parts) {
            if view.state != State::Running {
                (status.connection, status.lag_seconds) = (None, None);
            }
            if let Part::Source(source) = part
                && let Some(subscription) = view.subscriptions.get(&supply::key_of(source))
            {
                status.connection = report::connection(subscription.hub.link(), &secrets);
                status.backlog_bytes = subscription.hub.backlog_of(&subscription.reader);
            }
        }
        parts
    }

    pub fn status(&self, summary: wire::Summary) -> wire::TopologyStatus {
        let (plan, parts) = (self.plan(), self.parts());
        let view = self.view();
        let notes = match (view.state, &summary.failure) {
            (State::Running, _) => report::notes_on(&plan, &parts, true),
            (State::Finished, _) => [
                vec!["Its input has ended".into()],
                report::notes_on(&plan, &parts[..view.meters.len().min(parts.len())], false),
            ]
            .concat(),
            (State::Failing, Some(failure)) => {
                let wait = view.next_try.map_or(0, |next| (next - wall_clock()).max(0) / SECOND + 1);
                vec![format!("It has failed: {failure}"), format!("It is tried again within {wait} s")]
            }
            (State::Paused, _) => vec!["It is paused; `contextor resume` goes on from where it was".into()],
            (State::Killed, _) => vec!["It was killed; `contextor resume` starts it afresh".into()],
            _ => vec!["It is starting".into()],
        };
        let (since, failures, last_failure) =
            (wire::moment(view.since), view.failures, view.last_failure.clone());
        wire::TopologyStatus { summary, since, failures, last_failure, notes, parts }
    }
}
