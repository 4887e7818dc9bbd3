//! The stream's clock, which timers, `idle` and expiry follow. This is the only place that reads the wall.

use std::time::{Duration, Instant};

use contextor_model::time::{format_duration, timestamp, wall_clock};

/// How often a quiet live source says what time it is.
pub const TICK: Duration = Duration::from_millis(50);

/// A source that has made the engine wait this long has no backlog.
const CAUGHT_UP: Duration = Duration::from_millis(1);

pub struct Clock {
    now: i64,
    pace: Pace,
}

enum Pace {
    /// A bounded source's clock is the latest event time so far.
    EventTime,
    /// Without event times, all its rows arrive when the run starts.
    Still,
    /// A live source's is the wall's, less the time for which the engine did not listen: rows that wait in a
    /// pipe are not silence.
    Wall { behind: Duration },
}

/// When a chunk came.
#[derive(Clone, Copy)]
pub struct Arrival {
    now: i64,
    wall: i64,
}

impl Clock {
    pub fn new(live: bool, has_event_time: bool, run_started: i64) -> Self {
        match (live, has_event_time) {
            (true, _) => Clock { now: run_started, pace: Pace::Wall { behind: Duration::ZERO } },
            (false, true) => Clock { now: i64::MIN, pace: Pace::EventTime },
            (false, false) => Clock { now: run_started, pace: Pace::Still },
        }
    }

    /// For all the sources of one run.
    pub fn run_starts() -> i64 {
        wall_clock()
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn arrival(&self) -> Arrival {
        let wall = wall_clock();
        match self.pace {
            Pace::Wall { behind } => Arrival { now: wall.saturating_sub(behind.as_nanos() as i64), wall },
            _ => Arrival { now: self.now, wall },
        }
    }

    /// Never goes back, even if the wall does.
    pub fn reach(&mut self, arrival: Arrival) {
        self.now = self.now.max(arrival.now);
    }

    /// The clock at each of some rows, given their event times if they have any.
    pub fn read(&mut self, rows: usize, event_times: Option<&[i64]>) -> Vec<i64> {
        let (Pace::EventTime, Some(times)) = (&self.pace, event_times) else { return vec![self.now; rows] };
        let mut now = self.now;
        let nows = times.iter().map(|time| {
            now = now.max(*time);
            now
        });
        let nows = nows.collect();
        self.now = now;
        nows
    }

    pub fn was_held_up(&mut self, since: Instant) {
        if let Pace::Wall { behind } = &mut self.pace {
            *behind += since.elapsed();
        }
    }

    /// The engine has listened since then, and heard nothing until now.
    pub fn has_listened(&mut self, since: Instant) {
        match (&mut self.pace, since.elapsed()) {
            // A tick would have ended so long a wait, so the process itself stood still.
            (Pace::Wall { behind }, waited) if waited > 4 * TICK => *behind += waited - TICK,
            (Pace::Wall { behind }, waited) if waited >= CAUGHT_UP => *behind = Duration::ZERO,
            _ => {}
        }
    }
}

impl Arrival {
    /// The latest event time that a row may have. One from the far future would close all its key's windows.
    pub fn latest_allowed(self, max_ahead: Option<i64>) -> i64 {
        max_ahead.map_or(i64::MAX, |ahead| self.wall.saturating_add(ahead))
    }
}

pub fn too_far_ahead(time: i64, max_ahead: i64) -> String {
    format!(
        "bad time: {} is more than `max_ahead`, {}, past its arrival",
        timestamp(time),
        format_duration(max_ahead)
    )
}
