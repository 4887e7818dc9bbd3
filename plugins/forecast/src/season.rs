//! The repeating pattern, by classical decomposition: each cycle's means by slot, less their trend, and then the median
//! of the last few cycles. Times are in seconds from the key's first reading.

use std::collections::VecDeque;

use contextor_sdk::state;
use plugin_statistics::detection::median;

const CYCLES: usize = 7;
const DAY: f64 = 86_400.0;
/// A cycle repeats the one before while they differ by less than this share of that one's spread.
const REPEAT_TOLERANCE: f64 = 0.25;

#[state]
#[derive(Copy)]
struct Slot {
    rows: f64,
    sum: f64,
    phases: f64,
}

/// A straight line through the readings.
pub struct Line {
    pub level: f64,
    pub trend: f64,
}

#[state]
pub struct Season {
    pub period: f64,
    cycle: f64,
    slots: Vec<Slot>,
    /// The cycle before, and its number.
    previous: (f64, Vec<Slot>),
    /// The least and the greatest mean in the cycle before.
    previous_range: (f64, f64),
    /// The width of that range without its outer twentieths, where glitches lie.
    previous_spread: f64,
    /// Each slot's deviation from the level in earlier cycles, or NaN.
    cycles: VecDeque<Vec<f64>>,
    /// The time within the cycle at which each slot's readings were last taken.
    phases: Vec<f64>,
    /// Phases with their deviations, in order. The first and the last are repeated beyond the other end.
    points: Vec<(f64, f64)>,
}

impl Slot {
    /// NaN if it has no rows.
    fn mean(&self) -> f64 {
        self.sum / self.rows
    }
}

fn median_of(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut known: Vec<_> = values.filter(|value| !value.is_nan()).collect();
    (!known.is_empty()).then(|| median(&mut known))
}

impl Season {
    pub fn new(period: f64) -> Season {
        // Quarters of an hour for a day, and half hours for a week.
        let slots = if period > DAY { 336 } else { 96 };
        Season { period, slots: vec![Slot::default(); slots], phases: vec![0.0; slots], ..Season::default() }
    }

    pub fn is_known(&self) -> bool {
        !self.points.is_empty()
    }

    /// Whether this cycle has so far repeated the one before, which stayed clear of `limit`.
    pub fn repeats_clear_of(&self, limit: f64) -> bool {
        let (least, most) = self.previous_range;
        let pairs = self.slots.iter().zip(&self.previous.1);
        let mut changes =
            pairs.map(|(now, then)| now.mean() - then.mean()).filter(|it| !it.is_nan()).peekable();
        !(least..=most).contains(&limit)
            && changes.peek().is_some()
            && changes.all(|change| change.abs() < REPEAT_TOLERANCE * self.previous_spread)
    }

    /// When the pattern is first known, this returns the level at `time` and the trend.
    pub fn add(&mut self, time: f64, value: f64) -> Option<Line> {
        let (cycle, was_known) = ((time / self.period).floor(), self.is_known());
        let line = (cycle != self.cycle).then(|| self.end_cycle(time)).flatten();
        self.cycle = cycle;
        let (phase, count) = (time - cycle * self.period, self.slots.len());
        let slot = &mut self.slots[((phase * count as f64 / self.period) as usize).min(count - 1)];
        *slot = Slot { rows: slot.rows + 1.0, sum: slot.sum + value, phases: slot.phases + phase };
        line.filter(|_| !was_known)
    }

    fn end_cycle(&mut self, now: f64) -> Option<Line> {
        let empty = vec![Slot::default(); self.slots.len()];
        let slots = std::mem::replace(&mut self.slots, empty);
        let mut means: Vec<_> = slots.iter().filter(|slot| slot.rows > 0.0).map(Slot::mean).collect();
        means.sort_by(f64::total_cmp);
        if let [least, .., most] = means[..] {
            let outer = means.len() / 20;
            (self.previous_range, self.previous_spread) =
                ((least, most), means[means.len() - 1 - outer] - means[outer]);
        }
        let (number, previous) = std::mem::replace(&mut self.previous, (self.cycle, slots.clone()));
        let rises = slots.iter().zip(&previous).map(|(slot, before)| slot.mean() - before.mean());
        let trend = median_of(rises)? / ((self.cycle - number) * self.period);
        if self.cycles.is_empty() {
            self.keep(&previous, trend);
        }
        let level = self.keep(&slots, trend);
        let points = (0..slots.len())
            .filter_map(|at| Some((self.phases[at], median_of(self.cycles.iter().map(|cycle| cycle[at]))?)));
        self.points = points.collect();
        let mean = self.points.iter().map(|point| point.1).sum::<f64>() / self.points.len() as f64;
        self.points.iter_mut().for_each(|point| point.1 -= mean);
        self.cycles.iter_mut().flatten().for_each(|deviation| *deviation -= mean);
        let (first, last) = (self.points[0], self.points[self.points.len() - 1]);
        self.points.insert(0, (last.0 - self.period, last.1));
        self.points.push((first.0 + self.period, first.1));
        Some(Line { level: level + mean + trend * (now - self.cycle * self.period), trend })
    }

    /// Keeps a cycle's deviations, and returns its level at its start.
    fn keep(&mut self, slots: &[Slot], trend: f64) -> f64 {
        for (phase, slot) in self.phases.iter_mut().zip(slots).filter(|(_, slot)| slot.rows > 0.0) {
            *phase = slot.phases / slot.rows;
        }
        let flat: Vec<_> =
            slots.iter().zip(&self.phases).map(|(slot, phase)| slot.mean() - trend * phase).collect();
        let usual = |at: usize| median_of(self.cycles.iter().map(|cycle| cycle[at])).unwrap_or(f64::NAN);
        let level = median_of(flat.iter().enumerate().map(|(at, mean)| mean - usual(at)));
        let level = level.or_else(|| median_of(flat.iter().copied())).unwrap_or_default();
        self.cycles.truncate(CYCLES - 1);
        self.cycles.push_front(flat.iter().map(|mean| mean - level).collect());
        level
    }

    /// The index of the first point after this time, and the time at which its cycle began.
    fn next_point(&self, time: f64) -> (usize, f64) {
        let start = (time / self.period).floor() * self.period;
        (self.points.partition_point(|point| point.0 <= time - start).clamp(1, self.points.len() - 1), start)
    }

    pub fn at(&self, time: f64) -> f64 {
        if !self.is_known() {
            return 0.0;
        }
        let (next, start) = self.next_point(time);
        let ((from, before), (to, after)) = (self.points[next - 1], self.points[next]);
        before + (after - before) * (time - start - from) / (to - from)
    }

    /// The pattern's corners after a time, for a little more than one cycle. The pattern must be known.
    pub fn corners_after(&self, time: f64) -> impl Iterator<Item = (f64, f64)> {
        let (next, start) = self.next_point(time);
        let own = &self.points[1..self.points.len() - 1];
        let cycles = (0..3).flat_map(move |cycle| {
            own.iter().map(move |(phase, value)| (start + f64::from(cycle) * self.period + phase, *value))
        });
        cycles.skip(next - 1).take(own.len() + 1)
    }
}
