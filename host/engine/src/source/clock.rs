//! The stream's clock, which timers, `idle` and expiry follow. This is the only place that reads the wall.
//!
//! Rows that wait in a pipe are not silence. So a live source's clock stands still while the engine does not
//! listen, and catches up with the wall only when the backlog is worked off. Meanwhile rows get their arrival
//! from the wall, and silence is measured from that: when the clock catches up, it passes only the deadlines
//! of keys that really sent nothing.

use std::time::{Duration, Instant};

use contextor_model::time::{DAY, format_duration, timestamp, wall_clock};

/// How often a quiet live source says what time it is.
pub const TICK: Duration = Duration::from_millis(50);

/// A source that has made the engine wait this much longer than the engine made it wait has no backlog.
const CALM: Duration = Duration::from_millis(250);

/// A tick would have ended so long a wait, so the process itself stood still.
const PAUSE: Duration = Duration::from_millis(200);

pub struct Clock {
    now: i64,
    pace: Pace,
}

enum Pace {
    /// A bounded source's clock is the latest event time so far.
    EventTime,
    /// Without event times, all its rows arrive when the run starts.
    Still,
    Wall {
        behind: Duration,
        calm: Duration,
        last_arrival: i64,
    },
}

/// When a chunk came.
#[derive(Clone, Copy)]
pub struct Arrival {
    now: i64,
    wall: i64,
}

impl Clock {
    pub fn new(live: bool, has_event_time: bool, run_started: i64) -> Self {
        let wall = Pace::Wall { behind: Duration::ZERO, calm: Duration::ZERO, last_arrival: run_started };
        match (live, has_event_time) {
            (true, _) => Clock { now: run_started, pace: wall },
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
            Pace::Wall { behind, .. } => Arrival { now: wall.saturating_sub(behind.as_nanos() as i64), wall },
            _ => Arrival { now: self.now, wall },
        }
    }

    /// Moves on to a chunk. Returns its rows' arrival if the source is live. Neither goes back, even if the
    /// wall does.
    pub fn reach(&mut self, arrival: Arrival) -> Option<i64> {
        self.now = self.now.max(arrival.now);
        let Pace::Wall { last_arrival, .. } = &mut self.pace else { return None };
        *last_arrival = arrival.wall.max(*last_arrival);
        Some(*last_arrival)
    }

    /// At the end no backlog is left.
    pub fn end(&mut self) {
        self.now = self.reach(self.arrival()).unwrap_or(self.now);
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
        if let Pace::Wall { behind, calm, .. } = &mut self.pace {
            let held = since.elapsed();
            (*behind, *calm) = (*behind + held, calm.saturating_sub(held));
        }
    }

    /// `for_input`: it was the source that the engine waited for.
    pub fn has_waited(&mut self, since: Instant, for_input: bool) {
        let waited = since.elapsed();
        match &mut self.pace {
            Pace::Wall { behind, calm, .. } if waited > PAUSE => {
                (*behind, *calm) = (*behind + waited, Duration::ZERO)
            }
            Pace::Wall { behind, calm, .. } if for_input => {
                *calm = CALM.min(*calm + waited);
                if *calm == CALM {
                    *behind = Duration::ZERO;
                }
            }
            _ => {}
        }
    }
}

impl Arrival {
    /// The latest event time that a row may have. One from the far future would close all its key's windows.
    pub fn latest_allowed(self, max_ahead: Option<i64>) -> i64 {
        max_ahead.map_or(i64::MAX, |ahead| self.wall.saturating_add(ahead))
    }

    /// Past what a wrong time zone could explain.
    pub fn is_far_before(self, time: i64) -> bool {
        time > self.wall.saturating_add(DAY)
    }
}

pub fn too_far_ahead(time: i64, max_ahead: i64) -> String {
    format!(
        "bad time: {} is more than `max_ahead`, {}, past its arrival",
        timestamp(time),
        format_duration(max_ahead)
    )
}
