//! The stream's clock, which timers, `idle` and expiry follow. This is the only place that reads the wall.
//!
//! Rows that wait in a pipe or at a broker are not silence. So a live source's clock stands still while the
//! engine does not listen, is not running or cannot reach the broker, and catches up with the wall only when the
//! backlog is worked off. Meanwhile rows get their arrival from the wall, and silence is measured from that: when
//! the clock catches up, it passes only the deadlines of keys that really sent nothing.

use std::time::{Duration, Instant};

use contextor_model::time::wall_clock;
use contextor_model::timing::{LONGEST_GAP, LONGEST_STEP_INTO_FUTURE};

use super::suspension;
use crate::data::arrival::Arrival;

/// How often a quiet live source says what time it is, while that may matter.
const TICK: Duration = Duration::from_millis(50);

/// And while it does not. The wall may be set meanwhile.
const LONGEST_DOZE: Duration = Duration::from_secs(30);

/// A source that has made the engine wait this much longer than the engine made it wait has no backlog.
const CALM: Duration = Duration::from_millis(250);

/// The same after an outage or a restart: as long as that was, within these bounds. A broker must first find
/// what it has kept, and devices must find the broker.
const CALM_AFTER_OUTAGE: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(60));

/// For so long, one source's outage may hold up the live sources that it is merged with.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

/// A tick would have ended so long a wait, so the process itself stood still.
const PAUSE: Duration = Duration::from_millis(200);

/// Stamps what a source delivers, once.
pub struct ListeningClock {
    last: Arrival,
    behind: Duration,
    /// How much calm it still takes to catch up, and how much it takes from the start.
    calm_left: Duration,
    calm_needed: Duration,
    /// How long the broker has been out of reach. None until it could have a backlog for us.
    outage: Option<Duration>,
    /// Nothing but a deadline could change with another tick.
    is_at_rest: bool,
}

/// A listener's wait for its connector.
pub struct Wait {
    /// Until the next tick.
    pub length: Duration,
    since: Instant,
    is_connected: bool,
    /// If it dozes: how long the process had stood still before.
    standstill: Option<Duration>,
}

impl Wait {
    pub fn is_doze(&self) -> bool {
        self.standstill.is_some()
    }
}

impl ListeningClock {
    /// `saved` is from an earlier run.
    pub fn new(run_started: Arrival, saved: Option<Arrival>) -> Self {
        let last = saved.unwrap_or(run_started);
        let behind = Duration::from_nanos(run_started.wall.saturating_sub(last.now).max(0).cast_unsigned());
        let calm = if saved.is_some() { calm_after(behind) } else { CALM };
        ListeningClock {
            last,
            behind,
            calm_left: calm,
            calm_needed: calm,
            outage: saved.map(|_| Duration::ZERO),
            is_at_rest: false,
        }
    }

    /// Then even the first connection counts as an outage until it is made.
    pub fn awaiting_connection(self, awaits: bool) -> Self {
        ListeningClock { outage: self.outage.or(awaits.then_some(Duration::ZERO)), ..self }
    }

    /// Neither half goes back, even if the wall does.
    pub fn arrival(&mut self) -> Arrival {
        let wall = wall_clock().max(self.last.wall);
        let behind = i64::try_from(self.behind.as_nanos()).unwrap_or(i64::MAX);
        self.last = Arrival { now: wall.saturating_sub(behind).max(self.last.now), wall };
        self.last
    }

    pub fn was_held_up(&mut self, since: Instant) {
        let held = since.elapsed();
        (self.behind, self.calm_left) = (self.behind + held, self.calm_needed.min(self.calm_left + held));
    }

    /// `deadline` is the earliest that any task has.
    pub fn wait(&self, is_connected: bool, deadline: i64) -> Wait {
        let left = Duration::from_nanos(deadline.saturating_sub(wall_clock()).max(0).cast_unsigned());
        let dozes = self.is_at_rest && left > TICK;
        let length = if dozes { left.min(LONGEST_DOZE) } else { TICK };
        Wait { length, since: Instant::now(), is_connected, standstill: dozes.then(suspension::so_far) }
    }

    /// `was_quiet`: nothing ended the wait early. `is_merged`: other live sources wait for this clock.
    pub fn has_waited(&mut self, wait: Wait, was_quiet: bool, is_merged: bool) {
        let (waited, is_connected) = (wait.since.elapsed(), wait.is_connected);
        let stood_still = match wait.standstill {
            Some(before) => suspension::so_far() - before,
            None if waited > PAUSE => waited,
            None => Duration::ZERO,
        };
        let longest_hold = if is_merged { LONGEST_HOLD } else { Duration::MAX };
        self.outage =
            if is_connected { Some(Duration::ZERO) } else { self.outage.map(|outage| outage + waited) };
        let is_held = !is_connected && self.outage.is_some_and(|outage| outage < longest_hold);
        if is_held {
            self.behind += waited;
            (self.calm_left, self.calm_needed) = (calm_after(self.behind), calm_after(self.behind));
        } else if !stood_still.is_zero() {
            (self.behind, self.calm_left) = (self.behind + stood_still, self.calm_needed);
        } else {
            self.calm_left = self.calm_left.saturating_sub(waited);
            if self.calm_left.is_zero() {
                (self.behind, self.calm_needed) = (Duration::ZERO, CALM);
            }
        }
        self.is_at_rest = was_quiet && (self.behind.is_zero() || is_held && !is_merged);
    }
}

fn calm_after(outage: Duration) -> Duration {
    outage.clamp(CALM_AFTER_OUTAGE.0, CALM_AFTER_OUTAGE.1)
}

/// Gives rows their place on the stream's clock.
pub struct Clock {
    last: Arrival,
    pace: Pace,
}

#[derive(PartialEq)]
enum Pace {
    /// A bounded source's clock is the latest event time so far.
    EventTime,
    /// Without event times, all its rows arrive when it first starts.
    Still,
    Arrivals,
}

impl Clock {
    pub fn new(live: bool, has_event_time: bool, run_started: Arrival, saved: Option<Arrival>) -> Self {
        let (first, pace) = match (live, has_event_time) {
            (true, _) => (run_started, Pace::Arrivals),
            (false, true) => (Arrival { now: i64::MIN, ..run_started }, Pace::EventTime),
            (false, false) => (run_started, Pace::Still),
        };
        Clock { last: saved.unwrap_or(first), pace }
    }

    pub fn now(&self) -> i64 {
        self.last.now
    }

    pub fn saved(&self) -> Arrival {
        self.last
    }

    /// Moves on to a chunk or a tick. Returns the rows' arrival if the source is live.
    pub fn reach(&mut self, arrival: Arrival) -> Option<i64> {
        (self.pace == Pace::Arrivals).then(|| {
            self.last = self.last.later(arrival);
            self.last.wall
        })
    }

    /// The clock at each of a history's rows: as on a file, but short of when the history was `began`. They arrive
    /// together, like a backlog, so no key is silent before the live rows have had their chance.
    pub fn replay(&mut self, times: &[i64], began: i64, arrival: Arrival) -> (Vec<i64>, i64) {
        self.last.wall = self.last.wall.max(arrival.wall);
        let read = |time: &i64| {
            self.last.now = self.last.now.max((*time).min(began - 1));
            self.last.now
        };
        (times.iter().map(read).collect(), self.last.wall)
    }

    pub fn leave_history(&mut self, began: i64) {
        self.last = self.last.later(Arrival::at(began));
    }

    /// At the end no backlog is left.
    pub fn end(&mut self, arrival: Arrival) {
        self.reach(Arrival { now: arrival.wall, ..arrival });
    }

    /// The clock at each of some rows, given their event times if they have any; and the rows that it passes over.
    /// Those are dated in the future, and so far past the others that they would fire every key's timers.
    pub fn read(
        &mut self,
        rows: usize,
        event_times: Option<&[i64]>,
        arrival: Arrival,
    ) -> (Vec<i64>, Vec<usize>) {
        let (mut now, mut passed_over) = (self.last.now, Vec::new());
        let (Pace::EventTime, Some(times)) = (&self.pace, event_times) else {
            return (vec![now; rows], passed_over);
        };
        if now == i64::MIN {
            now = times.iter().take(2).copied().min().unwrap_or(now);
        }
        let future = arrival.far_future();
        let nows = times.iter().enumerate().map(|(row, time)| {
            let longest = if now > future { LONGEST_GAP } else { LONGEST_STEP_INTO_FUTURE };
            match *time > future && time.saturating_sub(now) > longest {
                true => passed_over.push(row),
                false => now = now.max(*time),
            }
            now
        });
        let nows = nows.collect();
        self.last.now = now;
        (nows, passed_over)
    }
}
