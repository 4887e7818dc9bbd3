//! The time at which a source received something.

use contextor_model::time::{DAY, wall_clock};
use serde::{Deserialize, Serialize};

/// The time at which a chunk arrived, on two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    /// On the stream clock, which falls behind the wall clock while there is a backlog.
    pub now: i64,
    pub wall: i64,
}

impl Arrival {
    pub const EARLIEST: Arrival = Arrival { now: i64::MIN, wall: i64::MIN };

    /// Returns the present time. All the sources of a run start from one such arrival.
    pub fn of_run() -> Self {
        Arrival::at(wall_clock())
    }

    /// Returns an arrival with no backlog before it, so both clocks agree.
    pub fn at(time: i64) -> Self {
        Arrival { now: time, wall: time }
    }

    pub fn later(self, other: Arrival) -> Self {
        Arrival { now: self.now.max(other.now), wall: self.wall.max(other.wall) }
    }

    /// Returns the event time for a row that has none of its own.
    pub fn as_time(self) -> i64 {
        self.wall
    }

    /// Returns the latest event time that a row may have. A row from the far future would close all its key's windows.
    pub fn latest_allowed(self, max_ahead: Option<i64>) -> i64 {
        max_ahead.map_or(i64::MAX, |ahead| self.wall.saturating_add(ahead))
    }

    /// Returns a time that is further ahead than a wrong time zone could explain.
    pub fn far_future(self) -> i64 {
        self.wall.saturating_add(DAY)
    }
}
