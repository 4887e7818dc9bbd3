use contextor_sdk::*;
use plugin_prefixed::{EarlierBounds, Prefixed, add_all};
use plugin_statistics::Totals;

/// Turns a fused window into a row, with its inputs side by side.
///
/// This formatter is inserted wherever `merge` feeds something that needs rows. Nulls are left out in picking a
/// value. With `pick: pairs` it is a join over the window; a window with more than a million combinations goes
/// to `.errors`.
///
/// # Adds
///
/// - `<input>_<field>` for each input's fields but the key's; null for an input that has no row in the window.
///
/// # Example
///
/// ```yaml
/// use: flatten
/// with: { pick: mean }
/// ```
#[params]
struct Flatten {
    /// What stands for an input's rows: each field's `last` or `first` value; the `mean` of each number, and the
    /// last of anything else; or `pairs`, a row for every combination of the inputs' rows.
    #[param(default = "last")]
    pick: Pick,

    #[param(skip)]
    inputs: Vec<Prefixed>,
}

#[params]
#[derive(PartialEq)]
enum Pick {
    Last,
    First,
    Mean,
    Pairs,
}

const MOST_PAIRS: usize = 1_000_000;

impl Flatten {
    fn picked<'a>(&self, rows: Rows<'a>, field: &Field<Any>) -> Option<Value<'a>> {
        let mut values = rows.filter_map(|row| row.get(field));
        match self.pick {
            Pick::First => values.next(),
            Pick::Mean if field.kind().is_number() => {
                values.filter_map(|value| value.as_float()).collect::<Totals>().mean().map(Value::Float)
            }
            _ => values.next_back(),
        }
    }

    fn emit_pairs(&self, window: Window, out: &mut Out) -> Result<()> {
        let choices = |input| window.rows_of(input).len().max(1);
        let combinations = (0..self.inputs.len()).map(choices).fold(1, usize::saturating_mul);
        if combinations > MOST_PAIRS {
            bail!("the window's rows make more than a million combinations; use a shorter window, or a key");
        }
        for mut combination in 0..combinations {
            for (input, fields) in self.inputs.iter().enumerate().rev() {
                if let Some(row) = window.rows_of(input).nth(combination % choices(input)) {
                    fields.iter().for_each(|(field, added)| out.set(added, row.get(field)));
                }
                combination /= choices(input);
            }
            out.emit();
        }
        Ok(())
    }
}

impl WindowPlugin for Flatten {
    type State = ();

    const INPUT_FAMILY: &str = "fused";
    const ROLE: Role = Role::DefaultFormatter;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let bounds = if self.pick == Pick::Pairs { EarlierBounds::Keep } else { EarlierBounds::Drop };
        let averaged = self.pick == Pick::Mean;
        self.inputs =
            add_all(setup, bounds, |kind| if averaged && kind.is_number() { Kind::Float } else { kind })?;
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        if self.pick == Pick::Pairs {
            return self.emit_pairs(window, out);
        }
        for (input, fields) in self.inputs.iter().enumerate() {
            for (field, added) in fields {
                out.set(added, self.picked(window.rows_of(input), field));
            }
        }
        out.emit();
        Ok(())
    }
}

export!(Flatten);

#[cfg(test)]
mod tests {
    use super::*;

    fn run(pick: &str) -> Outcome {
        Flatten::trial(json!({ "pick": pick })).keyed_by("id").windows(json!([
            [
                { "$from": "a", "id": "k", "x": 1 },
                { "$from": "a", "id": "k", "x": 2 },
                { "$from": "a", "id": "k", "x": null },
                { "$from": "b", "id": "k", "y": "on" },
                { "$from": "b", "id": "k", "y": "off" },
            ],
            [{ "$from": "a", "id": "k", "x": 5 }],
        ]))
    }

    #[test]
    fn picks_one_value_for_each_field() {
        assert_eq!(json!(run("last").rows), json!([{ "a_x": 2, "b_y": "off" }, { "a_x": 5, "b_y": null }]));
        assert_eq!(run("first").rows[0], json!({ "a_x": 1, "b_y": "on" }));
        assert_eq!(run("mean").rows[0], json!({ "a_x": 1.5, "b_y": "off" }));
    }

    #[test]
    fn pairs_are_an_outer_join() {
        let outcome = run("pairs");
        assert_eq!(outcome.column("a_x"), json!([1, 1, 2, 2, null, null, 5]));
        assert_eq!(outcome.column("b_y"), json!(["on", "off", "on", "off", "on", "off", null]));
    }

    #[test]
    fn too_many_pairs_are_set_aside() {
        let rows = (0..303).map(|x| json!({ "$from": (x % 3).to_string(), "x": x })).collect();
        let outcome = Flatten::trial(json!({ "pick": "pairs" })).window(rows);
        assert_eq!((outcome.rows.len(), outcome.errors.len()), (0, 1));
    }
}
