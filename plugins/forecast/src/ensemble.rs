//! Runs the filters side by side, keeps score of their errors, and answers from the best.

use std::collections::VecDeque;

use contextor_sdk::{Time, state};
use plugin_statistics::detection::clip_and_centre;

use crate::filter::{Filter, Pace};
use crate::season::Season;

/// A straight line, random walks with a drift, and trends that bend ever faster.
#[rustfmt::skip]
const PACES: [Pace; 10] = [
    Pace { level: 0.0, trend: 1e-15 },
    Pace { level: 1e-3, trend: 1e-13 }, Pace { level: 0.03, trend: 1e-11 },
    Pace { level: 1.0, trend: 1e-9 }, Pace { level: 30.0, trend: 1e-7 },
    Pace { level: 0.0, trend: 1e-10 }, Pace { level: 1e-4, trend: 1e-7 }, Pace { level: 1e-2, trend: 1e-4 },
    Pace { level: 0.3, trend: 1e-2 }, Pace { level: 3.0, trend: 3.0 },
];
pub const FIRST_ROWS: usize = 10;
const FEWEST_ROWS: f64 = FIRST_ROWS as f64;
/// Over how many rows, and over how many checks of a forecast, the errors are averaged.
const ERROR_ROWS: f64 = 500.0;
const ERROR_CHECKS: f64 = 300.0;
/// How many forecasts are waiting to be checked. Those overlap, and so count as about one.
const PENDING: f64 = 8.0;
/// A reading is odd beyond so many sigmas, and so many odd readings in a row are a new level.
const ODD_SIGMAS: f64 = 5.0;
const ODD_ROWS: u32 = 3;
/// A trend is clear beyond so many of its sigmas.
const TREND_SIGMAS: f64 = 3.0;

pub struct Estimate {
    pub forecast: f64,
    pub sigma: f64,
    pub level: f64,
    /// In a second.
    pub trend: f64,
    pub season: f64,
}

/// A filter and its record. Each mean square has a twin that is divided by the variance that the filter expected.
#[state]
#[derive(Copy)]
struct Member {
    filter: Filter,
    /// Of the errors at the next reading.
    next: [f64; 2],
    /// Of the errors of the forecasts.
    ahead: [f64; 2],
}

/// A forecast that waits for its time: each member's level, trend and variance then.
#[state]
struct Pending {
    due: f64,
    members: Vec<[f64; 3]>,
}

#[state]
pub struct Ensemble {
    /// Times are taken from `start`, and readings from `origin`.
    start: Time,
    origin: f64,
    /// The least and the greatest reading that was not odd.
    range: (f64, f64),
    now: f64,
    rows: f64,
    /// How many errors at the next reading, and how many checks of a forecast, the records hold.
    errors: f64,
    checks: f64,
    /// The usual time between readings.
    interval: f64,
    odd_rows: u32,
    /// The last reading that was learnt from, and the smallest step between such readings. One such step is never odd.
    last: f64,
    smallest_step: Option<f64>,
    best: usize,
    /// One for each pace, and once the season is known, one more for each pace that allows for it.
    members: Vec<Member>,
    pending: VecDeque<Pending>,
    season: Season,
}

fn average(means: &mut [f64; 2], square: f64, variance: f64, weight: f64) {
    means[0] += (square - means[0]) * weight;
    means[1] += (square / variance - means[1]) * weight;
}

/// Early errors count for less, as the filters were still settling.
fn weight_of(count: f64, most: f64) -> f64 {
    (2.0 / (count + 1.0)).clamp(1.0 / most, 1.0)
}

impl Ensemble {
    /// The rows are in order of time, and span some. The estimate is for the last.
    pub fn from_first(rows: &[(Time, f64)], period: f64, ahead: Option<f64>) -> (Ensemble, Estimate) {
        let mut values: Vec<_> = rows.iter().map(|(_, reading)| *reading).collect();
        let (start, origin) = (rows[0].0, clip_and_centre(&mut values, 0.1));
        let interval = (rows[rows.len() - 1].0 - start).seconds() / (rows.len() - 1) as f64;
        let members =
            vec![Member { filter: Filter::start(values[0], interval), ..Member::default() }; PACES.len()];
        let season = Season::new(period);
        // The second reading only fixes the trend, so its error is not counted.
        let mut it =
            Ensemble { start, origin, rows: 1.0, errors: -1.0, interval, members, season, ..Self::default() };
        it.last = values[0];
        it.season.add(0.0, values[0]);
        let estimates =
            rows.iter().zip(values).skip(1).map(|((time, _), value)| it.add(*time, origin + value, ahead));
        let estimate = estimates.last().expect("there are several rows");
        (it, estimate)
    }

    pub fn add(&mut self, time: Time, reading: f64, ahead: Option<f64>) -> Estimate {
        let (now, value) = ((time - self.start).seconds().max(self.now), reading - self.origin);
        let passed = now - std::mem::replace(&mut self.now, now);
        self.rows += 1.0;
        if passed > 0.0 {
            self.interval +=
                (passed.min(10.0 * self.interval) - self.interval) * weight_of(self.rows, ERROR_ROWS);
        }
        for (member, pace) in self.members.iter_mut().zip(PACES.iter().cycle()) {
            member.filter = member.filter.after(passed, self.interval, *pace);
        }
        // A short daily pulse is odd at first, and yet the season must learn it. Only an absurd reading is held back.
        let (least, most) = self.range;
        let reach =
            if self.rows > FEWEST_ROWS && most > least { 3.0 * (most - least) } else { f64::INFINITY };
        if let Some(line) = self.season.add(now, value.clamp(least - reach, most + reach)) {
            // The new members have no record, so all start theirs again.
            (self.errors, self.checks) = (1.0, 0.0);
            self.pending.clear();
            self.members.extend_from_within(..);
            for member in &mut self.members[PACES.len()..] {
                (member.filter.level, member.filter.trend) = (line.level, line.trend);
            }
        }
        let season = self.season.at(now);
        self.correct([value, value - season]);
        self.best = self.choose();
        let ahead = ahead.unwrap_or(self.interval);
        self.leave_pending(ahead);
        self.estimate(season, ahead)
    }

    /// `values` has the reading as it is, and less the season.
    fn correct(&mut self, values: [f64; 2]) {
        let best = self.members[self.best];
        let error = values[self.best / PACES.len()] - best.filter.level;
        // Rounding errors alone are no reason to call a reading odd.
        let usual = (best.next[1] * best.filter.variance()).max((1e-9 * best.filter.level).powi(2));
        let most = (ODD_SIGMAS * ODD_SIGMAS * usual).max((1.5 * self.smallest_step.unwrap_or(0.0)).powi(2));
        self.odd_rows = if self.rows > FEWEST_ROWS && error * error > most { self.odd_rows + 1 } else { 0 };
        // A second jump may be the way back. If that does not fit either, the readings have become wilder, and the
        // filters must learn that.
        let is_odd = (1..=2 * ODD_ROWS).contains(&self.odd_rows);
        let jumps = is_odd && self.odd_rows.is_multiple_of(ODD_ROWS);
        self.errors += 1.0;
        let weight = weight_of(self.errors, ERROR_ROWS);
        for (at, member) in self.members.iter_mut().enumerate() {
            let error = values[at / PACES.len()] - member.filter.level;
            let square = if is_odd { most.min(error * error) } else { error * error };
            average(&mut member.next, square, member.filter.variance(), weight);
            if !is_odd {
                member.filter.correct(error);
            } else if jumps {
                member.filter.jump(error);
            }
        }
        if !is_odd {
            self.range = (self.range.0.min(values[0]), self.range.1.max(values[0]));
        }
        if (jumps || !is_odd) && values[0] != self.last {
            let step = (values[0] - std::mem::replace(&mut self.last, values[0])).abs();
            self.smallest_step = Some(self.smallest_step.map_or(step, |smallest| smallest.min(step)));
        }
        if jumps {
            self.pending.clear();
        } else if !is_odd {
            self.check_pending(values);
        }
    }

    fn check_pending(&mut self, values: [f64; 2]) {
        while let Some(Pending { due, members }) =
            self.pending.pop_front_if(|pending| pending.due < self.now + self.interval / 2.0)
        {
            // After a gap in the readings, there is nothing to check it against.
            if self.now - due > 2.0 * self.interval {
                continue;
            }
            self.checks += 1.0;
            let weight = weight_of(self.checks, ERROR_CHECKS);
            for (at, (member, [level, trend, variance])) in self.members.iter_mut().zip(members).enumerate() {
                let error = values[at / PACES.len()] - (level + trend * (self.now - due));
                average(&mut member.ahead, error * error, variance, weight);
            }
        }
    }

    fn leave_pending(&mut self, ahead: f64) {
        let due = self.now + ahead;
        if self.rows >= FEWEST_ROWS
            && self.pending.back().is_none_or(|last| due - last.due >= ahead / PENDING)
        {
            let members = (0..self.members.len()).map(|at| self.filter_after(at, ahead));
            let members = members.map(|then| [then.level, then.trend, then.variance()]).collect();
            self.pending.push_back(Pending { due, members });
        }
    }

    fn filter_after(&self, member: usize, time: f64) -> Filter {
        self.members[member].filter.after(time, self.interval, PACES[member % PACES.len()])
    }

    /// The errors at the next reading are many, and those of the forecasts are what counts. So both have a say. On a
    /// tie, as with a perfect line, the simplest member wins.
    fn choose(&self) -> usize {
        let trusts_checks = self.checks >= 2.0 * PENDING;
        let cost =
            |member: &Member| member.next[0] * if trusts_checks { member.ahead[0].sqrt() } else { 1.0 };
        let mut best = (0, cost(&self.members[0]));
        for (at, cost) in self.members.iter().map(cost).enumerate() {
            if cost < 0.99 * best.1 {
                best = (at, cost);
            }
        }
        best.0
    }

    fn is_seasonal(&self) -> bool {
        self.best >= PACES.len()
    }

    fn estimate(&self, season: f64, ahead: f64) -> Estimate {
        let (member, then) = (&self.members[self.best], self.filter_after(self.best, ahead));
        let (season, later) =
            if self.is_seasonal() { (season, self.season.at(self.now + ahead)) } else { (0.0, 0.0) };
        // The filter's own view of its noise gives way to the record of its forecasts.
        let trust = self.checks / (self.checks + 2.0 * PENDING);
        let noise = member.next[1] + (member.ahead[1] - member.next[1]) * trust;
        Estimate {
            forecast: self.origin + then.level + later,
            sigma: (noise * then.variance() * (1.0 + FEWEST_ROWS / self.rows)).sqrt(),
            level: self.origin + member.filter.level,
            trend: member.filter.trend,
            season,
        }
    }

    /// The seconds until the forecast reaches a limit. `sign` is 1 for an upper limit, and -1 for a lower one.
    pub fn time_to(&self, limit: f64, sign: f64) -> Option<f64> {
        let Member { filter, next, .. } = self.members[self.best];
        // A trend that often bends, as that of a cycle does, says nothing about a limit that is far away.
        let arrival = ((limit - self.origin - filter.level) / filter.trend).abs().min(f64::from(u32::MAX));
        let variance =
            (2.0 * filter.trend_variance + self.filter_after(self.best, arrival).trend_variance) / 3.0;
        let is_clear = filter.trend.powi(2) > TREND_SIGMAS.powi(2) * variance * next[1];
        let (gap, speed) =
            (sign * (limit - self.origin - filter.level), sign * filter.trend * f64::from(is_clear));
        let time_to_close =
            |gap: f64| if gap <= 0.0 { Some(0.0) } else { (speed > 0.0).then(|| gap / speed) };
        if !self.is_seasonal() {
            // These filters take a season's rise for a trend.
            return time_to_close(gap)
                .filter(|_| gap <= 0.0 || !self.season.repeats_clear_of(limit - self.origin));
        }
        // It is reached within a cycle of the moment when the season's highest point would first reach it.
        let highest = self.season.corners_after(self.now).map(|(_, value)| sign * value).fold(0.0, f64::max);
        let earliest = time_to_close(gap - highest)?;
        let left = |time: f64, season: f64| (time, gap - speed * time - sign * season);
        let mut last = left(earliest, self.season.at(self.now + earliest));
        if last.1 <= 0.0 {
            return Some(earliest);
        }
        for (time, season) in self.season.corners_after(self.now + earliest) {
            let next = left(time - self.now, season);
            if next.1 <= 0.0 {
                return Some(last.0 + (next.0 - last.0) * last.1 / (last.1 - next.1));
            }
            last = next;
        }
        None
    }
}
