//! Counts one setting's signals, and compares them with the incidents.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use contextor_model::time::SECOND;

use super::chart::Axis;
use super::labels::Incidents;
use super::nab::NabScore;
use super::outcome::{Detection, Trial};
use super::signals::{Signals, State};
use crate::observer::{ObservedRows, Observer};

pub struct Scorer {
    rule: Signals,
    incidents: Option<Arc<Incidents>>,
    nab: Option<NabScore>,
    axis: Axis,
    /// The state of each key that is not quiet.
    states: HashMap<String, State<'static>>,
    signals: u64,
    changes: u64,
    false_alarms: u64,
    /// One for each incident.
    responses: Vec<Response>,
    marks: BTreeSet<u16>,
}

#[derive(Clone, Copy, Default)]
struct Response {
    first_signal: Option<i64>,
    last_change: Option<i64>,
}

impl Observer for Scorer {
    fn observe_rows(&mut self, rows: &ObservedRows) {
        let (mut key, times) = (String::new(), rows.times());
        for (row, time) in times.iter().enumerate() {
            let Some(state) = self.rule.state_of(rows, row) else { continue };
            let is_signal = state != State::Quiet;
            if !is_signal && self.states.is_empty() {
                continue;
            }
            rows.spell_key(row, &mut key);
            let is_change = *self.states.get(&key).unwrap_or(&State::Quiet) != state;
            match (is_signal, is_change) {
                (false, false) => continue,
                (false, true) => _ = self.states.remove(&key),
                (true, true) => _ = self.states.insert(key.clone(), state.into_owned()),
                (true, false) => {}
            }
            self.marks.extend(is_signal.then(|| self.axis.step_of(self.axis.position_of_row(rows, row))));
            self.note(&key, *time, is_signal, is_change);
        }
    }
}

impl Scorer {
    pub fn new(rule: Signals, incidents: Option<Arc<Incidents>>, nab: Option<NabScore>, axis: Axis) -> Self {
        let responses = vec![Response::default(); incidents.as_ref().map_or(0, |it| it.all().len())];
        let (states, marks) = Default::default();
        Scorer {
            rule,
            incidents,
            nab,
            axis,
            states,
            signals: 0,
            changes: 0,
            false_alarms: 0,
            responses,
            marks,
        }
    }

    fn note(&mut self, key: &str, time: i64, is_signal: bool, is_change: bool) {
        self.signals += u64::from(is_signal);
        self.changes += u64::from(is_change);
        if let Some(nab) = self.nab.as_mut().filter(|_| is_signal) {
            nab.add_signal(key, time);
        }
        let mut is_in_incident = false;
        for number in self.incidents.iter().flat_map(|incidents| incidents.around(key, time)) {
            let Response { first_signal, last_change } = &mut self.responses[number];
            *first_signal = first_signal.iter().copied().chain(is_signal.then_some(time)).min();
            *last_change = (*last_change).max(is_change.then_some(time));
            is_in_incident = true;
        }
        self.false_alarms += u64::from(is_signal && !is_in_incident);
    }

    pub fn trial(&self) -> Trial {
        Trial {
            signals: Some(self.signals),
            changes: Some(self.changes),
            detection: self.incidents.as_ref().map(|incidents| self.detection(incidents)),
            marks: self.marks.iter().copied().collect(),
            ..Trial::default()
        }
    }

    fn detection(&self, incidents: &Incidents) -> Detection {
        let responses = incidents.all().iter().zip(&self.responses);
        let (delays, settlings): (Vec<f64>, Vec<f64>) = responses
            .filter_map(|(incident, response)| {
                let seconds = |time: i64| time.saturating_sub(incident.start) as f64 / SECOND as f64;
                Some((seconds(response.first_signal?), response.last_change.map_or(0.0, seconds)))
            })
            .unzip();
        let (caught, missed) = (delays.len() as u64, (self.responses.len() - delays.len()) as u64);
        let mean = |all: Vec<f64>| (caught > 0).then(|| all.iter().sum::<f64>() / caught as f64);
        Detection {
            score: (2 * caught) as f64 / (2 * caught + missed + self.false_alarms).max(1) as f64,
            nab: self.nab.as_ref().map(NabScore::total),
            caught,
            missed,
            false_alarms: self.false_alarms,
            delay_seconds: mean(delays),
            settling_seconds: mean(settlings),
        }
    }
}
