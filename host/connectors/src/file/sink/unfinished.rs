//! Tracks the files of a rotating sink whose rows are still in journals, and decides when to finish each file.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use contextor_model::time::wall_clock;

use super::pattern::Pattern;

/// A file is finished when its period is over and it has had no rows for this long.
const QUIET: Duration = Duration::from_secs(5);

/// The wait for a file that was begun outside its period, for rows that are late or old. Such rows trickle in, and
/// would each get a file after a short wait.
const QUIET_IF_LATE: Duration = Duration::from_secs(300);

/// With more unfinished files than this, all of them are due.
const MAX_FILES: usize = 100_000;

#[derive(Default)]
pub struct Unfinished(HashMap<String, Entry>);

struct Entry {
    period: String,
    quiet: Duration,
    last_row: Instant,
}

impl Unfinished {
    /// Records that the file has got a row with this time.
    pub fn note(&mut self, name: &str, time: i64, pattern: &Pattern) {
        if let Some(entry) = self.0.get_mut(name) {
            entry.last_row = Instant::now();
            return;
        }
        let (period, now) = (pattern.period_of(time), wall_clock());
        let is_timely = period == pattern.period_of(now) || u128::from(now.abs_diff(time)) < QUIET.as_nanos();
        let quiet = if is_timely { QUIET } else { QUIET_IF_LATE };
        self.0.insert(name.into(), Entry { period, quiet, last_row: Instant::now() });
    }

    pub fn due(&self, pattern: &Pattern) -> Vec<String> {
        let (present, are_too_many) = (pattern.period_of(wall_clock()), self.0.len() > MAX_FILES);
        let is_due = |it: &Entry| are_too_many || it.period != present && it.last_row.elapsed() >= it.quiet;
        self.0.iter().filter(|(_, entry)| is_due(entry)).map(|(name, _)| name.clone()).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }
}
