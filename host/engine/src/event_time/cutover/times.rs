//! A sorted list of times that takes almost no room while they come at a steady rate.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Times(VecDeque<Run>);

/// An arithmetic series of times. It is never empty.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Run {
    first: i64,
    step: i64,
    count: i64,
}

impl Run {
    fn last(&self) -> i64 {
        self.first + self.step * (self.count - 1)
    }
}

impl Times {
    /// Finds the first time at or after `time`. Returns the index of its run, and its index in that run.
    fn find(&self, time: i64) -> Option<(usize, i64)> {
        let at = self.0.partition_point(|run| run.last() < time);
        let run = self.0.get(at)?;
        Some((at, if time <= run.first { 0 } else { (time - run.first - 1) / run.step + 1 }))
    }

    pub fn first_from(&self, time: i64) -> Option<i64> {
        self.find(time).map(|(at, before)| self.0[at].first + self.0[at].step * before)
    }

    /// Splits a run if need be. Returns the index of the run that begins with the first time at or after `time`.
    fn split(&mut self, time: i64) -> usize {
        match self.find(time) {
            None => self.0.len(),
            Some((at, 0)) => at,
            Some((at, before)) => {
                let Run { first, step, count } = self.0[at];
                self.0[at].count = before;
                self.0.insert(at + 1, Run { first: first + step * before, step, count: count - before });
                at + 1
            }
        }
    }

    pub fn insert(&mut self, time: i64) {
        match self.0.back_mut() {
            Some(run) if run.count == 1 && time >= run.first => (run.step, run.count) = (time - run.first, 2),
            Some(run) if time == run.last() + run.step => run.count += 1,
            last => {
                let at =
                    if last.is_some_and(|run| time < run.last()) { self.split(time) } else { self.0.len() };
                self.0.insert(at, Run { first: time, step: 0, count: 1 });
            }
        }
    }

    /// Removes one occurrence of `time`, and returns whether there was one.
    pub fn remove(&mut self, time: i64) -> bool {
        if self.first_from(time) != Some(time) {
            return false;
        }
        let at = self.split(time);
        let run = &mut self.0[at];
        (run.first, run.count) = (run.first + run.step, run.count - 1);
        if run.count == 0 {
            self.0.remove(at);
        }
        true
    }

    /// Drops the oldest runs until at most `max` remain. Returns the latest time that was dropped.
    pub fn trim(&mut self, max: usize) -> Option<i64> {
        self.0.drain(..self.0.len().saturating_sub(max)).next_back().map(|run| run.last())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_sorted_list_would() {
        let (mut times, mut list, mut random) = (Times::default(), Vec::new(), 1_i64);
        for round in 0..3000 {
            random = random * 48_271 % 0x7fff_ffff;
            let time = if random % 3 == 0 { random / 3 % (round + 1) } else { round / 2 * 2 };
            let at = list.partition_point(|other| *other < time);
            assert_eq!(times.first_from(time), list.get(at).copied());
            if random % 5 == 0 {
                assert_eq!(times.remove(time), list.binary_search(&time).map(|at| list.remove(at)).is_ok());
            } else {
                times.insert(time);
                list.insert(at, time);
            }
        }
    }
}
