//! One field's values in a window that slides, for a node that needs exact quantiles.

use std::collections::VecDeque;

use contextor_sdk::{Time, Value, state};
use plugin_statistics::Totals;

use crate::ranking::Ranking;

#[state]
#[derive(Copy)]
enum Reading {
    #[default]
    Null,
    Int(Time, i64),
    Float(Time, f64),
}

impl Reading {
    fn value(self) -> Option<(Time, Value<'static>)> {
        match self {
            Reading::Null => None,
            Reading::Int(time, number) => Some((time, Value::Int(number))),
            Reading::Float(time, number) => Some((time, Value::Float(number))),
        }
    }

    fn number(self) -> Option<f64> {
        match self {
            Reading::Null => None,
            Reading::Int(_, number) => Some(number as f64),
            Reading::Float(_, number) => Some(number),
        }
    }
}

#[state]
pub struct Sliding {
    readings: VecDeque<Reading>,
    pub ranking: Ranking,
}

impl Sliding {
    pub fn append(&mut self, time: Time, value: Option<Value>) {
        let reading = match value {
            Some(Value::Int(number)) => Reading::Int(time, number),
            Some(Value::Float(number)) => Reading::Float(time, number),
            _ => Reading::Null,
        };
        reading.number().inspect(|number| self.ranking.insert(*number));
        self.readings.push_back(reading);
    }

    pub fn retract(&mut self, oldest: usize, newest: usize) {
        let mut remove =
            |reading: Reading| _ = reading.number().inspect(|number| self.ranking.remove(*number));
        self.readings.drain(..oldest).for_each(&mut remove);
        self.readings.drain(self.readings.len() - newest..).for_each(remove);
    }

    /// The values in the window's order, without the nulls.
    pub fn values(&self) -> impl Iterator<Item = (Time, Value<'static>)> {
        self.readings.iter().filter_map(|reading| reading.value())
    }

    /// A sum of floats depends on the order of its terms, so it takes a pass over all values. Nothing else does.
    pub fn totals(&self, needs_sum: bool) -> Totals {
        match self.ranking.extremes() {
            Some((min, max)) if !needs_sum => Totals::of(self.ranking.count(), 0.0, min, max),
            _ => self.readings.iter().filter_map(|reading| reading.number()).collect(),
        }
    }
}
