//! Windows that close after a number of rows.

use super::{Assignment, Bounds, FULL, NONE_OPEN, OUTSIDE, OpenWindows, UNFINISHED, WindowKind};
use crate::error::Result;
use crate::window::store::PaneStore;

fn count_row(open: &mut OpenWindows, slide: i64) {
    open.rows += 1;
    open.closes_at = if open.rows % slide == 0 { FULL } else { UNFINISHED };
}

/// Returns the number of the window that closes. A window that closes unfinished counts as if it had filled.
fn complete_slide(open: &mut OpenWindows, slide: i64) -> i64 {
    let window = (open.rows + slide - 1) / slide;
    (open.rows, open.closes_at) = (window * slide, NONE_OPEN);
    window
}

/// Window `n` ends after row `n * slide`. A pane is in the windows from its `first` to its `last`.
pub struct Count {
    /// None: all rows so far.
    pub count: Option<i64>,
    pub slide: i64,
}

impl WindowKind for Count {
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        let (first, last) = match self.count {
            Some(count) => (open.rows / self.slide + 1, (open.rows + count) / self.slide),
            None => (0, i64::MAX),
        };
        if last < first {
            open.rows += 1;
            return OUTSIDE;
        }
        count_row(open, self.slide);
        open.latest = time;
        let count = open.panes.len();
        if count
            .checked_sub(1)
            .is_none_or(|newest| (open.panes[newest].first, open.panes[newest].last) != (first, last))
        {
            open.panes.insert(count, first, last, time, store);
        }
        Assignment::In(open.panes.len() - 1)
    }

    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        let (window, start) = (complete_slide(open, self.slide), open.panes[0].time);
        open.panes.report(open.panes.len(), open.panes.few_leading(|pane| pane.last <= window), store)?;
        Ok(Bounds::new(start, open.latest, open.latest))
    }
}

/// The window is `(latest - size, latest]`. A pane holds the rows of one instant.
pub struct TimeByRows {
    pub size: i64,
    pub slide: i64,
}

impl WindowKind for TimeByRows {
    fn assign(&self, open: &mut OpenWindows, time: i64, store: &mut PaneStore) -> Assignment {
        if time.saturating_add(self.size) <= open.latest {
            // No `lateness` would help.
            return Assignment::Missed { pane: None, missed: Some(i64::MAX) };
        }
        count_row(open, self.slide);
        open.latest = open.latest.max(time);
        open.panes.drop_front(
            open.panes.few_leading(|pane| open.latest.saturating_sub(pane.time) >= self.size),
            store,
        );
        let index = open.panes.leading(|pane| pane.time < time);
        if open.panes.get(index).is_none_or(|pane| pane.time != time) {
            open.panes.insert(index, time, time, time, store);
        }
        Assignment::In(index)
    }

    fn close(&self, open: &mut OpenWindows, store: &mut PaneStore) -> Result<Bounds> {
        complete_slide(open, self.slide);
        open.panes.report(open.panes.len(), 0, store)?;
        Ok(Bounds::new(open.latest.saturating_sub(self.size), open.latest, open.latest))
    }
}
