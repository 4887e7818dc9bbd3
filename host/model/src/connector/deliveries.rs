//! Counts of a source's redelivered messages, and of the gaps in its input.

use std::fmt;

use crate::time::{MILLISECOND, SECOND, format_duration, timestamp};
use crate::wording::counted;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deliveries {
    /// Messages that were dropped because the source had them already.
    pub redelivered: u64,
    pub gaps: u64,
    /// The length of all gaps together, in nanoseconds.
    pub gap_time: i64,
    pub last_gap: Option<Gap>,
}

/// A period whose messages the broker did not keep for the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub began: i64,
    pub ended: i64,
    pub reason: String,
}

impl Deliveries {
    pub fn of_gap(gap: Gap) -> Self {
        Deliveries { redelivered: 0, gaps: 1, gap_time: gap.length(), last_gap: Some(gap) }
    }

    pub fn add(&mut self, other: Deliveries) {
        self.redelivered += other.redelivered;
        self.gaps += other.gaps;
        self.gap_time = self.gap_time.saturating_add(other.gap_time);
        self.last_gap = self.last_gap.take().into_iter().chain(other.last_gap).max_by_key(|gap| gap.ended);
    }

    /// Lines for a run's summary. Each is printed after the source's name and a colon.
    pub fn remarks(&self) -> Vec<String> {
        let redelivered = (self.redelivered > 0).then(|| {
            format!("{} that the broker delivered again, dropped", counted(self.redelivered, "message"))
        });
        let gaps = self.last_gap.iter().map(|gap| match self.gaps {
            1 => format!("a gap {gap}"),
            count => format!("{}, the last {gap}", counted(count, "gap")),
        });
        redelivered.into_iter().chain(gaps).collect()
    }
}

impl Gap {
    fn length(&self) -> i64 {
        self.ended.saturating_sub(self.began).max(0)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.length() < SECOND { MILLISECOND } else { SECOND };
        let length = format_duration(self.length() / unit * unit);
        let (began, ended) = (timestamp(self.began), timestamp(self.ended));
        write!(f, "from {began:.3} to {ended:.3} ({length}), because {}", self.reason)
    }
}
