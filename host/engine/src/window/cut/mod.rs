//! The kinds of window. Each says which pane a row goes into, and which panes make the next window.

mod by_rows;
mod by_time;
mod grid;

use std::ops::Range;

use contextor_model::window::Cut;
use serde::{Deserialize, Serialize};

use self::by_rows::{Count, TimeByRows};
use self::by_time::{CountByTime, Gap, Landmark, Time};
use self::grid::Grid;
use super::panes::Panes;
use super::store::Store;
use crate::error::Flow;

/// Values of [`OpenWindows::closes_at`] for windows that no time closes.
const FULL: i64 = i64::MIN;
const UNFINISHED: i64 = i64::MAX - 1;
const NONE_OPEN: i64 = i64::MAX;

/// One key's windows.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenWindows {
    pub panes: Panes,
    /// The last instant of the next window to close.
    pub closes_at: i64,
    /// Every window whose last instant is before this has closed, whether or not it had rows.
    pub sealed: i64,
    /// The windows before this one have been reported; for gap windows, the times.
    reported: i64,
    /// Times that belong in the newest pane, which spares most rows all arithmetic.
    newest_pane: Range<i64>,
    /// For windows that rows close: how many have come, and the latest time.
    rows: i64,
    latest: i64,
}

impl Default for OpenWindows {
    fn default() -> Self {
        OpenWindows {
            panes: Panes::default(),
            closes_at: NONE_OPEN,
            sealed: i64::MIN,
            reported: i64::MIN,
            newest_pane: 0..0,
            rows: 0,
            latest: i64::MIN,
        }
    }
}

impl OpenWindows {
    pub fn discard(mut self, store: &mut Store) {
        self.panes.drop_front(self.panes.len(), store);
    }
}

pub enum Placement {
    In(usize),
    Stray {
        /// If some of its windows are still open.
        pane: Option<usize>,
        /// The last instant of the first window that it came too late for. None: it belongs to no window.
        missed: Option<i64>,
    },
}

const OUTSIDE: Placement = Placement::Stray { pane: None, missed: None };

pub struct Bounds {
    pub start: i64,
    pub end: i64,
    /// Its last instant, and so the time of its results.
    pub time: i64,
}

trait Kind: Send {
    /// Makes the pane if need be, and keeps `closes_at` right.
    fn place(&self, open: &mut OpenWindows, time: i64, store: &mut Store) -> Placement;

    /// Reports the window that `closes_at` stands for, and moves that on.
    fn close(&self, open: &mut OpenWindows, store: &mut Store) -> Flow<Bounds>;
}

pub struct Cutter {
    kind: Box<dyn Kind>,
    sorts_by_time: bool,
    is_closed_by_time: bool,
}

impl Cutter {
    pub fn new(cut: &Cut) -> Self {
        let kind: Box<dyn Kind> = match *cut {
            Cut::Time { size, slide, ref ruler } => Box::new(Time { grid: Grid::new(size, slide, ruler) }),
            Cut::Count { count, slide } => Box::new(Count { count, slide }),
            Cut::TimeByRows { size, slide } => Box::new(TimeByRows { size, slide }),
            Cut::CountByTime { count, slide, ref ruler } => {
                Box::new(CountByTime { count, grid: Grid::new(slide, slide, ruler) })
            }
            Cut::Gap { gap, closed_right } => Box::new(Gap { gap, shift: closed_right.into() }),
            Cut::Landmark { since, until, every, ref ruler } => {
                Box::new(Landmark { since, until, grid: Grid::new(every, every, ruler) })
            }
        };
        let is_closed_by_time = !matches!(cut, Cut::Count { .. } | Cut::TimeByRows { .. });
        Cutter { kind, sorts_by_time: !matches!(cut, Cut::Count { .. }), is_closed_by_time }
    }

    pub fn sorts_by_time(&self) -> bool {
        self.sorts_by_time
    }

    pub fn is_closed_by_time(&self) -> bool {
        self.is_closed_by_time
    }

    #[inline]
    pub fn place(&self, open: &mut OpenWindows, time: i64, store: &mut Store) -> Placement {
        if open.newest_pane.contains(&time) {
            return Placement::In(open.panes.len() - 1);
        }
        self.kind.place(open, time, store)
    }

    pub fn close(&self, open: &mut OpenWindows, store: &mut Store) -> Flow<Bounds> {
        let bounds = self.kind.close(open, store)?;
        if bounds.time >= open.newest_pane.start {
            open.newest_pane = 0..0;
        }
        Ok(bounds)
    }
}
