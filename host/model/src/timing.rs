//! What the planner knows about the times of a stream's rows, and what a node does about their order.

use crate::time::DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Some of the stream's rows come from a live source.
    pub live: bool,
    /// All the stream's sources come to an end.
    pub ends: bool,
    /// Every row's time is its arrival, so the stream clock is every key's watermark.
    pub by_arrival: bool,
    /// The rows' times come from a field, and not from their arrival.
    pub has_event_time: bool,
    /// A node has given its rows other times, or has held them to the end, so the stream's clock says nothing of them.
    pub is_retimed: bool,
    /// Some rows come from a pipe, which is sorted only if it is fast.
    pub is_piped: bool,
    /// How long windows upstream may keep a healthy key silent.
    pub delay: i64,
    pub order: TimeOrder,
}

impl Timing {
    /// Whether timers follow the rows' own times, in place of the stream clock.
    pub fn has_row_clock(self) -> bool {
        self.is_retimed && !self.live
    }
}

/// From the best order to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeOrder {
    /// All rows are in order of time.
    Sorted,
    /// Each key's rows are in order of time.
    PerKey,
    /// Rows are as they came, and one may have a wrong clock.
    AsArrived,
    /// The topology itself has mixed them up. The stream ends, so a node can wait for all of them.
    Mixed,
}

/// What a node does with each key's rows before its plugin or its window gets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reordering {
    /// How long rows are held, to be put in order. [`crate::window::ALL_LATENESS`] holds them to the end.
    pub lateness: i64,
    /// A row that is older than the last one that went on goes to `.late`.
    pub is_strict: bool,
    /// A row that is dated far ahead of its key waits for its turn, unless the next row confirms it.
    pub holds_outliers: bool,
    /// The node reports while a key is quiet, and should wait for a device that sends its readings in batches.
    pub allows_for_batches: bool,
}

impl Reordering {
    /// Whether the node holds rows back, and so needs the stream clock to release them.
    pub fn holds_rows(self) -> bool {
        self.lateness > 0 || self.holds_outliers || self.allows_for_batches
    }
}

/// If a time jumps from the past into the future by more than this, a device clock is wrong.
pub const MAX_STEP_INTO_FUTURE: i64 = 32 * DAY;

/// Two times that are further apart than this belong to different recordings, or one of the clocks was wrong.
pub const MAX_GAP: i64 = 366 * DAY;
