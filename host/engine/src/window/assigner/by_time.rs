//! Windows that close at a time.

use std::ops::RangeInclusive;

use super::grid::Grid;
use super::{Assignment, Bounds, NONE_OPEN, OUTSIDE, OpenWindows, WindowKind};
use crate::error::Result;
use crate::window::store::PaneStore;

fn first_open(grid: &Grid, open: &OpenWindows) -> i64 {
    open.reported.max(grid.first_reaching(open.closed_before))
}

fn late(missed: i64) -> Assignment {
    Assignment::Missed { pane: None, missed: Some(missed) }
}

/// Returns the index of the pane for rows that are in exactly the windows `first..=last`. Creates it if need be.
pub fn pane_for(open: &mut OpenWindows, first: i64, last: i64, time: i64, store: &mut PaneStore) -> usize {
    let index = open.panes.leading(|pane| (pane.first, pane.last) < (first, last));
    if open.panes.get(index).is_none_or(|pane| (pane.first, pane.last) != (first, last)) {
        open.panes.insert(index, first, last, time, store);
        if index + 1 == open.panes.len() {
            open.newest_pane = 0..0;
        }
    }
    index
}

/// Tumbling and sliding windows. A pane is in the windows from its `first` to its `last`.
pub struct Time {
    grid: Grid,
    /// The only windows that are reported.
    wanted: RangeInclusive<i64>,
}

impl Time {
    pub fn new(grid: Grid, until: Option<i64>) -> Self {
        Time { wanted: grid.first()..=until.map_or(i64::MAX, |until| grid.last_ending_by(until)), grid }
    }

    fn next(&self, open: &OpenWindows) -> Option<i64> {
        Some(open.panes.get(0)?.first.max(open.reported))
    }

    fn schedule(&self, open: &mut OpenWindows) {
        open.closes_at = self.next(open).map_or(NONE_OPEN, |window| self.grid.last_instant(window));
    }
}

impl WindowKind for Time {
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        let grid = &self.grid;
        let Some(holding) = grid.windows_of(time) else { return OUTSIDE };
        let (first, last) = (holding.0.max(*self.wanted.start()), holding.1.min(*self.wanted.end()));
        if first > last {
            return OUTSIDE;
        }
        if time < open.closed_before {
            open.reported = first_open(grid, open);
        }
        if last < open.reported {
            return late(grid.last_instant(first));
        }
        let index = pane_for(open, first, last, time, store);
        if index == 0 {
            self.schedule(open);
        }
        if first < open.reported {
            return Assignment::Missed { pane: Some(index), missed: Some(grid.last_instant(first)) };
        }
        if index + 1 == open.panes.len() {
            let (first, last) = holding;
            let (from, to) =
                (grid.start(last).max(grid.end(first - 1)), grid.start(last + 1).min(grid.end(first)));
            open.newest_pane = from + grid.shift()..to + grid.shift();
        }
        Assignment::In(index)
    }

    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        let (window, time) = (self.next(open).unwrap_or_default(), open.closes_at);
        let (count, spent) = (
            open.panes.leading(|pane| pane.first <= window),
            open.panes.few_leading(|pane| pane.last <= window),
        );
        open.panes.report(count, spent, store)?;
        open.reported = window + 1;
        self.schedule(open);
        Ok(Bounds::new(self.grid.start(window), self.grid.end(window), time))
    }

    fn next_step(&self, open: &OpenWindows, reports_empty: bool) -> Option<(i64, i64)> {
        let window = open.reported.max(*self.wanted.start());
        (reports_empty && self.wanted.contains(&window)).then(|| (window, self.grid.last_instant(window)))
    }

    fn next_begun_before(&self, open: &OpenWindows, time: i64) -> Option<(i64, i64)> {
        let window = first_open(&self.grid, open).max(*self.wanted.start());
        (self.wanted.contains(&window) && self.grid.start(window) < time)
            .then(|| (window, self.grid.last_instant(window)))
    }
}

/// The last `count` rows, at regular times. A pane is one row, and its `first` is the period that the row lies in.
pub struct CountByTime {
    pub count: usize,
    pub grid: Grid,
}

/// Returns the first period that has rows and has not been reported.
fn next_period(open: &OpenWindows) -> Option<i64> {
    Some(open.panes.get(open.panes.leading(|pane| pane.first < open.reported))?.first)
}

impl CountByTime {
    fn schedule(&self, open: &mut OpenWindows) {
        open.closes_at = next_period(open).map_or(NONE_OPEN, |period| self.grid.last_instant(period));
    }

    /// Drops the rows that later rows have pushed out of the next window, and returns how many remain in it.
    fn trim(&self, open: &mut OpenWindows, store: &mut PaneStore) -> usize {
        let Some(period) = next_period(open) else { return 0 };
        let rows = open.panes.leading(|pane| pane.first <= period);
        open.panes.drop_front(rows.saturating_sub(self.count), store);
        rows.min(self.count)
    }
}

impl WindowKind for CountByTime {
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        let Some((period, _)) = self.grid.windows_of(time) else { return OUTSIDE };
        let first_open = first_open(&self.grid, open);
        if period < first_open {
            return late(self.grid.last_instant(period));
        }
        // While an earlier period is open, a row may yet come that needs the older rows.
        if next_period(open) == Some(first_open) {
            self.trim(open, store);
        }
        let index = open.panes.leading(|pane| pane.time <= time);
        open.panes.insert(index, period, period, time, store);
        self.schedule(open);
        Assignment::In(index)
    }

    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        let (period, time) = (next_period(open).unwrap_or_default(), open.closes_at);
        let count = self.trim(open, store);
        let start = open.panes[0].time;
        open.panes.report(count, 0, store)?;
        open.reported = period + 1;
        self.schedule(open);
        Ok(Bounds::new(start, self.grid.end(period), time))
    }
}

/// A window that grows. The first pane holds all rows that have been reported, and each other pane one period's rows.
pub struct Landmark {
    pub since: Option<i64>,
    pub until: Option<i64>,
    pub grid: Grid,
}

impl Landmark {
    fn end(&self, period: i64) -> i64 {
        self.grid.end(period).min(self.until.unwrap_or(i64::MAX))
    }

    fn last_instant(&self, period: i64) -> i64 {
        self.end(period) - 1 + self.grid.shift()
    }

    fn schedule(&self, open: &mut OpenWindows) {
        open.closes_at = next_period(open).map_or(NONE_OPEN, |period| self.last_instant(period));
    }
}

impl WindowKind for Landmark {
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        let within = self.since.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX);
        let own =
            self.grid.windows_of(time).filter(|_| within.contains(&time.saturating_sub(self.grid.shift())));
        let Some((own, _)) = own else { return OUTSIDE };
        let own = own.max(self.grid.first());
        let period = own.max(first_open(&self.grid, open));
        if self.grid.start(period) >= within.end || self.last_instant(period) < open.closed_before {
            return late(self.last_instant(own));
        }
        let index = pane_for(open, period, period, time, store);
        open.panes.backdate(index, time);
        self.schedule(open);
        if period == own {
            Assignment::In(index)
        } else {
            Assignment::Missed { pane: Some(index), missed: Some(self.last_instant(own)) }
        }
    }

    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        let (period, time) = (next_period(open).unwrap_or_default(), open.closes_at);
        if open.panes[0].first < period {
            open.panes.join_next(0, store);
        }
        let bounds = Bounds::new(self.since.unwrap_or(open.panes[0].time), self.end(period), time);
        open.panes.report(1, usize::from(Some(bounds.end) == self.until), store)?;
        open.reported = period + 1;
        self.schedule(open);
        Ok(bounds)
    }

    fn next_step(&self, open: &OpenWindows, reports_empty: bool) -> Option<(i64, i64)> {
        let period = open.reported.max(self.grid.first());
        let has_rows = open.panes.get(0).is_some_and(|pane| pane.first < period);
        let is_within = self.until.is_none_or(|until| self.grid.start(period) < until);
        (is_within && (has_rows || reports_empty)).then(|| (period, self.last_instant(period)))
    }

    fn next_begun_before(&self, open: &OpenWindows, time: i64) -> Option<(i64, i64)> {
        let first = self.since.map_or(i64::MIN, |since| self.grid.first_reaching(since + self.grid.shift()));
        let period = first_open(&self.grid, open).max(self.grid.first()).max(first);
        let start = self.grid.start(period).max(self.since.unwrap_or(i64::MIN));
        (start < time.min(self.until.unwrap_or(i64::MAX))).then(|| (period, self.last_instant(period)))
    }
}

/// Session windows. A pane is a window, and its `first` and `last` are the times of its earliest and latest rows.
pub struct Session {
    pub gap: i64,
    /// 1 if a silence of exactly the gap does not yet end a window, and otherwise 0.
    pub shift: i64,
}

impl Session {
    /// Returns the last time at which a row would join the session of a row at `time`.
    fn reach(&self, time: i64) -> i64 {
        time.saturating_add(self.gap - 1 + self.shift).min(NONE_OPEN - 2)
    }

    fn schedule(&self, open: &mut OpenWindows) {
        open.closes_at = open.panes.get(0).map_or(NONE_OPEN, |pane| self.reach(pane.last));
    }
}

impl WindowKind for Session {
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        let index = open.panes.leading(|pane| self.reach(pane.last) < time);
        let touches = |open: &OpenWindows, index: usize| {
            open.panes.get(index).is_some_and(|pane| pane.first <= self.reach(time))
        };
        if time < open.reported || !touches(open, index) && self.reach(time) < open.closed_before {
            // The window that the row missed ended no earlier than the row itself.
            return late(time);
        }
        if !touches(open, index) {
            open.panes.insert(index, time, time, time, store);
        }
        open.panes.widen(index, time, time);
        if touches(open, index + 1) {
            open.panes.join_next(index, store);
        }
        self.schedule(open);
        Assignment::In(index)
    }

    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        let (pane, time) = (open.panes[0], open.closes_at);
        open.panes.report(1, 1, store)?;
        open.reported = time + 1;
        self.schedule(open);
        Ok(Bounds::new(pane.first, pane.last.saturating_add(self.gap), time))
    }
}
