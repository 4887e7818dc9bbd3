use contextor_sdk::*;
use plugin_prefixed::{EarlierBounds, Prefixed, add_all};

/// Puts the newest values of several inputs side by side.
///
/// It emits one row for each instant at which a key has a row from the trigger, once all rows of that instant
/// are in. A null does not replace an earlier value, so a device may send its fields in separate messages.
///
/// # Adds
///
/// The output has the key's fields, and:
///
/// - The instant (time), named like the first input's time field, or else `time`.
/// - `<input>_<field>` for each input's other fields; null until there is a value, or if it is too old.
///
/// # Example
///
/// ```yaml
/// from: [hall, kitchen]
/// use: latest
/// with: { max_age: 10m, trigger: hall }
/// ```
#[params]
struct Latest {
    /// How old a value may be, in event time. Without it, a value stands until the next.
    max_age: Option<Duration>,
    /// The input whose rows cause an output. Without it, any does.
    trigger: Option<String>,

    #[param(skip)]
    trigger_input: Option<usize>,
    #[param(skip)]
    time: Added<Time>,
    #[param(skip)]
    inputs: Vec<Prefixed>,
}

type Stamped = (Time, Value<'static>);

#[state]
struct Newest {
    /// For each input, for each field.
    values: Vec<Vec<Option<Stamped>>>,
    /// An instant that has had its trigger, and may have more rows to come.
    pending: Option<Time>,
}

impl Latest {
    fn emit_pending(&self, newest: &mut Newest, out: &mut Out) {
        let Some(instant) = newest.pending.take() else { return };
        out.set(&self.time, instant);
        let fresh = self.max_age.map_or(Time(i64::MIN)..=Time(i64::MAX), |age| instant - age..=instant + age);
        for (fields, values) in self.inputs.iter().zip(&newest.values) {
            for ((_, added), stamped) in fields.iter().zip(values) {
                if let Some((_, value)) = stamped.as_ref().filter(|(time, _)| fresh.contains(time)) {
                    out.set(added, value.borrowed());
                }
            }
        }
        out.emit_at(instant);
    }
}

impl RowPlugin for Latest {
    type State = Newest;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if let Some(trigger) = &self.trigger {
            let names = || setup.inputs().iter().map(|input| input.name.as_str());
            let unknown = || Error::unknown(trigger, "one of the node's inputs", names()).about("trigger");
            self.trigger_input = Some(names().position(|name| name == trigger).ok_or_else(unknown)?);
        }
        setup.use_timers();
        self.time = setup.add_time();
        self.inputs = add_all(setup, EarlierBounds::Drop, |kind| kind)?;
        setup.state_depends_on(
            self.inputs.iter().flatten().map(|(_, added)| added.name()).collect::<Vec<_>>(),
        );
        Ok(())
    }

    fn row(&self, newest: &mut Newest, row: Row, out: &mut Out) -> Result<()> {
        if newest.pending != Some(row.time()) {
            self.emit_pending(newest, out);
        }
        if newest.values.is_empty() {
            newest.values = self.inputs.iter().map(|fields| vec![None; fields.len()]).collect();
        }
        let now = row.time();
        for ((field, _), stamped) in self.inputs[row.input()].iter().zip(&mut newest.values[row.input()]) {
            match stamped {
                Some((time, _)) if *time > now => {}
                Some((time, kept)) => {
                    if let Some(value) = row.get(field) {
                        kept.assign(value);
                        *time = now;
                    }
                }
                None => *stamped = row.get(field).map(|value| (now, value.into_owned())),
            }
        }
        if self.trigger_input.is_none_or(|trigger| trigger == row.input()) {
            newest.pending = Some(row.time());
            out.set_timer(out.now());
        }
        Ok(())
    }

    fn timer(&self, newest: &mut Newest, out: &mut Out) {
        self.emit_pending(newest, out);
    }
}

export!(Latest);

#[cfg(test)]
mod tests {
    use super::*;

    fn run(parameters: Json, rows: &[(&str, i64, Option<i64>)]) -> Outcome {
        let row = |(from, time, x): &(&str, i64, Option<i64>)| json!({ "$from": from, "id": "k", "time": time, "x": x });
        Latest::trial(parameters).keyed_by("id").rows(rows.iter().map(row).collect())
    }

    #[test]
    fn one_row_for_each_instant() {
        let outcome = run(json!({}), &[("a", 1, Some(1)), ("b.rest", 1, Some(2)), ("a", 2, Some(3))]);
        assert_eq!(
            json!(outcome.rows),
            json!([
                { "time": 1, "a_time": 1, "a_x": 1, "b_rest_time": 1, "b_rest_x": 2 },
                { "time": 2, "a_time": 2, "a_x": 3, "b_rest_time": 1, "b_rest_x": 2 },
            ])
        );
    }

    #[test]
    fn only_the_trigger_emits_and_old_values_lapse() {
        let rows =
            [("a", 0, Some(0)), ("b", 1, Some(7)), ("b", 5, None), ("a", 6, Some(0)), ("a", 7, Some(0))];
        let outcome = run(json!({ "trigger": "a", "max_age": "5s" }), &rows);
        assert_eq!(outcome.column("b_x"), json!([null, 7, null]));
    }

    #[test]
    fn a_late_row_has_its_own_instant_and_replaces_nothing_newer() {
        let outcome = run(json!({}), &[("a", 5, Some(1)), ("a", 3, Some(2))]);
        assert_eq!((outcome.column("time"), outcome.column("a_x")), (json!([5, 3]), json!([1, 1])));
    }

    #[test]
    fn the_trigger_must_be_an_input() {
        assert_eq!(
            Latest::trial(json!({ "trigger": "hal" })).problems(json!({ "$from": "hall" })),
            ["trigger: `hal` is not one of the node's inputs; did you mean `hall`?"]
        );
    }
}
