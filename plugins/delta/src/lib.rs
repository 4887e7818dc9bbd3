mod counter;
mod pace;
mod reading;
#[cfg(test)]
mod tests;

use contextor_sdk::*;

use crate::counter::{Counter, Verdict};
use crate::reading::Reading;

/// Gives the change since the key's previous reading, or its rate.
///
/// With `counter: true`, the changes sum to what was really used:
///
/// | The reading | Counts as |
/// |---|---|
/// | Falls by less than a tenth, or by one step | A dip. It is ignored. |
/// | Falls further, and then jumps back to its old level | A stray value, such as a 0 after a failed read. It is ignored. |
/// | Falls further, and goes on from there | A reset. It counts from 0, unless that is over 100 steps: then it is another meter, and counts from its first reading. |
/// | Falls from within 100 steps of `wraps_at` | A wrap. |
/// | Leaps by over 10 steps, and falls back | A spike. It is ignored. |
/// | Leaps by over 10,000 steps and a tenth, and goes on from there | Another meter. It counts from its first reading. |
/// | Comes again, with the same time | A repeat. It is ignored. |
///
/// A step is the key's largest change so far, or after a gap, what it usually uses in that time. Where only the next
/// readings can tell, the change is 0, or null with `per`, and a later one makes up for it. So a file's last reading
/// counts for nothing if it is in doubt. If a reading was counted and then proves wrong, that is taken off the next
/// changes; more than 10 steps are taken off at once, in a change below 0.
///
/// # Adds
///
/// - `delta` (float): null for a key's first reading. With `per`, also null for a reading whose time is not
///   after the previous one's.
/// - With `counter`, two more outputs, which the summary counts. `.resets` has the row that showed each reset.
///   `.ignored` has the row that showed a reading to be wrong, with that reading as `delta_ignored` (float), and
///   `delta_reason` (text): `dip`, `stray`, `spike` or `repeat`.
///
/// # Example
///
/// Kilowatts from a meter that counts kilowatt-hours:
///
/// ```yaml
/// use: delta
/// with: { field: energy, per: 1h, counter: true, as: power }
/// ```
#[params(needs_every_row, needs_order)]
struct Delta {
    /// The reading that changes.
    field: Field<f64>,
    /// Give the change for each such length of event time.
    per: Option<Duration>,
    /// The reading only grows, but for resets and faults.
    #[param(default = false)]
    counter: bool,
    /// With `counter`: the value at which it starts again from 0, such as 65536 for 16 bits.
    #[param(above = 0)]
    wraps_at: Option<f64>,
    /// The name of the added field.
    #[param(rename = "as", default = "delta")]
    delta: Added<f64>,

    /// The same field, with its ints as they are.
    #[param(skip)]
    exact: Field<Any>,
    #[param(skip)]
    has_times: bool,
    #[param(skip)]
    resets: Output,
    #[param(skip)]
    ignored: (Output, Added<f64>, Added<String>),
}

impl Delta {
    #[inline]
    fn judge(&self, counter: &mut Counter, reading: Reading) -> Verdict {
        let (last, mut verdict) = (counter.last, Verdict::default());
        let is_repeat = reading.time < last.time
            || self.has_times && reading.time == last.time && reading.minus(last) == 0.0;
        match self.counter {
            true if is_repeat => verdict.ignore(reading, "repeat", 1),
            // The change has no rate yet, so the next reading accounts for it.
            _ if self.per.is_some() && reading.time == last.time => {}
            true => return counter.read(reading, self.wraps_at),
            false => (verdict.used, counter.last) = (Some((reading.minus(last), last.time)), reading),
        }
        verdict
    }

    #[inline]
    fn report(&self, verdict: &Verdict, out: &mut Out) {
        let (output, value, reason) = &self.ignored;
        for ignored in verdict.ignored.iter().flat_map(|it| std::iter::repeat_n(it, it.count as usize)) {
            out.set(value, ignored.value);
            out.set(reason, ignored.reason);
            out.emit_to(*output);
        }
        if verdict.is_reset {
            out.emit_to(self.resets);
        }
    }
}

impl RowPlugin for Delta {
    type State = Option<Counter>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.per.is_some_and(|per| per <= Duration::ZERO) {
            bail!("per" => "`per` must be longer than zero");
        }
        if self.wraps_at.is_some() && !self.counter {
            bail!("wraps_at" => "`wraps_at` is for a counter; add `counter: true`");
        }
        (self.exact, self.has_times) = (setup.read(self.field.name())?, setup.input().time.is_some());
        if self.counter {
            let (name, resets, ignored) =
                (self.delta.name(), setup.output("resets"), setup.output("ignored"));
            let (value, reason) = (format!("{name}_ignored"), format!("{name}_reason"));
            (self.resets, self.ignored) =
                (resets, (ignored, setup.add_to(ignored, &value), setup.add_to(ignored, &reason)));
        }
        Ok(())
    }

    fn row(&self, counter: &mut Self::State, row: Row, out: &mut Out) -> Result<()> {
        let Some(reading) = row.get(&self.exact).map(|value| Reading::new(row.time(), value)) else {
            return Ok(());
        };
        let Some(counter) = counter else {
            *counter = Some(Counter::starting_at(reading));
            return Ok(());
        };
        let verdict = self.judge(counter, reading);
        self.report(&verdict, out);
        let change = match (self.per, verdict.used) {
            (None, used) => Some(used.map_or(0.0, |(used, _)| used)),
            (Some(per), Some((used, since))) if since < reading.time => {
                Some(used * (per.0 as f64 / (reading.time - since).0 as f64))
            }
            (Some(_), _) => None,
        };
        out.set(&self.delta, change);
        out.emit();
        Ok(())
    }

    fn migrate(&self, old: Old) -> Result<Self::State> {
        let previous: Option<(Time, f64)> = old.read()?;
        let value = |value: f64| {
            if self.exact.kind() == Kind::Int { Value::Int(value as i64) } else { Value::Float(value) }
        };
        Ok(previous.map(|(time, previous)| Counter::starting_at(Reading::new(time, value(previous)))))
    }
}

export!(Delta);
