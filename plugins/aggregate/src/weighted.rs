//! Results for values that stand until the next, as those do that a device reports only on change.
//!
//! A window needs the value that stood at its start, which came in an earlier one. So each key remembers the few
//! readings that can be the last before its next window: a window moves on by at most two panes, so those are the last
//! of its first two panes, and its very last.

use std::ops::Range;

use contextor_sdk::*;

use crate::function::Function;
use crate::histogram::Histogram;

/// Without `max_gap`, readings that are further apart have nothing to do with each other. The host thinks so too.
const LONGEST_GAP: Duration = Duration(366 * 24 * 3600 * Duration::SECOND.0);
const PANES_PER_STEP: usize = 2;

type Reading = (Time, Value<'static>);

#[derive(Default)]
pub struct Weighting {
    pub max_gap: Option<Duration>,
    pub per: Duration,
    /// If the time in each state is wanted: where the ranges of numbers meet.
    pub states: Option<Vec<f64>>,
    /// A window comes whole, and not in panes, so any of its readings may be the last before the next.
    pub has_no_panes: bool,
}

/// One field, from the first of some readings to the last.
#[state]
pub struct Series {
    ends: Option<(Reading, Reading)>,
    /// The last reading of each of the first panes, but for the last pane.
    pane_ends: Vec<Reading>,
    /// For how long some value stood.
    nanoseconds: i64,
    /// In the field's unit times nanoseconds, which are whole and so add no rounding of their own.
    area: f64,
    changes: i64,
    states: Histogram,
}

/// What a key remembers of one field, oldest first.
#[state]
pub struct Earlier(Vec<Reading>);

fn number(value: &Value) -> Option<f64> {
    if let Value::Bool(is_on) = value { Some(f64::from(u8::from(*is_on))) } else { value.as_float() }
}

impl Series {
    pub fn add(&mut self, time: Time, value: Value, weighting: &Weighting) {
        let reading = (time, value.into_owned());
        self.ends = Some(match self.ends.take() {
            None => (reading.clone(), reading),
            Some((first, last)) => {
                self.bridge(&last, &reading, weighting);
                self.pane_ends.extend(weighting.has_no_panes.then_some(last));
                (first, reading)
            }
        });
    }

    pub fn merge(&mut self, later: &Series, weighting: &Weighting) {
        let Some((next, last)) = &later.ends else { return };
        let Some((first, own_last)) = self.ends.take() else { return self.clone_from(later) };
        self.bridge(&own_last, next, weighting);
        self.pane_ends.extend([own_last].into_iter().chain(later.pane_ends.iter().cloned()));
        self.pane_ends.truncate(PANES_PER_STEP);
        self.ends = Some((first, last.clone()));
        self.nanoseconds = self.nanoseconds.saturating_add(later.nanoseconds);
        (self.area, self.changes) = (self.area + later.area, self.changes + later.changes);
        self.states.merge(&later.states);
    }

    fn bridge(&mut self, from: &Reading, to: &Reading, weighting: &Weighting) {
        self.hold(from, from.0..to.0, weighting);
        self.changes += i64::from(from.1 != to.1);
    }

    /// Counts as much of a span as the reading stands for.
    fn hold(&mut self, (since, value): &Reading, span: Range<Time>, weighting: &Weighting) {
        let until = match weighting.max_gap {
            Some(max_gap) => span.end.min(*since + max_gap),
            None if span.end - *since > LONGEST_GAP => *since,
            None => span.end,
        };
        let length = until - span.start;
        if length > Duration::ZERO {
            self.nanoseconds = self.nanoseconds.saturating_add(length.0);
            self.area += number(value).unwrap_or_default() * length.0 as f64;
            weighting
                .states
                .iter()
                .for_each(|bounds| self.states.add(value.borrowed(), length.0 as u64, bounds));
        }
    }

    /// For readings that are in no window.
    pub fn carry_over(self, earlier: &mut Earlier) {
        self.ends.into_iter().for_each(|(_, last)| earlier.0 = vec![last]);
    }

    /// Widens it to a window's bounds, and notes what the next window needs.
    pub fn complete(&mut self, earlier: &mut Earlier, bounds: Range<Time>, weighting: &Weighting) {
        let is_before = |(time, _): &Reading| {
            *time <= bounds.start && self.ends.as_ref().is_none_or(|(first, _)| *time < first.0)
        };
        let carried = std::mem::take(&mut earlier.0).into_iter().rfind(is_before);
        let (first, last) = self.ends.clone().unzip();
        if let Some(carried) = &carried {
            self.hold(carried, bounds.start..first.as_ref().map_or(bounds.end, |first| first.0), weighting);
            self.changes += i64::from(first.is_some_and(|first| first.1 != carried.1));
        }
        last.iter().for_each(|last| self.hold(last, last.0..bounds.end, weighting));
        earlier.0 = carried.into_iter().chain(std::mem::take(&mut self.pane_ends)).chain(last).collect();
    }

    pub fn result(&self, function: Function, weighting: &Weighting) -> Option<Value<'static>> {
        let last = self.ends.as_ref().map(|(_, (_, value))| value);
        let is_known = self.nanoseconds > 0 || last.is_some();
        Some(match function {
            Function::Changes => Value::Int(self.changes),
            _ if !is_known => return None,
            Function::TimeMean if self.nanoseconds == 0 => Value::Float(number(last?)?),
            Function::TimeMean => Value::Float(self.area / self.nanoseconds as f64),
            Function::Integral => Value::Float(self.area / weighting.per.0 as f64),
            Function::TimeIn => {
                let in_seconds = |nanoseconds: u64| match nanoseconds % Duration::SECOND.0 as u64 {
                    0 => Json::from(nanoseconds / Duration::SECOND.0 as u64),
                    _ => Json::from(Duration(nanoseconds as i64).seconds()),
                };
                Value::Text(self.states.to_json(weighting.states.as_ref()?, in_seconds).to_string().into())
            }
            _ => return None,
        })
    }
}
