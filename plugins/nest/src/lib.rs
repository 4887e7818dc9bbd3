mod json;

use contextor_sdk::*;
use plugin_prefixed::{EarlierBounds, prefix, read_own_fields};

use crate::json::ListWriter;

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
    inputs: Vec<(ListWriter, Added<String>)>,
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
            let fields = read_own_fields(setup, input, EarlierBounds::Keep)?;
            self.inputs.push((ListWriter::new(fields), setup.add(&name)));
        }
        Ok(())
    }

    fn window(&self, _: &mut (), window: Window, out: &mut Out) -> Result<()> {
        for (input, (writer, added)) in self.inputs.iter().enumerate() {
            out.set(added, writer.write(window.rows_of(input))?.as_str());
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

    #[test]
    fn the_text_is_that_of_a_json_value() {
        let mut random = Random::from_seed(1);
        let mut row = |_| {
            let (bits, shift) = (random.bits(), random.below(64));
            let letter = |_| ['a', '"', '\\', '\n', '\u{1}', '\u{7f}', 'é', '/'][random.below(8) as usize];
            let text: String = (0..shift % 5).map(letter).collect();
            json!({ "i": bits as i64 >> shift, "f": f64::from_bits(bits), "b": bits % 2 == 0, "t\"": text })
        };
        let mut rows: Vec<Json> = (0..300).map(&mut row).collect();
        let expected = json!(rows).to_string();
        rows.iter_mut().for_each(|row| row["$from"] = json!("a"));
        assert_eq!(Nest::trial(json!({})).window(json!(rows)).column("a"), json!([expected]));
    }
}
