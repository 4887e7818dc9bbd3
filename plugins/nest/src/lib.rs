use contextor_sdk::*;
use plugin_prefixed::{EarlierBounds, prefix, read_own_fields};

/// Turns a fused window into a row that holds each input's rows as JSON.
///
/// # Adds
///
/// - `<input>` (text) for each input: a JSON list of its rows, without the key's fields.
///
/// # Example
///
/// ```yaml
/// use: nest
/// ```
#[params]
struct Nest {
    #[param(skip)]
    inputs: Vec<(Vec<Field<Any>>, Added<String>)>,
}

impl WindowPlugin for Nest {
    type State = ();

    const INPUT_FAMILY: &str = "fused";
    const ROLE: Role = Role::Formatter;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        for input in 0..setup.inputs().len() {
            let name = prefix(setup, input);
            if setup.is_key(&name) {
                bail!("the input `{name}` has the name of a key field; give it another");
            }
            self.inputs.push((read_own_fields(setup, input, EarlierBounds::Keep)?, setup.add(&name)));
        }
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        for (input, (fields, added)) in self.inputs.iter().enumerate() {
            let object = |row: Row| -> Json {
                fields
                    .iter()
                    .map(|field| (field.name(), row.get(field).map(|value| value.to_json())))
                    .collect()
            };
            out.set(added, window.rows_of(input).map(object).collect::<Json>().to_string().as_str());
        }
        Ok(())
    }
}

export!(Nest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_each_inputs_rows_as_json() {
        let outcome = Nest::trial(json!({})).keyed_by("id").windows(json!([
            [{ "$from": "a", "id": "k", "time": 1, "x": null }, { "$from": "b", "id": "k", "y": "\"" }],
            [{ "$from": "b", "id": "k", "y": "1" }, { "$from": "b", "id": "k", "y": "2" }],
        ]));
        assert_eq!(outcome.column("a"), json!([r#"[{"time":"1970-01-01T00:00:01Z","x":null}]"#, "[]"]));
        assert_eq!(outcome.column("b"), json!([r#"[{"y":"\""}]"#, r#"[{"y":"1"},{"y":"2"}]"#]));
    }
}
