use contextor_sdk::*;
use plugin_statistics::interpolate;

/// Turns uneven readings into one row at each step of a regular grid.
///
/// The steps are multiples of `every` from 1970. A step's row comes out with the first reading at or after it,
/// so nothing is made up before a key's first reading or after its last. A row that is earlier than the key's
/// previous one goes to `.errors`, unless it is more than `max_gap` earlier: then the grid starts afresh there.
///
/// # Adds
///
/// The output has the key's fields, and:
///
/// - The step (time), named like the input's time field, or else `time`.
/// - Each of `fields`. With `fill: linear`, an int becomes a float.
///
/// # Example
///
/// ```yaml
/// use: resample
/// with: { fields: [temperature, humidity], every: 10s, fill: linear, max_gap: 5m }
/// ```
#[params]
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
    /// Readings further apart than this get no steps between them. Without it, a year or 100,000 steps,
    /// whichever is shorter.
    max_gap: Option<Duration>,

    #[param(skip)]
    longest_gap: Duration,
    #[param(skip)]
    time: Added<Time>,
    #[param(skip)]
    added: Vec<Added<Any>>,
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
}

const YEAR: i64 = 366 * 24 * 3600 * Duration::SECOND.0;
const USUAL_MOST_STEPS: i64 = 100_000;
const MOST_STEPS: i64 = 1_000_000;

impl Resample {
    fn value_at<'a>(
        &self,
        step: Time,
        before: &'a Option<Reading>,
        field: &Field<Any>,
        row: Row<'a>,
    ) -> Option<Value<'a>> {
        let next = row.get(field);
        if step == row.time() && next.is_some() {
            return next;
        }
        let within = |age: Duration| before.as_ref().filter(|(time, _)| step - *time < age);
        let previous = |age| within(age).map(|(_, value)| value.borrowed());
        let is_number = field.kind().is_number();
        match self.fill {
            Fill::Linear if is_number => {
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

    /// Those after `after`, up to and including `until`.
    fn steps(&self, after: Time, until: Time) -> impl Iterator<Item = Time> {
        let every = self.every.0;
        (after.0.div_euclid(every)..until.0.div_euclid(every)).map(move |step| Time((step + 1) * every))
    }
}

impl RowPlugin for Resample {
    type State = Seen;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.every <= Duration::ZERO {
            bail!("every" => "`every` must be longer than zero");
        }
        let usual = Duration(self.every.0.saturating_mul(USUAL_MOST_STEPS).min(YEAR));
        self.longest_gap = self.max_gap.unwrap_or(usual);
        if self.longest_gap.0 / self.every.0 > MOST_STEPS {
            bail!("max_gap" => "one gap could make over a million rows; shorten `max_gap`, or lengthen `every`");
        }
        setup.stand_alone();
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
        let after = match seen.time.filter(|time| (now - *time).max(*time - now) <= self.longest_gap) {
            Some(time) if now < time => bail!("its time is before the key's previous reading, at {time}"),
            Some(time) => time,
            None => {
                seen.readings = vec![None; self.fields.len()];
                now - Duration(1)
            }
        };
        for step in self.steps(after, now) {
            out.set(&self.time, step);
            for ((field, added), before) in self.fields.iter().zip(&self.added).zip(&seen.readings) {
                out.set(added, self.value_at(step, before, field, row));
            }
            out.emit_at(step);
        }
        seen.time = Some(now);
        for (field, reading) in self.fields.iter().zip(&mut seen.readings) {
            if let Some(value) = row.get(field) {
                *reading = Some((now, value.into_owned()));
            }
        }
        Ok(())
    }
}

export!(Resample);

#[cfg(test)]
mod tests {
    use super::*;

    fn run(mut parameters: Json, readings: Json) -> Outcome {
        (parameters["fields"], parameters["every"]) = (json!(["x"]), json!("10s"));
        let rows =
            readings.as_array().unwrap().iter().map(|reading| json!({ "time": reading[0], "x": reading[1] }));
        Resample::trial(parameters).rows(rows.collect())
    }

    #[test]
    fn each_way_to_fill() {
        let filled =
            |fill: &str| run(json!({ "fill": fill }), json!([[8, 8], [15, null], [40, 40], [45, 0]]));
        assert_eq!(filled("previous").column("time"), json!([10, 20, 30, 40]));
        assert_eq!(filled("previous").column("x"), json!([8, 8, 8, 40]));
        assert_eq!(filled("linear").column("x"), json!([10.0, 20.0, 30.0, 40.0]));
        assert_eq!(filled("zero").column("x"), json!([8, 0, 0, 40]));
        assert_eq!(filled("null").column("x"), json!([8, null, null, 40]));
    }

    #[test]
    fn a_long_gap_is_not_filled() {
        let outcome = run(json!({ "max_gap": "20s" }), json!([[-10, 1], [10, 2], [10, 3], [40, 4]]));
        assert_eq!(outcome.column("time"), json!([-10, 0, 10, 40]));
    }

    #[test]
    fn a_wrong_clock_costs_only_its_own_row() {
        let outcome = run(json!({}), json!([[0, 1], [4_000_000_001_i64, 2], [10, 3], [5, 4], [20, 5]]));
        assert_eq!(outcome.column("x"), json!([1, 3, 5]));
        assert_eq!(
            outcome.errors,
            ["its time is before the key's previous reading, at 1970-01-01T00:00:10Z"]
        );
    }
}
