//! The time at which a source received something.

use contextor_model::time::{DAY, wall_clock};
use serde::{Deserialize, Serialize};

/// When a chunk came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// On the stream's clock.
    pub now: i64,
    pub wall: i64,
}

impl Arrival {
    pub const EARLIEST: Arrival = Arrival { now: i64::MIN, wall: i64::MIN };

    /// For all the sources of one run.
    pub fn of_run() -> Self {
        Arrival::at(wall_clock())
    }

    /// With no backlog before it.
    pub fn at(time: i64) -> Self {
        Arrival { now: time, wall: time }
    }

    pub fn later(self, other: Arrival) -> Self {
        Arrival { now: self.now.max(other.now), wall: self.wall.max(other.wall) }
    }

    /// For a row that has no time of its own.
    pub fn as_time(self) -> i64 {
        self.wall
    }

    /// The latest event time that a row may have. One from the far future would close all its key's windows.
    pub fn latest_allowed(self, max_ahead: Option<i64>) -> i64 {
        max_ahead.map_or(i64::MAX, |ahead| self.wall.saturating_add(ahead))
    }

    /// Past what a wrong time zone could explain.
    pub fn far_future(self) -> i64 {
        self.wall.saturating_add(DAY)
    }
}
