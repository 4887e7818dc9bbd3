//! Scores signals by the rules of the Numenta Anomaly Benchmark (Lavin and Ahmad, 2015), in its standard profile.
//!
//! Those rules count in rows, so they need the time of every row.

use std::collections::HashMap;
use std::sync::Arc;

use super::labels::Incidents;

pub const MAX_ROWS: usize = 20_000_000;
const FALSE_ALARM_COST: f64 = 0.11;
/// A key's first rows are for learning, and are not scored: this share of them, up to this number.
const LEARNING: (f64, usize) = (0.15, 750);

/// The times of the sources' rows. If the sources lack the signals' key, all are under the empty key.
#[derive(Clone, Default)]
pub struct RowTimes {
    pub rows: usize,
    by_key: HashMap<String, Vec<i64>>,
}

impl RowTimes {
    pub fn add(&mut self, key: &str, time: i64) {
        self.rows += 1;
        match self.by_key.get_mut(key) {
            _ if self.rows > MAX_ROWS => {}
            Some(times) => times.push(time),
            None => _ = self.by_key.insert(key.into(), vec![time]),
        }
    }

    pub fn merged(parts: impl Iterator<Item = RowTimes>) -> RowTimes {
        let mut all = RowTimes::default();
        for part in parts {
            all.rows += part.rows;
            part.by_key.into_iter().for_each(|(key, times)| all.by_key.entry(key).or_default().extend(times));
        }
        all.by_key.values_mut().for_each(|times| times.sort_unstable());
        all
    }
}

/// Near 1 at an incident's start, which is position -1. It is 0 at the incident's end, and falls to -1 after that.
fn worth(position: f64) -> f64 {
    if position > 3.0 { -1.0 } else { 2.0 / (1.0 + (5.0 * position).exp()) - 1.0 }
}

pub struct NabScore {
    times: Arc<RowTimes>,
    incidents: Arc<Incidents>,
    /// For each incident, the worth of its earliest signal, or -1 if it has none.
    worths: Vec<f64>,
    false_alarms: f64,
}

impl NabScore {
    pub fn new(times: Arc<RowTimes>, incidents: Arc<Incidents>) -> Self {
        NabScore { times, worths: vec![-1.0; incidents.all().len()], incidents, false_alarms: 0.0 }
    }

    pub fn add_signal(&mut self, key: &str, time: i64) {
        let Some(times) = self.times.by_key.get(key).or(self.times.by_key.get("")) else { return };
        let rows_before = |time: i64| times.partition_point(|other| *other < time) as f64;
        let rows_through = |time: i64| times.partition_point(|other| *other <= time) as f64;
        let row = rows_before(time);
        if row < (LEARNING.0 * times.len() as f64).floor().min(LEARNING.1 as f64) {
            return;
        }
        let mut is_in_incident = false;
        for number in self.incidents.around(key, time) {
            let incident = &self.incidents.all()[number];
            let (first, after) = (rows_before(incident.start), rows_through(incident.end));
            let position = (row - after) / (after - first).max(1.0);
            self.worths[number] = self.worths[number].max(worth(position) / worth(-1.0));
            is_in_incident = true;
        }
        if !is_in_incident {
            let worth = self.incidents.last_before(key, time).map_or(-1.0, |incident| {
                let (first, last) = (rows_before(incident.start), rows_through(incident.end) - 1.0);
                worth((row - last) / (last - first).max(1.0))
            });
            self.false_alarms += FALSE_ALARM_COST * worth;
        }
    }

    /// 100 is perfect, and 0 is the score of no signal at all.
    pub fn total(&self) -> f64 {
        let gain = self.worths.iter().map(|worth| worth + 1.0).sum::<f64>() + self.false_alarms;
        100.0 * gain / (2.0 * self.worths.len() as f64)
    }
}
