//! Assigns rows to panes. Each kind of window says which pane a row goes into, and which panes make the next window.

mod by_rows;
mod by_time;
mod grid;

use std::ops::Range;

use contextor_model::timing::MAX_GAP;
use contextor_model::window::{ALL_LATENESS, Window, WindowAssigner};
use serde::{Deserialize, Serialize};

use self::by_rows::{Count, TimeByRows};
use self::by_time::{CountByTime, Landmark, Session, Time, pane_for};
use self::grid::Grid;
use super::CLOSE_ALL;
use super::panes::Panes;
use super::store::PaneStore;
use crate::error::Result;

/// Values of [`OpenWindows::closes_at`] that are not times: a count window is full, is unfinished, or none is open.
const FULL: i64 = i64::MIN;
const UNFINISHED: i64 = i64::MAX - 1;
const NONE_OPEN: i64 = i64::MAX;

/// One key's open windows. This type is part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenWindows {
    pub panes: Panes,
    /// The last instant of the next window to close.
    pub closes_at: i64,
    /// Every window whose last instant is before this has closed, whether or not it had rows.
    pub closed_before: i64,
    /// The windows with lower numbers have been reported. For session windows this is a time.
    reported: i64,
    /// The times that belong in the newest pane. This cache spares most rows all arithmetic.
    newest_pane: Range<i64>,
    /// For windows that close after a number of rows: the rows so far.
    pub rows: i64,
    /// For such windows, and for windows that carry values on: the latest event time.
    pub latest: i64,
    /// Set while windows close at the end of the input or before a long gap. Values are carried only up to this time.
    #[serde(skip)]
    pub known_until: Option<i64>,
}

impl Default for OpenWindows {
    fn default() -> Self {
        OpenWindows {
            panes: Panes::default(),
            closes_at: NONE_OPEN,
            closed_before: i64::MIN,
            reported: i64::MIN,
            newest_pane: 0..0,
            rows: 0,
            latest: i64::MIN,
            known_until: None,
        }
    }
}

impl OpenWindows {
    pub fn discard(mut self, store: &mut PaneStore) {
        self.panes.drop_front(self.panes.len(), store);
    }
}

pub enum Assignment {
    In(usize),
    Missed {
        /// The row's pane, if some of its windows are still open.
        pane: Option<usize>,
        /// The last instant of the first window that the row came too late for. None if the row belongs to no window.
        missed: Option<i64>,
    },
}

const OUTSIDE: Assignment = Assignment::Missed { pane: None, missed: None };

pub struct Bounds {
    pub start: i64,
    pub end: i64,
    /// The window's last instant, which is the time of its results.
    pub time: i64,
    /// The window's end or, if it carries values on and the input ends within it, that earlier time.
    pub known_end: i64,
}

impl Bounds {
    fn new(start: i64, end: i64, time: i64) -> Self {
        Bounds { start, end, time, known_end: end }
    }

    /// The bounds for a row that is in no window, but whose values are carried on. Its `known_end` tells the plugin so.
    pub fn of_carried_row(time: i64) -> Self {
        Bounds { start: time, end: time, time, known_end: i64::MIN }
    }
}

trait WindowKind: Send {
    /// Finds the pane for a row, creates it if need be, and updates `closes_at`.
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment;

    /// Reports the window that closes at `closes_at`, and advances `closes_at`.
    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds>;

    /// Returns the window that a punctual node reports next even if no row comes, and its last instant.
    fn next_step(&self, _open: &OpenWindows, _reports_empty: bool) -> Option<(i64, i64)> {
        None
    }

    /// Returns the first window that has not closed, and its last instant, if it begins before `time`.
    fn next_begun_before(&self, _open: &OpenWindows, _time: i64) -> Option<(i64, i64)> {
        None
    }
}

pub struct PaneAssigner {
    kind: Box<dyn WindowKind>,
    sorts_by_time: bool,
    is_closed_by_time: bool,
    /// If the node is punctual: the last instant of its first window.
    first_step: Option<i64>,
    /// Whether windows without rows are reported. With a key they are not, or they would never end for a lost device.
    reports_empty: bool,
    /// Nothing closes before the end of the input, which then closes every window up to `until`.
    finishes_steps: bool,
    /// If the plugin carries values on: how long a value stands.
    max_gap: Option<i64>,
}

impl PaneAssigner {
    pub fn new(
        Window { assigner, lateness, punctual, carry, .. }: &Window,
        has_key: bool,
        input_ends: bool,
    ) -> Self {
        let kind: Box<dyn WindowKind> = match *assigner {
            WindowAssigner::Time { size, slide, until, ref alignment } => {
                Box::new(Time::new(Grid::new(size, slide, alignment), until))
            }
            WindowAssigner::Count { count, slide } => Box::new(Count { count, slide }),
            WindowAssigner::TimeByRows { size, slide } => Box::new(TimeByRows { size, slide }),
            WindowAssigner::CountByTime { count, slide, ref alignment } => {
                Box::new(CountByTime { count, grid: Grid::new(slide, slide, alignment) })
            }
            WindowAssigner::Session { gap, closed_right } => {
                Box::new(Session { gap, shift: closed_right.into() })
            }
            WindowAssigner::Landmark { since, until, every, ref alignment } => {
                Box::new(Landmark { since, until, grid: Grid::new(every, every, alignment) })
            }
        };
        let is_closed_by_time =
            !matches!(assigner, WindowAssigner::Count { .. } | WindowAssigner::TimeByRows { .. });
        let first_step = punctual.then(|| kind.next_step(&OpenWindows::default(), true)).flatten();
        PaneAssigner {
            kind,
            sorts_by_time: !matches!(assigner, WindowAssigner::Count { .. }),
            is_closed_by_time,
            first_step: first_step.map(|(_, last_instant)| last_instant),
            reports_empty: !has_key,
            finishes_steps: input_ends
                && *lateness == ALL_LATENESS
                && matches!(
                    assigner,
                    WindowAssigner::Time { until: Some(_), .. }
                        | WindowAssigner::Landmark { until: Some(_), .. }
                ),
            max_gap: carry.map(|carry| carry.max_gap.unwrap_or(MAX_GAP)),
        }
    }

    /// Returns the last instant of the next window to report, even if no row has opened that window.
    #[inline(always)]
    pub fn next_end(&self, open: &OpenWindows) -> i64 {
        let step = self.first_step.and_then(|_| self.kind.next_step(open, self.reports_empty));
        let steps = step.into_iter().chain(self.next_carried(open));
        steps.fold(open.closes_at, |end, (_, last_instant)| end.min(last_instant))
    }

    /// Returns the next window in which the key's last value still stands, and its last instant.
    #[inline]
    fn next_carried(&self, open: &OpenWindows) -> Option<(i64, i64)> {
        let max_gap = self.max_gap.filter(|_| open.latest != i64::MIN)?;
        let until = open.latest.saturating_add(max_gap).min(open.known_until.unwrap_or(i64::MAX));
        self.kind.next_begun_before(open, until)
    }

    /// Whether a punctual node reports the step with this last instant although no row is in it.
    fn reports_step(&self, open: &OpenWindows, last_instant: i64, watermark: i64) -> bool {
        // One row from 1970 must not be followed by decades of empty windows.
        let is_in_break =
            open.closes_at != NONE_OPEN && open.closes_at.saturating_sub(last_instant) > MAX_GAP;
        let is_due = match watermark {
            CLOSE_ALL => self.first_step == Some(last_instant) || self.finishes_steps && !is_in_break,
            _ => last_instant < watermark,
        };
        is_due && last_instant < open.closes_at
    }

    /// Returns whether `watermark` closes a window. If need be, it first opens a punctual node's next window, or the
    /// next window that a value is carried into.
    #[inline(always)]
    pub fn has_due(&self, open: &mut OpenWindows, watermark: i64, store: &mut PaneStore) -> bool {
        if self.first_step.is_some()
            && let Some((window, last_instant)) = self.kind.next_step(open, self.reports_empty)
            && self.reports_step(open, last_instant, watermark)
        {
            pane_for(open, window, window, last_instant, store);
            open.closes_at = last_instant;
        }
        if let Some((window, last_instant)) = self.next_carried(open)
            && last_instant < open.closes_at.min(watermark)
        {
            pane_for(open, window, window, last_instant, store);
            open.closes_at = last_instant;
        }
        open.closes_at < watermark
    }

    pub fn sorts_by_time(&self) -> bool {
        self.sorts_by_time
    }

    pub fn is_closed_by_time(&self) -> bool {
        self.is_closed_by_time
    }

    #[inline(always)]
    pub fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        if open.newest_pane.contains(&time) {
            return Assignment::In(open.panes.len() - 1);
        }
        self.kind.assign(open, time, store)
    }

    pub fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        let mut bounds = self.kind.close(open, store)?;
        bounds.known_end =
            open.known_until.map_or(bounds.end, |until| until.max(bounds.start).min(bounds.end));
        if bounds.time >= open.newest_pane.start {
            open.newest_pane = 0..0;
        }
        Ok(bounds)
    }
}
