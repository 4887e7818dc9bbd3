#[cfg(test)]
mod tests;

use contextor_sdk::*;
use plugin_statistics::interpolate;

/// Turns uneven readings into one row at each step of a regular grid.
///
/// The steps are multiples of `every` from 1970, and begin with a key's first reading. In a file they end with its
/// last. On a live stream they go on while the key is quiet, each a second after its time by the device's
/// clock. With `fill: linear`, a step waits for the next reading.
///
/// # Adds
///
/// The output has the key's fields, and:
///
/// - The step (time), named like the input's time field, or else `time`.
/// - Each of `fields`. With `fill: linear`, an int becomes a float.
///
/// Two more outputs, which the summary counts, have the key's fields too:
///
/// - `.gaps`: `gap_start` and `gap_end` (time), and `skipped_steps` (int), for each gap that is longer than `max_gap`.
/// - `.delayed`: `reading_time` (time), for each live reading that came after a step that it should have been in. It
///   counts from the next step on.
///
/// # Example
///
/// ```yaml
/// use: resample
/// with: { fields: [temperature, humidity], every: 10s, fill: linear, max_gap: 5m }
/// ```
#[params(needs_order, live_timers)]
struct Resample {
    /// The fields to keep.
    #[param(min_items = 1)]
    fields: Vec<Field<Any>>,
    /// The time between steps.
    every: Duration,
    /// A step's value: the `previous` reading; one on the `linear` way to the next; or the last reading since
    /// the step before, and where there is none, `zero` or `null`. Only numbers can be linear or zero: other
    /// fields are then `previous` or `null`.
    #[param(default = "previous")]
    fill: Fill,
    /// Readings further apart than this get no steps between them, and a live key's steps end this long after its
    /// last reading. By default, a year.
    max_gap: Option<Duration>,

    #[param(skip)]
    longest_gap: Duration,
    #[param(skip)]
    time: Added<Time>,
    #[param(skip)]
    added: Vec<Added<Any>>,
    #[param(skip)]
    gaps: (Output, [Added<Time>; 2], Added<i64>),
    #[param(skip)]
    delayed: (Output, Added<Time>),
}

#[params]
#[derive(PartialEq)]
enum Fill {
    Previous,
    Linear,
    Zero,
    Null,
}

type Reading = (Time, Value<'static>);

#[state]
struct Seen {
    time: Option<Time>,
    /// Each field's last value that was not null.
    readings: Vec<Option<Reading>>,
    /// The steps up to here are out.
    given: Time,
    /// The last reading came after a step that it should have been in.
    was_delayed: bool,
}

/// As release 1.0.0 saved it.
#[state]
struct SeenV1 {
    time: Option<Time>,
    readings: Vec<Option<Reading>>,
}

const YEAR: Duration = Duration(366 * 24 * 3600 * Duration::SECOND.0);
/// How long a live step waits for a reading that is on its way.
const GRACE: Duration = Duration::SECOND;

impl Resample {
    fn value_at<'a>(
        &self,
        step: Time,
        before: &'a Option<Reading>,
        field: &Field<Any>,
        row: Option<Row<'a>>,
    ) -> Option<Value<'a>> {
        let next = row.and_then(|row| row.get(field));
        if row.is_some_and(|row| step == row.time()) && next.is_some() {
            return next;
        }
        let within = |age: Duration| before.as_ref().filter(|(time, _)| step - *time < age);
        let previous = |age| within(age).map(|(_, value)| value.borrowed());
        let is_number = field.kind().is_number();
        match self.fill {
            Fill::Linear if is_number => {
                let row = row?;
                let (time, value) =
                    before.as_ref().filter(|(time, _)| row.time() - *time <= self.longest_gap)?;
                let share = (step - *time).0 as f64 / (row.time() - *time).0 as f64;
                Some(Value::Float(interpolate(value.as_float()?, next?.as_float()?, share)))
            }
            Fill::Previous | Fill::Linear => previous(self.longest_gap),
            Fill::Zero if is_number => previous(self.every).or(Some(Value::Int(0))),
            Fill::Zero | Fill::Null => previous(self.every),
        }
    }

    fn step_after(&self, time: Time) -> Time {
        Time(time.0.div_euclid(self.every.0).saturating_add(1).saturating_mul(self.every.0))
    }

    /// `row` is the reading at or after the step, if that has come.
    #[inline]
    fn give(&self, step: Time, seen: &mut Seen, row: Option<Row>, out: &mut Out) {
        out.set(&self.time, step);
        for ((field, added), before) in self.fields.iter().zip(&self.added).zip(&seen.readings) {
            out.set(added, self.value_at(step, before, field, row));
        }
        out.emit_at(step);
        seen.given = step;
    }

    /// For a reading that has nothing to do with those before it.
    fn start_afresh(&self, seen: &mut Seen, now: Time, out: &mut Out) {
        let skipped = (now.0.saturating_sub(1))
            .div_euclid(self.every.0)
            .saturating_sub(seen.given.0.div_euclid(self.every.0));
        if let Some(before) = seen.time.filter(|_| skipped > 0) {
            let (output, [start, end], steps) = &self.gaps;
            out.set(start, before);
            out.set(end, now);
            out.set(steps, skipped);
            out.emit_to(*output);
        }
        *seen = Seen {
            time: Some(now),
            readings: vec![None; self.fields.len()],
            given: now - Duration(1),
            was_delayed: false,
        };
    }

    /// Whether the last reading still stands at the next step.
    fn has_next_step(&self, seen: &Seen) -> bool {
        seen.time.is_some_and(|time| self.step_after(seen.given) - time < self.longest_gap)
    }

    /// Sets the timer for the next step, which is due `wait` from now plus the time from `from` to that step.
    fn await_step(&self, seen: &Seen, from: Time, wait: Duration, out: &mut Out) {
        match out.has_timers() && self.has_next_step(seen) {
            true => out.set_timer(out.now() + wait + (self.step_after(seen.given) - from)),
            false => out.clear_timer(),
        }
    }
}

impl RowPlugin for Resample {
    type State = Seen;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.every <= Duration::ZERO {
            bail!("every" => "`every` must be longer than zero");
        }
        self.longest_gap = self.max_gap.unwrap_or(YEAR);
        if self.fill == Fill::Linear {
            setup.stand_alone()
        } else {
            setup.use_timers()
        }
        let (gaps, delayed) = (setup.output("gaps"), setup.output("delayed"));
        let bounds = ["gap_start", "gap_end"].map(|name| setup.add_to(gaps, name));
        self.gaps = (gaps, bounds, setup.add_to(gaps, "skipped_steps"));
        self.delayed = (delayed, setup.add_to(delayed, "reading_time"));
        setup.state_depends_on(self.fields.iter().map(Field::kind).collect::<Vec<_>>());
        self.time = setup.add_time();
        for (position, field) in self.fields.iter().enumerate() {
            let name = field.name();
            if name == self.time.name()
                || setup.is_key(name)
                || self.added.iter().any(|added| added.name() == name)
            {
                bail!(format!("fields.{position}") => "`{name}` is in the output already; leave it out");
            }
            let interpolated = self.fill == Fill::Linear && field.kind().is_number();
            self.added.push(setup.add_as(
                Table::default(),
                name,
                if interpolated { Kind::Float } else { field.kind() },
            ));
        }
        Ok(())
    }

    fn row(&self, seen: &mut Seen, row: Row, out: &mut Out) -> Result<()> {
        if self.fields.iter().all(|field| row.get(field).is_none()) {
            return Ok(());
        }
        let now = row.time();
        let mut is_delayed = false;
        match seen.time.filter(|time| (now - *time).max(*time - now) <= self.longest_gap) {
            Some(time) if now < time => bail!("its time is before the key's previous reading, at {time}"),
            Some(time) if time < now && now <= seen.given => {
                is_delayed = true;
                out.set(&self.delayed.1, now);
                out.emit_to(self.delayed.0);
            }
            Some(_) => {}
            None => self.start_afresh(seen, now, out),
        }
        while let Some(step) =
            Some(self.step_after(seen.given)).filter(|step| seen.given < *step && *step <= now)
        {
            if out.pause_if_full() {
                return Ok(());
            }
            self.give(step, seen, Some(row), out);
        }
        let has_timer = self.has_next_step(seen);
        seen.time = Some(now);
        for (field, reading) in self.fields.iter().zip(&mut seen.readings) {
            if let Some(value) = row.get(field) {
                *reading = Some((now, value.into_owned()));
            }
        }
        // One delayed reading leaves the steps as they come. A second one in a row shows that the device's clock is slow.
        let keeps_timer = !std::mem::replace(&mut seen.was_delayed, is_delayed) && is_delayed && has_timer;
        if self.fill != Fill::Linear && !keeps_timer {
            self.await_step(seen, now, GRACE, out);
        }
        Ok(())
    }

    fn timer(&self, seen: &mut Seen, out: &mut Out) {
        if self.fill != Fill::Linear {
            let step = self.step_after(seen.given);
            self.give(step, seen, None, out);
            self.await_step(seen, step, Duration::ZERO, out);
        }
    }

    fn migrate(&self, old: Old) -> Result<Seen> {
        let SeenV1 { time, readings } = old.read()?;
        Ok(Seen { time, readings, given: time.unwrap_or_default(), was_delayed: false })
    }
}

export!(Resample);
