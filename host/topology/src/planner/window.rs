//! Turns a node's `window` into a window assigner.

use contextor_model::Problem;
use contextor_model::time::{HOUR, Period, parse_duration, parse_period};
use contextor_model::window::{ALL_LATENESS, Alignment, TimeScale, Window, WindowAssigner};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::spec::{Lateness, Side, Step, WindowSpec};

/// Above this limit, one row would cause practically endless results.
const MAX_WINDOWS_PER_ROW: i64 = 100_000_000;

/// Replaces an invalid window, so that the rest of the node can still be checked.
pub fn placeholder() -> Window {
    Window {
        assigner: WindowAssigner::Count { count: Some(1), slide: 1 },
        lateness: 0,
        idle: None,
        punctual: false,
        carry: None,
    }
}

/// The path of a returned problem starts inside `window`.
pub fn plan(spec: &WindowSpec) -> Result<Window, Problem> {
    let kinds = [
        ("size", spec.size.is_some()),
        ("count", spec.count.is_some()),
        ("gap", spec.gap.is_some()),
        ("since", spec.since.is_some()),
    ];
    let kinds: Vec<&str> = kinds.into_iter().filter(|(_, given)| *given).map(|(key, _)| key).collect();
    let assigner = match (&spec.size, spec.count, &spec.gap, &spec.since) {
        (Some(size), None, None, None) => by_time(spec, period("size", size)?)?,
        (None, Some(count), None, None) => by_count(spec, count)?,
        (None, None, Some(gap), None) => WindowAssigner::Session {
            gap: fixed("gap", period("gap", gap)?)?,
            closed_right: spec.closed == Some(Side::Right),
        },
        (None, None, None, Some(since)) => landmark(spec, since)?,
        (None, None, None, None) => {
            let problem = Problem::error("a window needs one of `size`, `count`, `gap` and `since`");
            return Err(problem.cure("For example, `window: { size: 1h }`."));
        }
        _ => {
            let problem =
                Problem::error(format!("a window cannot have both `{}` and `{}`", kinds[0], kinds[1]));
            return Err(problem
                .cure("Keep one. Its `slide` may be either a duration or a number of rows.")
                .at([kinds[1]]));
        }
    };
    refuse_misplaced(spec, &assigner)?;
    let lateness = spec.lateness.as_ref().map_or(Ok(0), lateness)?;
    let idle = spec.idle.as_ref().map(|idle| fixed("idle", period("idle", idle)?)).transpose()?;
    Ok(Window { assigner, lateness, idle, punctual: spec.punctual, carry: None })
}

pub fn lateness(spec: &Lateness) -> Result<i64, Problem> {
    match spec {
        Lateness::All => Ok(ALL_LATENESS),
        Lateness::Upto(lateness) => {
            parse_duration(lateness).map_err(|why| Problem::error(why).at(["lateness"]))
        }
    }
}

fn refuse_misplaced(spec: &WindowSpec, assigner: &WindowAssigner) -> Result<(), Problem> {
    let is_aligned = matches!(
        assigner,
        WindowAssigner::Time { .. } | WindowAssigner::CountByTime { .. } | WindowAssigner::Landmark { .. }
    );
    let has_clock = is_aligned || matches!(assigner, WindowAssigner::Session { .. });
    let by_time = matches!(assigner, WindowAssigner::Time { .. } | WindowAssigner::Landmark { .. });
    let misplaced = [
        ("first", spec.first.is_some() && !by_time, "with `size` or `since`, and a step in time"),
        (
            "offset",
            spec.offset.is_some() && spec.first.is_some(),
            "only without `first`, which sets the bounds too",
        ),
        ("punctual", spec.punctual && spec.first.is_none(), "with `first`, which says when to begin"),
        (
            "slide",
            spec.slide.is_some() && spec.size.is_none() && spec.count.is_none(),
            "with `size` or `count`",
        ),
        ("every", spec.every.is_some() && spec.since.is_none(), "with `since`; other windows have a `slide`"),
        ("until", spec.until.is_some() && !by_time, "with `size` or `since`, and a step in time"),
        ("zone", spec.zone.is_some() && !is_aligned, "with windows that end at regular times"),
        ("offset", spec.offset.is_some() && !is_aligned, "with windows that end at regular times"),
        (
            "closed",
            spec.closed.is_some() && !has_clock,
            "with windows that time closes, not a number of rows",
        ),
        (
            "lateness",
            spec.lateness.is_some() && !has_clock,
            "with windows that time closes, not a number of rows",
        ),
    ];
    match misplaced.into_iter().find(|(_, is_misplaced, _)| *is_misplaced) {
        Some((key, _, condition)) => {
            Err(Problem::error(format!("`{key}` goes {condition}")).cure("Leave it out.").at([key]))
        }
        None => Ok(()),
    }
}

fn by_time(spec: &WindowSpec, size: Period) -> Result<WindowAssigner, Problem> {
    let slide = match &spec.slide {
        None => size,
        Some(Step::Time(slide)) => period("slide", slide)?,
        Some(Step::Rows(rows)) => {
            return Ok(WindowAssigner::TimeByRows {
                size: fixed("size", size)?,
                slide: rows_of("slide", *rows)?,
            });
        }
    };
    let (size, (slide, mut alignment)) = match (size, slide) {
        (Period::Fixed(size), Period::Fixed(_)) | (Period::Months(size), Period::Months(_)) => {
            (size, alignment(spec, slide)?)
        }
        _ => {
            let problem = Problem::error("`size` and `slide` must both be in months, or neither");
            return Err(problem.cure("Give both in days, such as `size: 30d`.").at(["slide"]));
        }
    };
    if size / slide > MAX_WINDOWS_PER_ROW {
        let problem =
            Problem::error(format!("each row would fall into more than {MAX_WINDOWS_PER_ROW} windows"));
        return Err(problem.cure("Make the `slide` longer.").at(["slide"]));
    }
    let until = until(spec, &mut alignment, size, slide)?;
    Ok(WindowAssigner::Time { size, slide, until, alignment })
}

/// Returns `until`, and moves the alignment so that a window ends at `first`.
fn until(
    spec: &WindowSpec,
    alignment: &mut Alignment,
    size: i64,
    slide: i64,
) -> Result<Option<i64>, Problem> {
    let until = spec.until.as_ref().map(|until| moment(spec, "until", until)).transpose()?;
    let Some(first) = spec.first.as_ref().map(|first| moment(spec, "first", first)).transpose()? else {
        return Ok(until);
    };
    if !matches!(alignment.scale, TimeScale::Elapsed) {
        let problem =
            Problem::error("`first` goes with steps of a fixed length, not with months or a zone's days");
        return Err(problem.cure("Use `offset` to move these.").at(["first"]));
    }
    if until.is_some_and(|until| until < first) {
        return Err(Problem::error("`until` cannot come before `first`").at(["until"]));
    }
    let aligned = if alignment.closed_right { first } else { first.saturating_sub(size) };
    (alignment.offset, alignment.first) = (aligned.rem_euclid(slide), Some(first));
    Ok(until)
}

fn by_count(spec: &WindowSpec, count: u32) -> Result<WindowAssigner, Problem> {
    Ok(match &spec.slide {
        None => WindowAssigner::Count { count: Some(count.into()), slide: count.into() },
        Some(Step::Rows(rows)) => {
            WindowAssigner::Count { count: Some(count.into()), slide: rows_of("slide", *rows)? }
        }
        Some(Step::Time(slide)) => {
            let (slide, alignment) = alignment(spec, period("slide", slide)?)?;
            WindowAssigner::CountByTime { count: count as usize, slide, alignment }
        }
    })
}

fn landmark(spec: &WindowSpec, since: &str) -> Result<WindowAssigner, Problem> {
    let since = (since != "start").then(|| moment(spec, "since", since)).transpose()?;
    match &spec.every {
        Some(Step::Time(every)) => {
            let (every, mut alignment) = alignment(spec, period("every", every)?)?;
            let until = until(spec, &mut alignment, every, every)?;
            for (key, moment) in [("until", until), ("first", alignment.first)] {
                if since.zip(moment).is_some_and(|(since, moment)| moment <= since) {
                    return Err(Problem::error(format!("`{key}` must come after `since`")).at([key]));
                }
            }
            Ok(WindowAssigner::Landmark { since, until, every, alignment })
        }
        Some(Step::Rows(rows)) if since.is_none() && spec.until.is_none() => {
            Ok(WindowAssigner::Count { count: None, slide: rows_of("every", *rows)? })
        }
        Some(Step::Rows(_)) => {
            Err(Problem::error("a window between moments is reported by time, not by rows")
                .cure("Give `every` a unit, such as `10m`.")
                .at(["every"]))
        }
        None => Err(Problem::error("a window with `since` needs `every`")
            .cure("Say how often to report, such as `every: 1h`.")),
    }
}

fn zero(key: &str) -> Problem {
    let cure = if key == "slide" {
        "Make it longer, or leave it out for windows that tumble."
    } else {
        "Make it longer."
    };
    Problem::error(format!("`{key}` cannot be zero")).cure(cure).at([key])
}

fn rows_of(key: &str, rows: u32) -> Result<i64, Problem> {
    if rows == 0 { Err(zero(key)) } else { Ok(rows.into()) }
}

fn period(key: &str, text: &str) -> Result<Period, Problem> {
    match parse_period(text) {
        Ok(Period::Fixed(0)) => Err(zero(key)),
        other => other.map_err(|why| Problem::error(why).at([key])),
    }
}

fn fixed(key: &str, period: Period) -> Result<i64, Problem> {
    match period {
        Period::Fixed(duration) => Ok(duration),
        Period::Months(_) => Err(Problem::error(format!("here `{key}` cannot be in months"))
            .cure("Give it in days.")
            .at([key])),
    }
}

fn zone(spec: &WindowSpec) -> Result<TimeZone, Problem> {
    let Some(name) = &spec.zone else { return Ok(TimeZone::UTC) };
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
        let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let otherwise = "Use a name such as `Europe/Berlin`, or an offset such as `+05:30`.";
        Problem::error(format!("there is no time zone `{name}`"))
            .suggest(name, known.iter().map(String::as_str), otherwise)
            .at(["zone"])
    })
}

/// Returns the step, in the unit of the alignment's scale, and the alignment.
fn alignment(spec: &WindowSpec, step: Period) -> Result<(i64, Alignment), Problem> {
    let zone = zone(spec)?;
    let mut offset = spec
        .offset
        .as_ref()
        .map_or(Ok(0), |offset| parse_duration(offset).map_err(|why| Problem::error(why).at(["offset"])))?;
    let (step, scale) = match step {
        Period::Months(months) => (months, TimeScale::Months(zone)),
        Period::Fixed(step) if step > HOUR && spec.zone.is_some() => (step, TimeScale::WallClock(zone)),
        // Short windows keep their length when the clocks change, and take only their phase from the zone.
        Period::Fixed(step) => {
            const JANUARY_2025: Timestamp = Timestamp::constant(1_735_689_600, 0);
            offset = (offset % step) - i64::from(zone.to_offset(JANUARY_2025).seconds()) * 1_000_000_000;
            (step, TimeScale::Elapsed)
        }
    };
    Ok((step, Alignment { scale, offset, first: None, closed_right: spec.closed == Some(Side::Right) }))
}

fn moment(spec: &WindowSpec, key: &str, text: &str) -> Result<i64, Problem> {
    moment_in(&zone(spec)?, key, text).map_err(|problem| match key {
        "since" => problem.cure("Write it as `2026-01-31` or `2026-01-31T08:00:00Z`, or `start`."),
        _ => problem,
    })
}

pub fn moment_in(zone: &TimeZone, key: &str, text: &str) -> Result<i64, Problem> {
    let local = || zone.to_timestamp(text.parse().ok()?).ok();
    let moment = text
        .parse::<Timestamp>()
        .ok()
        .or_else(local)
        .and_then(|moment| i64::try_from(moment.as_nanosecond()).ok());
    moment.ok_or_else(|| {
        Problem::error(format!("`{text}` is not a moment"))
            .cure("Write it as `2026-01-31` or `2026-01-31T08:00:00Z`.")
            .at([key])
    })
}
