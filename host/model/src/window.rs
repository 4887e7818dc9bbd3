//! How a node assigns each key's rows to windows.

use std::fmt;

use jiff::tz::TimeZone;

use crate::time::{DAY, HOUR, format_duration, timestamp};
use crate::wording::counted;

#[derive(Clone, Debug)]
pub struct Window {
    pub assigner: WindowAssigner,
    /// How far the key's latest event time must pass a window's end to close it. [`ALL_LATENESS`] leaves that to the end
    /// of input.
    pub lateness: i64,
    /// A key that is silent for this long has its windows closed.
    pub idle: Option<i64>,
    /// An idle key's watermark follows the stream clock, and every slide is reported.
    pub punctual: bool,
    /// Some if the node's plugin carries each key's last value on. Windows without rows are then reported too.
    pub carry: Option<Carry>,
}

#[derive(Clone, Copy, Debug)]
pub struct Carry {
    /// How long a value stands. None means until the next value, unless that is further off than [`crate::timing::MAX_GAP`].
    pub max_gap: Option<i64>,
}

pub const ALL_LATENESS: i64 = i64::MAX;

#[derive(Clone, Debug)]
pub enum WindowAssigner {
    /// A span of time that slides by time.
    Time { size: i64, slide: i64, until: Option<i64>, alignment: Alignment },
    /// A number of rows that slides by rows. Without a count, all rows so far.
    Count { count: Option<i64>, slide: i64 },
    /// The last span of time, after every so many rows.
    TimeByRows { size: i64, slide: i64 },
    /// The last so many rows, at regular times.
    CountByTime { count: usize, slide: i64, alignment: Alignment },
    /// Rows that follow each other by less than the gap.
    Session { gap: i64, closed_right: bool },
    /// Everything from a moment, or from the key's first row, at regular times.
    Landmark { since: Option<i64>, until: Option<i64>, every: i64, alignment: Alignment },
}

/// Where windows' bounds fall.
#[derive(Clone, Debug)]
pub struct Alignment {
    pub scale: TimeScale,
    /// Moves every bound later.
    pub offset: i64,
    /// No window ends before this, and one ends at it.
    pub first: Option<i64>,
    /// Windows are `(start, end]`, and it is their ends that are aligned.
    pub closed_right: bool,
}

/// What sizes and slides are measured in.
#[derive(Clone, Debug)]
pub enum TimeScale {
    /// Nanoseconds.
    Elapsed,
    /// Nanoseconds on a zone's wall clock, so that a day may last 23 hours.
    WallClock(TimeZone),
    Months(TimeZone),
}

impl Alignment {
    fn length(&self, length: i64) -> String {
        if matches!(self.scale, TimeScale::Months(_)) {
            format!("{length}mo")
        } else {
            format_duration(length)
        }
    }
}

impl WindowAssigner {
    /// Returns how long a window may stay open after its last row. None if a number of rows closes it, and not time.
    pub fn span(&self) -> Option<i64> {
        let max_length = |length: i64, alignment: &Alignment| match alignment.scale {
            TimeScale::Elapsed => length,
            TimeScale::WallClock(_) => length.saturating_add(HOUR),
            TimeScale::Months(_) => length.saturating_mul(31 * DAY),
        };
        match self {
            WindowAssigner::Time { size: length, alignment, .. }
            | WindowAssigner::CountByTime { slide: length, alignment, .. }
            | WindowAssigner::Landmark { every: length, alignment, .. } => {
                Some(max_length(*length, alignment))
            }
            WindowAssigner::Session { gap, .. } => Some(*gap),
            WindowAssigner::Count { .. } | WindowAssigner::TimeByRows { .. } => None,
        }
    }

    /// Describes everything that decides where the bounds fall. Checkpoints store this text, and saved windows fit an
    /// assigner only if it is equal.
    pub fn signature(&self) -> String {
        let (alignment, closed_right) = match self {
            WindowAssigner::Time { alignment, .. }
            | WindowAssigner::CountByTime { alignment, .. }
            | WindowAssigner::Landmark { alignment, .. } => (Some(alignment), alignment.closed_right),
            WindowAssigner::Session { closed_right, .. } => (None, *closed_right),
            WindowAssigner::Count { .. } | WindowAssigner::TimeByRows { .. } => (None, false),
        };
        let mut parts = vec![self.to_string()];
        if let Some(TimeScale::WallClock(zone) | TimeScale::Months(zone)) =
            alignment.map(|alignment| &alignment.scale)
        {
            let offset = || zone.to_offset(jiff::Timestamp::UNIX_EPOCH).to_string();
            parts.push(format!("in {}", zone.iana_name().map_or_else(offset, String::from)));
        }
        parts.extend(
            alignment.filter(|it| it.offset != 0).map(|it| format!("offset {}", format_duration(it.offset))),
        );
        parts.extend(closed_right.then(|| "closed right".into()));
        parts.join(", ")
    }
}

impl fmt::Display for WindowAssigner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = |rows: i64| counted(rows.unsigned_abs(), "row");
        let (span, step) = match self {
            WindowAssigner::Time { size, slide, alignment, .. } => {
                (alignment.length(*size), alignment.length(*slide))
            }
            WindowAssigner::Count { count, slide } => {
                (count.map_or("all rows so far".into(), rows), rows(*slide))
            }
            WindowAssigner::TimeByRows { size, slide } => (format_duration(*size), rows(*slide)),
            WindowAssigner::CountByTime { count, slide, alignment } => {
                (rows(*count as i64), alignment.length(*slide))
            }
            WindowAssigner::Session { gap, .. } => {
                (format!("ends after a gap of {}", format_duration(*gap)), String::new())
            }
            WindowAssigner::Landmark { since, until, every, alignment } => {
                let since = since.map_or("the start".into(), |since| timestamp(since).to_string());
                let until = until.map(|until| format!(" until {}", timestamp(until))).unwrap_or_default();
                (format!("since {since}{until}"), alignment.length(*every))
            }
        };
        match step {
            _ if step.is_empty() => write!(f, "{span}")?,
            _ if step == span => write!(f, "{span}, tumbling")?,
            _ => write!(f, "{span}, every {step}")?,
        }
        if let WindowAssigner::Time { alignment, .. } | WindowAssigner::Landmark { alignment, .. } = self {
            alignment.first.map_or(Ok(()), |first| write!(f, ", first at {}", timestamp(first)))?;
        }
        let WindowAssigner::Time { until: Some(until), .. } = self else { return Ok(()) };
        write!(f, ", until {}", timestamp(*until))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.assigner)?;
        match self.lateness {
            0 => {}
            ALL_LATENESS => write!(f, ", lateness all")?,
            lateness => write!(f, ", lateness {}", format_duration(lateness))?,
        }
        self.idle.map_or(Ok(()), |idle| write!(f, ", idle {}", format_duration(idle)))?;
        f.write_str(if self.punctual { ", punctual" } else { "" })
    }
}
