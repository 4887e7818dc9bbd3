//! The rule of the stream clock, which timers, `idle` and expiry follow. They never read the wall clock.
//!
//! Rows that wait in a pipe or at a broker are not silence. So a live source's stream clock stands still while the
//! engine applies backpressure, is not running, or cannot reach the broker. It catches up with the wall clock only when
//! the backlog is gone. Meanwhile rows get their arrival from the wall clock, and silence is measured from the arrival.
//! So when the stream clock catches up, it passes only the deadlines of keys that really sent nothing.

use std::time::{Duration, Instant};

use arrow_buffer::ScalarBuffer;
use contextor_model::time::wall_clock;
use contextor_model::timing::{MAX_GAP, MAX_STEP_INTO_FUTURE};

use super::suspension;
use crate::data::{Arrival, Column, batch};

/// How often a quiet live source sends a tick, while a tick may matter.
const TICK: Duration = Duration::from_millis(50);

/// How often it ticks otherwise, in case the wall clock is set.
const MAX_IDLE_WAIT: Duration = Duration::from_secs(30);

/// A source has no backlog once it has made the engine wait this much longer than the engine made it wait.
const CATCH_UP: Duration = Duration::from_millis(250);

/// After an outage or a restart, that wait is as long as the outage, within these bounds. A broker must first find the
/// messages that it has kept, and devices must find the broker.
const CATCH_UP_AFTER_OUTAGE: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(60));

/// The longest that one source's outage may hold up the live sources that it is merged with.
const MAX_HOLD: Duration = Duration::from_secs(60);

/// A tick would have ended a wait this long, so the process itself was suspended.
const PAUSE: Duration = Duration::from_millis(200);

/// The clock of an ingest task. It gives each delivery its arrival, which no replay changes.
pub struct IngestClock {
    last: Arrival,
    behind: Duration,
    /// How much quiet time the clock still needs to catch up, out of `catch_up_needed`.
    catch_up_left: Duration,
    catch_up_needed: Duration,
    /// How long the broker has been unreachable. None until the broker could have a backlog for this source.
    outage: Option<Duration>,
    /// Another tick could change nothing, unless a deadline is due.
    is_idle: bool,
}

/// One wait of an ingest task for its connector.
pub struct Wait {
    /// The time until the next tick.
    pub length: Duration,
    since: Instant,
    is_connected: bool,
    /// For an idle wait, which has no ticks: how long the process had been suspended before the wait.
    suspended: Option<Duration>,
}

impl Wait {
    pub fn is_idle_wait(&self) -> bool {
        self.suspended.is_some()
    }
}

impl IngestClock {
    /// `saved` is the last arrival of an earlier run.
    pub fn new(run_started: Arrival, saved: Option<Arrival>) -> Self {
        let last = saved.unwrap_or(run_started);
        let behind = Duration::from_nanos(run_started.wall.saturating_sub(last.now).max(0).cast_unsigned());
        let catch_up = if saved.is_some() { catch_up_after(behind) } else { CATCH_UP };
        IngestClock {
            last,
            behind,
            catch_up_left: catch_up,
            catch_up_needed: catch_up,
            outage: saved.map(|_| Duration::ZERO),
            is_idle: false,
        }
    }

    /// If `awaits`, the time before the first connection counts as an outage too.
    pub fn awaiting_connection(self, awaits: bool) -> Self {
        IngestClock { outage: self.outage.or(awaits.then_some(Duration::ZERO)), ..self }
    }

    /// Returns the arrival for a delivery that comes now. Neither of its times goes back, even if the wall clock does.
    pub fn arrival(&mut self) -> Arrival {
        let wall = wall_clock().max(self.last.wall);
        let behind = i64::try_from(self.behind.as_nanos()).unwrap_or(i64::MAX);
        self.last = Arrival { now: wall.saturating_sub(behind).max(self.last.now), wall };
        self.last
    }

    pub fn was_held_up(&mut self, since: Instant) {
        let held = since.elapsed();
        (self.behind, self.catch_up_left) =
            (self.behind + held, self.catch_up_needed.min(self.catch_up_left + held));
    }

    /// Begins a wait. `deadline` is the earliest deadline of any task.
    pub fn wait(&self, is_connected: bool, deadline: i64) -> Wait {
        let left = Duration::from_nanos(deadline.saturating_sub(wall_clock()).max(0).cast_unsigned());
        let is_idle_wait = self.is_idle && left > TICK;
        let length = if is_idle_wait { left.min(MAX_IDLE_WAIT) } else { TICK };
        Wait { length, since: Instant::now(), is_connected, suspended: is_idle_wait.then(suspension::so_far) }
    }

    /// Ends a wait. `was_quiet`: it ran its full length. `is_merged`: other live sources wait for this clock.
    pub fn has_waited(&mut self, wait: Wait, was_quiet: bool, is_merged: bool) {
        let (waited, is_connected) = (wait.since.elapsed(), wait.is_connected);
        let was_suspended = match wait.suspended {
            Some(before) => suspension::so_far() - before,
            None if waited > PAUSE => waited,
            None => Duration::ZERO,
        };
        let max_hold = if is_merged { MAX_HOLD } else { Duration::MAX };
        self.outage =
            if is_connected { Some(Duration::ZERO) } else { self.outage.map(|outage| outage + waited) };
        let is_held = !is_connected && self.outage.is_some_and(|outage| outage < max_hold);
        if is_held {
            self.behind += waited;
            (self.catch_up_left, self.catch_up_needed) =
                (catch_up_after(self.behind), catch_up_after(self.behind));
        } else if !was_suspended.is_zero() {
            (self.behind, self.catch_up_left) = (self.behind + was_suspended, self.catch_up_needed);
        } else {
            self.catch_up_left = self.catch_up_left.saturating_sub(waited);
            if self.catch_up_left.is_zero() {
                (self.behind, self.catch_up_needed) = (Duration::ZERO, CATCH_UP);
            }
        }
        self.is_idle = was_quiet && (self.behind.is_zero() || is_held && !is_merged);
    }
}

fn catch_up_after(outage: Duration) -> Duration {
    outage.clamp(CATCH_UP_AFTER_OUTAGE.0, CATCH_UP_AFTER_OUTAGE.1)
}

/// The clock of a decode task. It gives each row its time on the stream clock.
pub struct StreamClock {
    last: Arrival,
    mode: ClockMode,
}

#[derive(PartialEq)]
enum ClockMode {
    /// A bounded source's clock is the latest event time so far.
    EventTime,
    /// A bounded source has no event times, so all its rows arrive when it first starts.
    Still,
    Arrivals,
}

impl StreamClock {
    pub fn new(live: bool, has_event_time: bool, run_started: Arrival, saved: Option<Arrival>) -> Self {
        let (first, mode) = match (live, has_event_time) {
            (true, _) => (run_started, ClockMode::Arrivals),
            (false, true) => (Arrival { now: i64::MIN, ..run_started }, ClockMode::EventTime),
            (false, false) => (run_started, ClockMode::Still),
        };
        StreamClock { last: saved.unwrap_or(first), mode }
    }

    pub fn now(&self) -> i64 {
        self.last.now
    }

    pub fn saved(&self) -> Arrival {
        self.last
    }

    /// Advances to the arrival of a chunk or a tick. Returns the rows' arrival if the source is live.
    pub fn reach(&mut self, arrival: Arrival) -> Option<i64> {
        (self.mode == ClockMode::Arrivals).then(|| {
            self.last = self.last.later(arrival);
            self.last.wall
        })
    }

    /// Returns the stream clock at each row of a history, and the rows' arrival. The clock follows event time, but
    /// stays before `began`. The rows arrive together, like a backlog, so no key counts as silent before live rows can
    /// come.
    pub fn replay(&mut self, times: &[i64], began: i64, arrival: Arrival) -> (Vec<i64>, i64) {
        self.last.wall = self.last.wall.max(arrival.wall);
        let read = |time: &i64| {
            self.last.now = self.last.now.max((*time).min(began - 1));
            self.last.now
        };
        (times.iter().map(read).collect(), self.last.wall)
    }

    pub fn end_backfill(&mut self, began: i64) {
        self.last = self.last.later(Arrival::at(began));
    }

    /// Catches up with the wall clock, since no backlog is left at the end of the input.
    pub fn end(&mut self, arrival: Arrival) {
        self.reach(Arrival { now: arrival.wall, ..arrival });
    }

    /// Returns the stream clock at each row, and the indices of the rows that do not move the clock. Those rows are
    /// dated in the future, and so far past the others that they would fire every key's timers.
    pub fn read(
        &mut self,
        rows: usize,
        event_times: Option<&ScalarBuffer<i64>>,
        arrival: Arrival,
    ) -> (Column, Vec<usize>) {
        let (mut now, mut passed_over) = (self.last.now, Vec::new());
        let (ClockMode::EventTime, Some(times)) = (&self.mode, event_times) else {
            return (Column::constant_time(now, rows), passed_over);
        };
        if now == i64::MIN {
            now = times.iter().take(2).copied().min().unwrap_or(now);
        }
        let future = arrival.far_future();
        // While rows are in order, the clock is their event time.
        if let (Some(first), Some(last)) = (times.first(), times.last())
            && now <= *first
            && *last <= future
            && times.is_sorted()
        {
            self.last.now = *last;
            return (batch::times(times.clone()).into(), passed_over);
        }
        let stream_times = times.iter().enumerate().map(|(row, time)| {
            let max_step = if now > future { MAX_GAP } else { MAX_STEP_INTO_FUTURE };
            match *time > future && time.saturating_sub(now) > max_step {
                true => passed_over.push(row),
                false => now = now.max(*time),
            }
            now
        });
        let stream_times = batch::times(stream_times.collect::<Vec<_>>());
        self.last.now = now;
        (stream_times.into(), passed_over)
    }
}
